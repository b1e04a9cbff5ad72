"""The schema and the reader of `<case>.json`, which `predict` writes beside each timeline."""

import json
from pathlib import Path
from typing import Any, Final, Literal

from pydantic import BaseModel, ValidationError

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.spans import Span
from phaseline.core.timeline import Segment, Timeline
from phaseline.storage.identity import SourceIdentity

FORMAT: Final = "phaseline-prediction"
VERSION: Final = 1

_HEADER_BYTES = 2**16


class SegmentRecord(BaseModel, allow_inf_nan=False):
    label: str
    start: float
    end: float
    confidence: float | None = None
    start_interval: Span | None = None


class PredictionRecord(BaseModel, allow_inf_nan=False):
    """Adding an optional key keeps `VERSION`; any other change raises it and needs a migration."""

    format: Literal["phaseline-prediction"] = FORMAT
    version: Literal[1] = VERSION
    case: str
    duration: float
    recipe: str | None = None
    inputs: str | None = None  # Digest of the model, the source's file metadata and the options.
    excerpt: bool | None = None
    doubt: float | None = None
    in_training: bool | None = None
    levels: dict[str, list[SegmentRecord]] = {}
    unsure: dict[str, list[Span]] = {}
    procedure: dict[str, Any] | None = None  # Validated where it is used, as all cases repeat it.
    identity: SourceIdentity | None = None

    def to_timeline(self) -> Timeline:
        levels = {level: [Segment(**vars(row)) for row in rows] for level, rows in self.levels.items()}
        return Timeline(self.case, levels, self.duration, self.unsure, self.in_training)

    def to_json(self) -> str:
        return json.dumps(self.model_dump(), indent=1) + "\n"


def parse_prediction(content: bytes, location: object) -> PredictionRecord | None:
    """Return the record in `content`, or None if it is not a prediction's JSON.

    Raises:
        PhaselineError: It is a damaged prediction, or one of another version. The message names `location`.
    """
    try:
        document = json.loads(content)
    except ValueError, RecursionError:
        return None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        return None
    if (version := document.get("version", VERSION)) != VERSION:
        raise PhaselineError(
            f"{location}: has prediction format version {version!r}, but this Phaseline reads "
            f"version {VERSION}; upgrade Phaseline"
        )
    try:
        return PredictionRecord.model_validate(document)
    except ValidationError as error:
        raise PhaselineError(
            f"{location}: is damaged ({describe_error(error)}); predict the case again"
        ) from error


def read_prediction(path: Path) -> PredictionRecord | None:
    """Like `parse_prediction`, for the JSON file with the stem of `path`. None if there is no such file."""
    try:
        with (json_path := path.with_suffix(".json")).open("rb") as file:
            if FORMAT.encode() not in (header := file.read(_HEADER_BYTES)):
                return None
            content = header + file.read()
    except OSError, ValueError:
        return None
    return parse_prediction(content, json_path)
