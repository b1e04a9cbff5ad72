"""CPU time and peak memory of `predict` on simulated tables, by length and by number of labels.

python benchmarks/predict_scale.py
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

CASE_COUNT, COLUMN_COUNT, SEGMENT_SECONDS = 5, 4, 20
RUNS = {4: (17_000, 170_000), 40: (17_000,), 400: (17_000,)}  # Row counts by label count.


def write_table(path: Path, row_count: int, label_count: int, seed: int) -> None:
    means = np.random.default_rng(0).normal(size=(label_count, COLUMN_COUNT))
    times = np.arange(row_count)
    noise = np.random.default_rng(seed).normal(0, 0.3, (row_count, COLUMN_COUNT))
    table = np.column_stack([times, means[times // SEGMENT_SECONDS % label_count] + noise])
    np.savetxt(path, table, "%.7g", ",", header="time,a,b,c,d", comments="")


def run_command(*arguments: object) -> str:
    command = [sys.executable, "-m", "phaseline", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return f"{usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss // 1024} MB"


def main() -> None:
    for label_count, row_counts in RUNS.items():
        with TemporaryDirectory() as temporary:
            (data := (root := Path(temporary)) / "data").mkdir()
            rows = ["case,level,label,start,end"]
            for case in range(CASE_COUNT):
                write_table(data / f"case{case}.csv", label_count * SEGMENT_SECONDS, label_count, case + 1)
                starts = range(0, label_count * SEGMENT_SECONDS, SEGMENT_SECONDS)
                rows += [f"case{case},phase,L{start},{start},{start + SEGMENT_SECONDS}" for start in starts]
            (data / "labels.csv").write_text("\n".join(rows))
            recipe = "default:temporal=tcn,centre=0,epochs=2,folds=2,weight=0.5"
            run_command("train", data, "--out", root / "model", "--recipe", recipe)
            for row_count in row_counts:
                write_table(path := root / f"rows{row_count}.csv", row_count, label_count, 0)
                usage = run_command("predict", root / "model", path, "--out", root / "out")
                print(f"{label_count} labels, {row_count:,} rows: {usage}", flush=True)


if __name__ == "__main__":
    main()
