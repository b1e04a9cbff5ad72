"""Label Studio's exports, and the round trip through the interface that `convert` writes."""

import json
from base64 import urlsafe_b64encode
from xml.etree import ElementTree

import pytest
from support.labels import HEADER, write_sample_video, write_text
from support.tool_exports import format_records, make_phases, make_region, make_studio_task, read_export

import phaseline
from phaseline.core.errors import PhaselineError

REGIONS = [make_region("Access", 1, 50), make_region("Closure", 51, 100)]


@pytest.fixture
def read_rows(tmp_path):
    def read_document(document, fps=10):
        text = document if isinstance(document, str) else json.dumps(document)
        return read_export(tmp_path / "export.json", text, fps=fps)

    return read_document


def make_flat_task(regions=REGIONS, annotation_id=7):
    values = [region["value"] for region in regions]
    return {
        "annotation_id": annotation_id,
        "annotator": 1,
        "id": 1,
        "lead_time": 3.5,
        "video": "op1.mp4",
        "videoLabels": values,
    }


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/0a1b2c3d-op%201.mp4",
        "upload/3/0a1b2c3d-op 1.mp4",
        "/storage-data/uploaded/?filepath=upload/3/0a1b2c3d-op%201.mp4",
        "/data/local-files/?d=study%2Fop%201.mp4",
        "s3://bucket/study/op 1.mp4",
        "https://storage.example/op%201.mp4?Expires=1&Signature=a.mp4",
        "/tasks/1/resolve/?fileuri=" + urlsafe_b64encode(b"gs://bucket/op 1.mp4").decode(),
        "<video src='/static/op%201.mp4' controls/>",
    ],
)
def test_video_addresses(read_rows, address):
    assert read_rows([make_studio_task(video=address)]) == make_phases("op 1")


def test_only_an_upload_has_a_prefix(read_rows):
    task = make_studio_task(video="s3://bucket/20240105-op.mp4") | {"file_upload": "0a1b2c3d-tasks.json"}
    assert read_rows([task]) == make_phases("20240105-op")


@pytest.mark.parametrize(("case", "upload"), [("op 1", "op_1"), ("Müller & Co (2)", "Müller__Co_2")])
def test_a_renamed_upload_matches_its_original_video(read_rows, tmp_path, case, upload):
    write_sample_video(tmp_path / f"{case}.mp4", 1)
    assert read_rows([make_studio_task(video=f"/data/upload/1/0a1b2c3d-{upload}.mp4")]) == make_phases(case)


def test_every_export_format(read_rows):
    task, flat = make_studio_task(), make_flat_task()
    record = flat | {"videoLabels": json.dumps(flat["videoLabels"])}
    unannotated = {"annotation_id": None, "id": 2, "video": "op2.mp4"}
    exports = [
        task,
        [{"data": task["data"], "completions": task["annotations"]}],
        {"id": 7, "result": REGIONS, "task": {"id": 1, "data": task["data"]}},
        [flat, unannotated],
        format_records([record]),
        format_records([record], "\t"),
    ]
    assert [read_rows(export) for export in exports] == [make_phases()] * len(exports)


def test_one_annotation_is_selected(read_rows):
    other = [make_region("Other", 1, 100)]
    assert read_rows([make_studio_task(REGIONS, REGIONS[::-1], [])]) == make_phases()
    for index, flag in [(0, "was_cancelled"), (1, "ground_truth")]:
        task = make_studio_task(other, REGIONS)
        task["annotations"][index][flag] = True
        assert read_rows([task]) == make_phases()
    with pytest.raises(PhaselineError, match=r"annotation 8: .* as task 1, annotation 7 does"):
        read_rows([make_flat_task(), make_flat_task(other, 8)])


def test_predictions_and_drafts_in_an_export_are_not_labels(read_rows):
    pending = {"annotations": [], "predictions": [{"result": REGIONS}], "drafts": [{"result": REGIONS}]}
    assert (
        read_rows([make_studio_task(), make_studio_task(video="op2.mp4", task_id=2) | pending])
        == make_phases()
    )


def test_other_regions_are_skipped_and_a_box_states_the_rate(read_rows):
    box = {"framesCount": 100, "duration": 9.98, "sequence": [{"frame": 3}], "timelinelabels": ["Access"]}
    others = [
        {"from_name": "videoLabels", "value": box},
        {"from_name": "quality", "value": {"choices": ["good"]}},
        {"from_name": "words", "value": {"start": 0, "end": 4, "text": "note", "labels": ["Noun"]}},
        {"type": "relation", "from_id": "a", "to_id": "b"},
        make_region("Access", 7, None),
    ]
    assert read_rows([make_studio_task(REGIONS + others)], fps=None) == make_phases()


@pytest.mark.parametrize("level", ["step", "video", "a: b%20"])
def test_a_newly_drawn_region_keeps_its_level(read_rows, tmp_path, level):
    labels = write_text(tmp_path / "in.csv", HEADER + f"op1,phase,Idle,0,10\nop1,{level},Idle,0,2\n")
    phaseline.convert(labels, tmp_path / "out/tasks.json", options=phaseline.LabelOptions(fps=10))
    (control,) = ElementTree.parse(tmp_path / "out/tasks.xml").iter("TimelineLabels")
    (task,) = json.loads((tmp_path / "out/tasks.json").read_text())
    drawn = make_region(control[1].get("value"), 41, 60, control.get("name"))
    task["annotations"] = [{"result": [*task["predictions"][0]["result"], drawn]}]
    expected = [("op1", "phase", "Idle", 0, 10), ("op1", level, "Idle", 0, 2), ("op1", level, "Idle", 4, 6)]
    assert read_rows([task], fps=None) == expected


def test_a_new_region_keeps_its_level_with_one_control_per_level(read_rows):
    regions = [
        make_region("Access", 1, 100, "phase", "region0"),
        make_region("Clip", 1, 20, "step", "region1"),
        make_region("Clip", 41, 60, "phase"),
    ]
    expected = [
        ("op1", "phase", "Access", 0, 10),
        ("op1", "step", "Clip", 0, 2),
        ("op1", "step", "Clip", 4, 6),
    ]
    assert read_rows([make_studio_task(regions, case="op1", fps=10)], fps=None) == expected


def test_a_rate_below_one_is_not_written(tmp_path):
    labels = write_text(tmp_path / "in.csv", HEADER + "op1,phase,Access,0,10\n")
    with pytest.raises(PhaselineError, match="at least 1"):
        phaseline.convert(labels, tmp_path / "tasks.json", options=phaseline.LabelOptions(fps=0.5))
