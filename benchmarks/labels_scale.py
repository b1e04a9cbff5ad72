"""CPU time and peak memory for large label files, tables and data directories, each at two sizes.

    python benchmarks/labels_scale.py

The inputs are simulated. Each measurement runs in a separate process.
"""

import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.dataset import check_dataset, load_dataset
from phaseline.formats import LabelOptions, read_labels, read_table
from phaseline.video import write_video


def write_frame_rows(directory: Path, count: int) -> None:
    rows = (f"{frame}\tphase {frame * 7 // count}\n" for frame in range(count))
    (directory / "op.txt").write_text("Frame\tPhase\n" + "".join(rows))


def write_segment_rows(directory: Path, count: int) -> None:
    rows = (f"op{n // 1000},step,step {n % 40},{n % 1000},{n % 1000 + 1}\n" for n in range(count))
    (directory / "op.txt").write_text("case,level,label,start,end\n" + "".join(rows))


def write_feature_rows(directory: Path, count: int) -> None:
    values = ",".join(f"{value:.5f}" for value in np.random.default_rng(0).normal(size=2048))
    with (directory / "op.csv").open("w") as file:
        file.write("time," + ",".join(f"f{index}" for index in range(2048)) + "\n")
        file.writelines(f"{second},{values}\n" for second in range(count))


def write_narrow_table(directory: Path, row_count: int, delimiter: str = ",", decimal: str = ".") -> None:
    with (directory / "op.csv").open("w") as file:
        file.write(delimiter.join(["time", *"abcd"]) + "\n")
        values = f"{delimiter}1{decimal}5" * 4
        file.writelines(f"{n // 100}{decimal}{n % 100:02}{values}\n" for n in range(row_count))


def write_decimal_comma_table(directory: Path, row_count: int) -> None:
    write_narrow_table(directory, row_count, ";", ",")


def write_row_per_case(directory: Path, case_count: int) -> None:
    """Every video has the same file name, which is the worst case for case disambiguation."""
    rows = (f"day{n}/video.mp4,0:00,1:35,1:35,22:30\n" for n in range(case_count))
    (directory / "op.txt").write_text("Video,A start,A end,B start,B end\n" + "".join(rows))


def write_overlays(directory: Path, label_count: int) -> None:
    rows = (f"X{n % label_count},{n}.25,{n}.75\n" for n in range(label_count * 50))
    (directory / "op.txt").write_text("phase,start_s,end_s\nA,0,100000\n" + "".join(rows))


def reject_table(directory: Path) -> None:
    try:
        load_table(directory)
    except PhaselineError:
        return
    raise RuntimeError("a table over the row limit was read")


def write_videos(directory: Path, count: int) -> None:
    """All videos have the same duration, which is the worst case for duplicate detection."""
    for index in range(count):
        write_video(
            directory / f"op{index}.mp4",
            np.random.default_rng(index).integers(0, 255, (10, 32, 32, 3), np.uint8),
            1,
        )
        (directory / f"op{index}.csv").write_text("phase,start,end\nAccess,0:00,0:04\nClosure,0:04,0:10\n")


def load_labels(directory: Path) -> None:
    read_labels(directory / "op.txt", LabelOptions(fps=25))


def load_table(directory: Path) -> None:
    read_table(Source("op", "table", (directory / "op.csv",)))


def run_checks(directory: Path) -> None:
    if findings := check_dataset(load_dataset(directory)):
        raise RuntimeError(findings[0].message)


def measure_call(function: Callable[..., None], *arguments: object) -> tuple[float, float]:
    start_time = time.process_time()
    function(*arguments)
    return time.process_time() - start_time, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    os.environ["PHASELINE_QUIET"] = "1"
    jobs = [
        ("label rows, one per frame", write_frame_rows, load_labels, 1_000_000),
        ("label rows, one per segment", write_segment_rows, load_labels, 1_000_000),
        ("table rows of 2,048 columns", write_feature_rows, load_table, 6600),
        ("table rows of 4 columns", write_narrow_table, load_table, 1_700_000),
        ("table rows, decimal commas", write_decimal_comma_table, load_table, 500_000),
        ("cases, one per row", write_row_per_case, load_labels, 50_000),
        ("overlay labels of 50 rows", write_overlays, load_labels, 1900),
        ("cases checked", write_videos, run_checks, 1000),
        ("table rows rejected", write_narrow_table, reject_table, 10_000_001),
    ]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for title, write_input, function, size in jobs:
            for count in (size,) if function is reject_table else (size // 10, size):
                with tempfile.TemporaryDirectory() as directory:
                    pool.submit(write_input, Path(directory), count).result()
                    seconds, megabytes = pool.submit(measure_call, function, Path(directory)).result()
                print(f"{count:>10,} {title:28} {seconds:6.2f} s {megabytes:6.0f} MB", flush=True)


if __name__ == "__main__":
    main()
