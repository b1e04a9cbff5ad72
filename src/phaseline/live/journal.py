"""Persists a live case, so that a restart resumes it.

Each time step's feature row is appended to a file, and a restart replays those rows through the model. The
cost per sample is constant, and no part of the model has to serialize its state.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
from filelock import FileLock, Timeout

from phaseline.batch.manifest import read_manifest
from phaseline.batch.provenance import RecordingConflictError, match_recording, write_identity
from phaseline.batch.results import StoredResults, reject_model_directory
from phaseline.batch.sources import locate_source
from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.progress import log_message
from phaseline.core.source import Source
from phaseline.core.timeline import Timeline
from phaseline.formats import format_timeline_csv
from phaseline.formats.prediction import read_prediction
from phaseline.storage.destination import Destination
from phaseline.storage.files import compute_digest, write_atomic
from phaseline.storage.identity import compute_identity
from phaseline.storage.outputs import remove_outputs, require_replaceable, write_output

SourceKind = Literal["file", "feed", "pushed"]

# Seconds. After a longer interruption, a feed is assumed to show another operation.
RESUME_TIMEOUT = 15 * 60.0
_REPLAY_BATCH_SIZE = 1024
_MIN_SAVE_INTERVAL = 0.1  # Seconds. Saving is also limited to a tenth of the elapsed time.


def _get_record_dtype(width: int) -> np.dtype:
    return np.dtype([("sampled", "<f8"), ("row", "<f4", (width,))])


def _get_journal_root(output_directory: Path) -> Path:
    return output_directory / ".phaseline" / "live"


def _get_idle_seconds(directory: Path) -> float:
    return time.time() - max((path.stat().st_mtime for path in directory.glob("*.rows")), default=0.0)


def _read_header(directory: Path) -> list[str]:
    """Return a journal's kind, key and case, or an empty list if there is no journal."""
    with suppress(OSError):
        return (directory / "about").read_text(encoding="utf-8").split("\n", 2)
    return []


def _delete_journal(directory: Path) -> None:
    for path in [directory / "about", *directory.glob("*.rows")]:
        path.unlink(missing_ok=True)


def find_interrupted_case(output_directory: Path, key: str) -> str | None:
    """Return the case of the feed's journal with `key`, unless there is none or it has expired."""
    for directory in sorted(_get_journal_root(output_directory).glob("*"), key=_get_idle_seconds):
        if (header := _read_header(directory))[:2] == ["feed", key] and _get_idle_seconds(
            directory
        ) <= RESUME_TIMEOUT:
            return header[2]
    return None


def _delete_expired_journals(output_directory: Path) -> None:
    for directory in _get_journal_root(output_directory).glob("*"):
        if (
            _read_header(directory)[:1] in (["feed"], ["pushed"])
            and _get_idle_seconds(directory) > RESUME_TIMEOUT
        ):
            with suppress(Timeout), FileLock(directory / "lock", timeout=0):
                _delete_journal(directory)


def _create_conflict_error(path: Path, verb: str) -> PhaselineError:
    return RecordingConflictError(
        f"{path}: {verb} the timeline of another recording, so it is kept; choose another --case or --out"
    )


def _verify_recording(destination: Destination, case: str, file: Source | None) -> bool:
    """Return whether the case's timeline may be replaced; False if its recording is unknown.

    Raises:
        PhaselineError: The timeline is another recording's.
    """
    assert isinstance(destination.location, Path)
    if file is None or not (path := destination.location / f"{case}.csv").exists():
        remove_outputs([destination.location / f"{case}.json"])  # Its identity is that of a deleted timeline.
        return True
    stored = StoredResults(case, None, read_prediction(path))
    is_match = match_recording(
        destination, stored, locate_source(file), read_manifest(destination).get(case), ""
    )
    if is_match is False:
        raise _create_conflict_error(path, "is")
    return bool(is_match)


