"""Subprocesses that are killed during a write, or that share a cache."""

import os
import shutil
import subprocess
import sys

import phaseline
from phaseline.formats import read_labels

# Exits without clean-up at the given fsync call, before the temporary file is renamed.
CRASHING_SCRIPT = """
import itertools, os, sys
from phaseline.cli.main import main

writes, crash_index = itertools.count(), int(sys.argv.pop(1))
os.fsync = lambda descriptor: next(writes) == crash_index and os._exit(9)
main()
"""


def test_kill_at_any_write_leaves_intact_results_and_rerun_completes(operations, tmp_path, monkeypatch, cli):
    source, output_directory = shutil.copy(operations / "unseen/op10.mp4", tmp_path), tmp_path / "out"
    arguments = ["predict", operations / "model", source, "--out", output_directory]
    assert cli(*arguments).status == 0
    expected, crash_count = (output_directory / "op10.csv").read_text(), 0
    monkeypatch.setenv("PHASELINE_CACHE", str(tmp_path / "cache"))
    for crash_index in range(40):
        for name in ("op10.json", "manifest.jsonl"):  # Only what changes is written.
            (output_directory / name).unlink(missing_ok=True)
        os.utime(source)  # So that the case is not skipped as finished.
        status = subprocess.run(
            [sys.executable, "-c", CRASHING_SCRIPT, str(crash_index), *arguments], capture_output=True
        ).returncode
        assert (output_directory / "op10.csv").read_text() == expected
        assert (output_directory / "index.html").read_text().rstrip().endswith("</html>")
        if status != 9:
            break
        crash_count += 1
    assert (status, crash_count > 3) == (0, True)
    assert not list(output_directory.rglob(".*.part"))


def test_two_runs_share_an_empty_cache(operations, tmp_path, monkeypatch):
    monkeypatch.setenv("PHASELINE_CACHE", str(tmp_path / "cache"))
    command = [
        sys.executable,
        "-m",
        "phaseline",
        "predict",
        operations / "model",
        operations / "unseen",
        "--out",
    ]
    processes = [subprocess.Popen([*command, tmp_path / name], stdout=subprocess.DEVNULL) for name in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    cached = phaseline.load(operations / "model").predict(operations / "unseen/op11.mp4")
    for name in "ab":
        assert read_labels(tmp_path / name / "op11.csv") == {"op11": cached}
