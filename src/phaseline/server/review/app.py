"""HTTP routes of the review page. Requests identify a case by name, never by file path."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.limits import MAX_SECONDS
from phaseline.core.timeline import Segment, Timeline
from phaseline.formats import read_table
from phaseline.rendering.palette import build_swatch_css
from phaseline.server.review.local import create_private_app
from phaseline.server.review.media import PlaybackCache
from phaseline.server.review.store import Action, CaseContent, Comment, ConflictError
from phaseline.server.review.views import serialize_case, serialize_case_list, serialize_save_state
from phaseline.server.review.workspace import CaseEntry, Workspace
from phaseline.video.writing.playback import FRAGMENT_TYPE

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}

Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
Name = Annotated[str, Field(max_length=200)]


class _Segment(BaseModel):
    label: str
    start: Seconds
    end: Seconds


class _Comment(BaseModel):
    time: Seconds
    text: str = Field(max_length=10_000)


class _SaveRequest(BaseModel):
    action: Action
    version: str
    levels: list[tuple[str, list[_Segment]]]
    comments: list[_Comment]
    masked: list[tuple[str, list[_Segment]]] = []


class _VocabularyRequest(BaseModel):
    level: Name
    label: Name | None = None


def _build_timeline(case: str, levels: list[tuple[str, list[_Segment]]]) -> Timeline:
    return Timeline(case, {level: [Segment(s.label, s.start, s.end) for s in rows] for level, rows in levels})


def _create_json_response(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def _handle_error(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        detail = error.errors()[0]
        return _create_json_response({"detail": f"{detail['loc'][-1]}: {detail['msg']}"}, 422)
    return _create_json_response(
        {"detail": describe_error(error)}, 409 if isinstance(error, ConflictError) else 422
    )


def _get_entry(request: Request, case: str) -> CaseEntry:
    if entry := request.app.state.workspace.entries.get(case):
        return entry
    raise HTTPException(404, f"there is no case named {case}")


Case = Annotated[CaseEntry, Depends(_get_entry)]


def _add_case_routes(app: FastAPI, workspace: Workspace) -> None:
    @app.get("/api/cases")
    def list_cases() -> Response:
        workspace.refresh_predictions()
        return _create_json_response(serialize_case_list(workspace))

    @app.get("/api/case")
    def get_case(entry: Case) -> Response:
        workspace.refresh_predictions()
        return _create_json_response(serialize_case(workspace, entry))

    @app.put("/api/case")
    def save_case(entry: Case, body: _SaveRequest) -> Response:
        comments = [Comment(comment.time, comment.text) for comment in body.comments]
        timeline, masked = (_build_timeline(entry.name, levels) for levels in (body.levels, body.masked))
        edits = workspace.write_edits(
            entry, body.action, CaseContent(timeline, comments, masked), body.version
        )
        return _create_json_response(serialize_save_state(workspace, entry, edits))

    @app.post("/api/vocabulary")
    def add_name(body: _VocabularyRequest) -> Response:
        level, label = workspace.vocabulary.add(body.level, body.label)
        return _create_json_response(
            {"level": level, "label": label, "vocabulary": workspace.vocabulary.serialize()}
        )


def _add_media_routes(app: FastAPI, playbacks: PlaybackCache) -> None:
    @app.get("/api/source")
    def get_source(entry: Case) -> Response:
        if entry.source and entry.source.kind == "table":
            table = read_table(entry.source)
            return _create_json_response(
                {"duration": table.duration, "rate": table.rate, "missing": table.missing}
            )
        playback = playbacks.open(entry.source)
        recording = playback.recording
        return _create_json_response(
            {
                "duration": recording.duration,
                "rate": recording.rate,
                "missing": recording.missing,
                "direct": playback.file is not None,
                "fragmentSeconds": playback.fragment_seconds,
                "fragmentType": FRAGMENT_TYPE,
            }
        )

    @app.get("/api/video")
    def get_video(entry: Case) -> Response:
        if (file := playbacks.open(entry.source).file) is None:
            raise HTTPException(404, "this recording must be transcoded; request api/fragment")
        response = FileResponse(file, media_type="video/mp4", stat_result=file.stat())
        response.chunk_size = 2**19  # Each chunk is read on a worker thread.
        return response

    @app.get("/api/fragment")
    def get_fragment(entry: Case, index: int) -> Response:
        playback = playbacks.open(entry.source)
        if not 0 <= index * playback.fragment_seconds < playback.recording.duration:
            raise HTTPException(404, f"fragment index {index} is out of range")
        return Response(playback.encode_fragment(index), media_type="video/mp4")

    @app.get("/api/thumbnail")
    def get_thumbnail(
        entry: Case,
        time: Annotated[float, Query(ge=0, le=MAX_SECONDS)],
        tolerance: Annotated[float, Query(ge=0, le=MAX_SECONDS)] = 0,
    ) -> Response:
        jpeg = playbacks.open(entry.source).encode_thumbnail(time, tolerance)
        return Response(jpeg, 200 if jpeg else 204, media_type="image/jpeg")


def _add_static_routes(app: FastAPI) -> None:
    assets = {
        path.name: path.read_text(encoding="utf-8")
        for path in _STATIC_DIRECTORY.iterdir()
        if path.suffix in _MEDIA_TYPES
    }
    shared_css = files("phaseline.rendering").joinpath("templates", "page.css").read_text(encoding="utf-8")
    assets["page.css"] = shared_css + build_swatch_css()

    @app.get("/")
    @app.get("/{name}")
    async def get_static_file(name: str = "index.html") -> Response:
        if name not in assets:
            raise HTTPException(404)
        return Response(assets[name], media_type=_MEDIA_TYPES[Path(name).suffix])


def create_review_app(workspace: Workspace) -> FastAPI:
    """Create the application. It has no access control, so serve it behind `AccessControlMiddleware`."""
    app = create_private_app()
    app.state.workspace = workspace
    for error_type in (PhaselineError, OSError, RequestValidationError):
        app.add_exception_handler(error_type, _handle_error)
    _add_case_routes(app, workspace)
    _add_media_routes(app, PlaybackCache())
    _add_static_routes(app)
    return app
