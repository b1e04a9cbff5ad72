"""The timeline is saved continuously, and a restart resumes it."""

import os
import shutil
import time
from contextlib import contextmanager
from itertools import islice

import numpy as np
import pytest
from support.live import assert_timelines_equal, extract_labels, train_table_model, train_video_model
from support.spine import simulate_noisy_case, write_table

import phaseline
from phaseline import PhaselineError, Stream
from phaseline.demo.operations import draw_operation
from phaseline.inference.pipeline import Pipeline

ROWS = simulate_noisy_case(np.random.default_rng(5), "ABCD", 0.8)[1]


@pytest.fixture
def model(tmp_path_factory):
    return phaseline.load(train_table_model(tmp_path_factory.getbasetemp()))


def push_rows(stream, start, stop):
    return [update for time in range(start, stop) for update in stream.push(ROWS[time], time)]


@pytest.mark.parametrize(("kind", "delay"), [("table", 0), ("table", 6), ("video", 0)])
def test_file_resumes_after_a_kill_with_identical_updates(model, tmp_path_factory, tmp_path, kind, delay):
    if kind == "video":
        model, path = phaseline.load(train_video_model(tmp_path_factory.getbasetemp())), tmp_path / "op.mp4"
        draw_operation(path, "op", 7, step_seconds=2.0)
    else:
        path = write_table(tmp_path / "op.csv", ROWS, "wxyz")
    with Stream(model, path, out=tmp_path / "first", delay=delay) as uninterrupted:
        before = list(islice(uninterrupted, 30))
        shutil.copytree(tmp_path / "first", tmp_path / "killed")  # What a kill would leave.
        after = list(uninterrupted)
    with next((tmp_path / "killed").rglob("0.rows")).open("ab") as file:
        file.write(b"torn")
    with Stream(model, path, out=tmp_path / "killed", delay=delay) as resumed:
        assert extract_labels(resumed) == extract_labels(after) and after[0].time > before[-1].time
    assert_timelines_equal(resumed.timeline, uninterrupted.timeline)
    assert not list(tmp_path.rglob("*.rows"))


def test_pushed_samples_resume_and_the_interruption_is_missing(model, tmp_path):
    with Stream(model, out=tmp_path, case="op") as first:
        push_rows(first, 0, 60)
        with pytest.raises(PhaselineError, match="another live run"):
            Stream(model, out=tmp_path, case="op")
    with Stream(model, out=tmp_path, case="op") as second:
        with pytest.raises(PhaselineError, match="increasing"):
            push_rows(second, 0, 1)
        updates = push_rows(second, 80, len(ROWS))
    with Stream(model) as uninterrupted:
        push_rows(uninterrupted, 0, 59)
        expected = uninterrupted.push(None, 60) + push_rows(uninterrupted, 80, len(ROWS))
    assert extract_labels(updates) == extract_labels(expected)
    assert "op,status,missing,60,80," in (tmp_path / "op.csv").read_text()
    assert os.name == "nt" or not next(tmp_path.rglob("0.rows")).parent.stat().st_mode & 0o077


def test_expired_or_foreign_timeline_is_not_resumed_or_replaced(model, tmp_path):
    with Stream(model, out=tmp_path, case="op") as first:
        push_rows(first, 0, 60)
    original_text, table = first.path.read_text(), write_table(tmp_path / "table.csv", ROWS, "wxyz")
    for options in ({"delay": 4}, {"source": table}):
        with pytest.raises(PhaselineError, match="so it is kept"):
            Stream(model, out=tmp_path, case="op", **options)
    os.utime(next(tmp_path.rglob("0.rows")), (time.time() - 1000,) * 2)
    with pytest.raises(PhaselineError, match="15 minutes"):
        Stream(model, out=tmp_path, case="op")
    with pytest.raises(PhaselineError, match="did not write"):
        Stream(model, table, out=tmp_path)
    with pytest.raises(PhaselineError, match="name of a file"):
        Stream(model, out=tmp_path, case="../op")
    assert first.path.read_text() == original_text and not list(tmp_path.rglob("*.rows"))


def test_updates_continue_when_the_timeline_cannot_be_written(model, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("phaseline.live.journal._MIN_SAVE_INTERVAL", 0)
    stream = Stream(model, out=tmp_path, case="op")
    push_rows(stream, 0, 10)
    stream.path.write_text("a person's notes")
    monkeypatch.setattr("time.monotonic", lambda: 1e12)
    assert len(push_rows(stream, 10, 30)) == 10
    assert capsys.readouterr().err.count("is not being saved") == 1
    with pytest.raises(PhaselineError, match="was changed"):
        stream.close()
    assert stream.path.read_text() == "a person's notes"


def test_file_that_changes_while_it_is_opened_starts_no_journal(model, tmp_path, monkeypatch):
    path, open_source = write_table(tmp_path / "op.csv", ROWS, "wxyz"), Pipeline.open_source

    @contextmanager
    def open_then_replace(pipeline, source):
        with open_source(pipeline, source) as extractor:
            write_table(path, ROWS[:50], "wxyz")
            yield extractor

    monkeypatch.setattr(Pipeline, "open_source", open_then_replace)
    with pytest.raises(PhaselineError, match="changed while it was read"):
        Stream(model, path, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
