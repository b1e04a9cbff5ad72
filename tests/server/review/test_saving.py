"""Persistence, tested through the HTTP API."""

import errno
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.labels import HEADER, format_two_phases, list_segments, write_sample_table, write_text
from support.review import read_files, start_server, write_prediction  # noqa: F401

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.dataset import load_dataset, load_timelines
from phaseline.server.review.workspace import Workspace
from phaseline.storage.identity import compute_identity

# ruff: noqa: F811


@pytest.fixture
def data(tmp_path):
    for seed, case in enumerate("abc"):
        write_sample_table(tmp_path / "data" / f"{case}.csv", 40, seed)
    write_text(tmp_path / "data" / "labels.csv", HEADER + format_two_phases("a", end=40))
    return tmp_path / "data"


@pytest.fixture
def out(tmp_path):
    for case, doubt in (("a", 0.1), ("b", 0.5), ("c", 0.3)):
        write_prediction(tmp_path / "out", case, doubt)
    return tmp_path / "out"


def get_case(client, case):
    return client.get("api/case", params={"case": case}).json()


def put_case(client, case, boundary=7, action="save", label="Access", level="phase", **change):
    phases = [
        {"label": label, "start": 0, "end": boundary},
        {"label": "Closure", "start": boundary, "end": 40},
    ]
    body = {
        "action": action,
        "version": get_case(client, case)["version"],
        "levels": [[level, phases]],
        "comments": [],
    }
    return client.put("api/case", params={"case": case}, json=body | change)


def read_training_boundaries(data):
    return {case.name: case.labels["phase"][0].end for case in load_dataset(data).cases if case.labels}


def test_the_least_confident_come_first_and_the_reviewed_last(start_server, data, out):
    client = start_server(data, out)

    def list_states():
        return [(case["name"], case["state"]) for case in client.get("api/cases").json()["cases"]]

    assert list_states() == [("b", "predicted"), ("c", "predicted"), ("a", "labelled")]
    put_case(client, "b", action="review")
    assert list_states() == [("c", "predicted"), ("a", "labelled"), ("b", "reviewed")]


def test_training_sees_only_what_was_last_marked_as_reviewed(start_server, data, out):
    before = read_files(data) | read_files(out)
    client = start_server(data, out)
    assert [put_case(client, case).json()["state"] for case in "ab"] == ["draft", "draft"]
    assert read_training_boundaries(data) == {"a": 4}
    assert [put_case(client, case, action="review").json()["state"] for case in "ab"] == ["reviewed"] * 2
    assert read_training_boundaries(data) == {"a": 7, "b": 7}
    assert put_case(client, "a", 9).json()["state"] == "edited"
    assert read_training_boundaries(data) == {"a": 7, "b": 7}
    assert put_case(client, "a", 7).json()["state"] == "reviewed"
    assert [put_case(client, case, action="withdraw").json()["state"] for case in "ab"] == ["draft"] * 2
    assert read_training_boundaries(data) == {"a": 4}
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_case_opens_with_its_labels_and_the_prediction_at_other_levels(start_server, data, out):
    client = start_server(data, out)
    levels = dict(get_case(client, "a")["levels"])
    assert [segment["end"] for segment in levels["phase"]] == [4, 40]
    assert levels["step"][0] == {"label": "Port", "start": 0, "end": 10}
    assert put_case(client, "a", levels=list(levels.items())).json()["state"] == "labelled"
    assert not list(data.rglob("drafts/*"))


def test_unrecognised_time_is_left_out_and_not_taken_for_background(start_server, data, tmp_path):
    write_prediction(tmp_path / "out", "b", phase=[("Access", 0, 40, 0.9)], status=[("unrecognised", 10, 20)])
    client = start_server(data, tmp_path / "out")
    case = get_case(client, "b")
    assert [doubt["time"] for doubt in case["uncertainPoints"]] == [10]
    put_case(client, "b", action="review", levels=case["levels"])
    assert ("b", "status", "unlabelled", 10, 20) in list_segments(load_timelines(data))


def test_a_vague_boundary_is_a_doubt(start_server, data, tmp_path):
    phases = [("Access", 0, 9, 0.9), ("Cut", 9, 20, 0.9, (8, 10)), ("Closure", 20, 40, 0.9, (12, 30))]
    client = start_server(data, write_prediction(tmp_path / "out", "b", phase=phases))
    assert [doubt["time"] for doubt in get_case(client, "b")["uncertainPoints"]] == [20]


