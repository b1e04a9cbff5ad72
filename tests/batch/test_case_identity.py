"""Several runs of `predict` and `live` into one output directory."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import numpy as np
import pytest
from support.archive import parse_manifest, read_results, read_statuses

import phaseline
from phaseline.core.executor import IN_PROCESS_EXECUTOR
from phaseline.core.progress import format_duration
from phaseline.formats import format_timeline_csv
from phaseline.formats.prediction import SegmentRecord, read_prediction
from phaseline.storage.outputs import write_output


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def predict(tables, out):
    return lambda *sources, **options: phaseline.predict(tables / "model", sources, out, **options)


@pytest.fixture
def copy_table(tables, tmp_path):
    def copy(patient_index, name, fraction=1.0):
        lines = (tables / "unseen" / f"case1-{patient_index}.csv").read_text().splitlines(keepends=True)
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text("".join(lines[: round(len(lines) * fraction)]))
        return path

    return copy


@pytest.fixture(params=["current", "without identity"])
def predict_first(request, predict, out):
    def predict_and_convert(source):
        predict(source)
        if request.param == "without identity":
            record = json.loads((path := out / f"{source.stem}.json").read_text())
            del record["identity"]
            write_output(path, json.dumps(record))

    return predict_and_convert


@pytest.mark.parametrize("history", ["both exist", "first removed", "same path"])
def test_another_patient_with_the_same_name_is_refused(predict, predict_first, copy_table, out, history):
    predict_first(first := copy_table(0, "day1/VID001.csv"))
    expected = read_results(out)
    if history != "both exist":
        first.unlink()
    second = copy_table(1, "day1/VID001.csv" if history == "same path" else "day2/VID001.csv")
    for _ in range(2):
        assert "--overwrite" in predict(second).failures["VID001"]
    entry = parse_manifest((out / "manifest.jsonl").read_text())["VID001"]
    assert (read_results(out), entry["status"], entry["source"]) == (expected, "done", str(first))
    assert "another recording" in (out / "index.html").read_text()

    assert not predict(second, overwrite=True).failures
    assert read_results(out) != expected
    assert "another recording" not in (out / "index.html").read_text()


def test_a_moved_or_grown_file_is_the_same_case(predict, predict_first, copy_table, tmp_path):
    predict_first(copy_table(0, "grown.csv", 0.9))
    predict_first(moved := copy_table(1, "day1/moved.csv"))
    batch = predict(copy_table(0, "grown.csv"), moved.move_into(tmp_path))
    assert (batch.failures, batch.skipped) == ({}, [])


def test_renaming_the_refused_source_clears_the_failure(predict, copy_table, out):
    predict(copy_table(0, "day1/op.csv"))
    assert predict(second := copy_table(1, "day2/OP.csv")).failures
    assert not predict(second.rename(second.with_stem("op-b"))).failures
    assert "failed" not in (out / "index.html").read_text().partition("<body")[2]


def test_two_sources_of_one_name_in_one_call_are_refused(predict, copy_table, out):
    with pytest.raises(phaseline.PhaselineError, match="same case name"):
        predict(copy_table(0, "day1/op.csv"), copy_table(1, "day2/op.csv"))
    assert not out.exists()


def test_the_page_lists_the_cases_and_failures_of_concurrent_runs(predict, copy_table, out, tmp_path):
    sources = [copy_table(index % 3, f"op{index}.csv") for index in range(5)] + [tmp_path / "absent.csv"]
    sources += [copy_table(0, "day1/twin.csv"), copy_table(1, "day2/twin.csv")]
    with ThreadPoolExecutor(len(sources)) as pool:
        batches = list(pool.map(predict, sources))
    assert sorted(case for batch in batches for case in batch.failures) == ["absent", "twin"]
    page = (out / "index.html").read_text()
    assert (page.count('<article class="card case"'), page.count("<dd>" + str(tmp_path))) == (6, 2)
    assert sorted(read_statuses(out).values()) == ["done"] * 6 + ["failed"]


@pytest.mark.parametrize("fractions", [[1.0], [0.8, 1.0]])
def test_a_file_that_changes_while_it_is_read_is_not_finished(predict, copy_table, out, tables, fractions):
    remaining_fractions = list(fractions)

    class GrowingFileExecutor:
        def map(self, work, tasks):
            task_results = list(IN_PROCESS_EXECUTOR.map(work, tasks))
            if remaining_fractions:
                copy_table(0, "op.csv", remaining_fractions.pop(0))
            return task_results

    batch = predict(source := copy_table(0, "op.csv", 0.5), executor=GrowingFileExecutor())
    if len(fractions) == 2:
        assert "changed while it was read" in batch.failures["op"]
        assert (read_statuses(out), read_results(out)) == ({"op": "failed"}, {})
        batch = predict(source)
    assert batch.predictions[0].timeline == phaseline.load(tables / "model").predict(source)


def test_live_and_predict_keep_each_others_timelines(predict, copy_table, tables, out):
    model = phaseline.train(tables / "unseen", recipe="default:temporal=linear", live=True)

    def run_live(source):
        with phaseline.Stream(model, source, out=out) as stream:
            list(stream)

    run_live(copy_table(0, "day1/a.csv", 0.5))
    run_live(copy_table(0, "day1/a.csv"))
    predict(copy_table(0, "day1/b.csv"))
    expected = read_results(out)
    assert predict(copy_table(1, "day2/a.csv")).failures
    for name in ("day2/a.csv", "day2/b.csv"):
        with pytest.raises(phaseline.PhaselineError, match="is the timeline of another recording"):
            run_live(copy_table(1, name))
    shutil.rmtree(out / ".phaseline/identities")  # As the first release leaves it.
    with pytest.raises(phaseline.PhaselineError, match="may be the timeline of another recording"):
        run_live(copy_table(1, "day2/a.csv"))
    run_live(copy_table(0, "day3/a.csv"))
    assert read_results(out) == expected


def test_a_prediction_of_a_later_version_is_refused_and_kept(predict, copy_table, tables, out):
    predict(source := copy_table(0, "op.csv"))
    write_output(out / "op.json", (out / "op.json").read_text().replace('"version": 1', '"version": 2'))
    assert "version 2" in predict(source).failures["op"]
    with pytest.raises(phaseline.PhaselineError, match="version 2"):
        phaseline.evaluate(out, tables / "unseen")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode file names")
def test_a_file_name_that_is_not_utf8_is_escaped(predict, copy_table, out, tmp_path):
    source = copy_table(0, os.fsdecode(b"caf\xe9.csv"))
    batch = predict(source, tmp_path / os.fsdecode(b"absent\xff.csv"))
    assert read_statuses(out) == {"caf%E9": "done", "absent%FF": "failed"}
    assert "caf%E9" in (out / "index.html").read_text()
    assert predict(source).predictions == batch.predictions


def test_file_urls(predict, copy_table):
    source = copy_table(0, "op #1.csv")
    for prefix in ("file://localhost", "FILE://", "file:"):
        assert not predict(source.as_uri().replace("file://", prefix)).failures
    for url, cause in [("file:///C:/op.csv", "Windows drive"), ("file://nas.invalid/op.csv", "another host")]:
        with pytest.raises(phaseline.PhaselineError, match=cause):
            predict(url)


@pytest.mark.parametrize("value", [np.zeros((3, 4)), np.zeros(3), {"a": [1]}, 7, b"op"])
def test_arguments_of_the_wrong_type_are_named(tables, out, value):
    with pytest.raises(phaseline.PhaselineError, match=r"^sources must be a path"):
        phaseline.predict(tables / "model", value, out)
    with pytest.raises(phaseline.PhaselineError, match=r"^data must be a path"):
        phaseline.check(value)
    with pytest.raises(phaseline.PhaselineError, match=r"^source must be a path"):
        phaseline.Stream(tables / "model", value)


def test_results_are_not_written_into_any_model_directory(predict, copy_table, tables, out):
    shutil.copytree(tables / "model", out)
    with pytest.raises(phaseline.PhaselineError, match="is a model directory"):
        predict(copy_table(0, "op.csv"))


def test_remote_sources_and_results_are_matched_by_content(tables, copy_table, tmp_path):
    root, file_system = f"memory://{tmp_path.name}", fsspec.filesystem("memory")

    def upload_and_predict(patient_index, name, fraction):
        file_system.pipe_file(f"{root}/{name}", copy_table(patient_index, name, fraction).read_bytes())
        return phaseline.predict(tables / "model", f"{root}/{name}", f"{root}/out")

    assert not upload_and_predict(0, "day1/op.csv", 0.5).failures
    assert not upload_and_predict(0, "day2/op.csv", 1.0).failures
    assert "another recording" in upload_and_predict(1, "day3/op.csv", 1.0).failures["op"]


def test_an_old_result_whose_tail_is_missing_from_a_whole_video_is_predicted_again(tmp_path, out):
    fixtures = Path(__file__).parents[1] / "compatibility/fixtures"
    arguments = (fixtures / "models/video", fixtures / "inputs/video/op10.mp4", out)
    (expected,) = phaseline.predict(*arguments).predictions
    record = read_prediction(out / "op10.json")
    record.identity, record.levels = (
        None,
        {"status": [SegmentRecord(label="missing", start=9, end=record.duration)]},
    )
    write_output(out / "op10.json", record.to_json())
    write_output(out / "op10.csv", format_timeline_csv([record.to_timeline()]))
    assert phaseline.predict(*arguments).predictions == [expected]


def test_the_page_states_each_cases_doubt_and_times_to_check(predict, copy_table, out):
    (prediction,) = predict(copy_table(0, "op.csv")).predictions
    page = (out / "index.html").read_text()
    assert f"Doubt <b>{prediction.doubt:.0%}</b>" in page
    assert f"Check phase at {format_duration(prediction.timeline.unsure['phase'][0][0])}–" in page
