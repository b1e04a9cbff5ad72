"""Load the output of `predict` for a case, and locate its uncertain points."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.procedure import Procedure
from phaseline.core.source import Source
from phaseline.core.timeline import UNRECOGNISED, Timeline
from phaseline.formats.prediction import read_prediction
from phaseline.rendering.ribbons import LOW_CONFIDENCE, compute_mean_confidence
from phaseline.storage.identity import SourceIdentity, is_same_recording

# A boundary is uncertain if its interval exceeds both of these; the fraction is of the case duration.
_MAX_INTERVAL_SECONDS, _MAX_INTERVAL_FRACTION = 10.0, 0.01


class UncertainPoint(NamedTuple):
    time: float
    level: str | None
    reason: str


class CasePrediction(NamedTuple):
    """`doubt` is the expected error rate over the case, and `procedure` is the model's."""

    timeline: Timeline
    doubt: float | None
    procedure: Procedure | None = None
    identity: SourceIdentity | None = None

    def matches_source(self, source: Source | None) -> bool:
        """Return False only if the prediction is known to be of another recording than `source`."""
        with suppress(OSError):
            return not (self.identity and source) or is_same_recording(self.identity, source)
        return True

    def find_uncertain_points(self) -> list[UncertainPoint]:
        timeline = self.timeline
        max_interval = max(_MAX_INTERVAL_SECONDS, _MAX_INTERVAL_FRACTION * timeline.end)
        points = [
            UncertainPoint(segment.start, None, "The model did not recognise this stretch")
            for segment in timeline.status
            if segment.label == UNRECOGNISED
        ]
        for level, segments in timeline.items():
            for segment in segments:
                earliest, latest = segment.start_interval or (0, 0)
                if segment.confidence is not None and segment.confidence < LOW_CONFIDENCE:
                    reason = f"The model is {segment.confidence:.0%} sure of {segment.label}"
                elif latest - earliest > max_interval:
                    reason = f"The model is unsure where {segment.label} starts"
                else:
                    continue
                points.append(UncertainPoint(segment.start, level, reason))
        return sorted(points, key=lambda point: point.time)


def load_prediction(timeline: Timeline, file: Path | None) -> CasePrediction:
    """Add to `timeline` the metadata of the JSON sidecar of its CSV `file`, if one exists."""
    if file is None or not (record := read_prediction(file)):
        confidence = compute_mean_confidence(
            segment for segments in timeline.values() for segment in segments
        )
        return CasePrediction(timeline, None if confidence is None else 1 - confidence)
    try:
        procedure = Procedure.model_validate(record.procedure) if record.procedure else None
    except ValueError as error:
        path = file.with_suffix(".json")
        raise PhaselineError(
            f"{path}: is damaged ({describe_error(error)}); predict the case again"
        ) from error
    intervals = {
        (level, round(segment.start, 3)): segment.start_interval
        for level, segments in record.levels.items()
        for segment in segments
    }
    levels = {
        level: [replace(s, start_interval=intervals.get((level, round(s.start, 3)))) for s in segments]
        for level, segments in timeline.get_segments_by_level().items()
    }
    return CasePrediction(
        Timeline(timeline.case, levels, timeline.duration, record.unsure),
        record.doubt,
        procedure,
        record.identity,
    )
