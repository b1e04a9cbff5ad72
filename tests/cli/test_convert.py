import json
from xml.etree import ElementTree

import pytest
from support.labels import HEADER, format_two_phases, write_sample_video, write_text

import phaseline

LABELS = HEADER + "op,phase,'=1+1,0,1.5\nop,phase,<b>&,1.5,3\nop,step,x,0.5,2\nop,status,missing,3,4\n"


def test_a_file_in_frames_needs_a_rate(cli, tmp_path):
    labels, out = (
        write_text(tmp_path / "op-phase.txt", "Frame\tPhase\n0\tA\n1\tA\n2\tB\n"),
        tmp_path / "out.csv",
    )
    result = cli("convert", labels, "--out", out)
    assert (result.status, result.err.count("\n"), out.exists()) == (2, 1, False)
    assert cli("convert", labels, "--out", out, "--fps", 2).status == 0
    assert out.read_text() == HEADER + "op,phase,A,0,1\nop,phase,B,1,1.5\n"


@pytest.mark.parametrize("suffix", ["csv", "json", "eaf"])
def test_each_format_round_trips(cli, tmp_path, suffix):
    converted, restored = tmp_path / f"there.{suffix}", tmp_path / "back.csv"
    assert cli("convert", write_text(tmp_path / "in.csv", LABELS), "--out", converted).status == 0
    assert cli("convert", converted, "--out", restored).status == 0
    assert restored.read_text() == LABELS


def test_label_studio_gets_tasks_and_an_interface(cli, tmp_path):
    write_sample_video(tmp_path / "data/op.mkv", seconds=1)
    write_text(tmp_path / "data/labels.csv", HEADER + format_two_phases("op"))
    cli("convert", tmp_path / "data", "--out", tmp_path / "tasks.json", "--fps", 25)
    (task,) = json.loads((tmp_path / "tasks.json").read_text())
    assert task["data"]["video"].endswith("=op.mkv")
    ranges = [region["value"]["ranges"] for region in task["predictions"][0]["result"]]
    assert ranges == [[{"start": 1, "end": 100}], [{"start": 101, "end": 250}]]
    view = ElementTree.parse(tmp_path / "tasks.xml")
    assert view.find("Video").get("frameRate") == "25"
    assert [label.get("value") for label in view.iter("Label")] == ["Access", "Closure"]


def test_elan_writes_one_file_per_case_inside_the_output_directory(cli, tmp_path):
    cli(
        "convert",
        write_text(tmp_path / "in.csv", HEADER + format_two_phases("a", "../b")),
        "--out",
        tmp_path / "elan.eaf",
    )
    assert sorted(path.parent.name for path in tmp_path.rglob("*.eaf")) == ["elan", "elan"]


def test_the_input_is_never_overwritten(cli, tmp_path):
    path = write_text(tmp_path / "op.csv", text := "phase,start,end\nA,0,1.5\n")
    assert (cli("convert", path, "--out", path).status, path.read_text()) == (2, text)


@pytest.mark.parametrize("option", [("--fps", "0"), ("--fps", "nan"), ("--unit", "h"), ("--column", "start")])
def test_a_bad_option_is_named(cli, tmp_path, option):
    result = cli("convert", write_text(tmp_path / "in.csv", LABELS), "--out", tmp_path / "out.csv", *option)
    assert result.status == 2 and option[0] in result.err


def test_in_place_conversion_does_not_make_a_user_file_replaceable(cli, tmp_path):
    user_file = write_text(tmp_path / "mine.csv", LABELS)
    assert cli("convert", user_file, "--out", user_file).status == 0
    other = write_text(tmp_path / "other.csv", HEADER + format_two_phases("b"))
    assert (cli("convert", other, "--out", user_file).status, user_file.read_text()) == (2, LABELS)


def test_python_call_handles_case_names_that_are_invalid_file_names(tmp_path):
    cases = ["a/b", "a:b", "long" * 100]
    labels = write_text(tmp_path / "in.csv", HEADER + format_two_phases(*cases))
    files, timelines = phaseline.convert(str(labels), str(tmp_path / "elan.eaf"))
    assert (len(files), list(timelines)) == (3, cases)
    assert phaseline.convert(tmp_path / "elan", tmp_path / "back.csv").timelines == timelines
