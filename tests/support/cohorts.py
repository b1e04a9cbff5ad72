"""Builds small cohorts, and reads a report's output."""

import csv
import errno
from itertools import accumulate, count
from pathlib import Path

from support.exports import write_labels

TYPICAL_SEGMENTS = [("Access", 100), ("Dissect", 300), ("Clip", 100), ("Close", 200)]


def build_label_rows(case, parts=TYPICAL_SEGMENTS, level="phase"):
    """Return rows for consecutive (label, seconds) pairs. None is a gap; a status gets its own level."""
    ends = list(accumulate(seconds for _, seconds in parts))
    return [
        (case, "status" if label in ("missing", "unrecognised") else level, label, end - seconds, end)
        for (label, seconds), end in zip(parts, ends, strict=True)
        if label
    ]


def write_cohort(directory, outlier_parts=None, case_count=5):
    """Write op1, op2, ... with typical labels and increasing durations, and optionally the case "odd"."""
    rows = build_label_rows("odd", outlier_parts) if outlier_parts else []
    for case_number in range(1, case_count + 1):
        rows += build_label_rows(
            f"op{case_number}", [(label, seconds + 10 * case_number) for label, seconds in TYPICAL_SEGMENTS]
        )
    write_labels(directory / "labels.csv", *rows)
    return directory


def read_output(directory, include_hidden=False):
    """Return the content of each file by its relative name."""
    paths = (path for path in directory.rglob("*") if include_hidden or ".phaseline" not in path.parts)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths if path.is_file()}


def find_leaks(directory, secrets):
    """Return the `secrets` that occur in any file's name or bytes, in any letter case."""
    files = read_output(directory, include_hidden=True)
    content = b"\n".join([*map(str.encode, files), *files.values()]).decode(errors="replace").casefold()
    assert files
    return [secret for secret in secrets if secret.casefold() in content]


def fill_disk_after(monkeypatch, file_count):
    """Simulate a disk that is full after `file_count` files."""
    write_bytes, counter = Path.write_bytes, count()

    def write_until_full(path, data):
        if next(counter) >= file_count:
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_until_full)


def read_report_table(output_directory, name, **filters):
    with (output_directory / "tables" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if filters.items() <= row.items()]
