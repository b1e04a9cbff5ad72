import re

from support.labels import HEADER, format_two_phases, write_table_dataset, write_text

import phaseline


def test_valid_directory_prints_label_distribution(cli, tmp_path):
    result = cli("check", write_table_dataset(tmp_path, "a", "b"))
    assert result.status == 0
    assert re.search(r"Access +█{16} +40.0% +0:08 +2\n +Closure +█{24} +60.0% +0:12 +2", result.out)


def test_excluded_case_gives_exit_status_1(cli, tmp_path):
    write_text(write_table_dataset(tmp_path, "a", "b") / "more.csv", HEADER + format_two_phases("c"))
    result = cli("check", tmp_path)
    assert result.status == 1 and "more.csv: labels case c" in result.out


def test_every_error_is_listed_at_once(cli, tmp_path):
    write_text(write_table_dataset(tmp_path, "a", "b") / "one.csv", HEADER + "a,step,x,0,6\na,step,y,3,9\n")
    write_text(tmp_path / "two.csv", HEADER + "b,step,x,soon,6\n")
    result = cli("check", tmp_path)
    assert result.status == 2
    assert "one.csv: row 3" in result.out and "two.csv: row 2" in result.out


def test_missing_or_empty_directory_gives_a_one_line_error(cli, tmp_path):
    for directory in (tmp_path, tmp_path / "absent"):
        result = cli("check", directory)
        assert (result.status, result.err.count("\n")) == (2, 1) and str(directory) in result.err


def test_python_call_returns_findings_without_raising(tmp_path):
    write_text(write_table_dataset(tmp_path, "a", "b") / "more.csv", HEADER + format_two_phases("c"))
    report = phaseline.check(str(tmp_path))
    assert (len(report.cases), report.errors, report.left_out) == (3, [], ["c"])
    write_text(tmp_path / "bad.csv", HEADER + "b,step,x,soon,6\n")
    (error,) = phaseline.check(tmp_path).errors
    assert "bad.csv: row 2" in error


def test_case_labelled_only_in_missing_time_is_unlabelled(cli, tmp_path):
    write_text(
        write_table_dataset(tmp_path, "a") / "labels.csv",
        HEADER + format_two_phases("a") + "a,status,missing,0,10\n",
    )
    result = cli("check", tmp_path)
    assert result.status == 2 and "no case has both labels and a readable source" in result.out


def test_procedure_option_normalizes_label_spelling(cli, tmp_path):
    data = write_table_dataset(tmp_path / "data", "a", "b")
    procedure_path = write_text(
        tmp_path / "mine.toml", '[[levels]]\nname = "phase"\nlabels = ["access", "closure"]'
    )
    assert "is read as 'access'" in cli("check", data, "--procedure", procedure_path).out
    for arguments in (["evaluate", data / "labels.csv", data], ["report", data, "--out", tmp_path / "out"]):
        assert cli(*arguments, "--procedure", procedure_path).status == 0
    result = cli("check", data, "--procedure", "cholec80")
    assert (result.status, "'Access' is no phase of the procedure" in result.out) == (2, True)