def test_a_new_prediction_is_shown_beside_the_edits(start_server, data, out):
    client = start_server(data, out)
    put_case(client, "b")
    for path in out.glob("b.*"):
        path.unlink()
    write_prediction(out, "b", phase=[("Novel", 0, 40, 0.7)])
    case = get_case(client, "b")
    assert dict(case["levels"])["phase"][0]["end"] == 7
    assert dict(case["prediction"])["phase"][0]["label"] == "Novel"


def test_of_several_writers_with_one_version_only_one_wins(start_server, data):
    clients = [start_server(data), start_server(data)] * 3
    version = get_case(clients[0], "a")["version"]
    with ThreadPoolExecutor(6) as pool:
        responses = pool.map(
            lambda n: put_case(clients[n], "a", 10 + n, "review", version=version).status_code, range(6)
        )
        statuses = list(responses)
    assert sorted(statuses) == [200] + [409] * 5
    assert read_training_boundaries(data) == {"a": 10 + statuses.index(200)}


def test_a_full_disk_keeps_the_earlier_version(start_server, data, monkeypatch):
    client = start_server(data)
    put_case(client, "a", action="review")
    before = read_files(data)

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    response = put_case(client, "a", 9, "review")
    assert response.status_code == 422 and "No space left" in response.json()["detail"]
    assert read_files(data) == before


@pytest.mark.parametrize("text", ["=1+1", "<script>", 'a,"b";c', "切開", "1", "true", "'quoted", "None"])
def test_names_and_comments_come_back_as_they_were_typed(start_server, data, text):
    comments = [{"time": 1.5, "text": f"{text}\nmore"}]
    assert (
        put_case(
            start_server(data), "b", action="review", label=text, level=text, comments=comments
        ).status_code
        == 200
    )
    assert load_timelines(data)["b"][text][0].label == text
    assert get_case(start_server(data), "b")["comments"] == comments
    assert not any(b",=" in content or b',"=' in content for content in read_files(data).values())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"boundary": 41}, "requires 0 <= start < end"),
        ({"boundary": -1}, "greater than or equal"),
        ({"boundary": 1e9}, "less than or equal"),
        ({"label": ""}, "label is missing"),
        ({"label": "#N/A"}, "spreadsheet error"),
        ({"label": "closure"}, "as they are spelled"),
        ({"level": "status"}, "reserved"),
        ({"levels": [], "action": "review"}, "needs a label"),
    ],
)
def test_what_training_could_not_read_is_refused(start_server, data, change, cause):
    response = put_case(start_server(data), "b", **change)
    assert response.status_code == 422 and cause in response.json()["detail"]
    assert not list(data.glob("corrections/**/*.csv"))


def test_corrections_are_not_attached_to_another_recording_of_the_same_name(start_server, data):
    assert put_case(start_server(data), "b", action="review").is_success
    write_sample_table(data / "b.csv", 60, seed=1)  # The same table, grown.
    assert read_training_boundaries(data)["b"] == 7
    write_sample_table(data / "b.csv", 60, seed=9)
    saved, client = read_files(data), start_server(data)
    assert "made on another recording" in get_case(client, "b")["detail"]
    with pytest.raises(PhaselineError, match="made on another recording"):
        load_dataset(data)
    assert read_files(data) == saved


def test_the_prediction_of_another_recording_is_not_shown(start_server, data, out):
    identity = compute_identity(Source("a", "table", (data / "a.csv",))).model_dump()
    for case in "ab":
        record = json.loads((out / f"{case}.json").read_text())
        (out / f"{case}.json").write_text(json.dumps(record | {"identity": identity}))
    client = start_server(data, out)
    assert [get_case(client, case)["prediction"] is None for case in "abc"] == [False, True, False]
    assert "b.csv: predicts another recording" in client.get("api/cases").json()["warnings"][0]


def test_a_draft_may_be_empty(start_server, data):
    assert put_case(start_server(data), "a", levels=[]).json()["state"] == "draft"
    assert get_case(start_server(data), "a")["levels"] == []


def test_new_names_are_spelled_as_the_known_ones_and_colours_follow_the_model(start_server, data, tmp_path):
    procedure = {"levels": [{"name": "phase", "labels": ["Rare", "Closure", "Access"]}]}
    out = write_prediction(
        tmp_path / "out", "b", details={"procedure": procedure}, phase=[("Access", 0, 40, 1)]
    )
    client = start_server(data, out)
    assert (
        client.post("api/vocabulary", json={"level": "Phase", "label": " ACCESS. "}).json()["label"]
        == "Access"
    )
    (phase,) = client.post("api/vocabulary", json={"level": "phase", "label": "New"}).json()["vocabulary"]
    styles = {label["name"]: label["style"] for label in phase["labels"]}
    assert styles == {"Rare": "c0", "Closure": "c1", "Access": "c2", "New": "c3"}
    assert client.post("api/vocabulary", json={"level": "Status"}).status_code == 422


