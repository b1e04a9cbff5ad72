"""Causal models for the live tests, and real servers on loopback that play a file in real time."""

import base64
import socket
import struct
import threading
import time
from contextlib import suppress
from functools import cache
from itertools import cycle

import av
import numpy as np
from support.spine import LINEAR_RECIPE, write_table_dataset, write_video_dataset

import phaseline

TCN = "default:temporal=tcn,folds=2,steps=30,layers=4,channels=8"


@cache
def train_table_model(root):
    write_table_dataset(root / "live-tables", 8)
    phaseline.train(root / "live-tables", root / "live-table-model", recipe=TCN, live=True)
    return root / "live-table-model"


@cache
def train_video_model(root):
    write_video_dataset(root / "live-videos", range(3), step_seconds=2.0)
    phaseline.train(root / "live-videos", root / "live-video-model", recipe=LINEAR_RECIPE, live=True, rate=4)
    return root / "live-video-model"


def sample_timeline(timeline, updates):
    """Return the timeline's status and labels at each update's time, as `extract_labels` does."""

    def get_label(level, seconds):
        return next((s.label for s in timeline[level] if s.start <= seconds + 6e-4 < s.end), None)

    return [
        (u.time, get_label("status", u.time), {level: get_label(level, u.time) for level in timeline})
        for u in updates
    ]


def extract_labels(updates):
    return [(update.time, update.status, update.labels) for update in updates]


def assert_timelines_equal(actual, expected):
    """Assert that two timelines are equal, except for rounding in the confidences."""
    actual_rows, expected_rows = (
        [(level, s) for level, segments in timeline.get_segments_by_level().items() for s in segments]
        for timeline in (actual, expected)
    )
    assert [(level, s.label, s.start, s.end) for level, s in actual_rows] == [
        (level, s.label, s.start, s.end) for level, s in expected_rows
    ]
    confidences = ([s.confidence or 0 for _, s in rows] for rows in (actual_rows, expected_rows))
    np.testing.assert_allclose(*confidences, atol=0.011)
    assert actual.duration == expected.duration


class _SocketWriter:
    def __init__(self, send):
        self.write = lambda data: send(bytes(data)) or len(data)


