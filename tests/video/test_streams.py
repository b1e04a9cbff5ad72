"""Files with several video streams, spliced streams, or packets whose flags are wrong."""

import av
import numpy as np
import pytest
from av.stream import Disposition
from support.video import (
    assert_frame_times,
    draw_time_code,
    encode_video,
    open_video_paths,
    read_all_images,
    read_images,
)

from phaseline.video.reading import splices

VOP_START = b"\0\0\1\xb6"
NO_SCENE_CUTS = {"sc_threshold": "1000000000"}  # Otherwise MPEG-4 codes every test frame as a keyframe.


def assert_complete(path, seconds, rate=25):
    """Assert that every frame has its correct time, and the same pixels after a seek."""
    with open_video_paths(path) as recording:
        assert_frame_times(images := read_all_images(recording))
        assert (len(images), recording.duration) == (round(seconds * rate), pytest.approx(seconds))
        for time in list(images)[::-3]:
            assert np.array_equal(read_images(recording, [time])[time], images[time])
        assert recording.missing == []


def mux_streams(path, sources, default_index):
    with av.open(str(path), "w") as output:
        packets = []
        for index, source in enumerate(sources):
            with av.open(str(source)) as file:
                stream = output.add_stream_from_template(file.streams.video[0], opaque=True)
                stream.disposition = Disposition.default if index == default_index else Disposition(0)
                packets += [(packet, stream) for packet in file.demux(video=0) if packet.size]
        for packet, stream in sorted(packets, key=lambda pair: pair[0].dts * pair[0].time_base):
            packet.stream = stream
            output.mux(packet)
    return path


def encode_secondary(path, seconds):
    return encode_video(path, seconds, draw=lambda time: draw_time_code(99, (192, 128)))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("main_index", [0, 1])
def test_default_stream_is_read_though_another_is_larger(tmp_path, capsys, name, main_index):
    sources = [encode_secondary(tmp_path / "secondary.mp4", 2)]
    sources.insert(main_index, encode_video(tmp_path / "main.mp4", 2))
    assert_complete(mux_streams(tmp_path / name, sources, main_index), 2)
    assert f"has 2 video streams; reading stream {main_index} (96x64)" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("secondary_seconds", [0.04, 0.4])
def test_still_or_title_is_ignored_even_as_the_default(tmp_path, name, secondary_seconds):
    sources = [
        encode_secondary(tmp_path / "secondary.mp4", secondary_seconds),
        encode_video(tmp_path / "main.mp4", 2),
    ]
    assert_complete(mux_streams(tmp_path / name, sources, 0), 2)


def test_concurrent_transport_streams_are_not_concatenated(tmp_path):
    sources = [encode_video(tmp_path / "small.mp4", 4, draw=lambda _: draw_time_code(99, (48, 32)))]
    assert_complete(mux_streams(tmp_path / "a.ts", [*sources, encode_video(tmp_path / "main.mp4", 4)], 0), 4)


def encode_part(path, offset, pid, seconds=3, size=(96, 64), start=None, **settings):
    """Return the bytes of a stream that shows the times from `offset` on, with pts from `start`."""
    return encode_video(
        path,
        seconds,
        start=10 + (offset if start is None else start),
        draw=lambda time: draw_time_code(time + offset, size),
        prepare=lambda stream: setattr(stream, "id", pid),
        **settings,
    ).read_bytes()


@pytest.mark.parametrize(
    ("pids", "settings"),
    [
        ((0x100, 0x200), {}),
        ((0x100, 0x200, 0x100), {"audio": True}),
        ((0x200, 0x100, 0x300), {"size": (192, 128), "start": 0}),
        ((0x100, 0x200), {"codec": "mpeg2video", "muxer": {"mpegts_service_id": "7"}}),
    ],
)
def test_transport_stream_whose_video_pid_changes(tmp_path, monkeypatch, pids, settings):
    monkeypatch.setattr(splices, "_CHUNK_BYTES", 5001)
    path = tmp_path / "a.ts"
    parts = [encode_part(path, 3 * index, pid, **settings if index else {}) for index, pid in enumerate(pids)]
    path.write_bytes(b"".join(parts))
    assert_complete(path, 3 * len(pids))


def test_pid_change_in_192_byte_packets(tmp_path):
    path = tmp_path / "a.ts"
    data = encode_part(path, 0, 0x100) + encode_part(path, 3, 0x200)
    path.write_bytes(b"".join(bytes(4) + data[offset : offset + 188] for offset in range(0, len(data), 188)))
    assert_complete(path, 6)


