"""Serve an ASGI application on the loopback interface, behind a per-process access token.

The token is the first path segment, not a cookie, because browsers send cookies to every port of a host.
Pages therefore use relative URLs.
"""

import logging
import os
import re
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from fastapi import FastAPI
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from phaseline.core.errors import PhaselineError
from phaseline.storage.scratch import create_scratch_directory

_LOOPBACK = "127.0.0.1"
_HOST_PATTERN = re.compile(
    r"(127\.0\.0\.1|localhost)(:\d+)?"
)  # Any port, so that an SSH tunnel may change it.
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",  # Keeps patient images out of the browser's disk cache.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_private_app() -> FastAPI:
    """Create an application without telemetry or the OpenAPI pages, which load third-party scripts."""
    return FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})


class AccessControlMiddleware:
    """Responds 403 unless a request has the token, a loopback `Host` and no foreign `Origin`."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._root_path = app, f"/{token}"

    def _get_rejection_reason(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        if not _HOST_PATTERN.fullmatch(host := headers.get("host", "")):
            return "This page answers only to 127.0.0.1 and localhost."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Other sites may not use this page."
        path_prefix = "/".join(scope["path"].split("/")[:2])
        if not secrets.compare_digest(path_prefix.encode(errors="replace"), self._root_path.encode()):
            return "Open the whole address that Phaseline printed. It is new each time the command starts."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        rejection_reason = self._get_rejection_reason(scope)
        app = PlainTextResponse(rejection_reason, 403) if rejection_reason else self._app
        await app({**scope, "root_path": self._root_path}, receive, send_with_headers)


@contextmanager
def serve_app(app: ASGIApp, port: int = 0) -> Iterator[str]:
    """Serve `app` on a background thread, and yield its URL, which includes the token.

    Raises:
        PhaselineError: `port` cannot be bound. Port 0 selects any free port.
    """
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise PhaselineError(f"port {port}: {cause}; choose another --port, or leave it out") from error
    # Accepted sockets inherit TCP_NODELAY; without it, each small response waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    token = secrets.token_urlsafe(24)
    config = uvicorn.Config(
        AccessControlMiddleware(app, token),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/"
        finally:
            # Suppress errors from aborted video responses. The join timeout skips any running indexing.
            logger = logging.getLogger("uvicorn.error")
            logger.disabled = server.should_exit = True
            thread.join(3)
            logger.disabled = thread.is_alive()


def wait_for_interrupt(url: str, open_browser: bool) -> None:
    """Open `url` if `open_browser` is set and a display exists, then block until Ctrl+C.

    The browser opens a private redirect file, because other users can read its command line.
    """
    has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    with create_scratch_directory() as directory, suppress(KeyboardInterrupt):
        if open_browser and has_display:
            redirect_path = directory / "open.html"
            redirect_path.write_text(f'<meta http-equiv="refresh" content="0;url={url}">', encoding="utf-8")
            webbrowser.open(redirect_path.as_uri())
        while True:
            threading.Event().wait(1)  # Windows delivers Ctrl+C only between waits.
