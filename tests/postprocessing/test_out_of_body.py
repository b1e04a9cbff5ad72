"""The scan, with a fake network that calls a blue frame out-of-body."""

import shutil

import numpy as np
import pytest
from PIL import Image
from support.out_of_body import OUTSIDE_COLOR
from support.video import encode_video

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.core.spans import is_in_spans
from phaseline.postprocessing.out_of_body import detect_out_of_body, scan
from phaseline.postprocessing.out_of_body.network import (
    EMBEDDING_SIZE,
    INPUT_SIZE,
    ImageEmbedder,
    load_prompt_embeddings,
)

pytestmark = pytest.mark.usefixtures("fake_out_of_body_network")

SIZE = WIDTH, HEIGHT = 96, 64
TEXTURE = np.asarray(
    Image.fromarray(np.random.default_rng(0).integers(90, 255, (4, 6), np.uint8)).resize(SIZE)
)[..., None]
RADII = np.hypot(*(np.mgrid[:HEIGHT, :WIDTH] - np.array([HEIGHT, WIDTH])[:, None, None] / 2))[..., None]
MASKS = {
    "full": 1,
    "circular": RADII < 28,
    "pillarboxed": (np.abs(np.arange(WIDTH) - WIDTH / 2) < 24)[:, None],
}


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASELINE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def create_drawer(*spans, fade_seconds=1e-6, mask=1, color=OUTSIDE_COLOR):
    """Return a function that draws panning red texture, replaced by `color` during `spans`."""

    def draw_frame(time):
        distance = min((max(start - time - 1e-3, time - end + 1e-3) for start, end in spans), default=np.inf)
        alpha = np.clip(1 - distance / fade_seconds, 0, 1)
        tissue = np.roll(TEXTURE, round(time * 15), axis=1) * [0.9, 0.35, 0.3]
        return (mask * (alpha * np.array(color) + (1 - alpha) * tissue)).astype(np.uint8)

    return draw_frame


def create_video(path, draw_frame, seconds=10, **settings):
    encode_video(path, seconds, draw=draw_frame, **settings)
    return Source(path.stem, "video", (path,))


def assert_detected(detection, *expected_spans, tolerance=1.6):
    """Each expected span is wholly inside one detected span that is at most `tolerance` longer each way."""
    assert len(detection.spans) == len(expected_spans)
    for (start, end), (expected_start, expected_end) in zip(detection.spans, expected_spans, strict=True):
        assert max(0, expected_start - tolerance) <= start <= expected_start
        assert expected_end - 1e-6 <= end <= min(expected_end + tolerance, detection.duration)


def test_moving_tissue_is_cleared_with_few_network_calls(tmp_path, fake_out_of_body_network):
    detection = detect_out_of_body(create_video(tmp_path / "case.mp4", create_drawer(), 30))
    assert (detection.spans, detection.duration) == ((), 30)
    assert detection.sample_count == len(fake_out_of_body_network) <= 15


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("fade_seconds", [1e-6, 0.5])
def test_short_views_are_detected_at_the_start_middle_and_end(tmp_path, mask, fade_seconds):
    spans = (0, 0.4), (5.32, 5.72), (9.6, 10)
    draw_frame = create_drawer(*spans, fade_seconds=fade_seconds, mask=MASKS[mask])
    assert_detected(detect_out_of_body(create_video(tmp_path / "case.mp4", draw_frame)), *spans, tolerance=2)


def test_a_slow_dissolve_is_covered_from_a_quarter_opacity(tmp_path):
    source = create_video(tmp_path / "case.mp4", create_drawer((5, 5.4), fade_seconds=2))
    assert_detected(detect_out_of_body(source), (3.5, 6.9))


@pytest.mark.parametrize("span", [(2.52, 2.56), (29.96, 30), (30, 30.04)])
def test_a_single_frame_is_detected_even_at_a_chunk_boundary(tmp_path, span):
    assert_detected(detect_out_of_body(create_video(tmp_path / "case.mp4", create_drawer(span), 33)), span)


@pytest.mark.parametrize("span", [(1.72, 1.84), (1.8, 2)])  # The second one ends a GOP.
def test_a_short_view_is_detected_in_hd_with_b_frames(tmp_path, span):
    def draw_frame(time):
        return np.asarray(Image.fromarray(create_drawer(span)(time)).resize((1280, 720), 0))

    options = {"preset": "ultrafast", "bf": "3", "g": "25"}
    source = create_video(tmp_path / "case.mp4", draw_frame, 3.2, options=options)
    assert_detected(detect_out_of_body(source), span)


def test_a_dissolve_to_a_view_with_the_same_palette_is_sampled(tmp_path, monkeypatch):
    view = TEXTURE[::-1, ::-1] * [0.9, 0.35, 0.3]
    view_image = np.asarray(Image.fromarray(view.astype(np.uint8)).resize((INPUT_SIZE, INPUT_SIZE)), float)

    def predict(embedder, preview, is_mirrored=False):
        is_view = np.abs(preview.render_image(INPUT_SIZE) - view_image).mean() < 6
        return 10 if is_view else -10, np.eye(EMBEDDING_SIZE)[int(is_view)]

    monkeypatch.setattr(scan, "_predict", predict)
    source = create_video(tmp_path / "case.mp4", create_drawer((5, 5.4), fade_seconds=0.6, color=view))
    assert_detected(detect_out_of_body(source), (5, 5.4), tolerance=2)


