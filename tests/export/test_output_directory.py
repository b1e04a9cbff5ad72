"""Pseudonyms, and exports into a directory that holds earlier ones."""

import shutil

import pytest
from support.exports import read_chapters, write_labels
from support.video import draw_time_code, encode_video

from phaseline import write_exports
from phaseline.core.source import Source
from phaseline.dataset.correction_identity import record_correction_identity
from phaseline.formats.prediction import PredictionRecord
from phaseline.storage.identity import compute_identity
from phaseline.storage.outputs import get_receipt_path

pytestmark = pytest.mark.usefixtures("fake_out_of_body_network")


def create_data(directory, case="VID001", time_offset=0):
    write_labels(directory / "labels.csv", (case, "phase", "Cut", 0, 1), (case, "phase", "Sew", 1, 2))
    encode_video(directory / f"{case}.mp4", 2, 5, draw=lambda time: draw_time_code(time + time_offset))
    return directory


def downgrade_to_first_release(output_directory):
    """Leave only what the first release wrote: videos and their receipts."""
    shutil.rmtree(output_directory / ".phaseline/exports")
    for path in (*output_directory.glob("*.jpg"), *output_directory.glob("*.log")):
        path.unlink()
        get_receipt_path(path).unlink()


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_pseudonymized_export_holds_no_name(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PHASELINE_KEY_DIRECTORY", str(tmp_path / "keys"))
    data, out = create_data(tmp_path / "data", "Jane_Roe"), tmp_path / "out"
    rows = [("phase", "Cut", 0, 1), ("phase", "Okafor closes", 1, 2), ("surgeon", "Li", 0, 2)]
    write_labels(data / "labels.csv", *(("Jane_Roe", *row) for row in rows))
    (data / "cases.csv").write_text("case,Surgeon\nJane_Roe,Dr. Ada Okafor\n")
    arguments = ("export", data, "--out", out, "--chapters", "--subtitles", "--clips", "Okafor closes")
    cli(*arguments)
    earlier_receipt = get_receipt_path(out / "Jane_Roe.mp4")
    for path in out.glob("Jane*"):
        path.unlink()
    result = cli(*arguments, "--pseudonymize")
    files = read_files(out)
    assert (result.status, earlier_receipt in files) == (0, False)
    for name in ("Roe", "Okafor", "\nLi\n", str(data)):
        assert name not in result.out
        assert not any(name in path.name or name.encode() in content for path, content in files.items())
    table = (tmp_path / "keys/pseudonyms.csv").read_text().splitlines()
    pseudonyms = dict(reversed(line.split(",")) for line in table)
    assert (
        read_chapters(out / f"{pseudonyms['Jane_Roe']}.mp4")[1][0] == f"{pseudonyms['Dr. Ada Okafor']} closes"
    )
    cli(*arguments, "--pseudonymize")
    assert read_files(out).keys() == files.keys()


@pytest.mark.parametrize(
    ("first", "second", "is_first_release"),
    [
        ({"keep_out_of_body": True}, {"container": "mkv"}, False),
        ({"keep_out_of_body": True}, {"clips": "Sew"}, False),
        ({"keep_out_of_body": True, "pseudonymize": True}, {}, False),
        ({"keep_border": True, "pseudonymize": True}, {}, False),
        ({}, {"masks": (0, 0, 8, 8), "container": "mkv"}, False),
        ({}, {"pseudonymize": True}, False),
        ({}, {"container": "mkv"}, True),
        ({}, {"pseudonymize": True}, True),
    ],
)
def test_earlier_file_that_shows_more_is_named(tmp_path, capsys, first, second, is_first_release):
    data, out = create_data(tmp_path / "data"), tmp_path / "out"
    (earlier,) = write_exports(data, out, clips="Cut", **first).files
    if is_first_release:
        downgrade_to_first_release(out)
    result = write_exports(data, out, **{"clips": "Cut"} | second)
    assert set(result.exposing_files) == {
        earlier.path,
        *filter(lambda p: p.exists(), [earlier.contact_sheet]),
    }
    assert f"{earlier.path}: is from an earlier export" in capsys.readouterr().err


def test_earlier_file_is_named_only_once_a_new_mark_falls_in_it(tmp_path):
    data, out = create_data(tmp_path / "data"), tmp_path / "out"
    (earlier,) = write_exports(data, out, clips="Cut").files
    assert not write_exports(data, out, clips="Sew").exposing_files
    write_labels(data / "late.csv", ("VID001", "view", "oob", 0.2, 0.4))
    assert earlier.path in write_exports(data, out, clips="Sew").exposing_files


@pytest.mark.parametrize(
    ("options", "is_first_release"),
    [
        ({"clips": "Cut"}, False),
        ({"clips": "Cut"}, True),
        ({"chapters": True, "pseudonymize": True}, False),
        ({"subtitles": True}, False),
    ],
)
def test_another_recording_of_the_same_name_replaces_nothing(tmp_path, options, is_first_release):
    out = tmp_path / "out"
    write_exports(create_data(tmp_path / "day1"), out, **options)
    if is_first_release:
        downgrade_to_first_release(out)
    files = read_files(out)
    result = write_exports(create_data(tmp_path / "day2", time_offset=77), out, **options)
    assert "another --out" in result.failures["VID001"]
    assert read_files(out) == files
    moved = write_exports(shutil.move(tmp_path / "day1", tmp_path / "archive"), out, **options)
    assert (len(moved.files), moved.failures, moved.exposing_files) == (1, {}, {})


def test_timeline_of_another_recording_is_not_applied(tmp_path):
    day1, day2 = create_data(tmp_path / "day1"), create_data(tmp_path / "day2", time_offset=77)
    source = Source("VID001", "video", (day1 / "VID001.mp4",))
    timeline = write_labels(tmp_path / "run/VID001.csv", ("VID001", "phase", "Cut", 0, 1))
    prediction = PredictionRecord(case="VID001", duration=2, identity=compute_identity(source))
    timeline.with_suffix(".json").write_text(prediction.to_json())
    assert write_exports(timeline.parent, tmp_path / "first", data=day1, clips="Cut").files
    result = write_exports(timeline.parent, tmp_path / "out", data=day2, clips="Cut")
    assert "was predicted from" in result.failures["VID001"]
    write_labels(day2 / "corrections/reviewed/VID001.csv", ("VID001", "phase", "Cut", 0, 1))
    record_correction_identity(day2, source)
    assert (
        "made on another recording" in write_exports(day2, tmp_path / "out", clips="Cut").failures["VID001"]
    )


@pytest.mark.parametrize("pseudonymize", [False, True])
@pytest.mark.parametrize("day_with_recording", [None, "day1", "day2"])
def test_subtitles_of_an_unknown_recording_are_not_replaced(tmp_path, day_with_recording, pseudonymize):
    def export_day(day, label):
        if day == day_with_recording:
            create_data(tmp_path / day)
        write_labels(tmp_path / day / "labels.csv", ("VID001", "phase", label, 0, 1))
        return write_exports(tmp_path / day, tmp_path / "out", subtitles=True, pseudonymize=pseudonymize)

    (subtitles,) = export_day("day1", "Cut").files
    assert "another --out" in export_day("day2", "Sew").failures["VID001"]
    assert "Cut" in subtitles.path.read_text()
    assert not export_day("day1", "Clip").failures
    assert "Clip" in subtitles.path.read_text()


def test_patient_name_and_number_in_a_label_are_pseudonymized(tmp_path):
    write_labels(tmp_path / "data/labels.csv", ("op1", "phase", "Cut 2 (Mrs Roe, 4455667)", 0, 1))
    (tmp_path / "data/cases.csv").write_text("case,Patient name,MRN\nop1,Jane Roe,4455667\n")
    (subtitles,) = write_exports(tmp_path / "data", tmp_path / "out", subtitles=True, pseudonymize=True).files
    pseudonym = subtitles.path.name.split(".")[0]
    assert f"Cut 2 (Mrs {pseudonym}, {pseudonym})" in subtitles.path.read_text()


def test_review_beside_the_timelines_must_be_of_the_exported_recording(tmp_path):
    day1, day2 = create_data(tmp_path / "day1"), create_data(tmp_path / "day2", time_offset=77)
    write_labels(day1 / "corrections/reviewed/VID001.csv", ("VID001", "phase", "Cut", 0, 1))
    record_correction_identity(day1, Source("VID001", "video", (day1 / "VID001.mp4",)))
    result = write_exports(day1, tmp_path / "out", data=day2, clips="Cut")
    assert "made on another recording" in result.failures["VID001"]
