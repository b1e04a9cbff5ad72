"""Read published label files, and check the results against their documented contents.

    python benchmarks/formats.py DATA

DATA holds `formats`, `multibypass140`, `cholec6` and `suturing`. The exit status is 1 if any check fails.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from phaseline.core.errors import PhaselineError
from phaseline.core.timeline import Segment, Timeline
from phaseline.dataset import load_timelines
from phaseline.formats import LabelOptions


def read_timelines(path: Path, fps: float | None = None) -> dict[str, Timeline]:
    return load_timelines(path, LabelOptions(fps=fps))


def list_segments(timelines: dict[str, Timeline], level: str | None = None) -> list[Segment]:
    return [
        s for case in timelines.values() for name, row in case.items() if level in (None, name) for s in row
    ]


def are_close(actual: list[Segment], expected: list[Segment], tolerance: float = 1e-3) -> bool:
    return len(actual) == len(expected) and all(
        a.label == b.label and max(abs(a.start - b.start), abs(a.end - b.end)) <= tolerance
        for a, b in zip(actual, expected, strict=True)
    )


def count_labels(segments: list[Segment]) -> int:
    return len({segment.label for segment in segments})


def needs_rate(path: Path) -> bool:
    try:
        read_timelines(path)
    except PhaselineError as error:
        return "--fps" in str(error)
    return False


def check_published_formats(data_directory: Path) -> Iterator[tuple[str, bool]]:
    directory = data_directory / "formats"
    cholec = read_timelines(directory / "cholec80/video04-phase.txt", 25)
    truth = list(read_timelines(data_directory / "cholec6")["video04"]["phase"])
    yield (
        "cholec80: video04 equals cholec6's, to a frame",
        are_close(list(cholec["video04"]["phase"]), truth, 0.0401),
    )

    hernia = read_timelines(directory / "hernia/phases.csv")
    rows = list_segments(hernia)
    yield (
        "hernia: 70 cases, 2,022 rows, 14 labels",
        (len(hernia), len(rows), count_labels(rows)) == (70, 2022, 14),
    )
    yield "hernia: 59:40 to 01:14:19 is 3,580 s to 4,459 s", Segment("peritoneal closure", 3580, 4459) in rows

    for path in (directory / "cataract101", directory / "cataract101/annotations.csv"):
        cataract = read_timelines(path)
        first, *_, last = cataract["269"]["phase"]
        expected = [
            Segment("Incision", 68 / 25, 1043 / 25),
            Segment("Tonifying and antibiotics", 14623 / 25, 14734 / 25),
        ]
        is_correct = (
            len(cataract) == 101
            and len(list_segments(cataract)) == 1266
            and are_close([first, last], expected)
        )
        yield f"{path.relative_to(directory)}: 101 cases, named and ended by the side tables", is_correct

    jigsaws = list_segments(read_timelines(directory / "jigsaws/Suturing_B001.txt", 30))
    yield (
        "jigsaws: equals suturing's labels",
        are_close(jigsaws, list(read_timelines(data_directory / "suturing")["Suturing_B001"]["gesture"])),
    )

    images = list_segments(read_timelines(directory / "autolaparo/01.csv", 1))
    yield (
        "autolaparo: 6,386 images at 1 fps, counted from 1",
        are_close(images[:1], [Segment("2", 0, 380)]) and images[-1].end == 6386,
    )

    anvil = [list_segments(read_timelines(path)) for path in sorted((directory / "anvil").iterdir())]
    yield "anvil: three annotations of five steps", [len(rows) for rows in anvil] == [5, 5, 5]
    yield "anvil: starts with submuc_inject 726-744", anvil[0][0] == Segment("submuc_inject", 726, 744)

    events = sorted(
        list_segments(read_timelines(directory / "boris/test_export_events_tabular.csv")),
        key=lambda s: s.start,
    )
    spans = [(3.3, 7.75), (9.9, 16.2), (18.35, 24.475), (38.425, 46.1)]
    yield "boris: four START/STOP pairs", are_close(events, [Segment("s", *span) for span in spans])
    states = list_segments(read_timelines(directory / "boris/test_export_aggregated_events_test_full_1.tsv"))
    yield "boris: ten aggregated states", len(states) == 10 and Segment("s", 286.215, 292.065) in states

    tasks = read_timelines(directory / "label-studio/project-export.json", 24)
    yield "label-studio: 11 tasks, 126 ranges", (len(tasks), len(list_segments(tasks))) == (11, 126)
    expected = [Segment("sentado", 0, 1 / 24), Segment("parandose", 1 / 24, 28 / 24)]
    yield (
        "label-studio: a start of -2, a shared frame, no upload prefix",
        are_close(list(tasks["Video_9"]["phase"][:2]), expected),
    )

    without_rate = (
        "cholec80/video04-phase.txt",
        "jigsaws/Suturing_B001.txt",
        "autolaparo/01.csv",
        "label-studio/project-export.json",
    )
    yield (
        "files in frames that state no rate ask for --fps",
        all(needs_rate(directory / name) for name in without_rate),
    )


def check_multibypass(directory: Path) -> Iterator[tuple[str, bool]]:
    start_time = time.process_time()
    cases = read_timelines(directory)
    yield (
        f"multibypass140: 140 cases, read in {time.process_time() - start_time:.2f} s of CPU",
        len(cases) == 140,
    )
    levels = {level: count_labels(list_segments(cases, level)) for case in cases.values() for level in case}
    expected = {"phase": 12, "step": 46, "out_of_body": 1, "severe_index": 1}
    yield "multibypass140: 12 phases, 46 steps and two overlays", levels == expected
    yield (
        "multibypass140: no gaps between phases",
        all(a.end == b.start for c in cases.values() for a, b in pairwise(c["phase"])),
    )
    yield "multibypass140: 216 hours", round(sum(case.end for case in cases.values()) / 3600) == 216
    per_file = {
        case: timeline for path in directory.glob("*.json") for case, timeline in read_timelines(path).items()
    }
    yield "multibypass140: each file read alone gives the same", per_file == cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data_directory = parser.parse_args().data
    os.environ["PHASELINE_QUIET"] = "1"
    results = [
        *check_published_formats(data_directory),
        *check_multibypass(data_directory / "multibypass140"),
    ]
    for description, has_passed in results:
        print("ok    " if has_passed else "FAILED", description)
    sys.exit(not all(has_passed for _, has_passed in results))


if __name__ == "__main__":
    main()
