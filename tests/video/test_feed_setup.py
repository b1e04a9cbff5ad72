"""Opens feeds whose server or driver deviates from the usual handshake."""

import errno
import io
import socket
import sys
import threading
from contextlib import closing, suppress

import av
import pytest
from support.live import Server
from support.video import draw_time_code, encode_video

from phaseline.core.errors import PhaselineError
from phaseline.video.streaming.address import parse_address
from phaseline.video.streaming.feed import Feed
from phaseline.video.streaming.relay import read_reply

REPLY = b"RTSP/1.0 200 OK\r\nCSeq: 2\r\nContent-Length: 3\r\n\r\nv=0"
OPTIONS = b"OPTIONS * RTSP/1.0\r\nCSeq: 71\r\nSession: 1\r\n\r\n"
INTERLEAVED_PACKET = b"$\x01\x00\x08RT\r\n\r\nSP"


def read_first_frame(address):
    with closing(iter(Feed(parse_address(address), 3, 10))) as events:
        return next(events).decoded


@pytest.mark.parametrize("preamble", [OPTIONS, INTERLEAVED_PACKET])
def test_server_that_sends_more_than_replies_before_play(tmp_path, preamble):
    with Server(encode_video(tmp_path / "a.mp4", 1), "rtsp", preamble=preamble) as server:
        assert read_first_frame(server.address).frame.width == 96


def test_server_request_is_answered_and_not_forwarded():
    announcement = b"ANNOUNCE * RTSP/1.0\r\nCSeq: 72\r\nContent-Length: 4\r\n\r\nRTSP"
    file, sent = io.BytesIO(OPTIONS + b"\r\n" + INTERLEAVED_PACKET + announcement + REPLY), []
    assert read_reply(file, sent.append) == REPLY
    assert sent == [
        b"RTSP/1.0 200 OK\r\nCSeq: 71\r\nSession: 1\r\n\r\n",
        b"RTSP/1.0 501 Not Implemented\r\nCSeq: 72\r\n\r\n",
    ]


@pytest.mark.parametrize("start_line", [b"RTSP/1.0 302 Moved", b"REDIRECT * RTSP/1.0"])
def test_redirect_after_other_messages_is_still_refused(start_line):
    with pytest.raises(PhaselineError, match="redirects"):
        read_reply(io.BytesIO(OPTIONS + INTERLEAVED_PACKET + start_line + b"\r\n\r\n"), len)


def test_simulated_mac_camera_that_accepts_one_frame_rate(tmp_path, monkeypatch):
    path, open_container = encode_video(tmp_path / "a.mp4", 1, max_b_frames=0), av.open

    def open_camera(target, *, format, container_options, **_):
        if (target, format, container_options.get("framerate")) != ("0", "avfoundation", "25"):
            raise av.FFmpegError(errno.EIO, "Input/output error")
        return open_container(str(path))

    monkeypatch.setattr(av, "open", open_camera)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert read_first_frame("device:0").frame.width == 96


def test_feed_whose_video_pid_changes(tmp_path):
    def move_pid(stream):
        stream.id = 0x200

    first = encode_video(tmp_path / "a.ts", 1).read_bytes()
    second = encode_video(
        tmp_path / "b.ts", 1, draw=lambda time: draw_time_code(time, (48, 32)), prepare=move_pid
    ).read_bytes()
    stopped = threading.Event()

    def serve():
        with suppress(OSError), listener.accept()[0] as client:
            client.sendall(first)
            while not stopped.wait(0.1):
                client.sendall(second)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        address = parse_address(f"tcp://127.0.0.1:{listener.getsockname()[1]}")
        with closing(iter(Feed(address, 3, 10))) as events:
            event = next(
                event
                for event in events
                if event.time > 20 or (event.decoded and event.decoded.frame.width == 48)
            )
            stopped.set()
    assert event.decoded
