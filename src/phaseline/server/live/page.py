"""The read-only live page and its server-sent events."""

import asyncio
import json
import time
from collections import deque
from collections.abc import AsyncIterator
from importlib.resources import files

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from phaseline.core.procedure import Procedure
from phaseline.live.stream import Stream
from phaseline.live.update import Update
from phaseline.rendering.palette import build_swatch_css, build_swatches

_MAX_BACKLOG = 256  # A client that lags by more updates than this skips some.
_POLL_INTERVAL_SECONDS = 0.02
_TIMELINE_INTERVAL_SECONDS = 1.0


def _format_event(name: str, data: str) -> str:
    return f"event: {name}\ndata: {data}\n\n"


class LivePage:
    """Serve `app` and call `publish` with each update. Clients never block the stream."""

    def __init__(self, stream: Stream, procedure: Procedure) -> None:
        self._stream, self._procedure = stream, procedure
        self._backlog: deque[tuple[int, Update]] = deque(maxlen=_MAX_BACKLOG)
        self._update_count, self._ended = 0, False
        static = files(__package__) / "static"
        shared_css = (files("phaseline.rendering") / "templates" / "page.css").read_text("utf-8")
        styles = shared_css + build_swatch_css() + (static / "live.css").read_text("utf-8")
        self.app = Starlette(
            routes=[
                Route("/", Response((static / "index.html").read_bytes(), media_type="text/html")),
                Route("/live.js", Response((static / "live.js").read_bytes(), media_type="text/javascript")),
                Route("/live.css", Response(styles, media_type="text/css")),
                Route("/events", self._subscribe),
            ]
        )

    def publish(self, update: Update) -> None:
        self._backlog.append((self._update_count + 1, update))
        self._update_count += 1

    def close(self) -> None:
        self._ended = True

    async def _subscribe(self, request: Request) -> Response:
        return StreamingResponse(self._generate_events(), media_type="text/event-stream")

    def _serialize_timeline(self) -> str:
        timeline, styles = self._stream.timeline, build_swatches(self._procedure)
        levels = [
            {
                "name": level.name,
                "overlay": level.overlay,
                "styles": [(label, swatch.style) for label, swatch in styles[level.name].items()],
                "segments": [(s.label, s.start, s.end) for s in timeline[level.name]],
            }
            for level in self._procedure.levels
        ]
        status = [(s.label, s.start, s.end) for s in timeline.status]
        rate = self._stream.rate
        return json.dumps(
            {"case": timeline.case, "end": timeline.end, "rate": rate, "levels": levels, "status": status}
        )

    async def _generate_events(self) -> AsyncIterator[str]:
        sent_count, timeline_count, next_timeline_time = max(0, self._update_count - 1), -1, 0.0
        while True:
            ended, count = self._ended, self._update_count
            if timeline_count < count and (ended or time.monotonic() > next_timeline_time):
                timeline_count, next_timeline_time = count, time.monotonic() + _TIMELINE_INTERVAL_SECONDS
                yield _format_event("timeline", self._serialize_timeline())
            for sequence_number, update in list(self._backlog) if sent_count < count else ():
                if sequence_number > sent_count:
                    sent_count = sequence_number
                    yield _format_event("update", update.json())
            if ended:
                yield _format_event("end", "{}")
                return
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
