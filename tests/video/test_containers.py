"""In every format, each frame has its correct time, and the same pixels in any access order."""

from fractions import Fraction

import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from support.video import (
    VIEW,
    assert_frame_times,
    draw_time_code,
    encode_field_pictures,
    encode_jpeg,
    encode_video,
    open_video_paths,
    read_all_images,
    read_images,
    read_time_code,
    remux_video,
    wrap_in_dicom,
)

from phaseline.core.source import Source
from phaseline.video import natural_key, open_recording, write_video
from phaseline.video.reading import reader

OPEN_GOP = {"options": {"x264-params": "open-gop=1"}, "gop_size": 23}
MPEG2 = {"codec": "mpeg2video", "max_b_frames": 2, "gop_size": 15}
FORMATS = {
    "h264.mp4": {"audio": True},
    "h264.mov": {},
    "h264.mkv": {"audio": True},
    "h264.avi": {},
    "h264.ts": {"audio": True},
    "h264.m2ts": {},
    "h264.mpg": {"format": "vob"},
    "h264-small-frames.mpg": {"format": "vob", "options": {"crf": "35"}},
    "mpeg2-small-frames.mpg": MPEG2 | {"qmin": 20},
    "h264.flv": {},
    "no-b-frames.avi": {"max_b_frames": 0},
    "one-keyframe.mp4": {"gop_size": 1000},
    "fragmented.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "negative-delays.mp4": {"muxer": {"movflags": "negative_cts_offsets"}},
    "unfinished.mkv": {"muxer": {"live": "1"}},
    "open-gop.mp4": OPEN_GOP,
    "open-gop.ts": OPEN_GOP,
    "gradual-refresh.mp4": {"options": {"x264-params": "intra-refresh=1"}, "max_b_frames": 0},
    "interlaced.ts": {"options": {"x264-params": "tff=1"}},
    "10-bit.mp4": {"pix_fmt": "yuv420p10le"},
    "hevc.mp4": {"codec": "libx265"},
    "hevc.ts": {"codec": "libx265"},
    "hevc-10-bit.mkv": {"codec": "libx265", "pix_fmt": "yuv420p10le"},
    "mpeg2.mpg": MPEG2 | {"audio": True},
    "mpeg2.ts": MPEG2,
    "mpeg2.vob": MPEG2,
    "mpeg2-bare.mpg": MPEG2 | {"format": "mpeg2video"},
    "mpeg2-no-b-frames.mpg": {"codec": "mpeg2video"},
    "mpeg4.avi": {"codec": "mpeg4", "max_b_frames": 2, "audio": True},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj422p"},
    "uncompressed.avi": {"codec": "rawvideo"},
    "wmv2.wmv": {"codec": "wmv2"},
    "vp8.webm": {"codec": "libvpx"},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "late-start.mp4": {"start": 100},
    "late-start.mkv": {"start": 100},
    "clock-wraps.ts": {"start": 95440},
    "ntsc.mkv": {"rate": Fraction(30000, 1001)},
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_correct_times_and_deterministic_pixels(tmp_path, monkeypatch, name):
    monkeypatch.setattr(reader, "_READ_THROUGH_BYTES", 2000)  # These files are tiny; make them seek.
    rate = float(FORMATS[name].get("rate", 25))
    with open_video_paths(encode_video(tmp_path / name, **FORMATS[name])) as recording:
        assert recording.duration == pytest.approx(6, abs=0.01)
        assert recording.rate == pytest.approx(rate, abs=0.01)
        all_images = read_all_images(recording)
        # A program stream has no pts for a frame that starts in the same PES packet as another.
        assert len(all_images) >= round(6 * rate) - 3 * (name == "h264.mpg")
        assert_frame_times(all_images)
        rng = np.random.default_rng(0)
        for tolerance in (0, 0, 0, 0, 0.1, 0.5):
            times = rng.uniform(0, 6, 4)
            sampled_images = read_images(recording, times, tolerance)
            assert list(sampled_images) == sorted(set(recording.plan(times, tolerance)))
            assert all(np.array_equal(image, all_images[time]) for time, image in sampled_images.items())
        assert recording.missing == []


@pytest.mark.parametrize(
    ("name", "settings", "syntax", "fragment_count"),
    [
        ("a.mp4", {}, uid.MPEG4HP41, 1),
        ("a.ts", {}, uid.MPEG4HP41F, 5),
        ("a.h264", {}, uid.MPEG4HP41, 1),
        ("a.mpg", MPEG2, uid.MPEG2MPML, 1),
        ("a.mp4", {"codec": "libx265"}, uid.HEVCMP51, 1),
    ],
)
def test_dicom_video(tmp_path, name, settings, syntax, fragment_count):
    video = encode_video(tmp_path / name, 2, **settings).read_bytes()
    with open_video_paths(
        wrap_in_dicom(tmp_path / "a.dcm", video, syntax, fragment_count, FrameTime=40)
    ) as recording:
        assert_frame_times(images := read_all_images(recording))
        assert (len(images), recording.duration, recording.missing) == (50, pytest.approx(2), [])


def test_dicom_of_jpeg_frames(tmp_path):
    frames = [encode_jpeg(draw_time_code(index / 10)) for index in range(20)]
    with open_video_paths(
        wrap_in_dicom(tmp_path / "a.dcm", frames, uid.JPEGBaseline8Bit, CineRate=10)
    ) as recording:
        assert_frame_times(images := read_all_images(recording))
        assert (len(images), recording.duration) == (20, pytest.approx(2))


def test_stream_copied_cut_starts_at_its_first_displayed_frame(tmp_path):
    def shift_timestamps(index, packet):
        shift = round(0.4 / packet.time_base)
        packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
        return packet

    with open_video_paths(
        remux_video(tmp_path / "cut.mp4", [encode_video(tmp_path / "a.mp4", 3)], shift_timestamps)
    ) as recording:
        assert_frame_times({time + 0.4: image for time, image in read_all_images(recording).items()})
        assert (recording.duration, recording.missing) == (pytest.approx(2.6), [])


def test_b_frames_muxed_without_composition_offsets(tmp_path):
    def set_pts_to_dts(index, packet):
        packet.pts = packet.dts = index * packet.duration
        return packet

    with open_video_paths(
        remux_video(tmp_path / "b.mp4", [encode_video(tmp_path / "a.mp4", 3)], set_pts_to_dts)
    ) as recording:
        assert_frame_times(read_images(recording, [0.3, 1.52, 2.96]))
        assert recording.missing == []


@pytest.mark.parametrize("name", ["a.ts", "a.mp4"])
def test_fields_in_separate_packets(tmp_path, name):
    with open_video_paths(encode_field_pictures(tmp_path / name, 20)) as recording:
        assert_frame_times(all_images := read_all_images(recording), tolerance=0.021)
        for time, image in all_images.items():
            assert np.array_equal(read_images(recording, [time])[time], image)
        assert (recording.duration, recording.missing) == (pytest.approx(0.8), [])


def test_transport_stream_that_starts_between_keyframes(tmp_path):
    data = encode_video(path := tmp_path / "a.ts", 12, gop_size=250, audio=True).read_bytes()
    path.write_bytes(data[len(data) // 188 // 12 * 188 :])
    with open_video_paths(path) as recording:
        (lost_span,), images = recording.missing, read_all_images(recording)
        assert lost_span == (0, pytest.approx(recording.duration - 2))
        assert_frame_times({time - lost_span[1] + 10: image for time, image in images.items()})


def test_parts_make_one_timeline(tmp_path):
    first = encode_video(tmp_path / "a.mp4", 2)
    second = encode_video(
        tmp_path / "b.ts", 3, 10, start=50, draw=lambda time: draw_time_code(time + 2, (192, 96))
    )
    with open_video_paths(first, second) as recording:
        assert_frame_times(images := read_all_images(recording))
        assert list(read_images(recording, [1.99, 2, 4.95])) == pytest.approx([1.96, 2, 4.9])
        assert recording.duration == pytest.approx(5)
        assert max(images) == pytest.approx(4.9)


def test_directory_of_frames_in_natural_order(tmp_path):
    for index in range(12):
        Image.fromarray(draw_time_code(index / 2)).save(
            tmp_path / f"Frame {index}.{('png', 'jpg')[index % 2]}"
        )
    paths = sorted(tmp_path.iterdir(), key=lambda path: natural_key(path.name))
    paths[3].write_bytes(paths[3].read_bytes()[:900])
    paths[4].write_bytes(b"")
    with open_recording(Source("case", "frames", tuple(paths), 2)) as recording:
        assert_frame_times(images := read_all_images(recording))
        assert (len(images), recording.duration, recording.missing) == (10, 6, [(1.5, 2.5)])


@pytest.mark.parametrize(
    "name", ["a b.c.mp4", "手术 één.mp4", "file:a.mp4", "pipe:0", "100%d.mp4", "-i?x#y.mp4"]
)
def test_file_name_is_not_parsed_as_url_or_pattern(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    path = (tmp_path / name).relative_to(tmp_path)
    write_video(path, (draw_time_code(index / 10) for index in range(12)), 10)
    with open_video_paths(path) as recording:
        assert_frame_times(read_all_images(recording))
        assert recording.duration == pytest.approx(1.2)


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_reads_can_be_interleaved_or_abandoned(tmp_path, name):
    with open_video_paths(encode_video(tmp_path / name, gop_size=75)) as recording:
        early, late = (recording.frames(recording.plan(np.arange(70) / 25 + start), VIEW) for start in (0, 3))
        for index in range(50):
            assert read_time_code(next(early).image) == pytest.approx(index / 25)
            assert read_time_code(next(late).image) == pytest.approx(3 + index / 25)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_metadata_that_is_not_utf8_is_ignored(tmp_path, name):
    path = encode_video(
        tmp_path / name, 1, prepare=lambda stream: stream.container.metadata.update(title="M?ller")
    )
    assert b"M?ller" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"M?ller", "Müller".encode("latin-1")))
    with open_video_paths(path) as recording:
        assert_frame_times(read_all_images(recording))
