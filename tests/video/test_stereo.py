"""Stereo video gives the image of its first eye, and mono video is never classified as stereo."""

from functools import cache

import numpy as np
import pytest
from PIL import Image
from support.video import draw_time_code, encode_video, open_video_paths, read_all_images, read_images

from phaseline.core.source import Source
from phaseline.demo.operations import draw_operation
from phaseline.video import View, open_recording
from phaseline.video.streaming.preprocessing import FramePreprocessor, copy_to_frame

VIEW = View(48, 48, "cover")
WIDTH, HEIGHT = 192, 144


def resize_image(image, width, height):
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))


@cache
def draw_texture(seed):
    rng = np.random.default_rng(seed)
    layers = [
        resize_image(rng.integers(40, 220, (rows, rows, 3), np.uint8), 300, HEIGHT) for rows in (6, 16, 40)
    ]
    return np.mean(layers, axis=0)


def draw_eye(time, eye=0):
    """A simulated view: the second eye is darker, with a disparity that varies with depth."""
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    disparity = eye * (10 + 5 * np.sin(columns / 50) * np.cos(rows / 40)).astype(int)
    return (draw_texture(int(time))[rows, columns + disparity] * (1 - 0.15 * eye)).astype(np.uint8)


def draw_pair(time, axis=1):
    return np.concatenate([draw_eye(time, 0), draw_eye(time, 1)], axis)


def add_borders(image, rows, columns):
    return np.pad(image, ((rows, rows), (columns, columns), (0, 0)))


def encode_scene(path, draw, seconds=3, **settings):
    options = {"crf": "16"} | settings.pop("options", {})
    return encode_video(path, seconds, 1, draw=draw, gop_size=1, options=options, **settings)


def assert_first_eye(images):
    assert images
    for time, image in images.items():
        expected = FramePreprocessor(VIEW).preprocess_frame(copy_to_frame(draw_eye(time)), 0)
        assert image.shape == expected.shape
        assert np.abs(image.astype(int) - expected).mean() < 5


