"""Summarizes one operation. Time with a status counts as neither duration nor idle time."""

import math
import re
from bisect import bisect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from phaseline.core.limits import MAX_LABELS
from phaseline.core.procedure import Level, Procedure
from phaseline.core.spans import TIME_TOLERANCE, Span, merge_spans, subtract_spans
from phaseline.core.timeline import Segment, Timeline
from phaseline.dataset import Origin, TimelineVersion
from phaseline.formats.names import fold_alnum

MAX_UNSEEN_FRACTION = 0.05  # A duration is partial if adjacent unseen time exceeds this fraction.
_IDLE_PATTERN = re.compile(
    r"[a-z]?\d*(.*idle(step|phase|time)?|null(step|phase)?|background|(nota|no)(phase|step))"
)


@lru_cache(maxsize=4 * MAX_LABELS)
def is_idle(label: str) -> bool:
    """Return whether `label` names idle time, which other label sets leave as a gap."""
    return bool(_IDLE_PATTERN.fullmatch(fold_alnum(label)))


class LabelTotals(NamedTuple):
    """One label's totals in a case.

    `run_count` increases only when the label recurs after another. With `is_partial`, `seconds` is a
    lower bound.
    """

    start: float
    seconds: float
    run_count: int
    is_partial: bool


@dataclass(frozen=True)
class LevelSequence:
    """One level of a case. The hole and `unseen_*` fields are seconds that could contain an absent label."""

    label_totals: dict[str, LabelTotals]  # In order of first appearance.
    transitions: list[tuple[str, str]]
    idle: float
    max_hole_seconds: float
    unseen_before: float
    unseen_after: float
    overlay: bool
    starts_late: bool = False
    ends_early: bool = False

    @cached_property
    def work_labels(self) -> list[str]:
        """The labels that do not mean idle time, in order of first appearance."""
        return [label for label in self.label_totals if not is_idle(label)]


@dataclass(frozen=True)
class Operation:
    """One case's summary.

    `seconds` is the observed time from the first label to the last. The first of `versions` is `timeline`.
    `idle` is the seconds in which some level is idle and no level has a non-idle label.
    """

    timeline: Timeline
    origin: Origin
    excerpt: bool
    versions: Mapping[str, TimelineVersion]
    span: Span
    seconds: float
    idle: float
    is_partial: bool
    sequences: dict[str, LevelSequence]  # By level, for those that the case has.

    @property
    def name(self) -> str:
        return self.timeline.case

    @property
    def starts_late(self) -> bool:
        return any(sequence.starts_late for sequence in self.sequences.values())

    @property
    def ends_early(self) -> bool:
        return any(sequence.ends_early for sequence in self.sequences.values())


def _sum_durations(spans: Iterable[Span]) -> float:
    return sum(end - start for start, end in spans)


def _find_adjacent_holes(segment: Segment, holes: list[Span]) -> list[Span]:
    first = bisect(holes, segment.start - TIME_TOLERANCE, key=lambda hole: hole[1])
    return [hole for hole in holes[first : first + 2] if hole[0] < segment.end + TIME_TOLERANCE]


def _build_sequence(
    timeline: Timeline, level: Level, excerpt: bool | None, are_edges_observed: bool
) -> LevelSequence:
    segments = timeline.get(level.name, ())
    extent = (segments[0].start, segments[-1].end) if segments else (0.0, 0.0)
    gaps = subtract_spans(
        extent, merge_spans([*((s.start, s.end) for s in segments), *timeline.status_spans])
    )
    holes = merge_spans(timeline.status_spans + ([] if level.background or level.overlay else gaps))
    work = [segment for segment in segments if not is_idle(segment.label)]
    counts = dict.fromkeys((segment.label for segment in work[:1]), 1)
    transitions = []
    for first, second in pairwise(work):
        if level.overlay or first.label != second.label:
            counts[second.label] = counts.get(second.label, 0) + 1
            gap_start, gap_end = first.end, second.start
            if (
                _sum_durations(subtract_spans((gap_start, gap_end), holes))
                > gap_end - gap_start - TIME_TOLERANCE
            ):
                transitions.append((first.label, second.label))
    segments_by_label: dict[str, list[Segment]] = {}
    for segment in segments:
        segments_by_label.setdefault(segment.label, []).append(segment)
    label_totals = {}
    for label, label_segments in segments_by_label.items():
        seconds = sum(segment.duration for segment in label_segments)
        unseen = _sum_durations({hole for s in label_segments for hole in _find_adjacent_holes(s, holes)})
        is_cut = bool(excerpt) and (level.overlay or label in (segments[0].label, segments[-1].label))
        is_partial = is_cut or unseen > MAX_UNSEEN_FRACTION * seconds
        run_count = counts.get(label, len(label_segments))
        label_totals[label] = LabelTotals(label_segments[0].start, seconds, run_count, is_partial)
    idle = sum(totals.seconds for label, totals in label_totals.items() if is_idle(label))
    idle += _sum_durations([gap for gap in gaps if level.background and gap[1] - gap[0] > TIME_TOLERANCE])
    max_hole_seconds = math.inf if excerpt else max((end - start for start, end in holes), default=0.0)
    unseen_before, unseen_after = (0.0, 0.0) if are_edges_observed else (extent[0], timeline.end - extent[1])
    if excerpt is None:  # The recorder may have been started late, or stopped early.
        unseen_before = unseen_after = math.inf
    if level.overlay:
        unseen_before = unseen_after = 0.0
    return LevelSequence(
        label_totals, transitions, idle, max_hole_seconds, unseen_before, unseen_after, level.overlay
    )


def _compute_idle_seconds(timeline: Timeline, procedure: Procedure) -> float:
    intervals = [
        ((start, end), label is None or is_idle(label))
        for level in procedure.levels
        if not level.overlay and (segments := timeline.get(level.name))
        for start, end, label in procedure.get_labelled_spans(timeline, level)
        if end > segments[0].start and start < segments[-1].end
    ]
    work = merge_spans(span for span, is_idle_span in intervals if not is_idle_span)
    idle = merge_spans(span for span, is_idle_span in intervals if is_idle_span)
    return _sum_durations([remainder for span in idle for remainder in subtract_spans(span, work)])


def build_operation(
    versions: Mapping[str, TimelineVersion], procedure: Procedure, excerpt: bool | None
) -> Operation:
    """Summarize the first of `versions`. `excerpt` is None if it is unknown whether the video is whole."""
    timeline, origin = next(iter(versions.values()))
    segments = [
        segment for level in procedure.levels if not level.overlay for segment in timeline.get(level.name, ())
    ]
    span = (min(s.start for s in segments), max(s.end for s in segments)) if segments else (0.0, 0.0)
    holes = merge_spans(timeline.status_spans)
    seconds = _sum_durations(subtract_spans(span, holes))
    # The operation may extend into a hole at either end.
    unseen = _sum_durations(
        [h for h in holes if h[0] < span[1] + TIME_TOLERANCE and h[1] > span[0] - TIME_TOLERANCE]
    )
    are_edges_observed = origin != "labelled" or procedure.edges == "background"
    sequences = {
        level.name: _build_sequence(timeline, level, excerpt, are_edges_observed)
        for level in procedure.levels
        if timeline.get(level.name) or (level.overlay and segments)
    }
    is_partial = excerpt or not segments or unseen > MAX_UNSEEN_FRACTION * seconds
    idle = _compute_idle_seconds(timeline, procedure)
    return Operation(timeline, origin, bool(excerpt), versions, span, seconds, idle, is_partial, sequences)
