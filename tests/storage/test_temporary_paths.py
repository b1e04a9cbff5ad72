import subprocess
import sys

from phaseline.storage.outputs import stage_output

WRITER_SCRIPT = f"""
import os, sys
from pathlib import Path
from phaseline.storage.outputs import {stage_output.__name__} as stage_output

with stage_output(Path(sys.argv[1])) as path:
    path.write_text("half")
    if sys.argv[2] == "killed":
        os._exit(9)
"""


def write_in_subprocess(path, outcome):
    return subprocess.run([sys.executable, "-c", WRITER_SCRIPT, path, outcome]).returncode


def test_next_run_removes_only_abandoned_temporary_files(tmp_path):
    (tmp_path / ".mine.part").write_text("A user's file.")
    with stage_output(tmp_path / "slow.mp4") as temporary_path:
        temporary_path.write_text("whole")
        assert write_in_subprocess(tmp_path / "a.mp4", "killed") == 9
        assert len(list(tmp_path.glob(".*.part"))) == 3
        assert write_in_subprocess(tmp_path / "b.mp4", "completed") == 0
    assert {path.name for path in tmp_path.iterdir()} == {".mine.part", ".phaseline", "slow.mp4", "b.mp4"}
    assert (tmp_path / "slow.mp4").read_text() == "whole"
