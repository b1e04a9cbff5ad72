"""Text in the border and `--mask` areas are black, and the endoscopic image is intact."""

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from support.exports import read_frames_by_time, write_labels
from support.video import draw_time_code, encode_video

from phaseline import write_exports

WIDTH, HEIGHT = 480, 270
Y, X = np.mgrid[:HEIGHT, :WIDTH]
REGIONS = {
    "circle": np.hypot(X - 240, Y - 135) < 145,
    "pillarbox": (X >= 100) & (X < 400),
    "letterbox": (Y >= 50) & (Y < 240),
}
NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(HEIGHT, 2 * WIDTH)), 9)
TISSUE = (np.clip(0.6 + 0.2 * NOISE / NOISE.std(), 0.15, 1)[..., None] * (230, 110, 90)).astype(np.uint8)


def draw_frame(time, region, text="", panel=(0, 0, 0), color="white", speed=60):
    image = Image.new("RGB", (WIDTH, HEIGHT), panel)
    ImageDraw.Draw(image).multiline_text((4, 4), text, color, ImageFont.load_default(13), spacing=1)
    offset = round(time * speed)
    return np.where(region[..., None], TISSUE[:, offset : offset + WIDTH], np.asarray(image))


def export_frames(directory, draw, seconds=3, settings=None, **options):
    """Return the original and the exported frames of a video with chapters."""
    video = encode_video(directory / "op.mp4", seconds, 5, draw=draw, colorspace=1, **(settings or {}))
    write_labels(directory / "labels.csv", ("op", "phase", "Cut", 0, seconds))
    result = write_exports(directory, directory / ".out", chapters=True, keep_out_of_body=True, **options)
    assert not result.failures
    return (np.array(list(read_frames_by_time(path).values()), int) for path in (video, result.files[0].path))


def assert_only_region_is_shown(original, exported, region):
    assert exported[:, ~ndimage.binary_dilation(region, iterations=7)].max() < 20
    difference = np.abs(exported - original).mean(-1)
    assert difference[:, ndimage.binary_erosion(region, border_value=1)].max() < 40


@pytest.mark.parametrize(
    ("shape", "style"),
    [
        ("circle", {}),
        ("circle", {"speed": 0, "color": (70, 70, 70)}),
        ("pillarbox", {"panel": (128, 128, 128), "color": "black"}),
        ("letterbox", {"panel": (20, 60, 160), "color": "yellow"}),
    ],
)
def test_name_and_running_clock_are_masked(tmp_path, shape, style):
    def draw(time):
        return draw_frame(time, REGIONS[shape], f"ROE, Jane\n1961-04-12\n09:{time * 37:05.1f}", **style)

    assert_only_region_is_shown(*export_frames(tmp_path, draw), REGIONS[shape])


@pytest.mark.parametrize("panel", [(0, 0, 0), (110, 110, 110)])
def test_text_in_one_frame_prevents_stream_copy(tmp_path, panel):
    def draw(time):
        style = {"text": "ROE, Jane\n" * 12, "panel": panel} if round(time * 5) == 31 else {}
        return draw_frame(time, REGIONS["pillarbox"], **style)

    original, exported = export_frames(tmp_path, draw, 7)
    assert original[31, :, :90].max() > 200
    assert_only_region_is_shown(original, exported, REGIONS["pillarbox"])


def test_image_that_zooms_into_the_border_is_kept(tmp_path):
    small = np.hypot(X - 240, Y - 135) < 100

    def draw(time):
        return draw_frame(time, REGIONS["circle"] if 1 <= time < 1.4 else small, "ROE, Jane")

    original, exported = export_frames(tmp_path, draw)
    assert_only_region_is_shown(original[5:7], exported[5:7], REGIONS["circle"])
    assert_only_region_is_shown(original[7:], exported[7:], small)


@pytest.mark.parametrize(("text", "options"), [("", {}), ("ROE, Jane", {"keep_border": True})])
def test_clean_or_kept_border_is_copied(tmp_path, text, options):
    frames = export_frames(tmp_path, lambda time: draw_frame(time, REGIONS["circle"], text), **options)
    assert np.array_equal(*frames)


def test_masks_are_in_upright_pixels(tmp_path):
    rotated = {"prepare": lambda stream: stream.set_display_rotation(90)}
    masks = [(10, 4, 30, 20), "80,50,999,999"]
    _, exported = export_frames(
        tmp_path, lambda time: np.rot90(draw_time_code(time), -1).copy(), 1, rotated, masks=masks
    )
    expected = np.zeros((64, 96), bool)
    expected[4:24, 10:40] = expected[50:, 80:] = True
    assert np.array_equal(exported.max((0, 3)) < 40, expected)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [("1,2,3", "X,Y,W,H"), ("1,2,0,4", "X,Y,W,H"), ("-1,2,3,4", "X,Y,W,H"), ("96,0,5,5", "of 96x64 pixels")],
)
def test_invalid_mask_writes_nothing(cli, tmp_path, mask, cause):
    encode_video(tmp_path / "op.mp4", 1, 2)
    write_labels(tmp_path / "labels.csv", ("op", "phase", "Cut", 0, 1))
    result = cli("export", tmp_path, "--chapters", f"--mask={mask}", "--out", tmp_path / "out")
    assert (result.status, cause in result.err, (tmp_path / "out").exists()) == (2, True, False)


def test_hlg_clip_is_converted_to_bt709(tmp_path):
    # ITU-R BT.2408 puts reference white at 75% of the HLG signal.
    image = np.full((64, 96, 3), 191, np.uint8)
    image[:, 48:] = 150, 90, 70
    tags = {"pix_fmt": "yuv420p10le", "colorspace": 9, "color_primaries": 9, "color_trc": 18}
    encode_video(tmp_path / "op.mp4", 1, 2, draw=lambda _: image, **tags)
    write_labels(tmp_path / "labels.csv", ("op", "phase", "Cut", 0, 1))
    (clip,) = write_exports(tmp_path, tmp_path / "out", clips="Cut", keep_out_of_body=True).files
    with av.open(str(clip.path)) as file:
        frame = next(file.decode(video=0))
    assert (frame.colorspace, frame.color_primaries, frame.color_trc) == (1, 1, 1)
    white, (red, green, _) = frame.to_ndarray(format="rgb24")[32, [10, 80]].astype(int)
    assert white.min() > 240
    assert red - green > 80  # The wider gamut is more saturated than its code values in BT.709.
