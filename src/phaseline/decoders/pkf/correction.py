"""Finds segments that are out of order, too short or too frequent, and relabels them."""

import math
from collections.abc import Sequence

import numpy as np

from phaseline.core.grid import Classes, encode_runs
from phaseline.decoders.pkf.rules import LevelRules
from phaseline.decoders.pkf.smoothing import UNASSIGNED, CumulativeScores

# Fractions of the minimum time. The shortest go first, as their neighbours may then merge.
_DURATION_FRACTIONS = (1 / 16, 1 / 4, 1 / 2, 1)
_MIN_CONFIDENCE = 0.01  # Below this, a segment is split between its neighbours.


class _Occurrences:
    """Where and how often each class occurs among the segments that are kept."""

    def __init__(self, class_count: int) -> None:
        self.first_starts, self.last_starts = [math.inf] * class_count, [-math.inf] * class_count
        self.counts = [0] * class_count

    def add(self, label: int, start: int) -> None:
        self.first_starts[label] = min(self.first_starts[label], start)
        self.last_starts[label] = max(self.last_starts[label], start)
        self.counts[label] += 1


class RuleCorrector:
    """One level's rules at one rate. No correction breaks a rule that an earlier one established."""

    def __init__(self, rules: LevelRules, rate: float) -> None:
        self.relabel = rules.relabel
        self.class_count = len(rules.classes)
        self.not_after = [class_rules.not_after for class_rules in rules.classes]
        self.not_before: list[list[int]] = [[] for _ in rules.classes]
        for label, others in enumerate(self.not_after):
            for other in others:
                self.not_before[other].append(label)
        self.min_steps = np.array([class_rules.minimum_time * rate - 1e-6 for class_rules in rules.classes])
        self.max_counts = np.array([class_rules.incidence or math.inf for class_rules in rules.classes])

    def apply_rules(self, cumulative: CumulativeScores, smoothed: Classes) -> Classes:
        misordered = self._find_out_of_order(cumulative, smoothed)
        step_classes = self._relabel_segments(cumulative, smoothed, misordered)
        for fraction in _DURATION_FRACTIONS:
            starts, stops, classes = encode_runs(step_classes)
            # The recording may have truncated the first and last segments, so they are exempt.
            short_indices = (stops - starts < fraction * self.min_steps[classes])[1:-1].nonzero()[0] + 1
            if len(short_indices):
                step_classes = self._relabel_segments(cumulative, step_classes, short_indices.tolist())
        while surplus := self._find_surplus(cumulative, step_classes):
            step_classes = self._relabel_segments(cumulative, step_classes, surplus)
        return step_classes

    def _is_in_order(self, kept: _Occurrences, label: int, start: int) -> bool:
        return (
            min(map(kept.first_starts.__getitem__, self.not_after[label]), default=start) >= start
            and max(map(kept.last_starts.__getitem__, self.not_before[label]), default=start) <= start
        )

    def _find_out_of_order(self, cumulative: CumulativeScores, step_classes: Classes) -> list[int]:
        """Return the indices of misordered segments: of each such pair, the one with less support."""
        if not any(self.not_after):
            return []
        starts, stops, classes = encode_runs(step_classes)
        ranked = np.argsort(-cumulative.compute_support(starts, stops, classes), kind="stable")
        ranked = ranked[classes[ranked] != UNASSIGNED]
        kept, invalid_indices = _Occurrences(self.class_count), []
        for index, label, start in np.stack([ranked, classes[ranked], starts[ranked]], axis=1).tolist():
            if self._is_in_order(kept, label, start):
                kept.add(label, start)
            else:
                invalid_indices.append(index)
        return invalid_indices

    def _find_surplus(self, cumulative: CumulativeScores, step_classes: Classes) -> list[int]:
        """Return the weaker half of the segments beyond their label's incidence; the rest may then merge."""
        starts, stops, classes = encode_runs(step_classes)
        excess = np.bincount(classes, minlength=self.class_count) - self.max_counts
        if excess.max() <= 0:
            return []
        ranked = np.argsort(cumulative.compute_support(starts, stops, classes), kind="stable")
        surplus = [ranked[classes[ranked] == c][: int(excess[c])] for c in (excess > 0).nonzero()[0]]
        weakest = ranked[np.isin(ranked, np.concatenate(surplus))]
        return weakest[: (len(weakest) + 1) // 2].tolist()

    def _relabel_segments(
        self, cumulative: CumulativeScores, step_classes: Classes, invalid_indices: Sequence[int]
    ) -> Classes:
        """Unassign the segments at `invalid_indices`, and relabel all unassigned time steps."""
        starts, stops, classes = encode_runs(step_classes)
        classes[list(invalid_indices)] = UNASSIGNED
        step_classes = classes.repeat(stops - starts)
        if self.relabel == "background":
            return np.where(step_classes == UNASSIGNED, self.class_count - 1, step_classes)
        starts, stops, classes = encode_runs(step_classes)
        kept = _Occurrences(self.class_count)
        if self.relabel == "confidence":
            for label, start in zip(classes.tolist(), starts.tolist(), strict=True):
                if label != UNASSIGNED:
                    kept.add(label, start)
        starts, stops = starts[classes == UNASSIGNED], stops[classes == UNASSIGNED]
        mean_scores = cumulative.compute_means(starts, stops)
        for start, stop, means in zip(starts.tolist(), stops.tolist(), mean_scores, strict=True):
            neighbours = [int(step_classes[i]) for i in (start - 1, stop) if 0 <= i < len(step_classes)]
            if not neighbours:
                step_classes[:] = means.argmax()
            elif (label := self._select_class(kept, means.tolist(), start, stop, neighbours)) is not None:
                step_classes[start:stop] = label
            else:
                split = start + _find_best_split(cumulative, start, stop, neighbours[0], neighbours[-1])
                step_classes[start:split], step_classes[split:stop] = neighbours[0], neighbours[-1]
        return step_classes

    def _select_class(
        self, kept: _Occurrences, confidence: list[float], start: int, stop: int, neighbours: list[int]
    ) -> int | None:
        """The most confident class (equation 5) that breaks no rule here, or None."""
        if self.relabel != "confidence":
            return None
        for label in sorted(range(self.class_count), key=confidence.__getitem__, reverse=True):
            if confidence[label] < _MIN_CONFIDENCE:
                break
            if label in neighbours:
                return label
            is_allowed = stop - start >= self.min_steps[label] and kept.counts[label] < self.max_counts[label]
            if is_allowed and self._is_in_order(kept, label, start):
                kept.add(label, start)
                return label
        return None


def _find_best_split(cumulative: CumulativeScores, start: int, stop: int, left: int, right: int) -> int:
    """Return the left neighbour's step count that maximises the scores; the median of any tie."""
    if left == right:
        return 0
    gain = cumulative.sums[start : stop + 1, left] - cumulative.sums[start : stop + 1, right]
    best = (gain >= gain.max() - 1e-9).nonzero()[0]
    return int(best[len(best) // 2])
