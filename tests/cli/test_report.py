from support.cohorts import read_report_table, write_cohort
from support.exports import write_labels


def test_report_inside_the_data_directory_can_be_regenerated(cli, tmp_path):
    out = tmp_path / "report"
    assert "5 labelled" in cli("report", write_cohort(tmp_path), "--out", out).out
    (out / "cases/op5.html").write_text("my notes")
    assert cli("report", write_cohort(tmp_path, case_count=3), "--out", out).status == 0
    assert sorted(path.stem for path in out.glob("cases/*.html")) == ["op1", "op2", "op3", "op5"]


def test_user_files_are_not_overwritten(cli, tmp_path):
    data, out = write_cohort(tmp_path / "data"), tmp_path / "out"
    write_labels(out / "tables/summary.csv", ("my", "own", "table", 0, 1))
    result = cli("report", data, "--out", out)
    assert (result.status, "did not write" in result.err, (out / "index.html").exists()) == (2, True, False)
    assert "is being read" in cli("report", data, "--out", data).err


def test_ambiguous_dates_disable_only_the_trend(cli, tmp_path):
    data, out = write_cohort(tmp_path / "data", case_count=2), tmp_path / "out"
    (tmp_path / "list.csv").write_text("case,date\nop1,03/04/2024\nop2,05/06/2024\n")
    result = cli("report", data, "--data", tmp_path / "list.csv", "--out", out)
    cause = "could be 4 Mar 2024 or 3 Apr 2024"
    page = (out / "index.html").read_text()
    assert (result.status, cause in result.err) == (0, True)
    assert "There is no trend" in page and "2024" not in page
    assert not (out / "tables/trend.csv").exists()


def test_entirely_unrecognised_case_has_no_durations(cli, tmp_path):
    data, out = write_cohort(tmp_path / "data", [("unrecognised", 600)]), tmp_path / "out"
    assert cli("report", data, "--out", out).status == 0
    assert not read_report_table(out, "durations", case="odd")
    assert read_report_table(out, "cohort", label="(operating time)")[0]["timed_cases"] == "5"
    assert "10:00 unrecognised" in (out / "cases/odd.html").read_text()


def test_grouping_by_metadata_of_other_cases_is_rejected(cli, tmp_path):
    data = write_cohort(tmp_path / "data")
    (sheet := tmp_path / "list.csv").write_text("case,surgeon\nanother,A\n")
    result = cli("report", data, "--data", sheet, "--by", "surgeon", "--out", tmp_path / "out")
    assert (result.status, "list.csv has a row for none of these cases" in result.err) == (2, True)
