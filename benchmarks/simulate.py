"""Simulated features for real label sequences, for data sets whose video is unavailable.

    python benchmarks/simulate.py LABELS OUT [--procedure gastric-bypass] [--cases 40] [--rate 1]

OUT becomes a data directory of tables. Results on it show how models handle real workflows under this
noise model; they do not measure recognition in real video.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from phaseline.core.grid import IGNORE_INDEX, TimeGrid
from phaseline.core.procedure import load_procedure
from phaseline.core.timeline import Timeline
from phaseline.dataset import load_timelines
from phaseline.formats import format_timeline_csv

FEATURE_COUNT = 32
DRIFT_SECONDS = 30.0
# Relative to the unit standard deviation of the class centroids.
WHITE_NOISE_STD, DRIFT_STD, CASE_OFFSET_STD = 2.4, 1.4, 0.7


def simulate_features(timeline, procedure, rate, rng, noise=1.0):
    """Return one row per time step: the sum of each level's class centroid, plus noise.

    The noise is white noise, AR(1) drift with time constant `DRIFT_SECONDS`, and a constant offset per case.
    """
    grid = TimeGrid(rate, timeline.end)
    rows = rng.normal(0, WHITE_NOISE_STD, (len(grid), FEATURE_COUNT)) + rng.normal(
        0, CASE_OFFSET_STD, FEATURE_COUNT
    )
    autocorrelation = np.exp(-1 / (rate * DRIFT_SECONDS))
    rows += lfilter(
        [np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], rng.normal(0, DRIFT_STD, rows.shape), axis=0
    )
    rows *= noise
    for index, classes in enumerate(grid.compute_targets(timeline, procedure).values()):
        centroids = np.random.default_rng(index).normal(
            size=(procedure.levels[index].class_count, FEATURE_COUNT)
        )
        rows += centroids[classes] * (classes != IGNORE_INDEX)[:, None]
    return rows


def write_simulated_dataset(timelines, procedure, output_directory, rate=1.0, seed=0, noise=1.0):
    """Write a table for each timeline, and labels.csv with the procedure's levels."""
    output_directory.mkdir(parents=True, exist_ok=True)
    filtered = [
        Timeline(t.case, {level.name: t[level.name] for level in procedure.levels}) for t in timelines
    ]
    header = ",".join(["time", *(f"f{column}" for column in range(FEATURE_COUNT))])
    for index, timeline in enumerate(filtered):
        rows = simulate_features(timeline, procedure, rate, np.random.default_rng([seed, index, 1]), noise)
        table = np.column_stack([np.arange(len(rows)) / rate, rows])
        np.savetxt(output_directory / f"{timeline.case}.csv", table, "%.3f", ",", header=header, comments="")
    (output_directory / "labels.csv").write_text(format_timeline_csv(filtered), encoding="utf-8")


def select_evenly(items, count):
    """`count` items, evenly spaced over the list, so that every hospital is represented."""
    return [items[index * len(items) // count] for index in range(count)] if count < len(items) else items


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--procedure", default="gastric-bypass")
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--rate", type=float, default=1.0)
    options = parser.parse_args()
    selected = select_evenly(list(load_timelines(options.labels).values()), options.cases)
    write_simulated_dataset(selected, load_procedure(options.procedure), options.out, options.rate)
