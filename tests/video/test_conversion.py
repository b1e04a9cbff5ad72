"""A scene gives the same image whatever its rotation, aspect ratio, borders or colour encoding."""

import itertools
from fractions import Fraction

import av
import numpy as np
import pytest
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image
from support.video import (
    assert_frame_times,
    draw_time_code,
    encode_video,
    open_video_paths,
    read_all_images,
    read_images,
    read_time_code,
    remux_video,
)

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.video import View, open_recording, write_video


def add_borders(image, x_padding=0, y_padding=0):
    return np.pad(image, ((y_padding, y_padding), (x_padding, x_padding), (0, 0)))


def draw_scene(time):
    """Return a round endoscope image."""
    y, x = np.mgrid[-48:48, -64:64]
    tissue = np.dstack([150 + x, 80 + y / 2, 90 + 30 * np.sin(x / 9 + time)])
    return (tissue * (np.hypot(x, y) < 56)[..., None]).astype(np.uint8)


def compute_max_difference(first, second):
    return np.abs(np.array(list(first.values()), float) - list(second.values())).mean(axis=(1, 2, 3)).max()


@pytest.mark.parametrize(("degrees", "mirrored"), [*itertools.product([0, 90, 180, 270], [False, True])])
def test_rotated_video_is_upright(tmp_path, degrees, mirrored):
    path = encode_video(
        tmp_path / "a.mp4",
        1,
        draw=lambda time: np.rot90(draw_time_code(time)[:, :: -1 if mirrored else 1], -degrees // 90).copy(),
        prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored),
    )
    with open_video_paths(path) as recording:
        assert_frame_times(images := read_all_images(recording, View(32, 32, "cover")))
        assert images[0].shape == (32, 48, 3)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.vob", "mpeg2video")])
def test_cover_keeps_the_aspect_ratio_of_non_square_pixels(tmp_path, name, codec):
    with open_video_paths(
        encode_video(tmp_path / name, 1, codec=codec, sample_aspect_ratio=Fraction(32, 27))
    ) as recording:
        assert read_images(recording, [0], view=View(36, 36, "cover"))[0].shape == (36, 64, 3)
        assert read_images(recording, [0], view=View(128, 36, "cover"))[0].shape == (72, 128, 3)
        assert read_images(recording, [0], view=View(36, 36))[0].shape == (36, 36, 3)


@pytest.mark.parametrize("name", ["joined.ts", "joined.mp4", "joined.mkv"])
def test_size_and_borders_may_change_mid_stream(tmp_path, name):
    first = encode_video(tmp_path / "a.ts", 2)
    second = encode_video(
        tmp_path / "b.ts", 2, draw=lambda time: add_borders(draw_time_code(time + 2, (192, 128)), 32)
    )
    with open_video_paths(remux_video(tmp_path / name, [first, second])) as recording:
        assert_frame_times(read_images(recording, [3.5]) | read_images(recording, [0.5]))
        assert_frame_times(images := read_all_images(recording, View(32, 32, "cover")))
        assert [image.shape for image in images.values()] == [(32, 48, 3)] * 100


def test_mp4_whose_extradata_changes_mid_stream(tmp_path):
    first = encode_video(tmp_path / "a.mp4", 2)
    second = encode_video(tmp_path / "b.mp4", 3, draw=lambda time: draw_time_code(time + 2, (192, 128)))
    with av.open(str(second)) as file:
        extradata = file.streams.video[0].cctx.extradata

    def attach_extradata(index, packet):
        if index == 50:
            side_data = PacketSideData(packet_sidedata_type_from_literal("new_extradata"), len(extradata))
            side_data.update(extradata)
            packet.set_sidedata(side_data)
        return packet

    with open_video_paths(
        remux_video(tmp_path / "joined.mp4", [first, second], attach_extradata)
    ) as recording:
        assert_frame_times(
            read_images(recording, [4.5]) | read_images(recording, [0.5]) | read_all_images(recording)
        )
        assert (recording.duration, recording.missing) == (pytest.approx(5), [])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {"options": {"x264-params": "tff=1"}}),
        ("a.ts", {"codec": "mpeg2video", "options": {"flags": "+ildct+ilme"}}),
    ],
)
def test_interlaced_fields_are_not_mixed(tmp_path, name, settings):
    def draw_interlaced(time):
        return np.tile(np.uint8([200, 60])[:, None, None], (32, 96, 3))

    with open_video_paths(encode_video(tmp_path / name, 1, draw=draw_interlaced, **settings)) as recording:
        assert read_images(recording, [0.4], view=View(24, 16))[0.4].astype(int) == pytest.approx(200, abs=6)


