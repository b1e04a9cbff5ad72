"""A clip holds exactly its segment's frames, and nothing that should stay private."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from support.exports import list_frame_times, read_drawn_times, read_frames_by_time, write_labels
from support.video import draw_time_code, encode_video

from phaseline import PhaselineError, write_exports

pytestmark = pytest.mark.usefixtures("fake_out_of_body_network")


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def export_clips(data, *rows, **options):
    write_labels(data / "labels.csv", *(("op", *row) for row in rows))
    result = write_exports(data, data.parent / "out", **({"clips": "Cut"} | options))
    assert not result.failures
    return [file.path for file in result.files]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("op.mp4", {"options": {"x264-params": "open-gop=1"}, "gop_size": 23}),
        ("op.ts", {"start": 95441, "audio": True, "colorspace": 1}),
        ("op.avi", {}),
        ("op.mpg", {"codec": "mpeg2video", "max_b_frames": 2}),
        ("op.mkv", {"pix_fmt": "yuv420p10le", "start": 100}),
    ],
)
def test_clips_are_exact_to_the_frame(data, name, settings):
    encode_video(data / name, 4, **settings)
    rows = [("phase", "Cut", 0.52, 1.36), ("phase", "Sew", 1.36, 2.01), ("phase", "Cut", 2.01, 4)]
    first, second = export_clips(data, *rows)
    assert read_drawn_times(first) == list_frame_times(0.52, 1.36)
    assert read_drawn_times(second) == list_frame_times(2.04, 4)
    assert list(read_frames_by_time(first)) == pytest.approx(list_frame_times(0, 0.84))
    with av.open(str(first)) as file:
        assert (len(file.streams), file.duration) == (1, 840_000)


@pytest.mark.parametrize(
    "colours", [{"colorspace": 1}, {"colorspace": 5}, {"colorspace": 1, "color_range": 2}]
)
def test_a_clip_has_the_colours_of_its_recording(data, colours):
    video = encode_video(
        data / "op.mp4", 1, draw=lambda _: np.full((64, 96, 3), (200, 60, 40), np.uint8), **colours
    )
    [clip] = export_clips(data, ("phase", "Cut", 0, 1))
    assert abs(read_frames_by_time(clip)[0] - read_frames_by_time(video)[0].astype(int)).max() <= 4


def test_a_time_rounded_to_the_millisecond_means_its_frame(data):
    encode_video(data / "op.mp4", 2, Fraction(30000, 1001))
    [clip] = export_clips(
        data, ("phase", "Cut", 0.067, 0.167)
    )  # Frame 2 starts at 0.06673, and frame 5 at 0.16683.
    assert read_drawn_times(clip) == [0.07, 0.1, 0.13]


def test_a_clip_runs_across_parts_of_different_shapes(data):
    (data / "op").mkdir()
    encode_video(data / "op" / "part2.mp4", 2)
    encode_video(
        data / "op" / "part10.ts", 2, start=50, draw=lambda time: draw_time_code(time + 2, (128, 128))
    )
    [clip] = export_clips(data, ("phase", "Cut", 1.8, 2.2))
    images = list(read_frames_by_time(clip).values())
    assert read_drawn_times(clip)[:5] == list_frame_times(1.8, 2)
    assert len(images) == 10
    assert images[5][:, :14].max() < 30  # The square image keeps its shape, between bars.
    assert abs(images[5][:, 16:80] - draw_time_code(2, (64, 64)).astype(int)).mean() < 15


def test_a_clip_is_upright_with_square_pixels(data):
    encode_video(
        data / "op.mp4",
        1,
        draw=lambda time: np.rot90(draw_time_code(time), -1).copy(),
        prepare=lambda stream: stream.set_display_rotation(90),
        sample_aspect_ratio=Fraction(3, 2),
    )
    [clip] = export_clips(data, ("phase", "Cut", 0.2, 0.4))
    assert read_drawn_times(clip) == list_frame_times(0.2, 0.4)
    assert read_frames_by_time(clip)[0].shape == (96, 96, 3)


def test_variable_rate_frames_keep_their_times(data):
    encode_video(data / "op.mp4", times=[0, 0.04, 0.08, 0.12, 1, 3, 3.04, 3.08, 3.12])
    rows = [("phase", "Cut", 0.08, 2), ("phase", "Sew", 2, 2.5), ("phase", "Cut", 2.5, 2.7)]
    long, within_one_frame = export_clips(data, *rows)
    assert list(read_frames_by_time(long)) == pytest.approx([0, 0.04, 0.92])
    assert read_drawn_times(within_one_frame) == [1]


def test_clip_of_an_image_directory(data):
    (data / "op").mkdir()
    for second in range(12):
        Image.fromarray(draw_time_code(second, (95, 63))).save(data / "op" / f"{second}.png")
    (data / "cases.csv").write_text("case,fps\nop,1\n")
    assert read_drawn_times(*export_clips(data, ("phase", "Cut", 8, 11))) == [8, 9, 10]


@pytest.mark.parametrize(
    "row",
    [
        ("out_of_body", "out_of_body"),
        ("view", "Out of body"),
        ("step", "OOB"),
        ("step", "P12_oob"),
        ("step", "cameraOutsideTheBody"),
        ("Out-Of-Body", "yes"),
    ],
)
def test_out_of_body_is_black_however_it_is_spelt(data, row):
    encode_video(data / "op.mp4", 2)
    [clip] = export_clips(data, ("phase", "Cut", 0, 2), (*row, 0.5, 1))
    # The frame that is displayed when the interval begins is blanked too.
    assert read_drawn_times(clip) == list_frame_times(0, 0.48) + [None] * 13 + list_frame_times(1, 2)


@pytest.mark.parametrize("row", [("step", "Bougie"), ("step", "boob tube"), ("oob", "no"), ("v", "not OOB")])
def test_other_labels_are_shown_unless_named(data, row):
    encode_video(data / "op.mp4", 1)
    rows = [("phase", "Cut", 0, 1), (*row, 0.4, 0.8)]
    assert None not in read_drawn_times(*export_clips(data, *rows))
    assert read_drawn_times(*export_clips(data, *rows, blank=row[1])).count(None) == 10


def test_out_of_body_is_kept_only_on_request(data):
    encode_video(data / "op.mp4", 1)
    rows = [("phase", "Cut", 0, 0.4), ("phase", "OOB", 0.4, 1)]
    with pytest.raises(PhaselineError, match="nothing of that kind"):
        export_clips(data, *rows, clips="oob")
    assert read_drawn_times(
        *export_clips(data, *rows, clips="oob", keep_out_of_body=True)
    ) == list_frame_times(0.4, 1)


def test_prediction_gets_the_data_directorys_corrections_and_blanks(data, tmp_path):
    encode_video(data / "a.mp4", 1)
    encode_video(data / "b.mp4", 1)
    write_labels(data / "labels.csv", ("a", "view", "out of body", 0, 0.2))
    write_labels(data / "corrections/reviewed/b.csv", ("b", "phase", "Cut", 0.4, 0.6))
    predicted = write_labels(tmp_path / "p.csv", *((case, "phase", "Cut", 0, 0.4, 0.9) for case in "ab"))
    first, second = write_exports(predicted, tmp_path / "out", data=data, clips="Cut").files
    assert read_drawn_times(first.path) == [None] * 5 + list_frame_times(0.2, 0.4)
    assert read_drawn_times(second.path) == list_frame_times(0.4, 0.6)


def test_damage_is_black_and_the_rest_keeps_its_time(data):
    video = encode_video(data / "op.mp4", 4)
    content = bytearray(video.read_bytes())
    middle = len(content) * 2 // 5
    content[middle : middle + 4000] = bytes(4000)
    video.write_bytes(content)
    shown = read_drawn_times(*export_clips(data, ("phase", "Cut", 0, 4), keep_out_of_body=True))
    assert 0 < shown.count(None) < 50
    assert all(
        actual in (None, expected) for actual, expected in zip(shown, list_frame_times(0, 4), strict=True)
    )