def test_program_stream_whose_video_id_changes(tmp_path):
    path = tmp_path / "a.vob"
    first, second = (encode_part(path, offset, 0, codec="mpeg2video") for offset in (0, 3))
    path.write_bytes(first + second.replace(b"\0\0\1\xe0", b"\0\0\1\xe1"))
    assert_complete(path, 6)


def test_time_lost_at_a_pid_change_is_missing(tmp_path):
    path = tmp_path / "a.ts"
    path.write_bytes(encode_part(path, 0, 0x100) + encode_part(path, 20, 0x200))
    with open_video_paths(path) as recording:
        assert_frame_times(read_all_images(recording))
        assert recording.duration == pytest.approx(23)
        assert recording.missing == [(pytest.approx(3, abs=0.2), pytest.approx(20))]


def test_undecodable_part_is_missing(tmp_path):
    path = tmp_path / "a.ts"
    first, second = encode_part(path, 0, 0x100), encode_part(path, 3, 0x200, gop_size=999)
    path.write_bytes(first + second[len(second) // 188 // 2 * 188 :])
    with open_video_paths(path) as recording:
        assert_frame_times(read_all_images(recording))
        assert recording.missing == [(pytest.approx(3, abs=0.2), pytest.approx(4.5, abs=0.3))]


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video", "mpeg4"])
def test_mp4_without_a_keyframe_table(tmp_path, codec):
    options = NO_SCENE_CUTS if codec == "mpeg4" else {}
    data = encode_video(path := tmp_path / "a.mp4", 2, codec=codec, options=options).read_bytes()
    assert data.count(b"stss") == 1
    path.write_bytes(data.replace(b"stss", b"free"))
    assert_complete(path, 2)


def pack_b_frames(packets):
    """Xvid's layout of MPEG-4 packets in decoding order: (P, B, B) becomes (P + B, B, placeholder)."""
    groups = []
    for data in packets:
        if data.partition(VOP_START)[2][0] >> 6 == 2:
            groups[-1].append(data)
        else:
            groups.append([data])
    for reference, *b_frames in groups:
        vop_type = reference.partition(VOP_START)[2][0] >> 6
        yield reference + b"".join(b_frames[:1]), vop_type == 0
        yield from ((data, False) for data in b_frames[1:])
        if b_frames:  # The reference's type, a time increment of 5 bits between markers, and vop_coded = 0.
            yield VOP_START + bytes([vop_type << 6 | 0x10, 0x4F]), vop_type == 0


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4"])
@pytest.mark.parametrize("b_frame_count", [1, 2])
def test_packed_b_frames(tmp_path, name, b_frame_count):
    source = encode_video(
        tmp_path / "source.avi",
        3,
        codec="mpeg4",
        max_b_frames=b_frame_count,
        gop_size=12,
        options=NO_SCENE_CUTS,
    )
    with av.open(str(source)) as file, av.open(str(tmp_path / name), "w") as output:
        stream = output.add_stream_from_template(file.streams.video[0], opaque=True)
        packets = [bytes(packet) for packet in file.demux(video=0) if packet.size]
        for index, (data, is_keyframe) in enumerate(pack_b_frames(packets)):
            packet = av.Packet(data)
            packet.stream, packet.time_base = stream, file.streams.video[0].time_base
            packet.pts, packet.dts, packet.duration, packet.is_keyframe = index, index, 1, is_keyframe
            output.mux(packet)
    assert_complete(tmp_path / name, 3)


class UnseekableFile:
    def __init__(self, file):
        self.write = file.write


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_avi_written_to_a_pipe_keeps_its_last_frames(tmp_path, codec):
    source, path = encode_video(tmp_path / "source.avi", 2, codec=codec), tmp_path / "a.avi"
    with (
        av.open(str(source)) as file,
        path.open("wb") as pipe,
        av.open(UnseekableFile(pipe), "w", "avi") as output,
    ):
        stream = output.add_stream_from_template(file.streams.video[0], opaque=True)
        stream.time_base = file.streams.video[0].time_base
        for packet in filter(lambda packet: packet.size, file.demux(video=0)):
            packet.stream, packet.pts = stream, packet.dts
            output.mux(packet)
    assert_complete(path, 2)
    path.write_bytes(path.read_bytes()[:-20])
    with open_video_paths(path) as recording:
        assert recording.missing == [(pytest.approx(1.9, abs=0.11), pytest.approx(2))]
