"""Replaces a set of files in an output directory as a whole.

Files and their receipts are first written to a staging directory. Under the output directory's lock, one
rename commits that directory, and further renames move its files into position. A failure before the commit
leaves the previous set intact; after it, the next holder of the lock completes the renames.
"""

import json
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from phaseline.core.errors import PhaselineError
from phaseline.storage.files import compute_digest, compute_file_digest
from phaseline.storage.outputs import (
    STATE_DIRECTORY,
    WRITER_THREAD_COUNT,
    get_receipt_path,
    remove_outputs,
    require_replaceable,
)
from phaseline.storage.temporary import create_temporary_path
from phaseline.storage.urls import is_safe_relative_path

_COMMITTED_DIRECTORY, _PLAN_FILE = "committed", "plan.json"


@cache
def _get_locks(state_directory: Path) -> tuple[threading.RLock, FileLock]:
    """Threads wait on the first lock, because waiting for the second is by polling."""
    return threading.RLock(), FileLock(state_directory / "lock", thread_local=False)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Exclude other writers from `directory`, after completing an interrupted commit. Reentrant."""
    (state_directory := directory / STATE_DIRECTORY).mkdir(parents=True, exist_ok=True)
    thread_lock, file_lock = _get_locks(state_directory.resolve())
    with thread_lock, file_lock:
        _apply_commit(directory)
        yield


def has_pending_commit(directory: Path) -> bool:
    """Return whether a commit is in progress or was interrupted. `lock_directory` completes it."""
    return (directory / STATE_DIRECTORY / _COMMITTED_DIRECTORY).exists()


def _apply_commit(directory: Path) -> None:
    """Move committed files into position. Each step is idempotent and writes no data."""
    if not has_pending_commit(directory):
        return
    committed = directory / STATE_DIRECTORY / _COMMITTED_DIRECTORY
    if (committed / _PLAN_FILE).exists():
        plan = json.loads((committed / _PLAN_FILE).read_bytes())
        targets = [directory / name for name in plan["names"] if is_safe_relative_path(name)]
        for index, target in enumerate(targets):
            staged, receipt = committed / str(index), committed / f"{index}.receipt"
            with suppress(PhaselineError):  # The user has edited `target` since an interruption: keep it.
                if staged.exists():
                    require_replaceable(target)
                    get_receipt_path(target).parent.mkdir(parents=True, exist_ok=True)
                    staged.replace(target)
                if receipt.exists():
                    receipt.replace(get_receipt_path(target))
        for pattern in filter(is_safe_relative_path, plan["stale_patterns"]):
            remove_outputs(set(directory.glob(pattern)).difference(targets))
            _remove_orphan_receipts((directory / pattern).parent)
        (committed / _PLAN_FILE).unlink()
    shutil.rmtree(committed)


def _remove_orphan_receipts(directory: Path) -> None:
    """A receipt's name is the digest of a file's name, so it must not outlive the file."""
    receipts = (directory / STATE_DIRECTORY).glob("[0-9a-f]" * 32)
    for receipt in set(receipts).difference(map(get_receipt_path, directory.glob("*"))):
        receipt.unlink(missing_ok=True)


def _sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


class Transaction:
    """The staged files of one `replace_outputs` block."""

    def __init__(self, directory: Path, staging_directory: Path) -> None:
        self._directory, self._staging_directory = directory, staging_directory
        self._digests: dict[str, str] = {}

    def write(self, name: str, content: bytes | str) -> None:
        """Stage one file. `name` is relative to the output directory, with `/` as its separator."""
        if not is_safe_relative_path(name) or name in self._digests:
            raise PhaselineError(f"{self._directory}: {name!r} is not a unique relative file name")
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        staged = self._staging_directory / str(len(self._digests))
        self._digests[name] = compute_digest(data)
        staged.write_bytes(data)
        staged.with_suffix(".receipt").write_text(self._digests[name], "ascii")

    def _prepare(self, stale_patterns: Iterable[str]) -> None:
        plan = {"names": list(self._digests), "stale_patterns": list(stale_patterns)}
        (self._staging_directory / _PLAN_FILE).write_text(json.dumps(plan), "ascii")
        with ThreadPoolExecutor(WRITER_THREAD_COUNT) as pool:
            list(pool.map(_sync_file, self._staging_directory.iterdir()))

    def _commit(self) -> None:
        changed_paths = []
        for index, (name, content_digest) in enumerate(self._digests.items()):
            if (target := self._directory / name).is_file() and compute_file_digest(target) == content_digest:
                for suffix in ("", ".receipt"):  # An identical file keeps its owner and its timestamps.
                    (self._staging_directory / f"{index}{suffix}").unlink()
            else:
                require_replaceable(target)
                changed_paths.append(target)
        for receipt_directory in {get_receipt_path(path).parent for path in changed_paths}:
            receipt_directory.mkdir(parents=True, exist_ok=True)
        self._staging_directory.rename(self._directory / STATE_DIRECTORY / _COMMITTED_DIRECTORY)
        _apply_commit(self._directory)


@contextmanager
def replace_outputs(
    directory: Path, stale_patterns: Iterable[str] = (), precondition: Callable[[], None] | None = None
) -> Iterator[Transaction]:
    """Stage files with the yielded object's `write`, and commit them when the block ends without an error.

    Args:
        directory: The output directory, which is created if necessary.
        stale_patterns: Relative globs, such as `cases/*.html`. Earlier outputs that match and are not
            written again are removed. Files that a user wrote or edited are kept.
        precondition: Called under the lock before the commit; an exception cancels the transaction.

    Raises:
        PhaselineError: A file to be written is a user's, or was edited. Nothing is replaced.
        OSError: Writing failed, for example on a full disk.
    """
    require_replaceable(directory / STATE_DIRECTORY / _PLAN_FILE)  # Rejects a `directory` that is a file.
    try:
        (directory / STATE_DIRECTORY).mkdir(parents=True, exist_ok=True)
        with create_temporary_path(directory / STATE_DIRECTORY) as staging_directory:
            staging_directory.mkdir()
            yield (transaction := Transaction(directory, staging_directory))
            transaction._prepare(stale_patterns)
            with lock_directory(directory):
                if precondition:
                    precondition()
                transaction._commit()
    except OSError as error:
        if error.errno and (not error.filename or STATE_DIRECTORY in Path(error.filename).parts):
            raise OSError(error.errno, error.strerror, str(directory)) from error
        raise
