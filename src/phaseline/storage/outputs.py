"""Writes results without overwriting a file that another program wrote or that was edited.

Each output has a receipt: a file in a hidden state directory that holds the digest of the content written.
"""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from phaseline.core.errors import PhaselineError
from phaseline.storage.files import compute_digest, compute_file_digest, write_atomic
from phaseline.storage.temporary import create_temporary_path

STATE_DIRECTORY = ".phaseline"
WRITER_THREAD_COUNT = 16  # Threads. Most of a write is spent in fsync, and concurrent calls overlap.


def get_receipt_path(path: Path) -> Path:
    return path.parent / STATE_DIRECTORY / compute_digest(path.name)


def require_replaceable(path: Path) -> None:
    """Raise `PhaselineError` unless `path` is absent or an unmodified output. Call it before long work."""
    if blocking_file := next((parent for parent in path.parents if parent.is_file()), None):
        raise PhaselineError(f"{blocking_file}: is a file, but a directory is needed here")
    if not path.exists():
        return
    if path.is_dir():
        raise PhaselineError(f"{path}: is a directory, but a file is to be written here")
    receipt = get_receipt_path(path)
    if not receipt.exists():
        raise PhaselineError(
            f"{path}: Phaseline did not write this file, so it is kept; choose another --out"
        )
    if compute_file_digest(path).encode() not in receipt.read_bytes():
        raise PhaselineError(f"{path}: was changed after it was written, so it is kept; choose another --out")


def _update_receipt(path: Path, new_digest: str) -> bool:
    """Return whether `path` must be written. A file that already has `new_digest` gets no receipt.

    The receipt holds the old and the new digest, so the file stays replaceable if the process is killed.
    """
    previous_digest = compute_file_digest(path) if path.is_file() else ""
    if previous_digest == new_digest:
        return False
    require_replaceable(path)
    get_receipt_path(path).parent.mkdir(parents=True, exist_ok=True)
    write_atomic(get_receipt_path(path), f"{previous_digest} {new_digest}".encode())
    return True


def write_output(path: Path, content: bytes | str) -> bool:
    """Write `content` atomically, creating parent directories. Returns whether the file changed."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    if changed := _update_receipt(path, compute_digest(data)):
        write_atomic(path, data)
    return changed


def write_outputs(files: Mapping[Path, str]) -> None:
    """Write `files` concurrently, or none of them if any is not replaceable."""
    for path, text in files.items():
        if not path.is_file() or compute_file_digest(path) != compute_digest(text):
            require_replaceable(path)
    with ThreadPoolExecutor(WRITER_THREAD_COUNT) as pool:
        list(pool.map(write_output, files, files.values()))


@contextmanager
def stage_output(path: Path) -> Iterator[Path]:
    """Like `write_output`, for content too large for memory: yields a temporary path to write to."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with create_temporary_path(path.parent) as temporary_path:
        yield temporary_path
        if _update_receipt(path, compute_file_digest(temporary_path)):
            temporary_path.replace(path)


def remove_outputs(paths: Iterable[Path]) -> None:
    """Remove those of `paths` that are unmodified outputs, and their receipts."""
    for path in paths:
        with suppress(PhaselineError):
            require_replaceable(path)
            path.unlink(missing_ok=True)
            get_receipt_path(path).unlink(missing_ok=True)