PACKINGS = {
    "side-by-side": draw_pair,
    "side-by-side, half width": lambda time: resize_image(draw_pair(time), WIDTH, HEIGHT),
    "side-by-side, letterboxed": lambda time: add_borders(draw_pair(time), 36, 0),
    "side-by-side, pillarboxed": lambda time: add_borders(draw_pair(time), 0, 80),
    "side-by-side, bordered eyes": lambda time: np.hstack(
        [add_borders(draw_eye(time, eye), 8, 32) for eye in (0, 1)]
    ),
    "top-bottom": lambda time: draw_pair(time, 0),
    "top-bottom, half height": lambda time: resize_image(draw_pair(time, 0), WIDTH, HEIGHT),
    "top-bottom, letterboxed": lambda time: add_borders(draw_pair(time, 0), 40, 0),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_unflagged_stereo_gives_one_eye_in_recordings_and_live(tmp_path, capsys, packing):
    path = encode_scene(tmp_path / "a.mp4", PACKINGS[packing])
    for causal in (False, True):
        with open_video_paths(path, causal=causal) as recording:
            assert_first_eye(read_all_images(recording, VIEW))
    assert capsys.readouterr().err.count(f"a.mp4: is {packing.split(',')[0]} stereo") == 1
    preprocessor = FramePreprocessor(VIEW)
    assert_first_eye(
        {
            time: preprocessor.preprocess_frame(copy_to_frame(PACKINGS[packing](time)), time)
            for time in range(3)
        }
    )


def test_stereo_images(tmp_path):
    Image.fromarray(draw_pair(0)).save(tmp_path / "1.png")
    with open_recording(Source("case", "frames", (tmp_path / "1.png",), 1)) as recording:
        assert_first_eye(read_all_images(recording, VIEW))


@pytest.mark.parametrize(("axis", "packing_type", "mode"), [(1, "3", "left_right"), (0, "4", "top_bottom")])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_stereo_flag_is_followed_though_the_eyes_do_not_match(tmp_path, name, axis, packing_type, mode):
    settings = (
        {"options": {"x264-params": f"frame-packing={packing_type}"}}
        if name == "a.mp4"
        else {"prepare": lambda stream: stream.metadata.update(stereo_mode=mode)}
    )
    path = encode_scene(
        tmp_path / name, lambda time: np.concatenate([draw_eye(time), draw_eye(time + 9)], axis), **settings
    )
    with open_video_paths(path) as recording:
        assert_first_eye(read_all_images(recording, VIEW))


@pytest.mark.parametrize("causal", [False, True])
def test_featureless_frame_keeps_the_learnt_layout(tmp_path, causal):
    def draw(time):
        return np.full((HEIGHT, 2 * WIDTH, 3), 120, np.uint8) if time == 2 else draw_pair(time)

    with open_video_paths(encode_scene(tmp_path / "a.mp4", draw, 4), causal=causal) as recording:
        assert {image.shape for image in read_all_images(recording, VIEW).values()} == {(48, 64, 3)}


@pytest.mark.parametrize("causal", [False, True])
def test_stereo_that_is_enabled_mid_stream(tmp_path, causal):
    def draw(time):
        return resize_image(draw_pair(time), WIDTH, HEIGHT) if time >= 300 else draw_eye(time)

    path = encode_video(tmp_path / "a.mp4", rate=1, times=np.arange(0, 600, 30), draw=draw, gop_size=1)
    with open_video_paths(path, causal=causal) as recording:
        assert_first_eye(read_images(recording, [0, 150, 270, 360, 570], view=VIEW))


def draw_pattern(function):
    rows, columns = np.mgrid[:HEIGHT, :WIDTH] * (2 * np.pi / WIDTH)
    return np.dstack([(128 + 80 * function(columns, rows)).astype(np.uint8)] * 3)


MONO_IMAGES = {
    "texture": draw_eye(0),
    "two scenes": np.hstack([draw_eye(0), draw_eye(1)]),
    "mirrored across": np.hstack([draw_eye(0), draw_eye(0)[:, ::-1]]),
    "mirrored down": np.vstack([draw_eye(0), draw_eye(0)[::-1]]),
    "four tiles": np.tile(draw_eye(0), (2, 2, 1)),
    "time code": draw_time_code(0.09, (WIDTH, HEIGHT)),
    "flat": draw_pattern(lambda x, y: 0 * x),
    "gradient": draw_pattern(lambda x, y: y / 6),
    "rings": draw_pattern(lambda x, y: np.sin(9 * np.hypot(x - np.pi, y - 0.75 * np.pi))),
    "checkerboard": draw_pattern(lambda x, y: np.sign(np.sin(4 * x) * np.sin(4 * y))),
    "waves": draw_pattern(lambda x, y: (np.sin(2 * x) + np.sin(5 * y)) / 2),
} | {
    f"stripes {x_frequency} {y_frequency}": draw_pattern(
        lambda x, y, a=x_frequency, b=y_frequency: np.sign(np.sin(a * x + b * y))
    )
    for x_frequency, y_frequency in [(2, 0), (8, 0), (40, 0), (0, 8), (2, 3), (12, 5)]
}


@pytest.mark.parametrize("name", MONO_IMAGES)
def test_mono_image_is_not_cropped(name):
    image = MONO_IMAGES[name]
    height, width = image.shape[:2]
    actual = FramePreprocessor(View(width, height)).preprocess_frame(copy_to_frame(image), 0)
    assert np.abs(actual.astype(int) - image).mean() < 1


def test_demo_is_mono(tmp_path, capsys):
    draw_operation(tmp_path / "a.mp4", "a", 0, 1.0)
    for causal in (False, True):
        with open_video_paths(tmp_path / "a.mp4", causal=causal) as recording:
            assert {image.shape for image in read_all_images(recording, VIEW).values()} == {(48, 64, 3)}
    assert not capsys.readouterr().err
