"""Ray's overhead on many short cases, and prediction throughput for sizing an archive job.

    python benchmarks/archive.py [--cases N] [--model MODEL --recordings DIRECTORY]

Overhead: the same synthetic operations go through `predict --ray`, and through one plain `predict` per core
with an equal shard each. Both times cover whole commands, including Ray's start-up and shutdown.
Throughput: MODEL runs on the recordings from recordings.py, one copy per core, with no cached features.
"""

import argparse
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import phaseline
from phaseline.demo.operations import draw_operation
from phaseline.formats import format_timeline_csv

CORE_COUNT = len(os.sched_getaffinity(0))
ARCHIVE_HOURS = 100_000
RECIPE = "default:encoder=resnet18,weights=none,size=112,precision=float32,temporal=linear,motion=false"


def write_unique_copies(video: Path, directory: Path, count: int) -> list[Path]:
    """Append a random MP4 `free` box to each copy, so that none hits another's cached features."""
    directory.mkdir()
    paths = [directory / f"case{index}.mp4" for index in range(count)]
    for path in paths:
        with shutil.copyfile(video, path).open("ab") as file:
            file.write(struct.pack(">I4s16s", 24, b"free", os.urandom(16)))
    return paths


def time_predictions(commands: list[list[object]], **variables: str) -> float:
    start_time = time.perf_counter()
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "phaseline", "predict", *map(str, command)],
            stdout=subprocess.DEVNULL,
            env=os.environ | variables,
        )
        for command in commands
    ]
    if any([process.wait() for process in processes]):  # noqa: C419 - Wait for every process.
        raise SystemExit("a prediction failed")
    return time.perf_counter() - start_time


def measure_overhead(root: Path, case_count: int) -> None:
    (data := root / "data").mkdir()
    truth = [draw_operation(data / f"op{seed}.mp4", f"op{seed}", seed, 4.0) for seed in range(4)]
    (data / "labels.csv").write_text(format_timeline_csv(truth[:3]))
    video = (data / "op3.mp4").rename(root / "unseen.mp4")
    phaseline.train(data, model := root / "model", recipe=RECIPE, rate=0.25)
    time_predictions([[model, video, "--out", root / "warm"]], PHASELINE_THREADS="1")  # Compiles the graphs.

    paths = write_unique_copies(video, root / "for-plain", case_count)
    shard_commands = [
        [model, *paths[core::CORE_COUNT], "--out", root / f"plain{core}"] for core in range(CORE_COUNT)
    ]
    plain_seconds = time_predictions(shard_commands, PHASELINE_THREADS="1")
    write_unique_copies(video, root / "for-ray", case_count)
    command = [model, root / "for-ray", "--out", root / "ray", "--ray"]
    ray_seconds, rerun_seconds = time_predictions([command]), time_predictions([command])
    for path in root.glob("plain*/*.csv"):
        if path.read_bytes() != (root / "ray" / path.name).read_bytes():
            raise SystemExit(f"{path.name} differs between the two runs")

    print(f"{case_count:,} cases of {truth[3].end:.0f} s on {CORE_COUNT} cores, with identical timelines")
    case_milliseconds = plain_seconds * CORE_COUNT / case_count * 1000
    print(f"  plain processes  {plain_seconds:6.1f} s  ({case_milliseconds:.0f} core-ms per case)")
    print(f"  --ray            {ray_seconds:6.1f} s  (overhead {ray_seconds / plain_seconds - 1:.1%})")
    print(f"  rerun            {rerun_seconds:6.1f} s  (all skipped)", flush=True)


def measure_throughput(root: Path, model_directory: Path, recordings: list[Path]) -> None:
    model = phaseline.load(model_directory)
    print(f"{model}, at {model.bundle.pipelines[0].config.rate:g} samples a second, on {CORE_COUNT} cores")
    with phaseline.RayCluster() as cluster:
        # The first run starts Ray and compiles the graphs. Each later one still starts its own workers.
        for index, video in enumerate([min(recordings, key=lambda path: path.stat().st_size), *recordings]):
            paths = write_unique_copies(video, root / "copies", CORE_COUNT)
            start_time = time.perf_counter()
            batch = phaseline.predict(model, paths, root / f"out{index}", executor=cluster)
            seconds = time.perf_counter() - start_time
            shutil.rmtree(root / "copies")
            if batch.failures:
                raise SystemExit(str(batch.failures))
            timelines = [prediction.timeline for prediction in batch.predictions]
            speed = sum(timeline.end for timeline in timelines) / seconds / CORE_COUNT
            status_fraction = sum(segment.duration for segment in timelines[0].status) / timelines[0].end
            if index:
                core_hours = ARCHIVE_HOURS / speed
                print(
                    f"  {video.stem:14} {speed:6.1f} hours of video a core-hour; {ARCHIVE_HOURS:,} hours take"
                    f" {core_hours:7,.0f} core-hours, or {core_hours / 256:5.1f} hours on 256 cores"
                    f" ({status_fraction:.0%} unrecognised)",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=1000, help="short cases; 0 leaves the overhead out")
    parser.add_argument("--model", type=Path, help="a model for video, whose throughput is measured")
    parser.add_argument("--recordings", type=Path, help="a directory of MP4 files to measure it on")
    arguments = parser.parse_args()
    if bool(arguments.model) != bool(arguments.recordings):
        parser.error("--model and --recordings go together")
    with tempfile.TemporaryDirectory() as directory:
        os.environ |= {"PHASELINE_CACHE": f"{directory}/cache", "PHASELINE_QUIET": "1"}
        if arguments.cases:
            measure_overhead(Path(directory), arguments.cases)
        if arguments.model:
            measure_throughput(Path(directory), arguments.model, sorted(arguments.recordings.glob("*.mp4")))


if __name__ == "__main__":
    main()
