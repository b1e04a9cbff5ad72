"""Private temporary directories for copies of patient files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from phaseline.storage.files import get_work_directory
from phaseline.storage.temporary import create_temporary_path, remove_abandoned_paths


@contextmanager
def create_scratch_directory() -> Iterator[Path]:
    root = get_work_directory("transfers").absolute()
    remove_abandoned_paths(root)  # On each call, since a long-lived worker may outlive killed ones.
    with create_temporary_path(root) as directory:
        directory.mkdir(mode=0o700)
        yield directory
