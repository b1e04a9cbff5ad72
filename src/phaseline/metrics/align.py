"""Aligns a prediction with the truth, as intervals in which both labels are constant."""

import math
from enum import Enum
from typing import NamedTuple

from phaseline.core.procedure import Level, Procedure
from phaseline.core.spans import TIME_TOLERANCE, Span, merge_spans, subtract_spans
from phaseline.core.timeline import Timeline


class Abstention(Enum):
    """Why a prediction has no label in an interval. Such time always counts as an error."""

    MISSING = "missing"
    UNRECOGNISED = "unrecognised"
    UNLABELLED = "unlabelled"
    UNCOVERED = "uncovered"


PredictedLabel = str | Abstention | None  # A label, an abstention, or None for background.


class AlignedInterval(NamedTuple):
    start: float
    end: float
    truth: str | None
    prediction: PredictedLabel


def _get_background_span(predicted: Timeline, procedure: Procedure) -> Span:
    """Return the span in which a gap in `predicted` means background, not missing coverage."""
    if predicted.duration is not None:
        return 0.0, predicted.end
    starts = [segments[0].start for segments in predicted.get_segments_by_level().values() if segments]
    if starts and procedure.edges == "background":
        return 0.0, math.inf
    return min(starts, default=0.0), predicted.end


def _list_predictions(
    predicted: Timeline, procedure: Procedure, level: Level
) -> list[tuple[float, float, PredictedLabel]]:
    """Return sorted (start, end, prediction) rows that cover all time from zero."""
    rows: list[tuple[float, float, PredictedLabel]] = [
        (s.start, s.end, s.label) for s in predicted.get(level.name, ())
    ]
    rows += [(s.start, s.end, Abstention(s.label)) for s in predicted.status]
    defaults: list[tuple[Span, PredictedLabel]] = [((0.0, math.inf), Abstention.UNCOVERED)]
    if level.background_class is not None:
        defaults.insert(0, (_get_background_span(predicted, procedure), None))
    for span, prediction in defaults:
        covered = merge_spans((start, end) for start, end, _ in rows)
        rows += [(start, end, prediction) for start, end in subtract_spans(span, covered)]
    return sorted(rows, key=lambda row: row[0])


def align_timelines(
    predicted: Timeline, truth: Timeline, procedure: Procedure, level: Level
) -> list[AlignedInterval]:
    """Return the labelled intervals of `level` in time order, omitting those shorter than `INSTANT`."""
    predictions = _list_predictions(predicted, procedure, level)
    intervals = []
    first_index = 0
    for target in procedure.get_labelled_spans(truth, level):
        while predictions[first_index][1] <= target.start:
            first_index += 1
        index = first_index
        while index < len(predictions) and predictions[index][0] < target.end:
            start, end, prediction = predictions[index]
            start, end = max(start, target.start), min(end, target.end)
            if end - start > TIME_TOLERANCE:
                intervals.append(AlignedInterval(start, end, target.label, prediction))
            index += 1
    return intervals


def apply_boundary_tolerance(intervals: list[AlignedInterval], tolerance: float) -> list[AlignedInterval]:
    """Mark a prediction as correct where the truth has its label within `tolerance` seconds."""
    if not tolerance:
        return intervals
    spans: dict[PredictedLabel, list[Span]] = {}
    for interval in intervals:
        spans.setdefault(interval.truth, []).append((interval.start - tolerance, interval.end + tolerance))
    widened = {label: merge_spans(label_spans) for label, label_spans in spans.items()}
    relaxed = []
    for start, end, truth, prediction in intervals:
        errors = subtract_spans((start, end), widened.get(prediction, []))
        relaxed += [AlignedInterval(*span, truth, prediction) for span in errors]
        relaxed += [AlignedInterval(*span, truth, truth) for span in subtract_spans((start, end), errors)]
    return sorted(relaxed, key=lambda interval: interval.start)


def compute_joint_seconds(levels: list[list[AlignedInterval]]) -> tuple[float, float]:
    """Return the seconds in which all levels are correct, and those in which all are labelled."""

    def measure_intersection(spans_by_level: list[list[Span]]) -> float:
        all_time = (0.0, math.inf)
        outside = merge_spans(
            gap for spans in spans_by_level for gap in subtract_spans(all_time, merge_spans(spans))
        )
        return sum(end - start for start, end in subtract_spans(all_time, outside))

    correct = [[(i.start, i.end) for i in intervals if i.prediction == i.truth] for intervals in levels]
    labelled = [[(i.start, i.end) for i in intervals] for intervals in levels]
    return measure_intersection(correct), measure_intersection(labelled)
