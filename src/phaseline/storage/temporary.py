"""Temporary files and directories that are cleaned up even if the process is killed.

Each is locked before it is created, so one whose lock is free is abandoned, and a later run removes it.
"""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

_TOKEN_GLOB = "[0-9a-f]" * 16


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _lock_temporary_path(path: Path, timeout: float) -> Iterator[Path]:
    with FileLock(lock_path := path.with_suffix(".lock"), timeout):
        try:
            yield path
        finally:
            _remove_path(path)
            with suppress(OSError):  # Windows cannot unlink a held lock, and removes it on release.
                lock_path.unlink()


def remove_abandoned_paths(directory: Path) -> None:
    """Remove the temporary paths that killed processes left in `directory`."""
    candidates = (path for path in directory.glob(f".{_TOKEN_GLOB}.*") if path.suffix in (".part", ".lock"))
    for path in {path.with_suffix(".part") for path in candidates}:
        with suppress(OSError), _lock_temporary_path(path, timeout=0):  # A lock's timeout is an OSError too.
            pass


# Listing the directory for each new file would take quadratic time.
_remove_abandoned_paths_once = lru_cache(maxsize=1024)(remove_abandoned_paths)


@contextmanager
def create_temporary_path(directory: Path) -> Iterator[Path]:
    """Yield an unused hidden path in `directory`. It is removed on exit unless it was renamed."""
    _remove_abandoned_paths_once(directory.absolute())
    with _lock_temporary_path(directory / f".{secrets.token_hex(8)}.part", timeout=-1) as path:
        yield path