class Server:
    """Loops an H.264 file as "tcp" or "udp" (MPEG-TS), or as "rtsp". `stop` and `start` keep the port.

    While `silent` is set the connection stays open and carries nothing. `sent` holds the monotonic time at
    which each frame of the present connection was sent.
    """

    def __init__(self, path, kind="tcp", login=None, redirect=None, preamble=b""):
        self.preamble = preamble  # Sent before each RTSP reply.
        self.path, self.kind, self.login, self.redirect = path, kind, login, redirect
        self.silent, self.sent, self.requests, self.port = False, [], [], 0
        if kind == "udp":
            with socket.socket(type=socket.SOCK_DGRAM) as probe:
                probe.bind(("127.0.0.1", 0))
                self.port = probe.getsockname()[1]
        self.start()

    @property
    def address(self):
        login = f"{self.login}@" if self.login else ""
        return f"{self.kind}://{login}127.0.0.1:{self.port}" + ("/room" if self.kind == "rtsp" else "")

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        self.stop()

    def start(self):
        self._stopped, listener = threading.Event(), None
        if self.kind != "udp":
            listener = socket.create_server(("127.0.0.1", self.port))
            listener.settimeout(0.05)
            self.port = listener.getsockname()[1]
        self._thread = threading.Thread(target=self._serve, args=(listener,), daemon=True)
        self._thread.start()

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def _serve(self, listener):
        if not listener:
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                self._play("mpegts", lambda data: sender.sendto(data, ("127.0.0.1", self.port)), 1316)
            return
        with listener:
            while not self._stopped.is_set():
                with suppress(OSError, av.FFmpegError), listener.accept()[0] as client:
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    client.settimeout(2)
                    if self.kind == "tcp":
                        self._play("mpegts", client.sendall)
                    elif self._negotiate_rtsp(client):
                        self._play_rtp(client)

    def _iterate_packets(self):
        """Yield each packet at its decode time, with timestamps that continue across loops."""
        start_time, timestamp_offset, self.sent = time.monotonic(), 0, []
        for path in cycle([self.path]):
            with av.open(str(path)) as file:
                stream = file.streams.video[0]
                for packet in filter(lambda packet: packet.size, file.demux(stream)):
                    packet.pts, packet.dts = packet.pts + timestamp_offset, packet.dts + timestamp_offset
                    if self._stopped.wait(
                        start_time + float(packet.dts * stream.time_base) - time.monotonic()
                    ):
                        return
                    if not self.silent:
                        self.sent.append(time.monotonic())
                        yield stream, packet
                timestamp_offset += stream.duration

    def _play(self, container_format, send, size=2**16):
        options = {"flush_packets": "1"}
        with av.open(
            _SocketWriter(send), "w", container_format, container_options=options, buffer_size=size
        ) as output:
            for stream, packet in self._iterate_packets():
                packet.stream = (
                    output.streams[0] if output.streams else output.add_stream_from_template(stream)
                )
                output.mux(packet)

    def _negotiate_rtsp(self, client):
        """Answer RTSP requests until PLAY."""
        lines = client.makefile("r", newline="\r\n")
        while request := lines.readline().split():
            self.requests.append(request[:2])
            headers = dict(line.strip().split(": ", 1) for line in iter(lines.readline, "\r\n"))
            if request[0].startswith("RTSP/"):  # The reply to a request in `preamble`.
                continue
            status, extra, body = "200 OK", "Session: 1\r\n", ""
            if (
                self.login
                and headers.get("Authorization") != f"Basic {base64.b64encode(self.login.encode()).decode()}"
            ):
                status, extra = "401 Unauthorized", 'WWW-Authenticate: Basic realm="room"\r\n'
            elif request[0] == "DESCRIBE" and self.redirect:
                status, extra = "302 Moved", f"Location: {self.redirect}\r\n"
            elif request[0] == "DESCRIBE":
                body = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
                body += "a=fmtp:96 packetization-mode=1\r\n"
            elif request[0] == "SETUP":
                extra += "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
            head = (
                f"RTSP/1.0 {status}\r\nCSeq: {headers['CSeq']}\r\n{extra}Content-Length: {len(body)}\r\n\r\n"
            )
            client.sendall(self.preamble + (head + body).encode())
            if request[0] == "PLAY" and status == "200 OK":
                return True
        return False

    def _play_rtp(self, client):
        sequence_number, annex_b = 0, None
        for stream, packet in self._iterate_packets():
            annex_b = annex_b or av.BitStreamFilterContext("h264_mp4toannexb", stream)
            timestamp = round(packet.pts * stream.time_base * 90000) % 2**32
            data = b"".join(map(bytes, annex_b.filter(packet)))
            payloads = [
                fragment
                for unit in data.split(b"\0\0\1")[1:]
                for fragment in _fragment_unit(unit.rstrip(b"\0"))
            ]
            for remaining_count, payload in zip(range(len(payloads), 0, -1), payloads, strict=True):
                sequence_number = (sequence_number + 1) % 2**16
                rtp = (
                    struct.pack(
                        ">BBHII", 0x80, 96 | 0x80 * (remaining_count == 1), sequence_number, timestamp, 1
                    )
                    + payload
                )
                client.sendall(struct.pack(">cBH", b"$", 0, len(rtp)) + rtp)


def _fragment_unit(unit, size=8000):
    """Return an H.264 NAL unit as RTP payloads: itself, or FU-A fragments."""
    if len(unit) <= size:
        return [unit]
    return [
        bytes(
            [unit[0] & 0xE0 | 28, unit[0] & 0x1F | 0x80 * (offset == 1) | 0x40 * (offset + size >= len(unit))]
        )
        + unit[offset : offset + size]
        for offset in range(1, len(unit), size)
    ]
