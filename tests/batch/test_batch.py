import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.archive import parse_manifest, read_results, read_statuses

import phaseline
from phaseline.batch import index_page
from phaseline.core.executor import IN_PROCESS_EXECUTOR
from phaseline.dataset import load_timelines
from phaseline.storage.outputs import write_output

CASES = ["case1-0", "case1-1", "case1-2"]


@pytest.fixture
def input_directory(tables, tmp_path):
    return shutil.copytree(tables / "unseen", tmp_path / "archive")


@pytest.fixture
def run_batch(tables, input_directory, tmp_path):
    return lambda model=tables / "model", **options: phaseline.predict(
        model, input_directory, tmp_path / "out", **options
    )


def test_a_rerun_skips_finished_cases_and_still_shows_them(run_batch, tmp_path, monkeypatch):
    first, page = run_batch(), (tmp_path / "out/index.html").read_text()
    monkeypatch.setattr(phaseline.Model, phaseline.Model.predict_source.__name__, None)
    second = run_batch()
    assert (first.skipped, second.skipped, second.failures) == ([], CASES, {})
    assert second.predictions == first.predictions
    assert (tmp_path / "out/index.html").read_text() == page
    assert read_statuses(tmp_path / "out") == dict.fromkeys(CASES, "done")


def test_changed_source_or_deleted_result_is_predicted_again(run_batch, input_directory, tmp_path):
    run_batch()
    source = input_directory / "case1-0.csv"
    before = source.stat()
    source.write_text(source.read_text().replace("w,x", "x,w"))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "out/case1-1.csv").unlink()
    assert run_batch().skipped == ["case1-2"]
    assert run_batch(whole=True).skipped == []


def test_only_a_model_with_other_content_invalidates_results(run_batch, tables, tmp_path):
    run_batch()
    assert run_batch(shutil.copytree(tables / "model", tmp_path / "copy")).skipped == CASES
    other = phaseline.train(tables / "unseen", tmp_path / "copy", recipe="default:temporal=linear")
    assert run_batch(other).skipped == []
    assert run_batch(tmp_path / "copy").skipped == CASES


def test_inconsistent_csv_and_json_are_detected(run_batch, tables, input_directory, tmp_path):
    run_batch()
    expected = read_results(tmp_path / "out")
    shutil.copy(input_directory / "case1-1.csv", other := tmp_path / "case1-0.csv")
    json_content = (tmp_path / "out/case1-0.json").read_bytes()
    phaseline.predict(tables / "model", other, tmp_path / "out", overwrite=True)
    write_output(tmp_path / "out/case1-0.json", json_content)  # An object store takes one file at a time.
    assert run_batch().skipped == CASES[1:]
    assert read_results(tmp_path / "out") == expected


def test_interrupted_run_records_pending_cases_and_is_resumed(run_batch, tmp_path):
    class InterruptedExecutor:
        def map(self, work, tasks):
            yield next(IN_PROCESS_EXECUTOR.map(work, tasks))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_batch(executor=InterruptedExecutor())
    assert list(read_statuses(tmp_path / "out").values()) == ["done", "waiting", "waiting"]
    assert run_batch().skipped == CASES[:1]


def test_manifest_records_reasons_and_keeps_other_runs_cases(run_batch, tables, input_directory, tmp_path):
    run_batch()
    (invalid_path := tmp_path / "bad.csv").write_text("time,w\n0,1\n1,2\n")
    assert list(phaseline.predict(tables / "model", [invalid_path], tmp_path / "out").failures) == ["bad"]
    entries = parse_manifest((tmp_path / "out/manifest.jsonl").read_text())
    assert list(entries) == [*CASES, "bad"]
    assert (entries["bad"]["status"], entries["bad"]["source"]) == ("failed", str(invalid_path))
    assert "lacks the column 'x'" in entries["bad"]["reason"]
    shutil.copy(input_directory / "case1-0.csv", invalid_path)
    phaseline.predict(tables / "model", [invalid_path], tmp_path / "out")
    assert set(read_statuses(tmp_path / "out").values()) == {"done"}


def test_cases_may_be_called_manifest_and_index(run_batch, input_directory, tmp_path):
    for case, name in zip(CASES, ["manifest", "index", "manifest.jsonl"], strict=True):
        (input_directory / f"{case}.csv").rename(input_directory / f"{name}.csv")
    run_batch()
    assert (
        run_batch().skipped
        == list(load_timelines(tmp_path / "out"))
        == ["index", "manifest", "manifest.jsonl"]
    )
    assert json.loads((tmp_path / "out/manifest.json").read_text())["case"] == "manifest"


def test_unexpected_exception_fails_one_case(run_batch, monkeypatch):
    original = phaseline.Model.predict_source
    monkeypatch.setattr(
        phaseline.Model,
        phaseline.Model.predict_source.__name__,
        lambda m, source, whole: original(m, source) if source.case != CASES[0] else 1 / 0,
    )
    batch = run_batch()
    assert len(batch.predictions) == 2
    assert "case1-0.csv: unexpected ZeroDivisionError" in batch.failures["case1-0"]


def test_large_batch_page_shows_the_highest_doubt(run_batch, tmp_path, monkeypatch):
    monkeypatch.setattr(index_page, "MAX_SHOWN_CASES", 2)
    names = [prediction.timeline.case for prediction in run_batch().predictions]
    page = (tmp_path / "out/index.html").read_text()
    assert [name in page for name in names] == [True, True, False]
    assert "2 of 3 cases" in page


def test_local_run_imports_no_unneeded_library(tables, tmp_path):
    command = ["-m", "phaseline", "predict", tables / "model", tables / "unseen", "--out", tmp_path]
    process = subprocess.run([sys.executable, "-X", "importtime", *command], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0
    assert imported & {"numpy", "pandas", "ray", "fsspec", "scipy.optimize", "phaseline.cluster"} == {"numpy"}


def test_a_case_whose_name_is_a_path_is_not_written_elsewhere(run_batch, input_directory, tmp_path):
    for name in "ab":
        np.save(input_directory / f"{name}.npy", np.zeros((30, 4)))
    (input_directory / "cases.csv").write_text("case,file,fps\n../escaped,a.npy,1\n12/2024,b.npy,1\n")
    batch = run_batch()
    assert (sorted(batch.failures), len(batch.predictions)) == (["../escaped", "12/2024"], 3)
    assert not [*tmp_path.glob("escaped*"), *tmp_path.glob("out/12")]
