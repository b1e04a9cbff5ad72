"""Times each command and its Python call on a small and a large input. Run it on idle cores.

    python benchmarks/commands.py DATA WORK [VERB ...]

DATA holds `cholec6`, `suturing`, `cholec80-tools` and `multibypass140`. A command's time is its whole
process's. A call's time starts after its function is imported, and PyTorch too where it trains. Each run is a
new process with no earlier output, and training starts from an empty cache. Times under two seconds are the
best of three. Models are linear and read tables, so that the times exclude the networks.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from speed import PHASELINE, measure_command

LINEAR_RECIPE = "default:temporal=linear"
TRAINING_VERBS = ("train", "compare")
CALL_TEMPLATE = """
import time
from phaseline import {names}
{extra_imports}
start_time = time.perf_counter()
{call}
print(time.perf_counter() - start_time)
"""


class Job(NamedTuple):
    """A subcommand's arguments and the equivalent Python call. `names` are the call's imports."""

    verb: str
    input: str
    arguments: list[str]
    names: str
    call: str


def write_small_dataset(tools: Path, directory: Path) -> None:
    """Write a data directory with the first four cases."""
    directory.mkdir(parents=True, exist_ok=True)
    cases = [f"video{index:02}" for index in range(1, 5)]
    for case in cases:
        shutil.copyfile(tools / f"{case}.csv", directory / f"{case}.csv")
    header, *rows = (tools / "labels.csv").read_text().splitlines()
    (directory / "labels.csv").write_text("\n".join([header, *(r for r in rows if r.split(",")[0] in cases)]))


def list_jobs(data: Path, work_directory: Path) -> list[Job]:
    cholec, suturing, tools, bypass = (
        str(data / name) for name in ("cholec6", "suturing", "cholec80-tools", "multibypass140")
    )
    small_dataset, model, output_directory = (str(work_directory / name) for name in ("few", "model", "out"))
    by_length = sorted(Path(tools).glob("video*.csv"), key=lambda path: path.stat().st_size)
    shortest, longest = str(by_length[0]), str(by_length[-1])
    labels = {"1 case": str(Path(bypass, "BBP01.mp4.json")), "140 cases": bypass}
    tables = {"4 tables": small_dataset, "80 tables": tools}
    all_jobs = []

    def add_job(
        verb: str, title: str, arguments: list[str], name: str, *positional: object, **options: object
    ) -> None:
        parts = [*map(repr, positional), *(f"{key}={value!r}" for key, value in options.items())]
        all_jobs.append(Job(verb, title, arguments, name, f"{name}({', '.join(parts)})"))

    add_job("recipes", "none", [], "recipes")
    for title, path in {"4 tables": small_dataset, "80 tables": tools, "39 videos": suturing}.items():
        add_job("check", title, [path], "check", path)
    for title, path in labels.items():
        add_job(
            "convert",
            title,
            [path, "--out", f"{output_directory}/all.csv"],
            "convert",
            path,
            f"{output_directory}/all.csv",
        )
    for title, path in labels.items():
        add_job("evaluate", title, [path, path], "evaluate", path, path)
    for title, path in labels.items():
        add_job("report", title, [path, "--out", output_directory], "write_report", path, output_directory)
    files = sorted(map(str, Path(bypass).glob("*.json")))
    add_job(
        "report",
        "the same, as 140 arguments",
        [*files, "--out", output_directory],
        "write_report",
        files,
        output_directory,
    )
    clip_options, arguments = (
        {"clips": "Preparation", "cases": "video01"},
        ["--clips", "Preparation", "--case", "video01"],
    )
    add_job(
        "export",
        "1 short clip",
        [cholec, "--out", output_directory, *arguments],
        "write_exports",
        cholec,
        output_directory,
        **clip_options,
    )
    # `suturing` shows a bench model, which the out-of-body detector would blank.
    chapter_options, arguments = (
        {"chapters": True, "subtitles": True, "keep_out_of_body": True},
        [suturing, "--out", output_directory, "--chapters", "--subtitles", "--keep-out-of-body"],
    )
    add_job(
        "export",
        "39 videos, chapters and subtitles",
        arguments,
        "write_exports",
        suturing,
        output_directory,
        **chapter_options,
    )
    for title, path in tables.items():
        add_job(
            "train",
            title,
            [path, "--out", output_directory, "--recipe", LINEAR_RECIPE],
            "train",
            path,
            output_directory,
            recipe=LINEAR_RECIPE,
        )
    for title, path in tables.items():
        arguments = [path, "--recipe", LINEAR_RECIPE, "--folds", "2", "--out", output_directory]
        add_job(
            "compare",
            f"{title}, 2 folds",
            arguments,
            "compare",
            path,
            [LINEAR_RECIPE],
            folds=2,
            out=output_directory,
        )
    for title, path in {"1 table": shortest, "80 tables": tools}.items():
        add_job(
            "predict",
            title,
            [model, path, "--out", output_directory],
            "predict",
            model,
            path,
            output_directory,
        )
    for path in (shortest, longest):
        title = f"a table of {len(Path(path).read_text().splitlines()) - 1:,} rows"
        call = f"with Stream(load({model!r}), {path!r}) as stream: list(stream)"
        all_jobs.append(Job("live", title, [model, path], "Stream, load", call))
    return all_jobs


def time_call(job: Job, cache: Path) -> float:
    code = CALL_TEMPLATE.format(
        names=job.names, extra_imports="import torch" * (job.verb in TRAINING_VERBS), call=job.call
    )
    environment = {**os.environ, "PHASELINE_QUIET": "1", "PHASELINE_CACHE": str(cache)}
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


def time_command(job: Job, cache: Path) -> float:
    return measure_command(*PHASELINE, job.verb, *job.arguments, cache=cache)[0]


def measure_best_time(measure: Callable[[Job, Path], float], job: Job, work_directory: Path) -> float:
    times: list[float] = []
    while not times or (len(times) < 3 and min(times) < 2):
        for name in ("out", "empty-cache"):
            shutil.rmtree(work_directory / name, ignore_errors=True)
        times.append(
            measure(job, work_directory / ("empty-cache" if job.verb in TRAINING_VERBS else "cache"))
        )
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("verbs", nargs="*", metavar="VERB")
    arguments = parser.parse_args()
    data, work_directory = arguments.data.resolve(), arguments.work.resolve()
    selected_jobs = [
        job for job in list_jobs(data, work_directory) if job.verb in (arguments.verbs or [job.verb])
    ]
    write_small_dataset(data / "cholec80-tools", work_directory / "few")
    if any(job.verb in ("predict", "live") for job in selected_jobs):
        train_arguments = (
            work_directory / "few",
            "--out",
            work_directory / "model",
            "--recipe",
            LINEAR_RECIPE,
            "--live",
        )
        measure_command(*PHASELINE, "train", *train_arguments, cache=work_directory / "cache")

    sys.stdout.reconfigure(line_buffering=True)
    print("| Command | Input | Whole process | Python call |\n|---|---|---|---|")
    print(f"| `--help` | none | {min(measure_command(*PHASELINE, '--help')[0] for _ in range(3)):.2f} s | |")
    for job in selected_jobs:
        command, call = (
            measure_best_time(measure, job, work_directory) for measure in (time_command, time_call)
        )
        print(f"| `{job.verb}` | {job.input} | {command:.2f} s | {call:.2f} s |")


if __name__ == "__main__":
    main()
