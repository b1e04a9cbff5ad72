"""Small data directories, and models trained on them once per test process."""

import numpy as np
import pytest

import phaseline
from phaseline.core.timeline import Segment, Timeline
from phaseline.demo.operations import draw_operation
from phaseline.formats import format_timeline_csv

# A tiny encoder with random weights: it separates colours and shapes, and needs no download.
TINY_ENCODER = "encoder=test_resnet,weights=none,size=64,precision=float32"
LINEAR_RECIPE = f"default:{TINY_ENCODER},temporal=linear,motion=false"


def write_video_dataset(directory, seeds, step_seconds=4.0):
    directory.mkdir(parents=True, exist_ok=True)
    timelines = {
        f"op{seed}": draw_operation(directory / f"op{seed}.mp4", f"op{seed}", seed, step_seconds)
        for seed in seeds
    }
    (directory / "labels.csv").write_text(format_timeline_csv(timelines.values()))
    return timelines


def write_table(path, values, columns, period=1.0):
    times = period * np.arange(len(values))
    header = ",".join(["time", *columns])
    np.savetxt(path, np.column_stack([times, values]), "%.5g", ",", header=header, comments="")
    return path


def simulate_noisy_case(rng, order, noise, labels="ABCD", seconds=(30, 60)):
    """Return segments in `order` (None is a gap), and noisy one-hot features at 1 Hz."""
    lengths = rng.integers(*seconds, len(order))
    ends = np.cumsum(lengths).tolist()
    segments = [
        Segment(label, float(end - length), float(end))
        for label, length, end in zip(order, lengths.tolist(), ends, strict=True)
        if label
    ]
    one_hot = np.repeat(
        [[label == column_label for column_label in labels] for label in order], lengths, axis=0
    )
    return segments, one_hot + rng.normal(0, noise, one_hot.shape)


def write_table_dataset(
    directory, count, seed=0, order="ABCD", noise=0.8, columns="wxyz", transform=lambda rows: rows
):
    directory.mkdir(parents=True, exist_ok=True)
    rng, timelines = np.random.default_rng(seed), {}
    for name in (f"case{seed}-{index}" for index in range(count)):
        segments, rows = simulate_noisy_case(rng, order, noise)
        write_table(directory / f"{name}.csv", transform(rows), columns)
        timelines[name] = Timeline(name, {"phase": segments})
    (directory / "labels.csv").write_text(format_timeline_csv(timelines.values()))
    return timelines


def predict_cases(model, directory, cases, suffix=".csv", **options):
    return [model.predict(directory / f"{case}{suffix}", **options) for case in cases]


def evaluate_accuracy(predicted, truth, level="phase"):
    return phaseline.evaluate(predicted, truth).summary(level)["accuracy"]


@pytest.fixture(scope="session")
def operations(tmp_path_factory):
    """A directory with synthetic videos in `training` and `unseen`, and a `model` trained on `training`."""
    root = tmp_path_factory.mktemp("operations")
    write_video_dataset(root / "training", range(4))
    write_video_dataset(root / "unseen", [10, 11])
    phaseline.train(root / "training", root / "model", recipe=LINEAR_RECIPE)
    return root


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    """Like `operations`, with feature tables."""
    root = tmp_path_factory.mktemp("tables")
    write_table_dataset(root / "training", 8)
    write_table_dataset(root / "unseen", 3, seed=1)
    phaseline.train(root / "training", root / "model", recipe="default:temporal=linear")
    return root
