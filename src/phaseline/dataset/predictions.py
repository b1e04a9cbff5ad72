"""Distinguishes the outputs of `predict` from label files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from phaseline.formats.prediction import read_prediction


class PredictionMetadata(NamedTuple):
    """The JSON file that `predict` wrote next to a timeline. `details` is its validated content."""

    case: str
    duration: float
    details: dict[str, Any]


def read_prediction_metadata(path: Path) -> PredictionMetadata | None:
    """Return the metadata in the JSON file with the stem of `path`, if `predict` wrote it."""
    if (record := read_prediction(path)) is None:
        return None
    return PredictionMetadata(record.case, record.duration, record.model_dump(exclude_unset=True))


def find_predictions(files: Iterable[Path]) -> dict[Path, PredictionMetadata]:
    """Return the metadata of those `files` that are the JSON file of a prediction."""
    return {
        path: metadata
        for path in files
        if path.suffix == ".json" and (metadata := read_prediction_metadata(path))
    }
