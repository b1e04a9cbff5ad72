import numpy as np
import pytest
from PIL import Image
from support.video import draw_time_code, encode_video, read_time_code

from phaseline.core.source import Source
from phaseline.video.reading.previews import PreviewReader

COLOR = (200, 60, 40)


def draw_pillarboxed(time):
    image = np.zeros((360, 640, 3), np.uint8)
    image[:, 80:560] = COLOR
    return image


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuvj422p", "yuv444p10le", "png"])
def test_preview_keeps_the_colors_and_drops_the_borders(tmp_path, pixel_format):
    if pixel_format == "png":
        Image.fromarray(draw_pillarboxed(0)).save(path := tmp_path / "0.png")
    else:
        encode_video(path := tmp_path / "case.mp4", 0.04, draw=draw_pillarboxed, pix_fmt=pixel_format)
    with PreviewReader(Source("case", "frames" if pixel_format == "png" else "video", (path,), 1)) as reader:
        ((_, preview),) = reader.read_previews(np.array([0]))
    np.testing.assert_allclose(preview.render_image(16)[:, 1:-1], np.broadcast_to(COLOR, (16, 14, 3)), atol=6)
    np.testing.assert_allclose(preview.render_thumbnail(16)[8, [0, 8]], [(0, 0, 0), COLOR], atol=6)


@pytest.mark.parametrize(
    ("size", "rate", "skips"), [((1280, 720), 25, 1), ((1280, 720), 5, 0), ((96, 64), 25, 0)]
)
def test_only_short_runs_of_hd_b_frames_are_skippable(tmp_path, size, rate, skips):
    def draw_frame(time):
        return np.asarray(Image.fromarray(draw_time_code(time)).resize(size, Image.Resampling.NEAREST))

    options = {"preset": "ultrafast", "bf": "3"}
    encode_video(path := tmp_path / "case.mp4", 13 / rate, rate, draw=draw_frame, options=options)
    with PreviewReader(Source("case", "video", (path,))) as reader:
        skippable = reader.find_skippable_frames()
        previews = dict(reader.read_previews(np.flatnonzero(~skippable)))
    assert skippable.any() == skips
    assert not skippable[::4].any()
    times = [read_time_code(preview.render_image(48)) for preview in previews.values()]
    np.testing.assert_allclose(times, np.flatnonzero(~skippable) / rate, atol=0.006)


@pytest.mark.parametrize(("cut_index", "expected_indices"), [(None, [6, 7, 8, 9]), (7, [8, 9])])
def test_the_small_frames_at_the_end_of_a_gop_are_skippable(tmp_path, cut_index, expected_indices):
    def draw_frame(time):
        index = round(time * 25)
        noise = np.random.default_rng(index).integers(0, 255, (90, 160, 3), np.uint8)
        if cut_index is None or index < cut_index:
            noise[8:] = COLOR
        else:
            noise[8:] = np.random.default_rng(99).integers(0, 255, (82, 160, 3), np.uint8)
        return noise.repeat(8, 0).repeat(8, 1)

    options = {"preset": "ultrafast", "bf": "0", "g": "10", "qp": "30"}
    encode_video(path := tmp_path / "case.mp4", 12 / 25, 25, draw=draw_frame, options=options)
    with PreviewReader(Source("case", "video", (path,))) as reader:
        assert np.flatnonzero(reader.find_skippable_frames()).tolist() == expected_indices
