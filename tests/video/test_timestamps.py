"""Variable frame rates and pauses are preserved; only timestamp resets are repaired."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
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

NTSC = Fraction(30000, 1001)


def test_ntsc_does_not_drift_over_hours(tmp_path):
    indices = np.concatenate([np.arange(30) + start for start in (0, 107_892, 323_676)])
    with open_video_paths(
        encode_video(tmp_path / "a.mp4", rate=NTSC, times=indices / float(NTSC))
    ) as recording:
        assert_frame_times(images := read_images(recording, [0.5, 3600.5, 10800.5]))
        assert list(images) == pytest.approx([0.5, 3600.5, 10800.5], abs=1 / 29.97)
        assert recording.rate == pytest.approx(float(NTSC))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.wmv", "a.avi"])
def test_variable_frame_rate_is_preserved(tmp_path, name):
    steps = np.random.default_rng(0).choice([1, 1, 1, 2, 5, 100], 120)
    times = np.cumsum([0, *steps]) / 25
    codec = {"a.wmv": "wmv2", "a.avi": "mpeg4"}.get(name, "libx264")
    with open_video_paths(encode_video(tmp_path / name, times=times, codec=codec, audio=True)) as recording:
        assert_frame_times(images := read_all_images(recording))
        assert list(images) == pytest.approx(times, abs=1e-3)
        assert recording.missing == []


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_frame_lasts_through_a_long_pause(tmp_path, name):
    times = np.concatenate([np.arange(60) / 25, 900 + np.arange(60) / 25])
    with open_video_paths(encode_video(tmp_path / name, times=times)) as recording:
        assert recording.plan(np.array([500.0]), 2) == pytest.approx([59 / 25])
        assert (recording.duration, recording.missing) == (pytest.approx(902.4), [])


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_low_frame_rate_is_preserved(tmp_path, name):
    with open_video_paths(encode_video(tmp_path / name, 160, Fraction(1, 4))) as recording:
        assert (recording.duration, recording.rate, recording.missing) == (160, 0.25, [])
        assert list(recording.plan(np.array([0, 3.9, 4, 159]))) == [0, 0, 4, 156]
        assert_frame_times(read_all_images(recording))


@pytest.mark.parametrize("second_start", [0, 11, 5000])
@pytest.mark.parametrize(("suffix", "codec"), [(".ts", "libx264"), (".vob", "mpeg2video")])
def test_time_is_continuous_across_a_pts_reset(tmp_path, second_start, suffix, codec):
    first = encode_video(tmp_path / f"a{suffix}", 3, start=10, codec=codec)
    second = encode_video(
        tmp_path / f"b{suffix}", 3, start=second_start, codec=codec, draw=lambda t: draw_time_code(t + 3)
    )
    first.write_bytes(first.read_bytes() + second.read_bytes())
    with open_video_paths(first) as recording:
        assert_frame_times(
            read_images(recording, [4.5]) | read_images(recording, [1.5]) | read_all_images(recording)
        )
        assert (recording.duration, recording.missing) == (pytest.approx(6), [])


def test_pts_reset_into_an_open_gop(tmp_path):
    settings = {"codec": "mpeg2video", "max_b_frames": 2, "gop_size": 15}
    data = encode_video(path := tmp_path / "a.ts", 3, **settings).read_bytes()
    with av.open(str(path)) as file:
        keyframe = [packet for packet in file.demux(video=0) if packet.is_keyframe][1]
    path.write_bytes(data + data[keyframe.pos :])
    with open_video_paths(path) as recording:
        drawn_times = [read_time_code(image) for image in read_all_images(recording).values()]
        assert drawn_times == pytest.approx(np.r_[0:75, 15:75] / 25)
        assert recording.missing == []


def test_dropout_in_a_transport_stream_is_missing(tmp_path):
    times = np.concatenate([np.arange(50) / 25, 60 + np.arange(50) / 25])
    with open_video_paths(encode_video(tmp_path / "a.ts", times=times)) as recording:
        assert_frame_times(read_all_images(recording))
        assert recording.missing == [(pytest.approx(2, abs=0.2), pytest.approx(60))]


def test_one_corrupt_pts_shifts_no_other_frame(tmp_path):
    def corrupt_pts(index, packet):
        packet.pts += round(3000 / packet.time_base) * (index == 70)
        return packet

    with open_video_paths(
        remux_video(tmp_path / "b.mkv", [encode_video(tmp_path / "a.mp4")], corrupt_pts)
    ) as recording:
        assert_frame_times(read_all_images(recording))
        assert recording.duration == pytest.approx(6)


@pytest.mark.parametrize("seconds", [1, 500, 500_000])
def test_wrong_header_duration_is_ignored(tmp_path, seconds):
    for name, marker, field_offset, value in [
        ("a.mkv", b"\x44\x89\x88", 3, struct.pack(">d", seconds * 1000)),
        ("a.mp4", b"mvhd", 20, struct.pack(">I", seconds * 1000)),
        ("a.avi", b"strh", 40, struct.pack("<I", seconds * 25)),
    ]:
        data = bytearray(encode_video(path := tmp_path / name, 3).read_bytes())
        offset = data.index(marker) + field_offset
        data[offset : offset + len(value)] = value
        path.write_bytes(data)
        with open_video_paths(path) as recording:
            assert (recording.duration, recording.missing) == (pytest.approx(3), [])
            assert read_time_code(*read_images(recording, [2.9]).values()) == 2.88


def test_pause_of_hours_is_missing_time(tmp_path):
    times = np.concatenate([np.arange(25) / 25, 40_000 + np.arange(25) / 25])
    with open_video_paths(encode_video(tmp_path / "a.mkv", times=times)) as recording:
        assert recording.missing == [(pytest.approx(1), pytest.approx(40_000))]
        assert list(read_images(recording, [0.98, 20_000, 40_000.5])) == pytest.approx([0.96, 40_000.48])
