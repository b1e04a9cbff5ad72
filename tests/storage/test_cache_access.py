"""A cache that cannot be written is a miss, never an error."""

import errno
import os
import shutil
import stat
from types import SimpleNamespace

import pytest

from phaseline.storage.files import get_work_directory, read_cache, write_cache
from phaseline.storage.scratch import create_scratch_directory


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASELINE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_entry_is_read_back(cache_directory):
    assert read_cache("part", "key/entry") is None
    assert write_cache("part", "key/entry", b"content")
    assert read_cache("part", "key/entry") == b"content"
    assert get_work_directory("part").parent == cache_directory


def test_a_cache_that_cannot_be_created_is_reported_once(cache_directory, capsys):
    cache_directory.touch()  # Permissions would not stop a test that runs as root.
    assert not write_cache("part", "entry", b"content")
    assert read_cache("part", "entry") is None
    with create_scratch_directory() as directory:
        (directory / "download").write_bytes(b"content")
        assert stat.S_IMODE(directory.parent.stat().st_mode) == 0o700
    assert capsys.readouterr().err.count("read-only or full") == 1


def test_a_full_cache_is_still_read(cache_directory, monkeypatch):
    def fail_write(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_cache("part", "entry", b"content")
    monkeypatch.setattr(os, "fsync", fail_write)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert not write_cache("part", "entry", b"other")
    assert read_cache("part", "entry") == b"content"
    assert cache_directory not in get_work_directory("part").parents
