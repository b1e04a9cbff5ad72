"""Time and memory as case length and case count grow, on synthetic videos. Run it on idle cores.

    python benchmarks/scale.py WORK

The encoder is tiny and has random weights, so that the other costs dominate.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from speed import PHASELINE, measure_command

from phaseline import Segment, Timeline
from phaseline.formats import format_timeline_csv
from phaseline.video import write_video

RECIPE = "default:encoder=test_resnet,weights=none,size=64,precision=float32,steps=200"
FRAME_SECONDS, PHASE_COUNT = 4, 5


def write_dataset(directory: Path, case_count: int, seconds: int) -> None:
    directory.mkdir(parents=True)
    rng, timelines = np.random.default_rng(0), []
    colours = rng.integers(40, 200, (PHASE_COUNT, 3))
    for index in range(case_count):
        frame_counts = np.maximum(1, rng.dirichlet([8] * PHASE_COUNT) * seconds / FRAME_SECONDS).astype(int)
        frames = (
            colour + rng.integers(0, 50, (32, 32, 1)) for colour in colours.repeat(frame_counts, axis=0)
        )
        write_video(
            directory / f"case{index}.mp4", (frame.astype(np.uint8) for frame in frames), 1 / FRAME_SECONDS
        )
        edges = (FRAME_SECONDS * np.cumsum([0, *frame_counts])).tolist()
        phases = [Segment(f"phase {phase}", edges[phase], edges[phase + 1]) for phase in range(PHASE_COUNT)]
        timelines.append(Timeline(f"case{index}", {"phase": phases}))
    (directory / "labels.csv").write_text(format_timeline_csv(timelines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    work_directory = parser.parse_args().work / "scale"
    print("| Data | Train | Predict |\n|---|---|---|")
    for case_count, seconds in ((2, 4320), (2, 43200), (100, 120), (1000, 120)):
        shutil.rmtree(work_directory, ignore_errors=True)
        write_dataset(data := work_directory / "data", case_count, seconds)
        train = measure_command(
            *PHASELINE,
            "train",
            data,
            "--out",
            work_directory / "model",
            "--recipe",
            RECIPE,
            cache=work_directory / "one",
        )
        predict = measure_command(
            *PHASELINE,
            "predict",
            work_directory / "model",
            data,
            "--out",
            work_directory / "out",
            cache=work_directory / "two",
        )
        measurements = " | ".join(f"{time:.1f} s, {memory:.2f} GB" for time, memory in (train, predict))
        print(f"| {case_count:,} cases of {seconds / 60:g} min | {measurements} |", flush=True)


if __name__ == "__main__":
    main()