class Journal:
    """`key` identifies the model and the source. `idle_seconds` is None unless a run is resumed."""

    def __init__(
        self,
        output_directory: Path,
        case: str,
        kind: SourceKind,
        key: str,
        widths: list[int],
        stack: ExitStack,
        file: Source | None,
    ) -> None:
        if not case.strip() or case.startswith(".") or Path(case).name != case or not case.isprintable():
            raise PhaselineError(f"case={case!r} cannot be the name of a file")
        self.path = output_directory / f"{case}.csv"
        reject_model_directory(Destination(output_directory))
        require_replaceable(self.path)
        self._directory = directory = _get_journal_root(output_directory) / compute_digest(case)
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        _delete_expired_journals(output_directory)
        try:
            stack.enter_context(FileLock(directory / "lock", timeout=0, thread_local=False))
        except Timeout:
            raise PhaselineError(f"{self.path}: another live run is writing it") from None

        header = _read_header(directory)
        self.idle_seconds = max(0.0, _get_idle_seconds(directory)) if header == [kind, key, case] else None
        self._is_unverified = False
        if self.idle_seconds is None:
            # A file's timeline can be recomputed; a feed's cannot.
            if self.path.exists() and (kind != "file" or (directory / "irreplaceable").exists()):
                raise PhaselineError(
                    f"{self.path}: is from another model or source, or stopped over {RESUME_TIMEOUT / 60:g} "
                    "minutes ago, so it is kept; choose another --case"
                )
            self._is_unverified = not _verify_recording(Destination(output_directory), case, file)
            _delete_journal(directory)
            (directory / "irreplaceable").unlink(missing_ok=True)
            if kind != "file":
                (directory / "irreplaceable").touch()
            if not self._is_unverified:  # Otherwise a restart would resume, and replace the timeline.
                write_atomic(directory / "about", f"{kind}\n{key}\n{case}".encode())
        if not self._is_unverified:
            write_identity(Destination(output_directory), case, compute_identity(file) if file else None)
        self._dtypes = [_get_record_dtype(width) for width in widths]
        self._files: list[BinaryIO] = []
        for index, dtype in enumerate(self._dtypes):
            rows = stack.enter_context((directory / f"{index}.rows").open("a+b", buffering=0))
            if partial_bytes := (size := rows.seek(0, os.SEEK_END)) % dtype.itemsize:
                rows.truncate(size - partial_bytes)
            self._files.append(rows)
        self._can_append, self._has_warned, self._next_save_time = True, False, 0.0

    def read_batches(self, pipeline_index: int) -> Iterator[np.ndarray]:
        """Yield a pipeline's journaled time steps in batches, with the fields `sampled` and `row`."""
        file, dtype = self._files[pipeline_index], self._dtypes[pipeline_index]
        file.seek(0)
        while data := file.read(_REPLAY_BATCH_SIZE * dtype.itemsize):
            yield np.frombuffer(data, dtype)

    def append(self, pipeline_index: int, sample_time: float, row: np.ndarray) -> None:
        if self._can_append:
            data = np.array((sample_time, row), self._dtypes[pipeline_index]).tobytes()
            try:
                self._can_append = self._files[pipeline_index].write(data) == len(data)
            except OSError:
                self._can_append = False
            if not self._can_append:
                log_message(
                    f"warning: {self.path.parent}: cannot be written; a restart loses what follows", True
                )

    def save(self, build_timeline: Callable[[], Timeline], is_final: bool = False) -> None:
        """Write the timeline. An I/O error is only a warning, except for the final write."""
        if self._is_unverified:
            if is_final and self.path.read_bytes() != format_timeline_csv([build_timeline()]).encode():
                raise _create_conflict_error(self.path, "may be")
            return
        if (start_time := time.monotonic()) < self._next_save_time and not is_final:
            return
        try:
            for file in self._files:
                os.fsync(file.fileno())
            write_output(self.path, format_timeline_csv([build_timeline()]))
            self._has_warned = False
        except (OSError, PhaselineError) as error:
            if is_final:
                raise
            if not self._has_warned:
                log_message(f"warning: the timeline is not being saved: {describe_error(error)}", always=True)
            self._has_warned = True
        self._next_save_time = start_time + max(_MIN_SAVE_INTERVAL, 10 * (time.monotonic() - start_time))

    def delete(self) -> None:
        """Delete the journal of a case that has nothing to resume."""
        for file in self._files:
            file.close()
        _delete_journal(self._directory)
