import errno
import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from phaseline.core.errors import PhaselineError
from phaseline.storage.outputs import get_receipt_path, require_replaceable
from phaseline.storage.transaction import lock_directory, replace_outputs

OLD = {"index.html": "old", "cases/a.html": "old a", "cases/b.html": "old b"}
NEW = {"index.html": "new", "cases/b.html": "new b", "cases/c.html": "new c"}


def write_files(directory, files):
    with replace_outputs(directory, ["cases/*.html"]) as transaction:
        for name, content in files.items():
            transaction.write(name, content)


def read_files(directory):
    return {path.relative_to(directory).as_posix(): path.read_text() for path in directory.rglob("*.html")}


def test_stale_outputs_and_their_receipts_are_removed_and_user_files_are_kept(tmp_path):
    write_files(tmp_path, OLD)
    (tmp_path / "cases/mine.html").write_text("mine")
    write_files(tmp_path, NEW)
    assert read_files(tmp_path) == NEW | {"cases/mine.html": "mine"}
    assert not get_receipt_path(tmp_path / "cases/a.html").exists()


def test_one_edited_file_cancels_the_whole_transaction(tmp_path):
    write_files(tmp_path, OLD)
    (tmp_path / "cases/b.html").write_text("edited")
    with pytest.raises(PhaselineError, match=r"b\.html: was changed"):
        write_files(tmp_path, NEW)
    assert read_files(tmp_path) == OLD | {"cases/b.html": "edited"}


@pytest.mark.parametrize("method", ["write_bytes", "write_text", "rename", "replace", "unlink"])
def test_a_failure_at_any_step_leaves_one_whole_set(tmp_path, monkeypatch, method):
    original = getattr(Path, method)
    for failing_index in itertools.count():
        write_files(directory := tmp_path / str(failing_index), OLD)
        counter = itertools.count()

        def call_or_fail(*args, counter=counter, failing_index=failing_index, **kwargs):
            if next(counter) == failing_index:
                raise OSError(errno.ENOSPC, "No space left on device")
            return original(*args, **kwargs)

        with monkeypatch.context() as patch:
            patch.setattr(Path, method, call_or_fail)
            try:
                write_files(directory, NEW)
                break
            except OSError as error:
                assert error.filename == str(directory)
        with lock_directory(directory):
            files = read_files(directory)
        assert files == (NEW if method in ("replace", "unlink") else OLD)
        for name in files:
            require_replaceable(directory / name)
    assert failing_index > 0


def test_concurrent_transactions_end_with_one_whole_set(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_files, itertools.repeat(tmp_path), [OLD, NEW] * 6))
    assert read_files(tmp_path) in (OLD, NEW)
