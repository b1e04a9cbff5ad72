import json

import pytest
from support.labels import HEADER, list_segments, write_sample_table, write_table_dataset, write_text

from phaseline import evaluate, read_labels, write_report
from phaseline.core.errors import PhaselineError
from phaseline.dataset import find_sources, load_dataset, load_timelines, select_training_cases
from phaseline.dataset.correction_identity import record_correction_identity
from phaseline.dataset.corrections import get_correction_path
from phaseline.dataset.labels import LabelReader
from phaseline.dataset.versions import read_versions
from phaseline.formats import LabelOptions
from phaseline.formats.prediction import PredictionRecord
from phaseline.storage.identity import compute_identity


def write_correction(data, case, kind="reviewed"):
    return write_text(
        get_correction_path(data, kind, case), f"{HEADER}{case},phase,Access,0,7\n{case},phase,Closure,7,10\n"
    )


def write_prediction(directory, case):
    write_text(
        directory / f"{case}.csv", f"case,level,label,start,end,confidence\n{case},phase,Access,0,9,0.5\n"
    )
    write_text(
        directory / f"{case}.json",
        json.dumps({"format": "phaseline-prediction", "case": case, "duration": 11}),
    )


def get_first_boundaries(timelines):
    return {case: timeline["phase"][0].end for case, timeline in timelines.items()}


def test_a_reviewed_correction_replaces_the_labels_and_a_draft_does_not(tmp_path):
    data = write_table_dataset(tmp_path, "a", "b", "c")
    write_text(data / "a-steps.csv", HEADER + "a,step,Cut,0,10\n")
    write_correction(data, "a")
    write_correction(data, "b", "drafts")
    assert get_first_boundaries(load_timelines(data)) == {"a": 7, "b": 4, "c": 4}
    dataset = load_dataset(data)
    assert [case.name for case in dataset.cases] == ["a", "b", "c"]
    assert list_segments({"a": dataset.cases[0].labels}) == [
        ("a", "phase", "Access", 0, 7),
        ("a", "phase", "Closure", 7, 10),
    ]
    *overrides, reminder = (finding.message for finding in dataset.findings)
    assert ["is overridden by the review" in message for message in overrides] == [True, True]
    assert "edits of b are not used" in reminder


def test_correction_replaces_overlapping_labels_and_is_always_in_seconds(tmp_path):
    data = write_table_dataset(tmp_path, "a")
    write_text(data / "labels.csv", HEADER + "a,phase,Access,0,8000\na,phase,Closure,4000,10000\n")
    with pytest.raises(PhaselineError, match="overlaps"):
        load_timelines(data, LabelOptions(unit="ms"))
    write_correction(data, "a")
    assert get_first_boundaries(load_timelines(data, LabelOptions(unit="ms"))) == {"a": 7}


def test_corrected_test_case_is_not_trained_on(tmp_path):
    data = write_table_dataset(tmp_path, "a", "b")
    write_text(data / "cases.csv", "case,split\na,train\nb,test\n")
    write_correction(data, "b")
    assert [case.name for case in select_training_cases(load_dataset(data).cases)] == ["a"]


def test_the_best_timeline_is_reviewed_then_labelled_then_predicted(tmp_path):
    data = write_table_dataset(tmp_path / "data", "a", "b")
    write_correction(data, "a")
    write_correction(data, "c", "drafts")
    for case in "abc":
        write_prediction(tmp_path / "out", case)
    top_versions = {
        case: next(iter(versions.values()))
        for case, versions in read_versions([tmp_path / "out", data], [data], LabelReader()).items()
    }
    assert {case: version.origin for case, version in top_versions.items()} == {
        "a": "reviewed",
        "b": "labelled",
        "c": "predicted",
    }
    assert get_first_boundaries({case: version.timeline for case, version in top_versions.items()}) == {
        "a": 7,
        "b": 4,
        "c": 9,
    }
    (only_version,) = read_versions([tmp_path / "out"], [data], LabelReader())["a"].values()
    assert (only_version.origin, only_version.timeline.duration) == ("reviewed", 11)


def test_every_case_name_gives_a_distinct_file_inside_the_directory(tmp_path):
    paths = {
        get_correction_path(tmp_path, "drafts", case)
        for case in ("a/b", "a%2Fb", "../a", ".a", "a\\b", "手術")
    }
    assert len(paths) == 6
    assert {path.parent for path in paths} == {tmp_path / "corrections" / "drafts"}
    assert not any(path.name.startswith(".") for path in paths)


def test_review_of_another_recording_is_refused(tmp_path):
    data = write_table_dataset(tmp_path / "data", "a")
    write_correction(data, "a")
    record_correction_identity(data, *find_sources([data]))
    assert read_labels(data)["a"]["phase"][0].end == 7
    write_prediction(tmp_path / "run", "a")
    write_sample_table(data / "a.csv", seed=99)
    for call in (
        lambda: evaluate(tmp_path / "run", data),
        lambda: write_report(data, tmp_path / "report"),
        lambda: write_report(tmp_path / "run", tmp_path / "report", data=data),
    ):
        with pytest.raises(PhaselineError, match="made on another recording"):
            call()


@pytest.mark.parametrize("has_source", [True, False])
def test_review_does_not_replace_the_prediction_of_another_recording(tmp_path, has_source):
    data, run = write_table_dataset(tmp_path / "data", "a"), tmp_path / "run"
    write_correction(data, "a")
    (source,), (other_source,) = (
        find_sources([data]),
        find_sources([write_sample_table(tmp_path / "a.csv", seed=99)]),
    )
    record_correction_identity(data, source)
    record, other_record = (
        PredictionRecord(case="a", duration=10, identity=compute_identity(s)) for s in (source, other_source)
    )
    if not has_source:
        source.path.unlink()
    write_prediction(run, "a")
    write_text(run / "a.json", record.to_json())
    assert list(read_versions([run], [data], LabelReader())["a"]) == ["correction"]
    write_text(run / "a.json", other_record.to_json())
    with pytest.raises(PhaselineError, match="than the one that a was predicted from"):
        read_versions([run], [data], LabelReader())
