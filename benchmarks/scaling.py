"""Measures how CPU time and peak memory grow with ten times the cases, length or labels, on simulated tables.

    python benchmarks/scaling.py [--verbs check predict add evaluate report] [--axes cases length labels]

`add` is `predict` of one more case into a finished directory. Each figure is a whole command's user plus
system time and peak resident memory. The net ratios first subtract the same command's cost on a minimal
input, which is mostly start-up. The exit status is 1 if a whole-command ratio exceeds 12. POSIX only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

MAX_RATIO = 12
VERBS = ("check", "predict", "add", "evaluate", "report")


class Size(NamedTuple):
    case_count: int
    row_count: int
    label_count: int


MINIMAL = Size(3, 200, 4)
SIZES = {
    "cases": (Size(100, 300, 6), Size(1000, 300, 6)),
    "length": (Size(3, 8000, 6), Size(3, 80000, 6)),
    "labels": (Size(8, 2000, 10), Size(8, 2000, 100)),
}


def write_cases(directory: Path, size: Size, prefix: str) -> None:
    """Write tables of eight noisy features at 1 Hz, with each label once and in order."""
    import numpy as np

    directory.mkdir(parents=True)
    centres = np.random.default_rng(0).normal(size=(size.label_count, 8))
    generator = np.random.default_rng(list(prefix.encode()))
    for index in range(size.case_count):
        weights = generator.uniform(0.6, 1.4, size.label_count).cumsum()
        bounds = np.append(0, np.round(weights / weights[-1] * size.row_count)).astype(int)
        values = np.repeat(centres, np.diff(bounds), axis=0) + generator.normal(0, 0.4, (size.row_count, 8))
        table, header = np.column_stack([np.arange(size.row_count), values]), "time,a,b,c,d,e,f,g,h"
        np.savetxt(directory / f"{prefix}{index}.csv", table, "%.6g", ",", header=header, comments="")
        rows = (f"Label {label},{bounds[label]},{bounds[label + 1]}\n" for label in range(size.label_count))
        (directory / f"{prefix}{index}-labels.csv").write_text("label,start,end\n" + "".join(rows))


def measure_command(*arguments: object) -> tuple[float, float]:
    """Run `phaseline` and return its CPU seconds and peak megabytes."""
    command = [sys.executable, "-m", "phaseline", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env=os.environ | {"PHASELINE_QUIET": "1"}
    ) as run:
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure_size(root: Path, size: Size, verbs: list[str]) -> dict[str, tuple[float, float]]:
    directory, model = root / "-".join(map(str, size)), root / f"model-{size.label_count}"
    data, timelines = directory / "data", directory / "timelines"
    write_cases(data, size, "op")
    write_cases(directory / "extra", size._replace(case_count=1), "extra")
    if not model.exists() and verbs != ["check"]:
        training = root / f"training-{size.label_count}"
        write_cases(training, Size(5, max(300, 20 * size.label_count), size.label_count), "training")
        measure_command("train", training, "--out", model, "--recipe", "default:temporal=linear")
        measure_command("predict", model, training, "--out", training / "out")  # Compiles the decoder.
    commands = {
        "check": ("check", data),
        "predict": ("predict", model, data, "--out", timelines),
        "evaluate": ("evaluate", timelines, data),
        "report": ("report", timelines, "--out", directory / "report"),
        "add": ("predict", model, directory / "extra", "--out", timelines),
    }
    required = {*verbs, *(["predict"] if verbs != ["check"] else [])}
    return {verb: measure_command(*command) for verb, command in commands.items() if verb in required}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--verbs", nargs="+", choices=VERBS, default=list(VERBS))
    parser.add_argument("--axes", nargs="+", choices=SIZES, default=list(SIZES))
    arguments = parser.parse_args()
    worst_ratio = 0.0
    print("| Axis | Verb | CPU seconds | Ratio | Net | Peak MB | Ratio | Net |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as root:
        baseline = measure_size(Path(root), MINIMAL, arguments.verbs)
        for axis in arguments.axes:
            small, large = (measure_size(Path(root), size, arguments.verbs) for size in SIZES[axis])
            for verb in arguments.verbs:
                cells = [axis, verb]
                for fixed, before, after in zip(baseline[verb], small[verb], large[verb], strict=True):
                    worst_ratio = max(worst_ratio, after / before)
                    # A difference below a fifth of the fixed cost is mostly noise.
                    net = f"{(after - fixed) / (before - fixed):.1f}" if before > 1.2 * fixed else "-"
                    cells += [f"{before:.1f} to {after:.1f}", f"{after / before:.1f}", net]
                print(f"| {' | '.join(cells)} |", flush=True)
    sys.exit(worst_ratio > MAX_RATIO)


if __name__ == "__main__":
    main()
