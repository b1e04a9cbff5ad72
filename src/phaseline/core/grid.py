"""A model's time grid: time step k covers [k / rate, (k + 1) / rate). Resamples labels and features."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phaseline.core.procedure import Level, Procedure
from phaseline.core.source import Samples
from phaseline.core.spans import Span
from phaseline.core.timeline import Timeline

IGNORE_INDEX = -1  # The class index of a time step without ground truth.

Classes = NDArray[np.int64]
Mask = NDArray[np.bool_]
Targets = dict[str, Classes]  # By level: the class index of each time step.

_STEP_TOLERANCE = 0.02  # In time steps. Absorbs the rounding of times to the millisecond.


@dataclass(frozen=True)
class TimeGrid:
    """`rate` time steps per second over `duration` seconds. The last time step may be shorter."""

    rate: float
    duration: float
    causal: bool = False

    def __len__(self) -> int:
        return max(1, math.ceil(self.duration * self.rate - _STEP_TOLERANCE))

    @property
    def edges(self) -> NDArray[np.float64]:
        return np.append(np.arange(len(self)) / self.rate, self.duration)

    @property
    def midpoints(self) -> NDArray[np.float64]:
        edges = self.edges
        return (edges[:-1] + edges[1:]) / 2

    @property
    def times(self) -> NDArray[np.float64]:
        """Each time step's sample time: its midpoint, or its start on a causal grid."""
        return self.edges[:-1] if self.causal else self.midpoints

    def mask_to_spans(self, mask: Mask) -> list[Span]:
        """Return the span of each run of true values in `mask`, rounded to the millisecond."""
        (starts, stops, run_values), edges = encode_runs(mask.astype(np.int64)), self.edges.round(3)
        return list(
            zip(edges[starts[run_values > 0]].tolist(), edges[stops[run_values > 0]].tolist(), strict=True)
        )

    def times_to_steps(self, times: NDArray[np.float64]) -> Classes:
        """Return the index of the time step that contains each of `times`."""
        return np.minimum(times * self.rate + _STEP_TOLERANCE, len(self) - 1).astype(np.int64)

    def resample(self, samples: Samples, steps: Classes | slice = slice(None)) -> NDArray[np.float32]:
        """Return the mean of the samples in each of `steps`, or the latest sample if it has none.

        On a causal grid a step's samples are those since the start of the previous one, up to its own start.
        """
        sample_steps = (
            np.ceil(samples.times * self.rate - 1e-6) if self.causal else self.times_to_steps(samples.times)
        )
        stops = np.searchsorted(sample_steps, np.arange(len(self)), side="right")
        counts = np.diff(stops, prepend=0)
        if counts.max() <= 1:
            return samples.values[np.maximum(stops - 1, 0)[steps]]
        has_samples = counts > 0
        sums = np.add.reduceat(samples.values[: stops[-1]], (stops - counts)[has_samples])
        values, selected = samples.values[np.maximum(stops - 1, 0)[steps]], has_samples[steps]
        values[selected] = sums[(has_samples.cumsum() - 1)[steps][selected]] / counts[steps][selected, None]
        return values

    def compute_targets(self, timeline: Timeline, procedure: Procedure) -> Targets:
        """Return the ground-truth class at the midpoint of each time step."""
        return {
            level.name: get_classes_at(self.midpoints, timeline, procedure, level)
            for level in procedure.levels
        }


def get_classes_at(
    times: NDArray[np.float64], timeline: Timeline, procedure: Procedure, level: Level
) -> Classes:
    """Return the ground-truth class at each of `times`, or `IGNORE_INDEX` where there is none."""
    labelled_spans = procedure.get_labelled_spans(timeline, level)
    if not labelled_spans:
        return np.full(len(times), IGNORE_INDEX)
    class_indices = {label: index for index, label in enumerate((*level.labels, None))}
    starts, ends, labels = zip(*labelled_spans, strict=True)
    classes = np.array([class_indices.get(label, IGNORE_INDEX) for label in labels])
    span_indices = np.searchsorted(starts, times, side="right") - 1
    return np.where(
        (span_indices >= 0) & (times < np.array(ends)[span_indices]), classes[span_indices], IGNORE_INDEX
    )


def encode_runs(classes: Classes) -> tuple[Classes, Classes, Classes]:
    """Run-length encode `classes`. Returns each run's start index, stop index and class."""
    starts = np.flatnonzero(np.diff(classes, prepend=classes[:1] - 1))
    return starts, np.append(starts[1:], len(classes))[: len(starts)], classes[starts]
