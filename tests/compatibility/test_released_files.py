"""The current code opens what fa8c401 stored, with the same results."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import phaseline
from phaseline.formats import read_labels
from phaseline.inference.bundle import get_model_digest
from phaseline.server.review.store import CorrectionStore

FIXTURES = Path(__file__).with_name("fixtures")
RECORDED = json.loads((FIXTURES / "recorded.json").read_bytes())
MODEL_NAMES = list(RECORDED["model_digests"])
JOURNAL_STEP_COUNT = 20


def copy_fixture(name, tmp_path):
    """The copies get new file times."""
    return shutil.copytree(FIXTURES / name, tmp_path / name, copy_function=shutil.copyfile)


def get_input_directory(model_name):
    return f"inputs/{model_name.partition('-')[0]}"


def sample_labels(rows, times):
    return np.array([next((label for label, start, end in rows if start <= t < end), "") for t in times])


def assert_same_timeline(timeline, model_name):
    """Another CPU's rounding may move a boundary by one time step. It may also lack the int8 kernels."""
    expected = json.loads((FIXTURES / f"predictions/{model_name}/{timeline.case}.json").read_bytes())
    assert timeline.duration == expected["duration"]
    assert list(timeline.get_segments_by_level()) == list(expected["levels"])
    time_step = 0.25 if model_name.startswith("video") else 1.0
    for level, rows in expected["levels"].items():
        actual = [(segment.label, segment.start, segment.end) for segment in timeline[level]]
        stored = [(row["label"], row["start"], row["end"]) for row in rows]
        if model_name == "video-int8":
            times = np.arange(time_step / 2, timeline.duration, time_step)
            assert np.mean(sample_labels(actual, times) == sample_labels(stored, times)) > 0.9
            continue
        assert actual == [pytest.approx(row, abs=time_step) for row in stored]
        confidences = [segment.confidence for segment in timeline[level]]
        assert confidences == pytest.approx([row["confidence"] for row in rows], abs=0.03)


@pytest.mark.parametrize("backend", ["openvino", "torch"])
@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_released_model_predicts_the_same_timelines(model_name, backend, monkeypatch):
    monkeypatch.setenv("PHASELINE_BACKEND", backend)
    model = phaseline.load(FIXTURES / "models" / model_name)
    for path in sorted((FIXTURES / get_input_directory(model_name)).iterdir()):
        assert_same_timeline(timeline := model.predict(path), model_name)
        assert timeline.in_training is None


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_released_model_keeps_its_digest_and_card_when_saved_again(model_name, tmp_path):
    model = phaseline.load(FIXTURES / "models" / model_name)
    model.save(tmp_path / "copy")
    for loaded in (model, phaseline.load(tmp_path / "copy")):
        assert get_model_digest(loaded.bundle) == RECORDED["model_digests"][model_name]
        assert loaded.card == (FIXTURES / "models" / model_name / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_released_predictions_are_read(model_name):
    for case in ("op10", "op11"):
        timeline = read_labels(FIXTURES / f"predictions/{model_name}/{case}.csv")[case]
        expected = json.loads((FIXTURES / f"predictions/{model_name}/{case}.json").read_bytes())["levels"]
        assert {
            level: [(s.label, s.start, s.end) for s in rows]
            for level, rows in timeline.get_segments_by_level().items()
        } == {
            level: [(row["label"], row["start"], row["end"]) for row in rows]
            for level, rows in expected.items()
        }


@pytest.mark.parametrize("model_name", ["video", "video-int8", "table", "table-lstm"])
def test_finished_archive_is_not_predicted_again(model_name, tmp_path, monkeypatch):
    """A file's change time cannot be set, so `os.stat` reports the times that the inputs had then."""
    input_directory = copy_fixture(get_input_directory(model_name), tmp_path)
    output_directory = copy_fixture(f"predictions/{model_name}", tmp_path)
    times_by_inode = {
        path.stat().st_ino: RECORDED["file_times"][path.name] for path in input_directory.iterdir()
    }
    original_stat = os.stat

    def stat_with_recorded_times(*arguments, **options):
        values, attributes = (result := original_stat(*arguments, **options)).__reduce__()[1]
        return os.stat_result(values, attributes | times_by_inode.get(result.st_ino, {}))

    def read_results():
        return {path.name: path.read_bytes() for path in output_directory.glob("op*")}

    monkeypatch.setattr(os, "stat", stat_with_recorded_times)
    monkeypatch.chdir(tmp_path)
    arguments = FIXTURES / "models" / model_name, get_input_directory(model_name), output_directory
    before, batch = read_results(), phaseline.predict(*arguments)
    assert (sorted(batch.skipped), batch.failures) == (["op10", "op11"], {})
    assert read_results() == before
    entries = map(json.loads, (output_directory / "manifest.jsonl").read_text().splitlines())
    assert [(entry["case"], entry["status"]) for entry in entries] == [("op10", "done"), ("op11", "done")]
    # The comparison has an effect: a result is not reused under another option.
    assert not phaseline.predict(*arguments, whole=True).skipped


def test_journal_of_a_video_is_resumed(tmp_path):
    output_directory = copy_fixture("journals/video-live", tmp_path)
    model, source = FIXTURES / "models/video-live", FIXTURES / "inputs/video/op10.mp4"
    with phaseline.Stream(model, source, out=output_directory) as stream:
        updates = list(stream)
    assert updates[0].time == JOURNAL_STEP_COUNT / stream.rate
    assert_same_timeline(stream.timeline, "video-live")


def test_journal_of_pushed_rows_is_resumed(tmp_path):
    output_directory = copy_fixture("journals/table-live", tmp_path)
    table = np.loadtxt(FIXTURES / "inputs/table/op10.csv", delimiter=",", skiprows=1)
    with phaseline.Stream(FIXTURES / "models/table-live", out=output_directory, case="op10") as stream:
        assert stream.timeline.duration == JOURNAL_STEP_COUNT
        for time, *values in table[JOURNAL_STEP_COUNT:]:
            stream.push(values, time)
    assert_same_timeline(stream.timeline, "table-live")


@pytest.mark.parametrize(("case", "state"), [("op10", "reviewed"), ("op11", "draft")])
def test_corrections_and_comments_are_read(case, state, tmp_path):
    work = CorrectionStore(copy_fixture("review", tmp_path)).read(case)
    (path,) = FIXTURES.glob(f"review/corrections/{state}*/{case}.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        expected = [
            (r["level"], r["label"], float(r["start"]), float(r["end"])) for r in csv.DictReader(file)
        ]
    timeline = getattr(work, state)
    assert [(level, s.label, s.start, s.end) for level in timeline for s in timeline[level]] == expected
    assert (work.draft is None) != (work.reviewed is None)
    assert [(comment.time, comment.text) for comment in work.comments] == [
        (3.5, 'Smoke, then a "clear" view'),
        (40.0, "=1+1 \N{MICRO SIGN}m\nsecond line"),
    ]
