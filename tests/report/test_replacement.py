"""A report is replaced atomically, also when writing is interrupted or concurrent."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.cohorts import fill_disk_after, read_output, write_cohort

from phaseline import write_report

SELF_KILLING_SCRIPT = """
import itertools, os, pathlib, signal, sys, phaseline
method, counter = getattr(pathlib.Path, sys.argv[1]), itertools.count()
def call_or_kill(*arguments):
    return os.kill(os.getpid(), signal.SIGKILL) if next(counter) == 5 else method(*arguments)
setattr(pathlib.Path, sys.argv[1], call_or_kill)
phaseline.write_report(*sys.argv[2:])
"""


@pytest.fixture
def inputs(tmp_path):
    """Two data directories, each with the files of its report."""
    directories = [write_cohort(tmp_path / f"data{size}", case_count=size) for size in (7, 4)]
    return {path: read_output(write_report(path, f"{path}-report").page.parent) for path in directories}


def test_concurrent_runs_leave_one_report(inputs, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda data_directory: write_report(data_directory, tmp_path / "out"), [*inputs] * 2))
    assert read_output(tmp_path / "out") in inputs.values()
    for data_directory, expected in inputs.items():
        write_report(data_directory, tmp_path / "out")
        assert read_output(tmp_path / "out") == expected


def test_a_full_disk_leaves_the_earlier_report(cli, inputs, tmp_path, monkeypatch):
    first, second = inputs
    write_report(first, output_directory := tmp_path / "out")
    fill_disk_after(monkeypatch, 7)
    result = cli("report", second, "--out", output_directory)
    assert (result.status, result.err) == (2, f"error: {output_directory}: No space left on device\n")
    assert read_output(output_directory) == inputs[first]


@pytest.mark.parametrize("method", ["write_bytes", "replace"])
def test_a_rerun_after_a_kill_gives_a_whole_report(inputs, tmp_path, method):
    first, second = inputs
    write_report(first, output_directory := tmp_path / "out")
    assert (
        subprocess.run(
            [sys.executable, "-c", SELF_KILLING_SCRIPT, method, second, output_directory]
        ).returncode
        == -signal.SIGKILL
    )
    if method == "write_bytes":  # Before the commit.
        assert read_output(output_directory) == inputs[first]
    write_report(second, output_directory)
    assert read_output(output_directory) == inputs[second]
