"""Equations 3 to 5: a sliding window proposes intervals per class; overlaps go to the most confident."""

import numpy as np
from numpy.typing import NDArray

from phaseline.core.grid import Classes
from phaseline.decoders.pkf.rules import LevelRules

UNASSIGNED = -1  # A time step that has no class yet.


class CumulativeScores:
    """Prefix sums of one case's scores, so that any interval's mean costs one subtraction."""

    def __init__(self, scores: NDArray[np.float32]) -> None:
        self.argmax_classes: Classes = scores.argmax(axis=1)
        self.sums = np.zeros((len(scores) + 1, scores.shape[1]))
        np.cumsum(scores, axis=0, dtype=float, out=self.sums[1:])

    def compute_means(self, starts: Classes, stops: Classes) -> NDArray[np.float64]:
        """Equation 5: every class's mean probability over each interval."""
        return (self.sums[stops] - self.sums[starts]) / (stops - starts)[:, None]

    def compute_support(self, starts: Classes, stops: Classes, classes: Classes) -> NDArray[np.float64]:
        """Each segment's confidence in its class, times its length."""
        return self.sums[stops, classes] - self.sums[starts, classes]


def _propose_intervals(predicted: NDArray[np.bool_], window: float, mu: float, join: float) -> Classes:
    """Return the alternating starts and stops of one class's intervals. Lengths are in time steps."""
    step_count = len(predicted)
    radius = min(int(window / 2 + 1e-9), step_count)  # A window is centred, so its length is odd.
    # Counts above mu x the window's length (equation 3). At the ends the window is truncated.
    excess = np.zeros(step_count + 2 * radius + 1)
    excess[radius + 1 : radius + 1 + step_count] = predicted - mu
    excess = excess.cumsum()
    active_mask = np.zeros(step_count + 2, bool)
    active_mask[1:-1] = excess[2 * radius + 1 :] - excess[:step_count] > 1e-6
    edges = (active_mask[1:] != active_mask[:-1]).nonzero()[0]
    gaps = edges[1:-1].reshape(-1, 2)
    return np.concatenate([edges[:1], gaps[gaps[:, 1] - gaps[:, 0] > join + 1e-9].ravel(), edges[-1:]])


def smooth_classes(cumulative: CumulativeScores, rules: LevelRules, rate: float) -> Classes:
    """Return each time step's class, or UNASSIGNED where no class proposes it."""
    # As in the paper, background proposes nothing if it is the fallback class.
    proposing_rules = rules.classes[:-1] if rules.relabel == "background" else rules.classes
    proposals = {
        index: _propose_intervals(predicted, class_rules.window * rate, rules.mu, class_rules.join * rate)
        for index, class_rules in enumerate(proposing_rules)
        if (predicted := cumulative.argmax_classes == index).any()
    }
    edges = np.unique(np.concatenate([[0, len(cumulative.argmax_classes)], *proposals.values()]))
    starts, stops = edges[:-1], edges[1:]
    proposed_mask = np.zeros((len(starts), len(rules.classes)), bool)
    for index, boundaries in proposals.items():
        proposed_mask[:, index] = boundaries.searchsorted(starts, side="right") & 1
    winners = np.where(proposed_mask, cumulative.compute_means(starts, stops), -1).argmax(axis=1)
    return np.where(proposed_mask.any(axis=1), winners, UNASSIGNED).repeat(stops - starts)
