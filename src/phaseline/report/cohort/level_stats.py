"""A cohort's statistics for one level, and one case's deviations from them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import filterfalse
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phaseline.core.procedure import Level
from phaseline.core.spans import TIME_TOLERANCE
from phaseline.report.cohort.operations import LabelTotals, LevelSequence, Operation, is_idle

# "skipped": absent, although most cases have it. "unknown": absent, but could lie in unobserved time.
Presence = Literal["present", "skipped", "absent", "unknown"]

_MIN_ORDER_AGREEMENT = 0.8  # The fraction of other cases that must agree on the order of two labels.
_MIN_ORDER_CASES = 3  # The number of other cases that must have both labels.
_MIN_OUTLIER_CASES = 5
# In a truncated recording, a label may be cut off if it lies on that side in over this fraction of cases.
_MIN_SIDE_FRACTION = 0.1


class DurationSummary(NamedTuple):
    """The five-number summary of durations in seconds."""

    case_count: int
    minimum: float
    q1: float
    median: float
    q3: float
    maximum: float

    @property
    def can_detect_outliers(self) -> bool:
        return self.case_count >= _MIN_OUTLIER_CASES

    def classify_outlier(self, seconds: float, is_partial: bool) -> str:
        """Return "long" or "short" beyond Tukey's fences, or else "". The margin is at least 0.1 x median."""
        margin = max(1.5 * (self.q3 - self.q1), 0.1 * self.median)
        if self.can_detect_outliers and seconds > self.q3 + margin:
            return "long"
        is_short = self.can_detect_outliers and seconds < self.q1 - margin and not is_partial
        return "short" if is_short else ""


def summarize_durations(values: Iterable[float]) -> DurationSummary | None:
    seconds = list(values)
    if not seconds:
        return None
    return DurationSummary(len(seconds), *np.percentile(seconds, [0, 25, 50, 75, 100]).tolist())


class LabelStats(NamedTuple):
    """One label over a set of cases. `seconds` holds its duration by case, where that is not partial."""

    present_count: int
    case_count: int
    seconds: dict[str, float]
    summary: DurationSummary | None


def compute_label_stats(
    operations: Iterable[Operation], level: str, labels: Iterable[str]
) -> dict[str, LabelStats]:
    """Compute the statistics of each of `labels` over the operations that have `level`."""
    sequences = {op.name: op.sequences[level] for op in operations if level in op.sequences}
    label_stats = {}
    for label in labels:
        label_totals = {
            case: seq.label_totals[label] for case, seq in sequences.items() if label in seq.label_totals
        }
        seconds = {case: totals.seconds for case, totals in label_totals.items() if not totals.is_partial}
        summary = summarize_durations(seconds.values())
        label_stats[label] = LabelStats(len(label_totals), len(sequences), seconds, summary)
    return label_stats


def summarize_operating_time(operations: Iterable[Operation]) -> DurationSummary | None:
    return summarize_durations(operation.seconds for operation in operations if not operation.is_partial)


class LabelRow(NamedTuple):
    """One label of a case, compared with the cohort."""

    label: str
    presence: Presence
    totals: LabelTotals | None
    is_repeated: bool = False
    order: str = ""  # Describes a deviation from the usual order.
    outlier: str = ""


