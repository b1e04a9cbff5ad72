"""Out-of-distribution (OOD) detection for feature and score tables.

A table may have few columns, which leave no residual subspace, and rows of zeros may be valid. So the tests
are: values far outside the training range, jumps between rows, long runs of zeros, and white noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from phaseline.core.grid import Mask, encode_runs
from phaseline.core.settings.base import Settings
from phaseline.postprocessing.ood import CausalMedianFilter, Rows, StreamingOodDetector, apply_median_filter

_MAX_DEVIATION = 2.0  # Root mean square distance from the centre of the range, in ranges.
_MIN_JUMP_LIMIT = 0.25  # Mean absolute change per row, in ranges. Uniform noise has a third.
_ZERO_LEVEL = 0.02  # Of a column's largest magnitude in training.
_MIN_ZERO_STEPS = 4
_SUM_TOLERANCE = 0.01  # Rows that sum to 1 within this are probabilities.
_MAX_LAG, _MAX_NOISE_COLUMNS, _MIN_NOISE_STEPS = 4, 16, 16
_NOISE_Z, _SIGNAL_Z = 4.0, 6.0  # On the autocorrelation statistic: for prediction, and for fitting.
_FIT_STARTS, _MAX_FIT_CASES = 12, 60


class TableThresholds(Settings):
    kind: Literal["table"] = "table"
    probabilities: bool = False  # Whether all training rows sum to 1.
    max_jump: float = 1.0
    max_zero_steps: int = 0
    max_leading_zero_steps: int = 0  # Only for a stream, which cannot know whether other values will follow.
    max_uncorrelated_steps: int | None = None  # None if a training table was itself uncorrelated.


class _AutocorrelationTest:
    """A z-statistic of the rows so far, over all columns and short lags. It is near 0 for white noise."""

    def __init__(self) -> None:
        self._history: Rows | None = None
        self._origin = self._sums = np.zeros(1)
        self._count = self._change_count = 0

    def __call__(self, rows: Rows) -> Rows:
        """The statistic after each of these rows; infinite while most rows repeat the previous one."""
        rows = rows[:, :: 1 + (rows.shape[1] - 1) // _MAX_NOISE_COLUMNS].astype(np.float64)
        if self._history is None:
            self._history, self._origin = np.zeros((_MAX_LAG, rows.shape[1])), rows[0]
        padded = np.vstack([self._history, rows := rows - self._origin])
        changes = sum(np.square(rows - padded[lag : lag + len(rows)]) for lag in range(_MAX_LAG))
        sums = self._sums + np.stack([rows, rows**2, changes], 1).cumsum(0)
        counts = self._count + np.arange(1, len(rows) + 1)
        change_counts = self._change_count + (rows != padded[_MAX_LAG - 1 : -1]).any(1).cumsum()
        self._change_count = change_counts[-1]
        self._history, self._sums, self._count = padded[-_MAX_LAG:], sums[-1], counts[-1]
        scatter = sums[:, 1] - sums[:, 0] ** 2 / counts[:, None]
        varies = scatter > 1e-12
        correlations = varies * (1 - sums[:, 2] / (2 * _MAX_LAG * scatter.clip(1e-12)))
        statistic = correlations.sum(1) * np.sqrt(_MAX_LAG * counts / varies.sum(1).clip(1))
        return np.where(2 * change_counts > counts, statistic, np.inf)


def _compute_jumps(normalized: Rows, previous: Rows | None = None) -> Rows:
    previous = normalized[:1] if previous is None else previous
    return np.abs(np.diff(normalized, axis=0, prepend=previous)).mean(1)


def _find_longest_uncorrelated(normalized: Rows) -> int:
    starts = range(0, len(normalized), 1 + len(normalized) // _FIT_STARTS)
    lengths = (np.flatnonzero(_AutocorrelationTest()(normalized[start:]) < _SIGNAL_Z) + 1 for start in starts)
    return int(max(length.max(initial=0) for length in lengths))


@dataclass(frozen=True)
class TableOodDetector:
    tensor: Rows  # [2, columns]: each column's minimum and maximum in training.
    thresholds: TableThresholds

    @classmethod
    def fit(cls, cases: Sequence[Rows], folds: Sequence[Sequence[int]]) -> tuple[Self, list[Self]]:
        """Returns the detector, and one for each fold with ranges from the other folds."""
        extremes = np.array([[case.min(0), case.max(0)] for case in cases], np.float32)
        subsets = (np.delete(extremes, list(fold), 0) for fold in ((), *folds))
        ranges, *fold_ranges = (np.stack([subset[:, 0].min(0), subset[:, 1].max(0)]) for subset in subsets)
        unfitted = cls(ranges, TableThresholds())
        jump, zero_steps, leading_steps, uncorrelated = 0.0, 0, 0, []
        for index, case in enumerate(cases):
            normalized = unfitted._normalize(case)
            starts, stops, is_zero = encode_runs(unfitted._find_zeros(case).astype(np.int64))
            jump = max(jump, float(apply_median_filter(_compute_jumps(normalized)).max()))
            zero_steps = max(zero_steps, int(((stops - starts) * is_zero).max()))
            leading_steps = max(leading_steps, int(stops[0]) * int(is_zero[0]))
            if index % (1 + len(cases) // _MAX_FIT_CASES) == 0:
                uncorrelated.append(_find_longest_uncorrelated(normalized))
        margin = 1 + 2 / len(cases) ** 0.5  # The fewer the cases, the further a new one may exceed them.
        median_steps = float(np.median([len(case) for case in cases]))
        has_signal = max(uncorrelated) < median_steps
        # Where rows of zeros are valid, the lengths of their runs have a heavy tail.
        zero_limit = max(2 * margin * zero_steps, median_steps / 2) if zero_steps else 0
        thresholds = TableThresholds(
            probabilities=all(np.abs(case.sum(1) - 1).max() < _SUM_TOLERANCE for case in cases),
            max_jump=max(margin * jump, _MIN_JUMP_LIMIT, 1 / normalized.shape[1]),
            max_zero_steps=round(zero_limit),
            max_leading_zero_steps=round(margin * max(2 * leading_steps, zero_steps)),
            max_uncorrelated_steps=round(margin * max(_MIN_NOISE_STEPS, *uncorrelated))
            if has_signal
            else None,
        )
        return cls(ranges, thresholds), [cls(tensor, thresholds) for tensor in fold_ranges]

    def _normalize(self, rows: Rows) -> Rows:
        """Map each column's training range to [-0.5, 0.5]. Columns that were constant are dropped."""
        low, high = self.tensor
        if not (varies := high > low).any():
            return np.zeros((len(rows), 1), np.float32)
        return ((rows[:, varies] - (low + high)[varies] / 2) / (high - low)[varies]).clip(-1e6, 1e6)

    def _find_zeros(self, rows: Rows) -> Mask:
        return (np.abs(rows) <= _ZERO_LEVEL * np.abs(self.tensor).max(0)).all(1)

    def _find_outliers(self, rows: Rows, normalized: Rows, jumps: Rows) -> Rows:
        """1 for each row that is out of range or too far from the previous one, otherwise 0."""
        outliers = (np.square(normalized).mean(1) > _MAX_DEVIATION**2) | (jumps > self.thresholds.max_jump)
        if self.thresholds.probabilities:
            outliers |= (np.abs(rows.sum(1) - 1) > 0.5) | (rows.min(1) < -0.1)
        return outliers.astype(np.float32)

    def _find_noise(self, statistic: Rows, step_counts: Rows | int) -> Mask:
        return (statistic < _NOISE_Z) & (step_counts > (self.thresholds.max_uncorrelated_steps or np.inf))

    def detect(self, embeddings: Rows) -> Mask:
        normalized, zeros = self._normalize(embeddings), self._find_zeros(embeddings)
        starts, stops, is_zero = encode_runs(zeros.astype(np.int64))
        is_long = stops - starts > max(_MIN_ZERO_STEPS, self.thresholds.max_zero_steps)
        outliers = self._find_outliers(embeddings, normalized, _compute_jumps(normalized))
        # A scale error leaves zeros unchanged, and some rows of a foreign table pass by chance.
        if zeros.all() or apply_median_filter(outliers[~zeros]).mean() > 0.8:
            return np.ones_like(zeros)
        ood_mask = (apply_median_filter(outliers) > 0.5) | (is_long & (is_zero > 0)).repeat(stops - starts)
        if (~ood_mask).any():
            statistics = _AutocorrelationTest()(normalized[~ood_mask])
            ood_mask |= self._find_noise(statistics[-1], len(statistics))
        return ood_mask

    def create_stream(self) -> StreamingOodDetector:
        return _StreamingTableOodDetector(self)


