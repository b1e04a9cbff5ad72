"""Corruption and truncation become missing time, and every yielded frame equals the intact file's."""

import av
import numpy as np
import pytest
from pydicom import uid
from support.video import (
    assert_frame_times,
    encode_video,
    open_video_paths,
    read_all_images,
    read_images,
    remux_video,
    wrap_in_dicom,
)

from phaseline.core.errors import PhaselineError

FORMATS = {
    "h264.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "h264.mov": {},
    "hevc.mp4": {"codec": "libx265"},
    "h264.mkv": {"muxer": {"cluster_time_limit": "900"}, "audio": True},
    "h264.ts": {"audio": True},
    "mpeg2.vob": {"codec": "mpeg2video", "max_b_frames": 2},
    "mpeg4.avi": {"codec": "mpeg4"},
    "h264.avi": {},
    "wmv2.wmv": {"codec": "wmv2"},
    "vp9.webm": {"codec": "libvpx-vp9", "muxer": {"cluster_time_limit": "900"}},
}


@pytest.fixture(scope="module", params=FORMATS)
def intact_video(request, tmp_path_factory):
    """The path of an intact 12-second file, and its images by time."""
    path = encode_video(tmp_path_factory.mktemp("whole") / request.param, 12, **FORMATS[request.param])
    with open_video_paths(path) as recording:
        return path, read_all_images(recording)


def find_packet_offset(path, seconds):
    """Return the file offset of the packet at `seconds`."""
    with av.open(str(path)) as file:
        packets = [packet for packet in file.demux(video=0) if packet.size]
    return next(packet.pos for packet in packets[round(seconds * 25) :] if packet.pos)


def is_covered(spans, start, end):
    return any(first <= start and end <= last + 1e-6 for first, last in spans)


def assert_frames_match_or_missing(recording, expected):
    """Assert that each frame of `expected` is either yielded unchanged or in missing time."""
    images = read_all_images(recording)
    assert_frame_times(images)
    for time, image in expected.items():
        if time in images:
            assert np.array_equal(images[time], image), time
        elif time < recording.duration - 0.2:
            assert is_covered(recording.missing, time + 0.001, time + 0.002), time
    return images


@pytest.mark.parametrize("fill", ["zeros", "noise"])
def test_overwritten_byte_range_is_missing_under_sparse_sampling(tmp_path, intact_video, fill):
    path, expected = intact_video
    data, start, end = (
        bytearray(path.read_bytes()),
        find_packet_offset(path, 4.5) + 40,
        find_packet_offset(path, 6.5),
    )
    if path.name == "h264.mp4":  # Fragments contain the index, so overwrite only one fragment's payload.
        end = find_packet_offset(path, 4.9)
    data[start:end] = bytes(end - start) if fill == "zeros" else np.random.default_rng(0).bytes(end - start)
    (corrupt_path := tmp_path / path.name).write_bytes(data)
    with open_video_paths(corrupt_path) as recording:
        assert_frame_times(read_images(recording, [1, 11], 1))
        lost_span = (4.8, 4.9) if path.name == "h264.mp4" else (4.8, 6.3)
        assert is_covered(recording.missing, *lost_span)
        assert np.isnan(recording.plan(np.array([4.85]), 2)).all()
        assert_frames_match_or_missing(recording, expected)
        assert sum(end - start for start, end in recording.missing) < 4
        assert recording.duration == pytest.approx(12)


def test_truncated_file_keeps_its_start_and_reports_its_end(tmp_path, intact_video):
    path, expected = intact_video
    if path.name in ("h264.mov", "hevc.mp4"):
        path = remux_video(
            tmp_path / f"fast-{path.name}", [path], container_options={"movflags": "faststart"}
        )
    (truncated_path := tmp_path / path.name).write_bytes(
        path.read_bytes()[: find_packet_offset(path, 7.5) + 50]
    )
    with open_video_paths(truncated_path) as recording:
        declares_duration = path.name not in ("h264.mp4", "h264.ts", "mpeg2.vob")
        assert recording.duration == pytest.approx(12 if declares_duration else 7.7, abs=0.4)
        assert is_covered(recording.missing, min(7.8, recording.duration - 0.01), recording.duration)
        assert len(assert_frames_match_or_missing(recording, expected)) > 170


def test_bytes_dropped_from_the_middle_shift_no_later_frame(tmp_path, intact_video):
    path, expected = intact_video
    if path.suffix in (".mp4", ".mov"):
        pytest.skip("dropping bytes invalidates the sample table")
    data = path.read_bytes()
    (shortened_path := tmp_path / path.name).write_bytes(
        data[: find_packet_offset(path, 4.5) + 41] + data[find_packet_offset(path, 6.5) :]
    )
    with open_video_paths(shortened_path) as recording:
        assert len(assert_frames_match_or_missing(recording, expected)) > 200
        assert recording.duration == pytest.approx(12)