class LevelStats:
    """The statistics of one level over a cohort."""

    def __init__(self, level: Level, operations: Sequence[Operation]) -> None:
        self.level = level
        with_level = [op for op in operations if level.name in op.sequences]
        self.sequences = [op.sequences[level.name] for op in with_level]
        self.label_stats = compute_label_stats(with_level, level.name, level.labels)
        self.present_labels = [label for label, stats in self.label_stats.items() if stats.present_count]
        self.critical = frozenset(level.critical)
        idle = [op.sequences[level.name].idle for op in with_level if not op.is_partial]
        self.idle = summarize_durations(idle) if any(idle) and not level.overlay else None
        self.transitions = Counter(pair for seq in self.sequences for pair in dict.fromkeys(seq.transitions))
        self._indices = {label: index for index, label in enumerate(level.labels)}
        # The number of cases in which the row's label begins before the column's.
        self._precedence = np.zeros((len(level.labels),) * 2, np.min_scalar_type(-2 * len(with_level) - 1))
        for seq in self.sequences:
            indices = np.array([self._indices[label] for label in seq.label_totals], int)
            ranks = np.full(len(level.labels), -1, np.int16)
            ranks[indices] = np.arange(len(indices))
            self._precedence[indices] += ranks > ranks[indices, None]

    @cached_property
    def unknown_counts(self) -> dict[str, int]:
        """By label, the number of cases in which it is absent but could lie in unobserved time."""
        return {
            label: sum(
                label not in seq.label_totals and self._may_be_unseen(seq, label) for seq in self.sequences
            )
            for label in self.level.labels
        }

    @cached_property
    def _usual_counts(self) -> dict[str, int]:
        return {label: self._compute_usual_count(label) for label in self.level.labels}

    @cached_property
    def _is_unusual_order(self) -> NDArray[np.bool_]:
        """Whether a case in which the row's label begins before the column's contradicts the other cases."""
        is_unusual = np.zeros(self._precedence.shape, bool)
        for index, (earlier, later) in enumerate(zip(self._precedence, self._precedence.T, strict=True)):
            others = earlier + later - 1
            is_unusual[index] = (others >= _MIN_ORDER_CASES) & (others * _MIN_ORDER_AGREEMENT <= later)
        return is_unusual

    @property
    def label_order(self) -> list[str]:
        """The labels that occur, sorted by how often they precede the others."""

        def compute_lead(label: str) -> float:
            earlier = self._precedence[self._indices[label]]
            both = earlier + self._precedence[:, self._indices[label]]
            return float((earlier / both.clip(1)).sum() / max(1, np.count_nonzero(both)))

        return sorted(filterfalse(is_idle, self.present_labels), key=compute_lead, reverse=True)

    def _compute_usual_count(self, label: str) -> int:
        """Return the upper quartile of `label`'s occurrence counts, excluding the largest count."""
        counts = sorted(
            seq.label_totals[label].run_count for seq in self.sequences if label in seq.label_totals
        )
        return counts[math.ceil(0.75 * (len(counts) - 2))] if len(counts) > 1 else 1

    def _may_precede(self, first: str, second: str, is_truncated: bool) -> bool:
        row, column = self._indices[first], self._indices[second]
        earlier, later = int(self._precedence[row, column]), int(self._precedence[column, row])
        return earlier > (_MIN_SIDE_FRACTION if is_truncated else 0.5) * (earlier + later)

    def _get_min_seconds(self, label: str) -> float:
        """Return the shortest unobserved time that could contain `label`."""
        summary = self.label_stats[label].summary
        return max(TIME_TOLERANCE, summary.minimum / 2 if summary else 0.0)

    def find_unseen_sides(self, sequence: LevelSequence, label: str) -> tuple[bool, bool]:
        """Return whether an absent `label` could lie before the labels of `sequence`, and whether after."""
        if not (work_labels := sequence.work_labels):
            return False, False
        min_seconds = self._get_min_seconds(label)
        return (
            sequence.unseen_before >= min_seconds
            and self._may_precede(label, work_labels[0], sequence.starts_late),
            sequence.unseen_after >= min_seconds
            and self._may_precede(work_labels[-1], label, sequence.ends_early),
        )

    def _may_be_unseen(self, sequence: LevelSequence, label: str) -> bool:
        """Return whether `label` could lie in a hole, or in unobserved time at either end."""
        fits_hole = sequence.max_hole_seconds >= self._get_min_seconds(label)
        return fits_hole or any(self.find_unseen_sides(sequence, label))

    def is_usual(self, label: str) -> bool:
        """Return whether most other cases have `label`, given a case that lacks it."""
        stats = self.label_stats[label]
        is_majority = 2 * stats.present_count > max(0, stats.case_count - 1)
        return is_majority and not self.level.overlay and not is_idle(label)

    def _find_order_deviations(self, sequence: LevelSequence) -> dict[str, str]:
        """Describe a small set of labels that covers all reversed pairs, and any order rule violations."""
        labels = sequence.work_labels
        indices = np.array([self._indices[label] for label in labels], int)
        is_reversed = np.triu(self._is_unusual_order[indices].take(indices, axis=1), 1)
        is_reversed |= is_reversed.T
        deviations = {}
        # Among labels with equally many conflicts, the rarer one is reported.
        rarity = np.array([1 / (2 + self.label_stats[label].present_count) for label in labels])
        conflict_counts = np.count_nonzero(is_reversed, axis=1)
        while conflict_counts.any():
            worst = int((conflict_counts + rarity).argmax())
            index = indices[worst]
            earlier, later = self._precedence[index, indices], self._precedence[indices, index]
            others = earlier + later - 1
            other = int(np.where(is_reversed[worst], others, -1).argmax())
            observed, expected = ("before", "after") if worst < other else ("after", "before")
            agreeing = f"{(later if worst < other else earlier)[other]} of {others[other]}"
            deviations[labels[worst]] = (
                f"Began {observed} {labels[other]}; {expected} it in {agreeing} other cases"
            )
            conflict_counts -= is_reversed[worst]
            conflict_counts[worst] = 0
            is_reversed[worst] = is_reversed[:, worst] = False
        ranks = {label: rank for rank, label in enumerate(labels)}
        for rule in (rule for rule in self.level.order if rule.label in ranks):
            rank = ranks[rule.label]
            violations = [f"after {name}" for name in rule.not_after if ranks.get(name, rank) < rank]
            violations += [f"before {name}" for name in rule.not_before if ranks.get(name, rank) > rank]
            if violations:
                deviations[rule.label] = f"Began {violations[0]}, against the procedure's rule"
        return deviations

    def build_rows(self, sequence: LevelSequence) -> list[LabelRow]:
        """Return a row per label: the case's labels in order of appearance, then the absent ones."""
        order = {} if self.level.overlay else self._find_order_deviations(sequence)
        rows = []
        for label, totals in sequence.label_totals.items():
            is_repeatable = self.level.overlay or is_idle(label)
            is_repeated = totals.run_count > self._usual_counts[label] and not is_repeatable
            summary = self.label_stats[label].summary
            outlier = summary.classify_outlier(totals.seconds, totals.is_partial) if summary else ""
            rows.append(LabelRow(label, "present", totals, is_repeated, order.get(label, ""), outlier))
        for label in (label for label in self.level.labels if label not in sequence.label_totals):
            absence: Presence = "skipped" if self.is_usual(label) else "absent"
            rows.append(LabelRow(label, "unknown" if self._may_be_unseen(sequence, label) else absence, None))
        return rows