@pytest.mark.parametrize(
    ("score", "mirrored_score", "similarity", "is_detected"),
    [
        (5, -4, 0.85, False),  # An isolated error on the operation's own footage.
        (2, 1, 0.9, False),
        (-1, 9, 0.85, False),
        (5, 4, 0.85, True),
        (9, -4, 0.9, True),
        (-2, -2, 0.74, True),  # A tissue-like picture that is unlike the operation.
        (-4, -9, 0.6, True),
        (-8, -8, 0.6, False),
    ],
)
def test_a_doubtful_view_is_classified_in_context(
    tmp_path, monkeypatch, score, mirrored_score, similarity, is_detected
):
    reference, orthogonal = np.eye(2, EMBEDDING_SIZE)

    def predict(embedder, preview, is_mirrored=False):
        red, _, blue = preview.render_image(8).mean((0, 1))
        if red > blue:
            return -6, reference
        embedding = similarity * reference + np.sqrt(1 - similarity**2) * orthogonal
        return mirrored_score if is_mirrored else score, embedding

    monkeypatch.setattr(scan, "_predict", predict)
    detection = detect_out_of_body(create_video(tmp_path / "case.mp4", create_drawer((2, 2.4)), 5))
    assert_detected(detection, *[(2, 2.4)] * is_detected)


def test_times_continue_across_parts(tmp_path):
    first = create_video(tmp_path / "a.mp4", create_drawer(), 5)
    second = create_video(tmp_path / "b.mkv", create_drawer((2, 2.4)), 5)
    assert_detected(detect_out_of_body(Source("case", "video", first.paths + second.paths)), (7, 7.4))


def test_a_frame_is_covered_for_as_long_as_it_is_displayed(tmp_path):
    times = np.concatenate([np.arange(0, 3.01, 0.04), np.arange(9, 12, 0.04)])
    source = create_video(tmp_path / "case.mkv", create_drawer((3, 3.04)), times=times)
    assert_detected(detect_out_of_body(source), (3, 9))


def test_padding_spares_the_cleared_neighbors_of_a_sparse_frame(tmp_path):
    source = create_video(tmp_path / "case.mp4", create_drawer((8, 12)), times=np.arange(0, 20, 4))
    assert detect_out_of_body(source).spans == ((8, 12),)


def test_an_image_directory_is_scanned_and_its_unreadable_image_is_detected(tmp_path):
    paths = tuple(tmp_path / f"{index}.png" for index in range(60))
    for index, path in enumerate(paths):
        Image.fromarray(create_drawer((2, 2.4))(index / 5)).save(path)
    paths[40].write_bytes(b"not an image")
    assert_detected(detect_out_of_body(Source("case", "frames", paths, 5)), (2, 2.4), (8, 8.2))


def test_a_restricted_scan_is_cheaper_and_agrees_with_the_full_scan(tmp_path, fake_out_of_body_network):
    source = create_video(tmp_path / "case.mp4", create_drawer((5, 6), (59.6, 60)), 92, rate=10)
    restricted = detect_out_of_body(source, spans=[(60.2, 65)])
    full = detect_out_of_body(source)
    assert_detected(full, (5, 6), (59.6, 60))
    assert restricted.spans == full.spans[1:]
    assert restricted.sample_count < full.sample_count == len(fake_out_of_body_network)


def test_the_cache_is_keyed_by_content(tmp_path, fake_out_of_body_network):
    source = create_video(tmp_path / "case.mp4", create_drawer((2, 3)))
    expected = detect_out_of_body(source)
    fake_out_of_body_network.clear()
    copy = Source("copy", "video", (shutil.copy(source.path, tmp_path / "copy.mp4"),))
    assert detect_out_of_body(copy) == expected
    assert not fake_out_of_body_network
    assert_detected(detect_out_of_body(create_video(source.path, create_drawer((7, 8)))), (7, 8))


def test_a_corrupt_or_unwritable_cache_does_not_change_the_result(tmp_path, cache_directory, monkeypatch):
    source = create_video(tmp_path / "case.mp4", create_drawer((2, 3)))
    expected = detect_out_of_body(source)
    (entry,) = cache_directory.glob("*out-of-body/*/*")
    entry.write_bytes(entry.read_bytes()[:32].ljust(entry.stat().st_size, b"\xbf"))
    assert detect_out_of_body(source) == expected
    monkeypatch.setenv("PHASELINE_CACHE", str(source.path / "cache"))
    assert detect_out_of_body(source) == expected


def test_examples_add_detections_and_remove_none(tmp_path, monkeypatch, capsys):
    embed_image, offset = ImageEmbedder.embed_image, load_prompt_embeddings()["inside"][1]

    def embed_with_yellow_cluster(self, image):
        return offset if image[..., 1].mean() > 150 else embed_image(self, image)

    def draw_frame(time):
        return (create_drawer((2, 3), color=(250, 200, 40)) if time < 5 else create_drawer((7, 8)))(time)

    monkeypatch.setattr(ImageEmbedder, "embed_image", embed_with_yellow_cluster)
    source = create_video(tmp_path / "case.mp4", draw_frame)
    example = create_video(tmp_path / "example.mp4", lambda time: draw_frame(time % 10), 20)
    missing = Source("missing", "video", (tmp_path / "missing.mp4",))
    assert_detected(detect_out_of_body(source), (7, 8))
    # The marks are imprecise, and the blue views of the example are unmarked.
    detection = detect_out_of_body(source, examples=[(example, [(1.7, 3), (12, 13.3)]), (missing, [(0, 1)])])
    assert is_in_spans(np.array([2, 2.99, 7, 7.99]), detection.spans).all()
    assert not is_in_spans(np.array([9.9]), detection.spans).any()
    assert "missing.mp4" in capsys.readouterr().err


def test_a_table_is_refused(tmp_path):
    with pytest.raises(PhaselineError, match="is a table"):
        detect_out_of_body(Source("case", "table", (tmp_path / "case.csv",)))
