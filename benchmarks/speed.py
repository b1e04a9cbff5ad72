"""Whole-process times against baseline.py, in one run. Run it on idle cores.

    python benchmarks/speed.py DATA WORK [PART ...] [--minutes N]

DATA holds `cholec6` and `clips`. WORK keeps the recordings and models between runs. Every timed prediction
starts with an empty feature cache.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from recordings import RECORDING_SPECS, make_recording

PHASELINE = (sys.executable, "-m", "phaseline")
BASELINE = (sys.executable, Path(__file__).with_name("baseline.py"))
# The 1080p recording is of another procedure. OOD masking would skip refinement and understate the time.
DISABLE_OOD_OPTIONS = ("--recipe", "default:novelty=false")


def measure_command(*command: object, cache: Path | None = None) -> tuple[float, float]:
    """Run `command`, and return its wall-clock seconds and peak memory in GB."""
    environment = {**os.environ, "PHASELINE_QUIET": "1"} | ({"PHASELINE_CACHE": str(cache)} if cache else {})
    start_time = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start_time, usage.ru_maxrss / 2**20


class SpeedBenchmark:
    def __init__(self, data: Path, work_directory: Path, minutes: float) -> None:
        self.data, self.work_directory, self.duration = data.resolve(), work_directory, 60 * minutes
        work_directory.mkdir(parents=True, exist_ok=True)

    def get_recording(self, kind: str, seconds: float) -> Path:
        path = self.work_directory / f"{kind}-{seconds:g}s.mp4"
        if not path.exists():
            make_recording(self.data / "clips", RECORDING_SPECS[kind], path, seconds)
        return path

    def create_cholec_dataset(self, test_pattern: str) -> Path:
        """cholec6, with the cases that match the pattern marked for testing."""
        directory = self.work_directory / "cholec"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        for path in (self.data / "cholec6").iterdir():
            (directory / path.name).symlink_to(path)
        rows = [f"{path.stem},test" for path in directory.glob(f"{test_pattern}.mp4")]
        (directory / "cases.csv").write_text("\n".join(["case,split", *rows]))
        return directory

    def get_model(self, name: str, *options: str, test_pattern: str = "video41") -> Path:
        if not (model := self.work_directory / name).exists():
            data = self.create_cholec_dataset(test_pattern)
            measure_command(*PHASELINE, "train", data, "--out", model, *DISABLE_OOD_OPTIONS, *options)
        return model

    def measure_predict(self, model: Path, video: Path, run_count: int = 3) -> tuple[float, float]:
        """Seconds with nothing cached, and the median of later runs, with compiled graphs cached."""
        cache, output_directory, times = self.work_directory / "cache", self.work_directory / "out", []
        shutil.rmtree(cache, ignore_errors=True)
        for _ in range(1 + run_count):
            for directory in (cache / "phaseline-features", output_directory):
                shutil.rmtree(directory, ignore_errors=True)
            times.append(
                measure_command(*PHASELINE, "predict", model, video, "--out", output_directory, cache=cache)[
                    0
                ]
            )
        return times[0], statistics.median(times[1:])

    def benchmark_training(self) -> None:
        cache, model = self.work_directory / "empty-cache", self.work_directory / "trained"
        output_directory = self.work_directory / "out"
        for directory in (cache, model, output_directory):
            shutil.rmtree(directory, ignore_errors=True)
        data = self.create_cholec_dataset("video41")
        train_seconds, peak_gb = measure_command(*PHASELINE, "train", data, "--out", model, cache=cache)
        predict_seconds, _ = measure_command(
            *PHASELINE, "predict", model, data / "video41.mp4", "--out", output_directory, cache=cache
        )
        print(f"Five cholec6 operations from an empty cache: train {train_seconds:.0f} s in {peak_gb:.1f} GB")
        print(f"Predicting the sixth: {predict_seconds:.1f} s")

    def benchmark_prediction(self) -> None:
        options = ("--encoder", "resnet50.a1_in1k", "--rate", "1")
        models = {
            "ResNet-50 at 1 Hz": self.get_model("resnet", *options, test_pattern="video?[235]"),
            "default": self.get_model("default"),
        }
        for kind in RECORDING_SPECS:
            video = self.get_recording(kind, self.duration)
            baseline, _ = measure_command(*BASELINE, video)
            for name, model in models.items():
                cold, warm = self.measure_predict(model, video)
                print(
                    f"{kind}, baseline {baseline:.1f} s; {name} {warm:.2f} s, {baseline / warm:.1f}x",
                    end="",
                )
                print(f" (cold cache: {cold:.2f} s, {baseline / cold:.1f}x)")


def main() -> None:
    parts = ("training", "prediction")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    benchmark = SpeedBenchmark(arguments.data, arguments.work_directory, arguments.minutes)
    for part in arguments.parts or parts:
        getattr(benchmark, f"benchmark_{part}")()


if __name__ == "__main__":
    main()
