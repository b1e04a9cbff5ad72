"""Out-of-distribution (OOD) detection: the interface, and the detector for an encoder's embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from phaseline.core.grid import Mask
from phaseline.core.settings.base import Settings

Rows = NDArray[Any]
# Consumes a case's next valid time steps. The result is independent of how they are batched.
type StreamingOodDetector = Callable[[Rows], Mask]

_MEDIAN_WINDOW = 9  # Time steps. A brief smear on the lens is not OOD.
_BLOCK_STEPS = 2048
_MIN_VARIANCE = 1e-9
_MAX_AXES, _MIN_STEPS_PER_AXIS = 32, 10  # The minimum keeps any single frame's features out of the axes.
_MAX_FIT_STEPS = 8000
# Added to the median distance, for a recording and for a segment. Another patient adds about 0.08.
_RECORDING_MARGIN, _SEGMENT_MARGIN = 0.22, 0.33
_SHIFT_FACTOR = 1.6  # Times the median distance.
_RESIDUAL_MARGIN = 0.25  # Of the way from the median residual variance ratio to 1.
_HELD_OUT_FACTOR = 1.2  # Times the highest value of a held-out case.


class OodDetector(Protocol):
    """A model directory stores `thresholds` in config.json and `tensor` in a file."""

    @property
    def tensor(self) -> Rows: ...

    @property
    def thresholds(self) -> Any: ...

    def detect(self, embeddings: Rows) -> Mask:
        """Mark the OOD rows of a whole recording."""

    def create_stream(self) -> StreamingOodDetector:
        """The causal form of `detect`."""


def normalize_l2(rows: Rows) -> Rows:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


def apply_median_filter(values: Rows) -> Rows:
    return np.median(sliding_window_view(np.pad(values, _MEDIAN_WINDOW // 2, "reflect"), _MEDIAN_WINDOW), 1)


class CausalMedianFilter:
    """The first value is repeated to fill the first windows."""

    def __init__(self) -> None:
        self._history: Rows | None = None

    def __call__(self, values: Rows) -> Rows:
        history = values[:1].repeat(_MEDIAN_WINDOW - 1) if self._history is None else self._history
        padded = np.append(history, values)
        self._history = padded[1 - _MEDIAN_WINDOW :]
        return np.median(sliding_window_view(padded, _MEDIAN_WINDOW), 1)


class EmbeddingThresholds(Settings):
    """All are fractions, so 1 rejects nothing. The others apply to what `segment_distance` accepts."""

    kind: Literal["embedding"] = "embedding"
    segment_distance: float = 1.0
    recording_distance: float = 1.0  # On four fifths of a recording.
    shift_distance: float = 1.0  # Mostly beyond this, a recording is from another camera or procedure.
    residual_variance: float = 1.0  # On `ResidualVarianceRatio`, which separates those two.


class ResidualVarianceRatio:
    """The fraction of a case's variance so far that is orthogonal to the axes, or 1 while it has none.

    Another camera adds a constant offset to the embeddings, which leaves this ratio unchanged.
    """

    def __init__(self, axes: Rows) -> None:
        self._axes, self._sums = axes, np.zeros(2 + len(axes))

    def __call__(self, embeddings: Rows, include_mask: Mask) -> Rows:
        """The ratio after each of these further time steps."""
        axes, ratios = self._axes, []
        for start in range(0, len(embeddings), _BLOCK_STEPS):
            block = slice(start, start + _BLOCK_STEPS)
            points = normalize_l2(embeddings[block].astype(np.float64)) * include_mask[block, None]
            squares = np.square(points).sum(1), np.square(points @ axes).sum(1)
            sums = self._sums + np.column_stack([*squares, points]).cumsum(0)
            self._sums = sums[-1].copy()
            # The points have unit norm, so the first sum is also their count.
            mean = sums[:, 2:] / np.sqrt(sums[:, :1] + 1e-12)
            total, explained = sums[:, 0] - np.square(mean).sum(1), sums[:, 1] - np.square(mean @ axes).sum(1)
            ratios.append(1 - explained / (total + _MIN_VARIANCE * (1 + sums[:, 0])))
        return np.concatenate(ratios)


def _fit_axes(cases: Sequence[Rows]) -> Rows:
    stride = 1 + sum(map(len, cases)) // _MAX_FIT_STEPS
    points = normalize_l2(np.concatenate([case[::stride] for case in cases]).astype(np.float32))
    count = max(1, min(_MAX_AXES, len(points) // _MIN_STEPS_PER_AXIS, points.shape[1] // 4))
    return np.ascontiguousarray(np.linalg.eigh(points.T @ points)[1][:, -count:])


@dataclass(frozen=True)
class EmbeddingOodDetector:
    tensor: Rows  # [features, axes]: the principal axes of the training embeddings.
    thresholds: EmbeddingThresholds

    @classmethod
    def fit(
        cls, cases: Sequence[Rows], folds: Sequence[Sequence[int]], causal: bool
    ) -> tuple[Self, list[Self]]:
        """Returns the detector, and one for each fold with axes from the other folds."""
        fold_axes = [_fit_axes([case for i, case in enumerate(cases) if i not in fold]) for fold in folds]
        series, ratios = [], []
        for axes, fold in zip(fold_axes, folds, strict=True):
            for rows in (cases[index].astype(np.float32) for index in fold or range(len(cases))):
                distances = cls(axes, EmbeddingThresholds()).compute_distances(rows)
                series.append((CausalMedianFilter() if causal else apply_median_filter)(distances))
                ratios.append(ResidualVarianceRatio(axes)(rows, np.ones(len(rows), bool))[-1])
        median, highest = np.quantile(np.concatenate(series), [0.5, 0.999]).tolist()
        values = {"segment_distance": max(median + _SEGMENT_MARGIN, _HELD_OUT_FACTOR * highest)}
        if any(folds):  # Otherwise the variation between recordings is unknown.
            max_held_out_distance = _HELD_OUT_FACTOR * float(max(map(np.median, series)))
            values |= {
                "recording_distance": max(median + _RECORDING_MARGIN, max_held_out_distance),
                "shift_distance": max(_SHIFT_FACTOR * median, max_held_out_distance),
                "residual_variance": 1 - (1 - _RESIDUAL_MARGIN) * (1 - float(np.median(ratios))),
            }
        thresholds = EmbeddingThresholds.model_validate(values)
        return cls(_fit_axes(cases), thresholds), [cls(axes, thresholds) for axes in fold_axes]

    def compute_distances(self, embeddings: Rows) -> Rows:
        """The fraction of each row's squared norm that is orthogonal to the axes."""
        return 1 - np.square(normalize_l2(embeddings) @ self.tensor).sum(1)

    def _compare_distances(self, distances: Rows) -> tuple[Mask, Mask]:
        """Return the masks of the rows within `segment_distance`, and of those beyond `shift_distance`."""
        return distances <= self.thresholds.segment_distance, distances > self.thresholds.shift_distance

    def detect(self, embeddings: Rows) -> Mask:
        """Distant segments do not affect the rest: a recorder may run for hours around a case."""
        distances, thresholds = apply_median_filter(self.compute_distances(embeddings)), self.thresholds
        near_mask, shifted_mask = self._compare_distances(distances)
        if not near_mask.any():
            return ~near_mask
        is_other_procedure = (
            shifted_mask[near_mask].mean() > 0.5
            and ResidualVarianceRatio(self.tensor)(embeddings, near_mask)[-1] > thresholds.residual_variance
        )
        threshold = thresholds.shift_distance if is_other_procedure else thresholds.recording_distance
        is_distant = np.quantile(distances[near_mask], 0.2) > threshold
        return ~near_mask | shifted_mask & is_other_procedure | is_distant

    def create_stream(self) -> StreamingOodDetector:
        smooth, compute_ratio = CausalMedianFilter(), ResidualVarianceRatio(self.tensor)
        balance = 0  # Shifted time steps less the other near ones.

        def detect_next(embeddings: Rows) -> Mask:
            nonlocal balance
            distances = smooth(self.compute_distances(embeddings))
            near_mask, shifted_mask = self._compare_distances(distances)
            balances = balance + (near_mask * np.where(shifted_mask, 1, -1)).cumsum()
            balance = balances[-1]
            ratios = compute_ratio(embeddings, near_mask)
            is_other_procedure = (balances > 0) & (ratios > self.thresholds.residual_variance)
            return ~near_mask | shifted_mask & is_other_procedure

        return detect_next
