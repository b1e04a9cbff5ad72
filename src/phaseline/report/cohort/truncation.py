"""Detects recordings that start after the operation's beginning or end before its end."""

from collections.abc import Sequence
from dataclasses import replace

from phaseline.core.procedure import Procedure
from phaseline.report.cohort.level_stats import LevelStats, summarize_operating_time
from phaseline.report.cohort.operations import MAX_UNSEEN_FRACTION, LevelSequence, Operation, is_idle

# A missing label is evidence of truncation only if this fraction and count of other cases have it.
_MIN_CASE_FRACTION, _MIN_CASE_COUNT = 2 / 3, 2


def _estimate_unseen_seconds(sequence: LevelSequence, level_stats: LevelStats) -> tuple[float, float]:
    """Sum the median durations of the routine labels that `sequence` lacks before and after its own."""
    min_case_count = max(_MIN_CASE_COUNT, _MIN_CASE_FRACTION * (len(level_stats.sequences) - 1))
    before = after = 0.0
    for label, stats in level_stats.label_stats.items():
        is_absent = not (label in sequence.label_totals or is_idle(label))
        if is_absent and stats.summary and stats.present_count >= min_case_count:
            may_precede, may_follow = level_stats.find_unseen_sides(sequence, label)
            before += may_precede * stats.summary.median
            after += may_follow * stats.summary.median
    return before, after


def _truncate_operation(operation: Operation, stats: LevelStats, max_unseen_seconds: float) -> Operation:
    if operation.excerpt or stats.level.name not in operation.sequences:
        return operation
    before, after = _estimate_unseen_seconds(operation.sequences[stats.level.name], stats)
    if not (before or after):
        return operation
    is_partial = before + after > max_unseen_seconds
    sequences = {}
    for level, sequence in operation.sequences.items():
        segments = operation.timeline.get(level, ())
        cut_labels = {
            segment.label for segment in (*segments[: bool(before)], *segments[len(segments) - bool(after) :])
        }
        label_totals = {
            label: totals._replace(
                is_partial=totals.is_partial or label in cut_labels or (sequence.overlay and is_partial)
            )
            for label, totals in sequence.label_totals.items()
        }
        sequences[level] = replace(
            sequence, label_totals=label_totals, starts_late=bool(before), ends_early=bool(after)
        )
    return replace(operation, sequences=sequences, is_partial=operation.is_partial or is_partial)


def mark_truncated(operations: Sequence[Operation], procedure: Procedure) -> list[Operation]:
    """Return `operations`, with the durations that a late start or an early end cuts marked as partial.

    The evidence is the coarsest level. A recording that is known to be whole, and is labelled to its ends,
    has no unseen time in which a label could lie, so it is never marked.
    """
    for level in procedure.levels:
        if not level.overlay and any(level.name in operation.sequences for operation in operations):
            level_stats, summary = LevelStats(level, operations), summarize_operating_time(operations)
            max_unseen_seconds = MAX_UNSEEN_FRACTION * (summary.median if summary else 0.0)
            return [_truncate_operation(op, level_stats, max_unseen_seconds) for op in operations]
    return list(operations)
