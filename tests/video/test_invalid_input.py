"""Bad input raises a one-line error, and a file cannot make the reader open anything else."""

import os
import socket
import struct

import av
import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from support.video import draw_time_code, encode_jpeg, encode_video, open_video_paths, wrap_in_dicom

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.video import open_recording
from phaseline.video.reading import container


def assert_refused(path, cause, *other_paths):
    with pytest.raises(PhaselineError, match=cause) as error:
        open_video_paths(path, *other_paths)
    assert str(error.value).startswith(f"{path}: ")
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"case,level,label\n" * 500, "not a video"),
        (np.random.default_rng(0).bytes(50_000), "not a video"),
        (encode_jpeg(draw_time_code(0)), "not a video"),
        (bytes(128) + b"DICM" + bytes(50), "DICOM"),
    ],
    ids=["empty", "text", "noise", "image", "dicom"],
)
def test_file_that_is_not_a_video(tmp_path, content, cause):
    (tmp_path / "a.mp4").write_bytes(content)
    assert_refused(tmp_path / "a.mp4", cause)


def test_path_that_is_not_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    assert_refused(tmp_path / "pipe.mp4", "is not a file")
    assert_refused(tmp_path / "absent.mp4", "no such file")


def test_audio_only_file(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as output:
        stream = output.add_stream("pcm_s16le", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
        frame.sample_rate = 8000
        output.mux(stream.encode(frame))
    assert_refused(tmp_path / "a.mkv", "has no video stream")


def test_mp4_that_was_never_closed_or_is_entirely_corrupt(tmp_path):
    data = encode_video(path := tmp_path / "a.mp4", 2).read_bytes()
    path.write_bytes(data[: len(data) // 2])
    assert_refused(path, "cut off")
    start, end = data.index(b"mdat") + 4, data.index(b"moov") - 4
    path.write_bytes(data[:start] + bytes(end - start) + data[end:])
    assert_refused(path, "no frame that can be decoded")


def test_dicom_still(tmp_path):
    assert_refused(
        wrap_in_dicom(tmp_path / "a.dcm", encode_jpeg(draw_time_code(0)), uid.JPEGBaseline8Bit), "holds no"
    )


def test_frames_need_a_rate_and_images(tmp_path):
    (path := tmp_path / "1.png").write_text("%!PS-Adobe-3.0 EPSF-3.0")
    for rate, cause in [(None, "needs its rate; give --fps"), (1, "cannot be read")]:
        with pytest.raises(PhaselineError, match=cause):
            open_recording(Source("case", "frames", (path,), rate))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_more_than_48_hours(tmp_path, name):
    assert_refused(encode_video(tmp_path / name, rate=1, times=np.arange(50) * 3600, gop_size=1), "48 hours")
    day = encode_video(tmp_path / name, rate=1, times=np.arange(25) * 3600, gop_size=1)
    assert_refused(day, "48 hours", day)


def test_more_than_8k(tmp_path):
    data = encode_video(path := tmp_path / "a.avi", 1, codec="rawvideo").read_bytes()
    path.write_bytes(data.replace(struct.pack("<2I", 96, 64), struct.pack("<2I", 16000, 9000)))
    assert_refused(path, "8K")
    Image.new("1", (9000, 5000)).save(tmp_path / "1.png")
    with pytest.raises(PhaselineError, match="8K"):
        open_recording(Source("case", "frames", (tmp_path / "1.png",), 1))


PLAYLISTS = {
    "hls": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
    "concat": "ffconcat version 1.0\nfile '{}'\n",
    "dash": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><BaseURL>{}</BaseURL></MPD>',
}


@pytest.mark.parametrize("suffix", [".mp4", ".m3u8"])
@pytest.mark.parametrize("playlist", PLAYLISTS)
def test_playlist_opens_no_file_and_no_url(tmp_path, monkeypatch, playlist, suffix):
    monkeypatch.chdir(tmp_path)
    encode_video(tmp_path / "other.ts", 1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in ("other.ts", f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"):
            (path := tmp_path / f"list{suffix}").write_text(PLAYLISTS[playlist].format(target))
            assert_refused(path, "not a video")
        with pytest.raises(BlockingIOError):
            server.accept()


def test_even_a_playlist_demuxer_could_open_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encode_video(tmp_path / "other.ts", 1)
    (path := tmp_path / "list.mp4").write_text(PLAYLISTS["concat"].format("other.ts"))
    with av.open(str(path)) as unrestricted:
        assert next(unrestricted.decode(video=0)).width == 96
    location = container.VideoLocation(path, [(0, path.stat().st_size)], "concat,mpegts")
    with pytest.raises(PhaselineError), container.open_video(location):
        pass


def test_movie_that_refers_to_another_file_does_not_open_it(tmp_path):
    data = encode_video(tmp_path / "other.mov", 1).read_bytes()
    # A Macintosh alias record: fixed fields, the directory levels up and down, then the path.
    target = b"disk:other.mov\0\0"
    alias = (
        bytes(10) + b"\4disk".ljust(28, b"\0") + bytes(12) + bytes(64) + bytes(16) + b"\0\1\0\1" + bytes(16)
    )
    alias += struct.pack(">2H", 2, len(target)) + target + b"\xff\xff\0\0"
    entry = struct.pack(">I4sI", 12 + len(alias), b"alis", 0) + alias
    movie, start = bytearray(data), data.index(b"moov") - 4
    offset = data.index(b"dref", start) + 12
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        size = data.index(box, start) - 4
        struct.pack_into(">I", movie, size, int.from_bytes(data[size : size + 4]) + len(entry) - 12)
    movie[offset : offset + 12] = entry
    movie[data.index(b"mdat") + 4 : start] = bytes(start - data.index(b"mdat") - 4)
    (path := tmp_path / "a.mov").write_bytes(movie)
    with av.open(str(path), container_options={"enable_drefs": "1"}) as unrestricted:
        assert next(unrestricted.decode(video=0)).width == 96
    assert_refused(path, "no frame")
