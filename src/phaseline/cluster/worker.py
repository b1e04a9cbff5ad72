"""The Ray actor. It reads source files directly if it can, and otherwise receives copies from the driver."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from phaseline.cluster.serialization import deserialize, serialize
from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.executor import Failure, Task
from phaseline.core.version import __version__
from phaseline.storage.scratch import create_scratch_directory

_CHUNK_BYTES = 2**24  # File content per message.


class FileVersion(NamedTuple):
    """A file on the driver. A worker's file is taken to be the same if all fields are equal."""

    path: Path  # Absolute.
    state: tuple[int, int] | None  # Its size and modification time, if it exists.

    @classmethod
    def from_path(cls, path: Path) -> FileVersion:
        try:
            stat = path.stat()
        except OSError:
            return cls(path.absolute(), None)
        return cls(path.absolute(), (stat.st_size, stat.st_mtime_ns))


Chunk = tuple[FileVersion, bytes | Failure]  # A file's next bytes, or the error that ended its transfer.


class MissingFiles(NamedTuple):
    """A worker's response when it needs copies of `files` first."""

    files: list[FileVersion]


def iterate_chunk_batches(files: Sequence[FileVersion]) -> Iterator[list[Chunk]]:
    chunks: list[Chunk] = []
    size = 0
    for file in files:
        chunks.append((file, b""))
        try:
            with file.path.open("rb") as stream:
                while chunk := stream.read(_CHUNK_BYTES):
                    chunks.append((file, chunk))
                    if (size := size + len(chunk)) >= _CHUNK_BYTES:
                        yield chunks
                        chunks, size = [], 0
        except OSError as error:
            if file.state:  # The task itself reports a missing file.
                chunks.append((file, Failure(f"{file.path}: cannot be read ({error.strerror})")))
    yield chunks


class Worker:
    def start(self, version: str, process_batch: bytes, cpus: int, gpus: int) -> None:
        if version != __version__:
            raise PhaselineError(f"a worker has Phaseline {__version__}, but this is {version}")
        os.environ |= {"PHASELINE_QUIET": "1", "PHASELINE_THREADS": str(cpus)}
        if not gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._process_batch = deserialize(process_batch)
        self._copies: dict[FileVersion, Path] = {}
        self._transfer_failures: dict[FileVersion, Failure] = {}
        self._stack = ExitStack()

    @cached_property
    def _directory(self) -> Path:
        return self._stack.enter_context(create_scratch_directory())

    def receive_chunks(self, chunks: Sequence[Chunk]) -> None:
        """Append `chunks` to the local copies, which keep their file and directory names."""
        for file, chunk in chunks:
            path = self._directory.joinpath(*("__" if part == ".." else part for part in file.path.parts[1:]))
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(chunk, Failure):
                self._transfer_failures[file] = chunk
            elif file.state:  # A file that is missing on the driver must be missing here too.
                with path.open("ab" if file in self._copies else "wb") as copy:
                    copy.write(chunk)
            self._copies[file] = path

    def _evict_other_copies(self, files: set[FileVersion]) -> None:
        for file in self._copies.keys() - files:
            self._copies.pop(file).unlink(missing_ok=True)
            self._transfer_failures.pop(file, None)

    def run_batch(self, tasks: Sequence[Task], files: Mapping[Path, FileVersion]) -> bytes | MissingFiles:
        """Return the serialized results. `files` maps each path in `tasks` to the driver's version."""
        self._evict_other_copies(set(files.values()))
        missing = {
            file
            for file in files.values()
            if file not in self._copies and FileVersion.from_path(file.path) != file
        }
        if missing:
            return MissingFiles(list(missing))
        # A partial copy would be read as a shorter recording.
        failures = [self._get_transfer_failure(task, files) for task in tasks]
        localize = {path: self._copies.get(file, file.path) for path, file in files.items()}.__getitem__
        tasks = [
            task.replace_sources([replace(s, paths=tuple(map(localize, s.paths))) for s in task.sources])
            for task, failure in zip(tasks, failures, strict=True)
            if not failure
        ]
        try:
            outputs = iter(list(self._process_batch(tasks)) if tasks else ())
        except (PhaselineError, OSError) as error:
            raise PhaselineError(self._restore_paths(describe_error(error))) from None
        results = [failure or next(outputs) for failure in failures]
        return serialize(
            [Failure(self._restore_paths(r.reason)) if isinstance(r, Failure) else r for r in results]
        )

    def _get_transfer_failure(self, task: Task, files: Mapping[Path, FileVersion]) -> Failure | None:
        task_files = (files[path] for source in task.sources for path in source.paths)
        return next(
            (self._transfer_failures[file] for file in task_files if file in self._transfer_failures), None
        )

    def _restore_paths(self, message: str) -> str:
        """Replace the paths of local copies in `message` with the driver's paths."""
        return message.replace(str(self._directory), "") if self._copies else message

    def stop(self) -> None:
        self._stack.close()
