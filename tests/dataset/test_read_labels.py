import pytest
from support.labels import HEADER, format_two_phases, write_text

from phaseline import LabelOptions, PhaselineError, convert, read_labels


def test_file_and_directory_give_the_timelines_that_convert_reads(tmp_path):
    path = write_text(tmp_path / "data/labels.csv", HEADER + format_two_phases("op2", "op10"))
    expected = convert(path, tmp_path / "converted.csv").timelines
    assert list(expected) == ["op2", "op10"]
    assert read_labels(str(path)) == read_labels(path.parent) == expected


def test_options_give_the_unit(tmp_path):
    path = write_text(tmp_path / "op.csv", "phase,start,end\nAccess,0,4000\n")
    assert read_labels(path, options=LabelOptions(unit="ms"))["op"].end == 4


def test_invalid_argument_is_named(tmp_path):
    with pytest.raises(PhaselineError, match=r"absent\.csv"):
        read_labels(tmp_path / "absent.csv")
    with pytest.raises(PhaselineError, match="path"):
        read_labels(None)
    with pytest.raises(PhaselineError, match="options"):
        read_labels(tmp_path, options={"fps": 25})