def test_truncated_dicom_file_reports_its_end(tmp_path):
    video = encode_video(tmp_path / "a.ts", 4).read_bytes()
    path = wrap_in_dicom(tmp_path / "a.dcm", video, uid.MPEG4HP41, FrameTime=40, NumberOfFrames=100)
    path.write_bytes(path.read_bytes()[: len(video) // 2])
    with open_video_paths(path) as recording:
        assert_frame_times(read_all_images(recording))
        assert recording.missing == [(pytest.approx(2, abs=0.4), 4)]


def test_lost_start_keeps_the_later_times(tmp_path, intact_video):
    path, expected = intact_video
    if path.suffix in (".ts", ".vob", ".wmv"):
        pytest.skip("these formats do not store the start time")
    data, start = bytearray(path.read_bytes()), find_packet_offset(path, 0) - 8 * (path.suffix == ".avi")
    end = find_packet_offset(path, 0.8)
    data[start:end] = bytes(end - start)
    (corrupt_path := tmp_path / path.name).write_bytes(data)
    with open_video_paths(corrupt_path) as recording:
        assert is_covered(recording.missing, 0, 0.8)
        assert len(assert_frames_match_or_missing(recording, expected)) > 240


@pytest.mark.parametrize("settings", [{}, {"codec": "mpeg2video", "max_b_frames": 2}])
@pytest.mark.parametrize("corrupt_index", [26, 29, 33])
def test_concealed_frames_and_their_dependents_are_not_yielded(tmp_path, settings, corrupt_index):
    def zero_second_half(index, packet):
        if index == corrupt_index:
            packet.update(bytes(packet)[: packet.size // 2].ljust(packet.size, b"\0"))
        return packet

    intact_path = encode_video(tmp_path / "a.mp4", 3, **settings)
    with open_video_paths(intact_path) as recording:
        expected = read_all_images(recording)
    with open_video_paths(remux_video(tmp_path / "b.mp4", [intact_path], zero_second_half)) as recording:
        planned = recording.plan(np.arange(75) / 25)
        for time, image in expected.items():  # Singly: a B-frame is output before its corrupt reference.
            assert all(np.array_equal(actual, image) for actual in read_images(recording, [time]).values())
        assert recording.missing
        assert_frames_match_or_missing(recording, expected)
        assert np.array_equal(recording.plan(np.arange(75) / 25), planned)


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_zeroed_sector_in_hevc_is_detected_though_it_decodes(tmp_path, name):
    def insert_zeros(index, packet):
        if packet.is_keyframe and 0 < index < 30:
            data = bytes(packet)
            packet.update(data[:-200] + bytes(64) + data[-136:])
        return packet

    intact_path = encode_video(tmp_path / name, 3, codec="libx265", options={"crf": "10"})
    with open_video_paths(
        remux_video(tmp_path / f"blanked-{name}", [intact_path], insert_zeros)
    ) as recording:
        assert read_images(recording, [1], 0.5) == {}
        assert is_covered(recording.missing, 1.1, 1.8)


def test_loss_that_the_continuity_counter_misses_is_detected(tmp_path):
    data = encode_video(path := tmp_path / "a.ts", 3, options={"crf": "10"}).read_bytes()
    start = find_packet_offset(path, 1.4) + 100
    path.write_bytes(data[:start] + data[start + 16 * 188 + 2 :])
    with open_video_paths(path) as recording:
        assert is_covered(recording.missing, 1.6, 1.9)


def test_random_corruption_gives_frames_or_one_error(tmp_path, intact_video):
    path, _ = intact_video
    rng = np.random.default_rng(1)
    for _ in range(8):
        data = np.frombuffer(path.read_bytes(), np.uint8).copy()
        header_size = rng.choice([600, 3000])
        data[rng.integers(-header_size, header_size, 6)] = rng.integers(0, 256, 6)
        data[rng.integers(0, len(data), 20)] = 255
        (corrupt_path := tmp_path / path.name).write_bytes(data.tobytes())
        try:
            with open_video_paths(corrupt_path) as recording:
                times = np.linspace(0, recording.duration, 9)
                planned, images = recording.plan(times, 0.3), read_images(recording, times, 0.3)
                for time in planned[~np.isnan(planned)]:
                    assert time in images or is_covered(recording.missing, time, time)
        except PhaselineError as error:
            assert str(error).startswith(f"{corrupt_path}: ")
