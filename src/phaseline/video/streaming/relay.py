"""Confines an RTSP session to the server that the user named.

FFmpeg follows a redirect to any host, with the credentials, and has no option to disable that. So it
connects through a single-use loopback relay, which never forwards a redirect.
"""

import re
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from phaseline.core.errors import PhaselineError

_MAX_MESSAGE_BYTES = 2**16  # For a message's headers, and for its body.


def _read_header_lines(file: BinaryIO) -> list[bytes]:
    """Return a message's start line and headers, skipping earlier blank lines and interleaved packets."""
    while (first := file.read(1)) in (b"$", b"\r", b"\n"):
        if first == b"$":  # A channel, a 16-bit length, and the packet.
            _read_bytes(file, int.from_bytes(_read_bytes(file, 3)[1:]))
    lines, remaining, line = [], _MAX_MESSAGE_BYTES, first + file.readline(_MAX_MESSAGE_BYTES - 1)
    while line.strip():
        lines.append(line.translate(None, b"\r\0").rstrip())
        remaining -= len(line)
        line = file.readline(remaining)
    if not (lines and line):
        raise ConnectionError("the server closed the connection")
    return lines


def _read_bytes(file: BinaryIO, size: int) -> bytes:
    data = bytearray()
    while len(data) < size and (chunk := file.read(size - len(data))):
        data += chunk
    return bytes(data)


def read_reply(file: BinaryIO, send: Callable[[bytes], object]) -> bytes:
    """Return the server's next reply in `file`, normalised so that FFmpeg cannot parse it differently.

    Requests from the server that precede it are answered through `send`, and not forwarded.
    """
    while True:
        start_line, *headers = _read_header_lines(file)
        request = re.fullmatch(rb"([A-Z_]+) +\S+ +RTSP/[\d.]+", start_line)
        if re.match(rb"RTSP/\S+\s+3|REDIRECT ", start_line):
            raise PhaselineError(
                "it redirects to another address, which is not followed; name that one instead"
            )
        if not (request or re.match(rb"RTSP/[\d.]+ +[1245]\d\d\b", start_line)):
            raise PhaselineError("its reply is not valid RTSP")
        forwarded, length = [], 0
        for header in headers:
            if match := re.match(rb"content-length:\s*(\d{0,9})", header, re.I):
                length = min(int(match[1] or 0), _MAX_MESSAGE_BYTES)
            elif header[:1].isalpha():
                forwarded.append(header)
        body = _read_bytes(file, length)
        if not request:
            return b"\r\n".join([start_line, *forwarded, b"Content-Length: %d" % len(body), b"", body])
        status = b"200 OK" if request[1] in (b"OPTIONS", b"GET_PARAMETER") else b"501 Not Implemented"
        echoed = [header for header in forwarded if header.lower().startswith((b"cseq:", b"session:"))]
        send(b"\r\n".join([b"RTSP/1.0 " + status, *echoed, b"", b""]))


def _relay_session(client: socket.socket, server: socket.socket) -> None:
    for peer in (client, server):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with client.makefile("rb", 0) as requests, server.makefile("rb", 0) as replies:
        while True:
            request = _read_header_lines(requests)  # type: ignore[arg-type]
            server.sendall(b"\r\n".join([*request, b"", b""]))
            if request[0].startswith(b"PLAY "):  # From here on, FFmpeg follows no redirect.
                break
            client.sendall(read_reply(replies, server.sendall))  # type: ignore[arg-type]
    while True:
        for peer in select.select([client, server], [], [])[0]:
            if not (data := peer.recv(2**18)):
                return
            (server if peer is client else client).sendall(data)


@contextmanager
def open_relay(host: str, port: int, timeout: float) -> Iterator[str]:
    """Connect to `host` and `port`, and yield the HOST:PORT of a relay that accepts one connection."""
    errors: list[PhaselineError] = []

    def serve_client() -> None:
        with suppress(OSError), listener.accept()[0] as client:
            listener.close()
            client.settimeout(timeout)
            try:
                _relay_session(client, server)
            except PhaselineError as error:
                errors.append(error)

    with (
        socket.create_connection((host, port), timeout) as server,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        listener.settimeout(timeout)
        relay_address = f"127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=serve_client, name="relay", daemon=True)
        thread.start()
        try:
            yield relay_address
        finally:
            thread.join(timeout)
            if errors:
                raise errors[0] from None
