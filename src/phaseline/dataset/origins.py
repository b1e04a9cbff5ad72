"""The origin of a timeline: a model, a label file or a review."""

from pathlib import Path
from typing import Literal, NamedTuple

from phaseline.core.timeline import Timeline
from phaseline.dataset.corrections import CORRECTIONS
from phaseline.dataset.predictions import read_prediction_metadata
from phaseline.formats.assembly import AssembledLabels

Origin = Literal["predicted", "labelled", "reviewed"]  # From the least trusted to the most.


class TimelineVersion(NamedTuple):
    timeline: Timeline
    origin: Origin


def get_origin(timeline: Timeline, file: Path) -> Origin:
    """Return the origin of `timeline`. A copied or edited prediction stays one while it has confidences."""
    if file.absolute().parts[-3:-1] == (CORRECTIONS, "reviewed"):
        return "reviewed"
    has_confidence = any(
        segment.confidence is not None for segments in timeline.values() for segment in segments
    )
    return "predicted" if has_confidence or read_prediction_metadata(file) else "labelled"


def attach_origins(labels: AssembledLabels) -> dict[str, TimelineVersion]:
    """Return each case's timeline with its origin. An empty prediction has no label file."""
    return {
        case: TimelineVersion(
            timeline, get_origin(timeline, labels.files[case]) if case in labels.files else "predicted"
        )
        for case, timeline in labels.timelines.items()
    }
