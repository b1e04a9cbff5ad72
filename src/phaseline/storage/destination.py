"""A local or remote output directory, with the overwrite protection of `outputs`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from shutil import move

from phaseline.core.errors import PhaselineError
from phaseline.storage.files import create_cache_directory, write_atomic
from phaseline.storage.outputs import STATE_DIRECTORY, get_receipt_path, require_replaceable, write_output
from phaseline.storage.scratch import create_scratch_directory
from phaseline.storage.transaction import has_pending_commit, lock_directory, replace_outputs
from phaseline.storage.urls import PathOrUrl, Url, create_mirror_directory, resolve_location


class Destination:
    """A remote file and its receipt are downloaded, so that `outputs` applies the same rules to them."""

    def __init__(self, location: PathOrUrl) -> None:
        self.location = resolve_location(location)

    @contextmanager
    def _open_local_copy(self, name: str) -> Iterator[Path]:
        if isinstance(self.location, Path):
            yield self.location / name
            return
        with create_mirror_directory() as root:
            mirror_path = (self.location / name).mirror_path
            for path in (mirror_path, get_receipt_path(mirror_path)):
                if (data := Url.from_mirror_path(path).read()) is None:
                    break
                (root / path).parent.mkdir(parents=True)
                (root / path).write_bytes(data)
            yield root / mirror_path

    @property
    def is_remote(self) -> bool:
        return isinstance(self.location, Url)

    def read(self, name: str) -> bytes | None:
        """Return a file's content, whoever wrote it, or None if there is no such file."""
        if isinstance(path := self.location / name, Url):
            return path.read()
        return path.read_bytes() if path.exists() else None

    def read_state(self, name: str) -> bytes | None:
        """Like `read`, for a file of `write_state`."""
        return self.read(f"{STATE_DIRECTORY}/{name}")

    def write_state(self, name: str, content: bytes) -> None:
        """Replace a file in the hidden state directory, which needs no receipts."""
        if isinstance(path := self.location / f"{STATE_DIRECTORY}/{name}", Url):
            path.write(content)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(path, content)

    def _read_replaceable(self, name: str) -> bytes | None:
        with self._open_local_copy(name) as path:
            require_replaceable(path)
            return path.read_bytes() if path.exists() else None

    def read_previous_output(self, name: str) -> bytes | None:
        """Return the previous output `name`, if any. Raises `PhaselineError` if it is not replaceable."""
        if isinstance(self.location, Path) and has_pending_commit(self.location):
            with self.acquire_lock():
                return self._read_replaceable(name)
        try:
            return self._read_replaceable(name)
        except PhaselineError:
            if isinstance(self.location, Url) or not (self.location / STATE_DIRECTORY).is_dir():
                raise
        with self.acquire_lock():  # A concurrent commit may have replaced the file but not yet its receipt.
            return self._read_replaceable(name)

    def write_files(self, files: Mapping[str, str], precondition: Callable[[], None] | None = None) -> None:
        """Replace `files` as `replace_outputs` does. An object store takes them one at a time, in order."""
        if isinstance(self.location, Path):
            with replace_outputs(self.location, precondition=precondition) as transaction:
                for name, content in files.items():
                    transaction.write(name, content)
            return
        if precondition:
            precondition()
        for name, content in files.items():
            self.write(name, content)

    def write(self, name: str, content: bytes | str) -> None:
        with self._open_local_copy(name) as path:
            if write_output(path, content) and isinstance(url := self.location / name, Url):
                Url.from_mirror_path(get_receipt_path(url.mirror_path)).write(
                    get_receipt_path(path).read_bytes()
                )
                url.write(path.read_bytes())

    def acquire_lock(self) -> AbstractContextManager[object]:
        """Exclude other writers of a local directory. Object stores have no locks."""
        return nullcontext() if isinstance(self.location, Url) else lock_directory(self.location)


@contextmanager
def open_output_directory(location: PathOrUrl | None, commit_files: Sequence[str]) -> Iterator[Path | None]:
    """Yield the directory `location` or, for a URL, a staging directory that is uploaded on exit.

    `commit_files` mark the output as complete: they are checked on entry, and uploaded last.
    """
    if location is None:
        yield None
        return
    destination = Destination(location)
    if isinstance(destination.location, Path):
        yield destination.location
        return
    for name in commit_files:
        destination.read_previous_output(name)
    with create_scratch_directory() as staging_directory:
        yield staging_directory
        files = (
            path.relative_to(staging_directory) for path in staging_directory.rglob("*") if path.is_file()
        )
        names = sorted(path.as_posix() for path in files if STATE_DIRECTORY not in path.parts)
        try:
            for name in sorted(names, key=lambda name: name in commit_files):
                destination.write(name, (staging_directory / name).read_bytes())
        except PhaselineError as error:
            recovery_directory = move(
                staging_directory, create_cache_directory("unsent") / staging_directory.stem.lstrip(".")
            )
            raise PhaselineError(f"{error}; the results are in {recovery_directory}") from None
