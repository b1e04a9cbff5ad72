"""Atomic writes, content digests and best-effort access to the cache."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import xxhash
from platformdirs import user_cache_path

from phaseline.core.errors import PhaselineError
from phaseline.core.progress import log_message
from phaseline.storage.temporary import create_temporary_path

_CACHE_PREFIX, _CACHE_TAG_FILE = "phaseline-", "CACHEDIR.TAG"
_MIN_FREE_BYTES = 2**28  # With less free space, the cache counts as full for working files.


def write_atomic(path: Path, data: bytes | memoryview) -> None:
    """Replace `path` atomically: a kill or a full disk leaves the previous content intact."""
    try:
        with create_temporary_path(path.parent) as temporary_path:
            with temporary_path.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def compute_digest(*parts: bytes | memoryview | str) -> str:
    """Return a non-cryptographic 128-bit hash of `parts`, in hexadecimal."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        hasher.update(
            xxhash.xxh3_128_digest(part.encode(errors="replace") if isinstance(part, str) else part)
        )
    return hasher.hexdigest()


def compute_file_digest(path: Path) -> str:
    """The same as `compute_digest(path.read_bytes())`, in bounded memory."""
    with path.open("rb") as file:
        return xxhash.xxh3_128_hexdigest(hashlib.file_digest(file, xxhash.xxh3_128).digest())


class FileSnapshot:
    """Detects a change to `paths` after its creation, such as a copy that is still running."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._versions = {path: _get_file_version(path) for path in paths}
        self._digests: dict[Path, str] = {}

    def compute_digests(self) -> list[str]:
        """Return each file's digest at the time of the snapshot. Raises PhaselineError if one has changed."""
        digests = {path: compute_file_digest(path) for path in self._versions}
        self.verify()
        self._digests = digests
        return list(digests.values())

    def verify(self) -> None:
        """Raise PhaselineError if a file has changed. Once digests are known, only its content counts."""
        for path, expected in self._versions.items():
            if (version := _get_file_version(path)) != expected:
                if not (
                    version and path in self._digests and self._digests[path] == compute_file_digest(path)
                ):
                    raise PhaselineError(f"{path}: changed while it was read; run again once it is complete")
                self._versions[path] = version


def _get_file_version(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass(frozen=True, eq=False)
class Blob:
    """The content of one of a model's files, in memory or mapped from disk."""

    data: bytes | memoryview

    @cached_property
    def digest(self) -> str:
        return compute_digest(self.data)


def get_cache_root() -> Path:
    return Path(
        os.environ.get("PHASELINE_CACHE") or user_cache_path("phaseline", appauthor=False)
    ).expanduser()


def get_cache_path(namespace: str, name: str = "") -> Path:
    """The path of entry `name` in cache `namespace`. Nothing is created; treat OSError as a miss."""
    return get_cache_root() / f"{_CACHE_PREFIX}{namespace}" / name


def read_cache(namespace: str, name: str) -> bytes | None:
    """The content of entry `name` in cache `namespace`, or None if it is absent or unreadable."""
    try:
        return get_cache_path(namespace, name).read_bytes()
    except OSError:
        return None


def write_cache(namespace: str, name: str, data: bytes | memoryview) -> bool:
    """Store `data` atomically as entry `name`, which may have subdirectories, in cache `namespace`.

    Returns whether it was stored. A read-only or full cache logs one message and raises nothing.
    """
    try:
        path = create_cache_directory(namespace) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, data)
    except OSError:
        _report_unwritable_cache(get_cache_root())
        return False
    return True


def get_work_directory(namespace: str) -> Path:
    """A private, writable directory for working files such as checkpoints and downloads.

    It is cache `namespace` or, if that is read-only or full, a temporary directory that is removed at exit.
    """
    with suppress(OSError):
        directory = create_cache_directory(namespace)
        with tempfile.TemporaryFile(dir=directory, buffering=0) as probe:
            probe.write(bytes(4096))  # An exhausted quota does not show in the free space.
        if shutil.disk_usage(directory).free >= _MIN_FREE_BYTES:
            return directory
    _report_unwritable_cache(get_cache_root())
    return _create_fallback_directory(namespace)


@cache
def _create_fallback_directory(namespace: str) -> Path:
    directory = tempfile.mkdtemp(prefix=f"{_CACHE_PREFIX}{namespace}-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)


@cache
def _report_unwritable_cache(root: Path) -> None:
    log_message(
        f"The cache {root} is read-only or full, so later runs repeat this work; PHASELINE_CACHE moves it"
    )


def create_cache_directory(namespace: str) -> Path:
    """Create cache `namespace`, private to the user, or raise OSError. Prefer the best-effort calls."""
    directory = get_cache_path(namespace)
    for path in (directory.parent, directory):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (directory / _CACHE_TAG_FILE).exists():  # Backup programs skip a directory with this file.
        write_atomic(directory / _CACHE_TAG_FILE, b"Signature: 8a477f597d28d172789f06886806bc55\n")
    return directory


def list_cache_parts() -> dict[str, Path]:
    """Return the existing cache directories by namespace, ignoring other programs' files."""
    tags = sorted(get_cache_root().glob(f"{_CACHE_PREFIX}*/{_CACHE_TAG_FILE}"))
    return {tag.parent.name.removeprefix(_CACHE_PREFIX): tag.parent for tag in tags}