class _StreamingTableOodDetector:
    def __init__(self, detector: TableOodDetector) -> None:
        self._detector, self._smooth, self._test = detector, CausalMedianFilter(), _AutocorrelationTest()
        self._previous: Rows | None = None
        self._step_count, self._last_nonzero_step, self._last_outlier = 0, 0, 0.0

    def __call__(self, embeddings: Rows) -> Mask:
        detector, thresholds = self._detector, self._detector.thresholds
        normalized, zeros = detector._normalize(embeddings), detector._find_zeros(embeddings)
        jumps = _compute_jumps(normalized, self._previous)
        steps = self._step_count + np.arange(1, len(zeros) + 1)  # From 1, so that 0 means "none".
        nonzero_steps = np.maximum.accumulate(np.where(zeros, self._last_nonzero_step, steps))
        # A scale error leaves zeros unchanged, so they keep the result of the last other row.
        outliers = np.append(self._last_outlier, detector._find_outliers(embeddings, normalized, jumps))
        outliers = outliers[(nonzero_steps - self._step_count).clip(0)]
        zero_limits = np.where(
            nonzero_steps, max(_MIN_ZERO_STEPS, thresholds.max_zero_steps), thresholds.max_leading_zero_steps
        )
        self._previous, self._last_outlier = normalized[-1:], outliers[-1]
        self._step_count, self._last_nonzero_step = steps[-1], nonzero_steps[-1]
        noise = detector._find_noise(self._test(normalized), steps)
        return (self._smooth(outliers) > 0.5) | noise | (steps - nonzero_steps > zero_limits)
