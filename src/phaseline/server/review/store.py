"""Persist a case's draft, reviewed timeline and comments, with optimistic concurrency control."""

import csv
import math
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.timeline import Timeline
from phaseline.dataset.corrections import (
    CORRECTIONS,
    CorrectionKind,
    get_correction_path,
    read_corrected_timelines,
)
from phaseline.formats import format_csv, format_timeline_csv
from phaseline.formats.names import CaseNames
from phaseline.formats.numbers import parse_times
from phaseline.formats.writing import unescape_cell
from phaseline.storage.files import compute_digest, write_atomic
from phaseline.storage.temporary import create_temporary_path

Action = Literal["save", "review", "withdraw"]
_SUBDIRECTORIES: tuple[CorrectionKind, ...] = ("masked", "drafts", "reviewed", "comments")


class ConflictError(PhaselineError):
    """The case's files changed after the writer read them."""


class Comment(NamedTuple):
    time: float
    text: str


class CaseContent(NamedTuple):
    """What the page saves. `masked` holds the segments that the `unlabelled` status cut from `timeline`."""

    timeline: Timeline
    comments: list[Comment]
    masked: Timeline


class SavedEdits(NamedTuple):
    """The correction files of a case. `version` is a digest of their bytes."""

    draft: Timeline | None
    reviewed: Timeline | None
    comments: list[Comment]
    version: str
    masked: Timeline | None = None
    comments_error: str | None = None


def _have_same_rows(first: Timeline, second: Timeline) -> bool:
    return sorted(format_timeline_csv([first]).splitlines()) == sorted(
        format_timeline_csv([second]).splitlines()
    )


def _read_timeline(path: Path, case: str) -> Timeline:
    return read_corrected_timelines(path, CaseNames([case])).get(case, Timeline(case, {}))


def _read_comments(path: Path) -> list[Comment]:
    """Read a comments file, which a spreadsheet may have saved with its locale's delimiter and decimals."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header = file.readline().lower()
            delimiter = max(",;\t", key=header.count)
            columns = [name.strip() for name in next(csv.reader([header], delimiter=delimiter))]
            reader = csv.DictReader(file, columns, restval="", delimiter=delimiter)
            rows = [(row["time"].strip(), row["comment"]) for row in reader if row["time"] or row["comment"]]
    except (ValueError, KeyError, csv.Error) as error:
        raise PhaselineError(
            f"{path}: save it as 'CSV UTF-8', with the columns case, time and comment"
        ) from error
    times = parse_times(
        [time for time, _ in rows], delimiter, lambda _, cause: PhaselineError(f"{path}: {cause}")
    )
    if any(map(math.isnan, times.values)):
        raise PhaselineError(f"{path}: a comment has no time")
    return [
        Comment(float(time), unescape_cell(text)) for time, (_, text) in zip(times.values, rows, strict=True)
    ]


@lru_cache(maxsize=4096)
def _read_edits(case: str, paths: tuple[Path, ...], version: str) -> SavedEdits:
    *timeline_paths, comments_path = paths
    masked, draft, reviewed = (
        _read_timeline(path, case) if path.is_file() else None for path in timeline_paths
    )
    try:
        comments = _read_comments(comments_path) if comments_path.is_file() else []
    except PhaselineError as error:
        return SavedEdits(draft, reviewed, [], version, masked, describe_error(error))
    return SavedEdits(draft, reviewed, comments, version, masked)


def _write_or_delete(path: Path, text: str | None) -> None:
    if text is None:
        path.unlink(missing_ok=True)
    else:
        path.parent.mkdir(exist_ok=True)
        write_atomic(path, text.encode())


class CorrectionStore:
    """The correction files under `data_directory`."""

    def __init__(self, data_directory: Path) -> None:
        self._data_directory = data_directory
        self.directory = data_directory / CORRECTIONS

    def get_read_only_reason(self) -> str | None:
        """Return why the directory is not writable, or None if it is."""
        directory = self.directory if self.directory.exists() else self._data_directory
        try:
            tempfile.TemporaryFile(dir=directory).close()
        except OSError as error:
            return (
                f"{directory}: cannot be written to ({error.strerror}), so cases can only be watched; "
                "to correct them, review a writable directory of links to its files"
            )
        return None

    def _get_paths(self, case: str) -> tuple[Path, ...]:
        return tuple(get_correction_path(self._data_directory, name, case) for name in _SUBDIRECTORIES)

    def read(self, case: str) -> SavedEdits:
        """Return the saved edits of `case`. An unreadable comments file only sets `comments_error`."""
        paths = self._get_paths(case)
        version = compute_digest(*(b"+" + path.read_bytes() if path.is_file() else b"" for path in paths))
        return _read_edits(case, paths, version)

    def _validate_round_trip(self, timeline: Timeline) -> None:
        """Raise unless the label reader parses the CSV of `timeline` back to the same rows."""
        with create_temporary_path(self.directory) as path:
            path.write_bytes(format_timeline_csv([timeline]).encode())
            try:
                parsed = _read_timeline(path, timeline.case)
            except PhaselineError as error:
                raise PhaselineError(describe_error(error).removeprefix(f"{path}: ")) from error
        if not _have_same_rows(parsed, timeline):
            raise PhaselineError("a label file cannot hold these names as they are spelled")

    def write(self, action: Action, content: CaseContent, version: str, initial: Timeline) -> SavedEdits:
        """Save `content`, and return the resulting state.

        Args:
            action: "save" writes a draft, "review" writes the timeline that training reads, and "withdraw"
                turns that timeline back into a draft.
            content: The timeline and comments to save.
            version: The version that the caller last read.
            initial: The timeline of the unedited case. A draft that equals its baseline is deleted.

        Raises:
            ConflictError: `version` is stale.
            PhaselineError: The timeline does not round-trip, or unreadable comments would be overwritten.
        """
        timeline, comments, masked = content
        case = timeline.case
        masked_path, draft_path, reviewed_path, comments_path = self._get_paths(case)
        self.directory.mkdir(exist_ok=True)
        with FileLock(self.directory / ".lock"):
            previous = self.read(case)
            if previous.version != version:
                raise ConflictError(f"case {case} was changed in another tab, or by someone else")
            self._validate_round_trip(timeline)
            if has_masked := any(masked.values()):
                self._validate_round_trip(masked)
            text = format_timeline_csv([timeline])
            if comments != previous.comments:
                if previous.comments_error:
                    raise PhaselineError(previous.comments_error)
                rows = [("case", "time", "comment"), *((case, *comment) for comment in comments)]
                _write_or_delete(comments_path, format_csv(rows) if comments else None)
            # Write before deleting, so that a crash loses no segment.
            if has_masked:
                _write_or_delete(masked_path, format_timeline_csv([masked]))
            if action == "review":
                _write_or_delete(reviewed_path, text)
                _write_or_delete(draft_path, None)
            elif action == "withdraw":
                _write_or_delete(draft_path, text)
                _write_or_delete(reviewed_path, None)
            else:
                baseline = initial if previous.reviewed is None else previous.reviewed
                _write_or_delete(draft_path, None if _have_same_rows(timeline, baseline) else text)
            if not has_masked:
                masked_path.unlink(missing_ok=True)
            return self.read(case)