def test_a_procedure_file_bounds_the_labels(start_server, data):
    write_text(data / "procedure.toml", '[[levels]]\nname = "phase"\nlabels = ["Access", "Closure"]\n')
    client = start_server(data)
    assert (
        "procedure.toml"
        in client.post("api/vocabulary", json={"level": "phase", "label": "New"}).json()["detail"]
    )
    assert "'New' is no phase" in put_case(client, "b", action="review", label="New").json()["detail"]


def test_a_read_only_directory_can_be_watched_and_a_directory_of_links_corrected(
    start_server, data, tmp_path, monkeypatch
):
    def raise_read_only(dir):  # Permission bits do not stop the superuser, as whom tests may run.
        raise OSError(errno.EROFS, "Read-only file system")

    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "TemporaryFile", raise_read_only)
        client = start_server(data)
    assert "cannot be written to (Read-only file system)" in get_case(client, "a")["readOnlyReason"]
    assert put_case(client, "a").status_code == 422

    (work := tmp_path / "work").mkdir()
    for path in data.iterdir():
        (work / path.name).symlink_to(path)
    put_case(start_server(work), "a", action="review")
    assert read_training_boundaries(work) == {"a": 7}
    assert not (data / "corrections").exists()


def test_one_damaged_file_affects_one_case(start_server, data):
    write_text(data / "corrections" / "drafts" / "b.csv", HEADER + "b,phase,Access,9,2\n")
    client = start_server(data)
    cases = {case["name"]: case for case in client.get("api/cases").json()["cases"]}
    assert [case["state"] for case in cases.values()] == ["labelled", "damaged", "unlabelled"]
    assert "b.csv" in cases["b"]["error"] and "b.csv" in get_case(client, "b")["detail"]


def test_directories_that_do_not_belong_together_are_refused(data, out, tmp_path):
    (tmp_path / "empty").mkdir()
    for directories, cause in [
        ((out, data), "give the data directory first"),
        ((data, write_prediction(tmp_path / "other", "z")), "holds no case of such a name"),
        ((data, tmp_path / "absent"), "no such directory"),
        ((data, tmp_path / "empty"), "holds no predictions"),
        ((tmp_path / "empty",), "holds no recordings"),
    ]:
        with pytest.raises(PhaselineError, match=cause):
            Workspace(*directories)


def test_predictions_inside_the_data_directory_are_shown_as_such_with_a_warning(start_server, data):
    listing = start_server(write_prediction(data, "b")).get("api/cases").json()
    assert (listing["cases"][0]["name"], listing["cases"][0]["state"]) == ("b", "predicted")
    assert "predictions of b lie among its labels" in listing["warnings"][0]


def test_label_numbers_survive_a_restart(start_server, data):
    client = start_server(data)
    for label in ("Typo", "Setup"):
        client.post("api/vocabulary", json={"level": "phase", "label": label})
    (before,) = put_case(client, "b", action="review", label="Setup").json()["vocabulary"]
    (after,) = get_case(start_server(data), "b")["vocabulary"]
    assert after["labels"] == [label for label in before["labels"] if label["name"] != "Typo"]


@pytest.mark.parametrize(
    "text", ["Case;Time;Comment\r\nb;1,5;a, b\r\n;;\r\n", 'case,time,comment\nb,0:01.5,"a, b"\n,,\n']
)
def test_comments_that_a_spreadsheet_saved_are_read(start_server, data, text):
    write_text(data / "corrections" / "comments" / "b.csv", "\ufeff" + text)
    assert get_case(start_server(data), "b")["comments"] == [{"time": 1.5, "text": "a, b"}]


def test_unreadable_comments_block_only_commenting(start_server, data):
    (path := data / "corrections" / "comments" / "b.csv").parent.mkdir(parents=True)
    path.write_bytes(content := "case,time,comment\nb,1,café\n".encode("cp1252"))
    client = start_server(data)
    assert "CSV UTF-8" in get_case(client, "b")["commentsError"]
    assert put_case(client, "b").is_success
    assert put_case(client, "b", comments=[{"time": 2, "text": "new"}]).status_code == 422
    assert path.read_bytes() == content
