import shutil

import numpy as np
import pytest
from PIL import Image
from support.video import encode_video, remux_video

from phaseline.core.source import Source
from phaseline.storage.identity import SourceIdentity, compute_identity, is_same_recording


def create_source(*paths, kind="video"):
    return Source("case", kind, paths)


def write_video(path, seed, opening_seconds=0, **settings):
    """Noise that depends on `seed`, after an opening that does not."""

    def draw(time):
        generator = np.random.default_rng([seed * (time >= opening_seconds), round(time * 100)])
        return generator.integers(0, 256, (32, 48, 3), np.uint8)

    encode_video(path, 6, 10, draw=draw, **settings)
    return path


@pytest.mark.parametrize(
    ("suffix", "settings"),
    [("mp4", {}), ("ts", {}), ("mkv", {}), ("avi", {"codec": "rawvideo"})],
)
def test_patients_differ_despite_equal_headers_and_a_long_equal_opening(tmp_path, suffix, settings):
    first, second = (write_video(tmp_path / f"{seed}.{suffix}", seed, 5.3, **settings) for seed in (1, 2))
    for path, other_path in [(first, second), (second, first)]:
        stored_json = compute_identity(create_source(path)).model_dump_json()
        identity = SourceIdentity.model_validate_json(stored_json)
        assert is_same_recording(identity, create_source(shutil.copy(path, tmp_path / "renamed")))
        assert not is_same_recording(identity, create_source(other_path))


@pytest.mark.parametrize("is_preallocated", [False, True])
@pytest.mark.parametrize("suffix", ["mp4", "ts", "mkv"])
def test_a_finished_copy_is_the_same_recording(tmp_path, suffix, is_preallocated):
    muxer = {"movflags": "faststart"} if suffix == "mp4" else {}
    complete, other = (write_video(tmp_path / f"{seed}.{suffix}", seed, muxer=muxer) for seed in (1, 2))
    content = complete.read_bytes()
    head = content[: len(content) * 2 // 3]
    (partial := tmp_path / "partial").write_bytes(head.ljust(len(content) * is_preallocated, b"\0"))
    identity = compute_identity(create_source(partial))
    assert is_same_recording(identity, create_source(complete))
    assert not is_same_recording(identity, create_source(other))
    assert not is_same_recording(compute_identity(create_source(complete)), create_source(partial))


@pytest.mark.parametrize(("suffix", "options"), [("mp4", {"movflags": "faststart"}), ("mkv", {})])
def test_growth_with_a_rewritten_header_and_index_keeps_the_identity(tmp_path, suffix, options):
    first, second = (write_video(tmp_path / f"{seed}.mp4", seed) for seed in (1, 2))
    remux_video(short := tmp_path / f"short.{suffix}", [first])
    remux_video(long := tmp_path / f"long.{suffix}", [first, second], options=options)
    assert is_same_recording(compute_identity(create_source(short)), create_source(long))


def test_added_parts_keep_the_identity_but_a_shared_first_part_does_not_give_it(tmp_path):
    bars, first, second, other = (write_video(tmp_path / f"{seed}.ts", seed) for seed in range(4))
    identity = compute_identity(create_source(bars, first))
    assert is_same_recording(identity, create_source(bars, first, second))
    assert is_same_recording(identity, create_source(second, bars, first))
    assert not is_same_recording(identity, create_source(bars, other, second))


def test_image_directories_with_a_black_opening(tmp_path):
    def write_images(seed):
        images = np.random.default_rng(seed).integers(0, 256, (30, 16, 16, 3), np.uint8)
        images[:20] = 0
        paths = [tmp_path / f"{seed}-{index}.bmp" for index in range(len(images))]
        for image, path in zip(images, paths, strict=True):
            Image.fromarray(image).save(path)
        return paths

    first, second = write_images(1), write_images(2)
    identity = compute_identity(create_source(*first[:25:2], kind="frames"))
    assert is_same_recording(identity, create_source(*first, kind="frames"))
    assert not is_same_recording(identity, create_source(*second, kind="frames"))


@pytest.mark.parametrize(("suffix", "save"), [("npy", np.save), ("csv", np.savetxt)])
def test_tables_that_grow_or_share_an_opening(tmp_path, suffix, save):
    rows, other_rows = np.random.default_rng(0).random((2, 1200, 3))
    rows[:850] = other_rows[:850] = 0
    sources = []
    for index, values in enumerate([rows[:900], rows, other_rows]):
        save(path := tmp_path / f"{index}.{suffix}", values)
        sources.append(create_source(path, kind="table"))
    assert [is_same_recording(compute_identity(sources[0]), s) for s in sources] == [True, True, False]
