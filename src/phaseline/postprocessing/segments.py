"""From decoded time steps to segments, each with a calibrated confidence and an interval for its start."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phaseline.core.grid import IGNORE_INDEX, Classes, TimeGrid, encode_runs
from phaseline.core.procedure import Level
from phaseline.core.scores import DecodedSequence
from phaseline.core.settings.base import Settings
from phaseline.core.timeline import Segment

Floats = NDArray[np.float64]


class Calibration(Settings):
    """Maps a decoder's confidence to out-of-fold accuracy. The defaults change nothing."""

    # The weights of `Runs.features` in the log-odds of a segment's confidence.
    weights: tuple[float, float, float, float, float] = (1.0, 0.0, 0.0, 0.0, 0.0)
    # The 90% quantile of the boundary error, in units of `Runs.boundary_width`. None if it was not measured.
    margin: float | None = None

    def compute_confidence(self, features: Floats) -> Floats:
        return 1 / (1 + np.exp(-features @ self.weights))


class Runs(NamedTuple):
    """One level's maximal runs of a class."""

    starts: Classes
    stops: Classes
    classes: Classes
    # For each run: the log-odds of its mean certainty and support, the log of its length, whether it starts
    # or ends a whole operation (and so has only one boundary that can be wrong), and 1.
    features: Floats
    boundary_width: Floats  # For each run: 1 plus the summed uncertainty around its start.


def compute_log_odds(probabilities: Floats) -> Floats:
    """Probabilities are clipped to [0.001, 0.999]."""
    probabilities = probabilities.clip(1e-3, 1 - 1e-3)
    return np.log(probabilities / (1 - probabilities))


def build_run_features(
    uncertainty: Floats, disagreement: Floats, lengths: Classes, is_edge: Floats
) -> Floats:
    """`Runs.features`, from each run's summed 1 - confidence and 1 - support, length and edge flag."""
    means = 1 - np.stack([uncertainty, disagreement]) / lengths
    return np.stack([*compute_log_odds(means), np.log(lengths), is_edge, np.ones(len(lengths))], 1)


def find_runs(decoded: DecodedSequence) -> Runs:
    starts, stops, classes = encode_runs(decoded.classes)
    uncertainty, disagreement = (
        np.append(0, np.cumsum(1 - values, dtype=np.float64))
        for values in (decoded.confidence, decoded.confidence if decoded.support is None else decoded.support)
    )
    is_edge = np.zeros(len(starts))
    is_edge[np.flatnonzero(classes != IGNORE_INDEX)[[0, -1]]] = decoded.whole
    features = build_run_features(
        uncertainty[stops] - uncertainty[starts],
        disagreement[stops] - disagreement[starts],
        stops - starts,
        is_edge,
    )
    middles = uncertainty[(starts + stops) // 2]
    return Runs(starts, stops, classes, features, 1 + np.diff(middles, prepend=0))


def build_segments(
    decoded: DecodedSequence, level: Level, grid: TimeGrid, calibration: Calibration
) -> list[Segment]:
    level_runs, edges = find_runs(decoded), grid.edges.round(3)
    segments = []
    for start, stop, class_index, confidence, boundary_width in zip(
        edges[level_runs.starts].tolist(),
        edges[level_runs.stops].tolist(),
        level_runs.classes.tolist(),
        calibration.compute_confidence(level_runs.features).round(3).tolist(),
        level_runs.boundary_width.tolist(),
        strict=True,
    ):
        if class_index in (level.background_class, IGNORE_INDEX) or stop <= start:
            continue
        interval = None
        if start and calibration.margin is not None:
            margin = calibration.margin * boundary_width / grid.rate
            interval = (round(max(0.0, start - margin), 3), round(min(grid.duration, start + margin), 3))
        segments.append(Segment(level.labels[class_index], start, stop, confidence, interval))
    return segments
