"""Segment-level metrics: edit score, F1@k, boundary error and duration error."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from phaseline.metrics.align import Abstention, AlignedInterval, PredictedLabel
from phaseline.metrics.overlap import MetricValues
from phaseline.metrics.statistics import compute_mean, compute_percentage

IOU_THRESHOLDS = (10, 25, 50, 75)  # The k of F1@k.


def compute_edit_score(predicted: Iterable[Hashable], expected: Iterable[Hashable]) -> float:
    """Return 100 x (1 - Levenshtein distance / longer length) of two sequences of segment labels."""
    from rapidfuzz.distance import Levenshtein

    # RapidFuzz compares items by hash, so distinct labels are first mapped to distinct integers.
    codes: dict[Hashable, int] = {}
    first, second = (
        [codes.setdefault(label, len(codes)) for label in labels] for labels in (predicted, expected)
    )
    # `score_hint` selects the banded algorithm, whose cost is length x distance instead of length squared.
    distance = Levenshtein.distance(first, second, score_hint=0)
    return 100 * (1 - distance / max(len(first), len(second), 1))


@dataclass(eq=False)
class _Run:
    label: str
    start: float
    seconds: float = 0.0


def _assign_runs(intervals: Sequence[AlignedInterval], labels: Iterable[PredictedLabel]) -> list[_Run | None]:
    """Return the run of each interval. Background ends a run; abstentions and unlabelled time do not."""
    runs: list[_Run | None] = []
    run = None
    for interval, label in zip(intervals, labels, strict=True):
        if label is None:
            run = None
        elif not isinstance(label, Abstention):
            if run is None or run.label != label:
                run = _Run(label, interval.start)
            run.seconds += interval.end - interval.start
        runs.append(run if isinstance(label, str) else None)
    return runs


def _group_starts(runs: Iterable[_Run]) -> dict[str, list[float]]:
    starts = defaultdict(list)
    for run in runs:
        starts[run.label].append(run.start)
    return starts


def _compute_boundary_scores(true: list[_Run], predicted: list[_Run], beginning: float) -> MetricValues:
    """Measure the distance from each true start to the nearest predicted start of the same label."""
    starts = _group_starts(predicted)
    errors = []
    for run in true:
        if run.start > beginning:
            index = bisect_left(starts[run.label], run.start)
            nearest = starts[run.label][max(index - 1, 0) : index + 1]
            errors.append(min((abs(start - run.start) for start in nearest), default=None))
    return {
        "boundary_error": compute_mean(errors),
        "boundaries_missed": compute_percentage(errors.count(None), len(errors)),
    }


def _compute_duration_error(true: list[_Run], predicted: list[_Run]) -> float | None:
    differences: dict[str, float] = defaultdict(float)
    for run in true:
        differences[run.label] -= run.seconds
    for run in predicted:
        if run.label in differences:
            differences[run.label] += run.seconds
    return compute_mean(map(abs, differences.values()))


def compute_segment_scores(intervals: Sequence[AlignedInterval]) -> MetricValues:
    """Compute the segment-level metrics on labelled time, excluding background."""
    true_runs = _assign_runs(intervals, (interval.truth for interval in intervals))
    predicted_runs = _assign_runs(intervals, (interval.prediction for interval in intervals))
    true, predicted = ([run for run in dict.fromkeys(runs) if run] for runs in (true_runs, predicted_runs))

    intersections: dict[tuple[_Run, _Run], float] = defaultdict(float)
    for interval, true_run, predicted_run in zip(intervals, true_runs, predicted_runs, strict=True):
        if true_run and predicted_run and true_run.label == predicted_run.label:
            intersections[true_run, predicted_run] += interval.end - interval.start
    best_matches: dict[_Run, tuple[float, _Run]] = {}
    for (true_run, predicted_run), seconds in intersections.items():
        iou = 100 * seconds / (true_run.seconds + predicted_run.seconds - seconds)
        if predicted_run not in best_matches or iou > best_matches[predicted_run][0]:
            best_matches[predicted_run] = iou, true_run
    true_positives = {
        k: len({run for iou, run in best_matches.values() if iou >= k - 1e-9}) for k in IOU_THRESHOLDS
    }

    run_count = len(true) + len(predicted)
    edit = compute_edit_score((run.label for run in predicted), (run.label for run in true))
    return {
        "edit": edit if run_count else None,
        **{f"f1@{k}": compute_percentage(2 * true_positives[k], run_count) for k in IOU_THRESHOLDS},
        **_compute_boundary_scores(true, predicted, intervals[0].start),
        "duration_error": _compute_duration_error(true, predicted),
    }