def test_downscaling_averages_fine_detail(tmp_path):
    stripes = np.tile(np.uint8([220, 40, 40])[None, :, None], (240, 120, 3))
    write_video(tmp_path / "a.mp4", [stripes], 1)
    with open_video_paths(tmp_path / "a.mp4") as recording:
        assert read_images(recording, [0], view=View(30, 20))[0][:, 1:-1].astype(int) == pytest.approx(
            100, abs=4
        )


@pytest.mark.parametrize(
    ("size", "matrix", "color_range", "tagged", "pixel_format"),
    [
        ((1280, 720), Colorspace.ITU709, ColorRange.MPEG, False, "yuv420p"),
        ((1280, 720), Colorspace.ITU601, ColorRange.MPEG, True, "yuv420p"),
        ((720, 576), Colorspace.ITU601, ColorRange.MPEG, False, "yuv420p"),
        ((96, 64), Colorspace.ITU709, ColorRange.JPEG, True, "yuv420p"),
        ((96, 64), Colorspace.BT2020, ColorRange.MPEG, True, "yuv420p10le"),
    ],
)
@pytest.mark.parametrize("border", [0, 16])
def test_colors_round_trip(tmp_path, size, matrix, color_range, tagged, pixel_format, border):
    red = (200, 60, 50)
    frame = av.VideoFrame.from_ndarray(add_borders(np.full((*size[::-1], 3), red, np.uint8), border), "rgb24")
    frame = frame.reformat(format=pixel_format, dst_colorspace=matrix, dst_color_range=color_range)
    with av.open(str(tmp_path / "a.mp4"), "w") as output:
        stream = output.add_stream("libx264", 1, {"preset": "ultrafast", "crf": "10"})
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = frame.width, frame.height, pixel_format
        if tagged:
            stream.cctx.colorspace, stream.cctx.color_range = frame.colorspace, frame.color_range
        output.mux(stream.encode(frame) + stream.encode())
    with open_video_paths(tmp_path / "a.mp4") as recording:
        assert read_images(recording, [0])[0][32, 48].tolist() == pytest.approx(red, abs=2)


def test_write_video_preserves_colors_and_rate(tmp_path):
    write_video(tmp_path / "a.mp4", [np.full((64, 96, 3), (200, 60, 50), np.uint8)] * 3, 29.97)
    with open_video_paths(tmp_path / "a.mp4") as recording:
        assert read_images(recording, [0])[0][32, 48].tolist() == pytest.approx((200, 60, 50), abs=2)
        assert recording.rate == pytest.approx(29.97)


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(add_borders(draw_time_code(12.34), 20))).save(tmp_path / "1.jpg", exif=exif)
    Image.fromarray(draw_time_code(56.78)[..., 0].astype(np.uint16) << 8).save(tmp_path / "2.png")
    with open_recording(Source("case", "frames", (tmp_path / "1.jpg", tmp_path / "2.png"), 1)) as recording:
        assert [read_time_code(image) for image in read_all_images(recording).values()] == [12.34, 56.78]


def test_exif_orientation_is_applied_despite_a_malformed_tag(tmp_path):
    exif = Image.Exif()
    exif[0x0112], exif[0x0132] = 6, "not a number"
    malformed_exif = exif.tobytes().replace(
        b"\x01\x32\x00\x02", b"\x01\x1a\x00\x02"
    )  # Now it is the resolution.
    Image.fromarray(np.rot90(draw_time_code(12.34))).save(tmp_path / "1.png", exif=malformed_exif)
    with open_recording(Source("case", "frames", (tmp_path / "1.png",), 1)) as recording:
        assert read_time_code(read_images(recording, [0])[0]) == 12.34


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("border", [(40, 0), (0, 24), (32, 16)])
def test_borders_do_not_change_the_image(tmp_path, border, causal):
    def draw_captioned(time):
        image = add_borders(draw_scene(time), *border)
        image[2:8, 2:30] = 255
        return image

    plain_path = encode_video(tmp_path / "a.mp4", 4, 5, draw=draw_scene, gop_size=5, options={"crf": "14"})
    bordered_path = encode_video(
        tmp_path / "b.mp4", 4, 5, draw=draw_captioned, gop_size=5, options={"crf": "14"}
    )
    with (
        open_video_paths(plain_path, causal=causal) as first,
        open_video_paths(bordered_path, causal=causal) as second,
    ):
        assert compute_max_difference(read_all_images(first), read_all_images(second)) < 2


def draw_dark_scenes(time):
    """Return a full-screen title, black, then surgery with a half-dark and a nearly black interval."""
    image = draw_time_code(time)
    if time < 1:
        return np.full((64, 160, 3), 200, np.uint8)
    if time < 8:
        image[:] = 0
    elif 40 <= time < 46:
        image[:, 48:] = 0
    elif 46 <= time < 52:
        image[:] = 0
        image[24:32, :8] = 200
    return add_borders(image, 32)


def test_crop_is_stable_through_a_title_a_black_start_and_dark_scenes(tmp_path):
    with open_video_paths(
        encode_video(tmp_path / "a.mp4", 60, 2, draw=draw_dark_scenes, gop_size=2)
    ) as recording:
        images = read_all_images(recording, View(64, 64, "cover"))
    assert {image.shape for time, image in images.items() if time >= 1} == {(64, 96, 3)}


def test_causal_crop_is_stable_and_uses_no_later_frame(tmp_path):
    path = encode_video(
        tmp_path / "a.mp4", 60, 2, draw=lambda time: draw_dark_scenes(max(time, 1)), gop_size=2
    )
    view = View(64, 64, "cover")
    with open_video_paths(path, causal=True) as recording:
        late = read_images(recording, [50], view=view)
        images = read_all_images(recording, view)
    assert np.array_equal(late[50], images[50])
    assert {image.shape for time, image in images.items() if time >= 8} == {(64, 96, 3)}
    for frame_count in (6, 18, 56, 96):
        truncated_path = remux_video(
            tmp_path / "cut.mp4",
            [path],
            lambda index, packet, stop=frame_count: packet if index < stop else None,
        )
        with open_video_paths(truncated_path, causal=True) as recording:
            assert all(
                np.array_equal(image, images[time])
                for time, image in read_all_images(recording, view).items()
            )


def test_image_that_extends_beyond_the_learned_box_is_not_cropped(tmp_path):
    def draw_zoomed(time):
        return draw_time_code(time, (160, 64)) if time > 18 else add_borders(draw_time_code(time), 32)

    with open_video_paths(encode_video(tmp_path / "a.mp4", 20, 2, draw=draw_zoomed, gop_size=2)) as recording:
        assert_frame_times(read_all_images(recording))


def encode_samples(path, samples, colorspace, color_range=ColorRange.MPEG):
    planes = np.broadcast_to(np.round(samples).astype(np.uint8)[:, None, None], (3, 64, 96))
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", 1, {"crf": "5"})
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = 96, 64, "yuv444p"
        stream.cctx.colorspace, stream.cctx.color_range = colorspace, color_range
        output.mux(stream.encode(av.VideoFrame.from_ndarray(planes.copy(), "yuv444p")) + stream.encode())
    return path


@pytest.mark.parametrize("color_range", [ColorRange.MPEG, ColorRange.JPEG])
def test_ycgco_gives_correct_colors(tmp_path, color_range):
    expected = np.array([200, 60, 50])
    rgb = expected if color_range == ColorRange.JPEG else 16 + expected * 219 / 255
    samples = np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) @ rgb / 4 + (0, 128, 128)
    with open_video_paths(encode_samples(tmp_path / "a.mp4", samples, 8, color_range)) as recording:
        assert read_images(recording, [0])[0][32, 48] == pytest.approx(expected, abs=2)


def test_unsupported_colour_matrix_is_named(tmp_path):
    path = encode_samples(tmp_path / "a.mp4", [128, 128, 128], 14)
    with (
        pytest.raises(PhaselineError, match=r"a\.mp4: its colour matrix, ICtCp,"),
        open_video_paths(path) as recording,
    ):
        read_images(recording, [0])
