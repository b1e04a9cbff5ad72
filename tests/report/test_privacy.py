"""What a report publishes of cases.csv, and what `--pseudonymize` replaces."""

import pytest
from support.cohorts import (
    TYPICAL_SEGMENTS,
    build_label_rows,
    find_leaks,
    read_output,
    read_report_table,
    write_cohort,
)
from support.exports import write_labels

from phaseline import PhaselineError, write_report
from phaseline.formats import format_csv


def write_sheet(directory, cases=("op1", "op2", "op3", "op4", "op5", "op6"), **columns):
    rows = zip(cases, *columns.values(), strict=True)
    (directory / "cases.csv").write_text(format_csv([("case", *columns), *rows]), encoding="utf-8")
    return directory


@pytest.fixture
def data_directory(tmp_path):
    return write_cohort(tmp_path / "data", case_count=6)


def test_only_allowlisted_columns_are_published(cli, data_directory, tmp_path):
    titles = ["Kennung", "Remarks", "Next of kin", "Postcode", "Initials", "Sex", "Archive path"]
    columns = {title: [f"qz{index}{'abc'[n // 2]}" for n in range(6)] for index, title in enumerate(titles)}
    write_sheet(data_directory, **columns, Centre=["Oslo", "Lund"] * 3, split=["train"] * 4 + ["test"] * 2)
    result = cli("report", data_directory, "--out", output_directory := tmp_path / "out")
    assert not find_leaks(output_directory, ["qz", "Next of kin", "By split", tmp_path.name])
    assert {row["group"] for row in read_report_table(output_directory, "groups")} == {"Oslo", "Lund"}
    assert all(title.lower() in result.err for title in titles) and "--by" in result.err
    cli("report", data_directory, "--by", "sex", "--out", output_directory)
    assert find_leaks(output_directory, [f"qz{index}" for index in range(len(titles))]) == ["qz5"]


@pytest.mark.parametrize(
    ("column", "cells", "secret"),
    [
        ("site", ["Oslo (moved from ward, pt Quill)"] * 2, "Quill"),
        ("site", ["Mr Quill's leg", "Oslo"], "Quill"),
        ("site", ["/srv/Quill"] * 2, "Quill"),
        ("Hospital", ["QH481"] * 2, "QH481"),
        ("approach", ["open on 3.4.2019"] * 2, "2019"),
        ("surgeon", ["Ek for Ida Quill", "Oslo"], "Quill"),
        ("surgeon", ["Ek took over from Berg for Quimby", "Oslo"], "Quimby"),
    ],
)
def test_free_text_under_a_safe_title_is_withheld(cli, data_directory, tmp_path, column, cells, secret):
    write_sheet(
        data_directory, **{column: [*cells, "Oslo", "Oslo", "Lund", "Lund"]}, patient=["Ida Quill", *"bcdef"]
    )
    result = cli("report", data_directory, "--out", output_directory := tmp_path / "out")
    assert not find_leaks(output_directory, [secret])
    assert {row["group"] for row in read_report_table(output_directory, "groups")} == {
        "Oslo",
        "Lund",
        "(withheld)",
    }
    assert f"of {column.lower()}" in result.err


def test_dates_are_months_unless_the_column_is_named(data_directory, tmp_path):
    write_sheet(data_directory, date=[f"2023-{month:02}-17" for month in (1, 1, 2, 3, 4, 5)])
    write_report(data_directory, output_directory := tmp_path / "out")
    assert not find_leaks(
        output_directory, ["01-17", "17 Jan", "738537"]
    )  # The last is the first date's ordinal.
    assert read_report_table(output_directory, "summary", case="op3")[0]["date"] == "2023-02"
    assert len(read_report_table(output_directory, "trend", label="Clip")) == 6
    write_report(data_directory, output_directory, by="date")
    assert len(find_leaks(output_directory, ["01-17", "17 Jan", "738537"])) == 3


@pytest.fixture
def named_inputs(tmp_path):
    cases = ["Quill_Ida", "Quimby 1962", "Zoë-Quax", "Quorn7", "Quartz"]
    write_labels(
        tmp_path / "Quenneville/labels.csv", *(row for case in cases for row in build_label_rows(case))
    )
    write_labels(tmp_path / "by Quixote.csv", *build_label_rows("Quorn7", TYPICAL_SEGMENTS[:3]))
    surgeons = ["Dr Quaile", "dr quaile", "Ann Quek", "Ann Quek"]
    files = [f"{case}.mp4" for case in cases[:4]]
    columns = {"Surgeon name": surgeons, "assistant": ["Quist"] * 4, "team": ["Quaile A", "Quek B"] * 2}
    write_sheet(tmp_path / "Quenneville", cases[:4], **columns, file=files, date=["2023-01", "2023-05"] * 2)
    return [tmp_path / "Quenneville", tmp_path / "by Quixote.csv"]


NAMES = ["Quill", "Quimby", "Quax", "Quorn", "Quartz", "Quennev", "Quixote", "Quaile", "Quek", "Quist"]


@pytest.mark.parametrize("by", [(), ("Surgeon name", "assistant", "team", "file", "case")])
def test_pseudonymize_leaves_no_name_even_of_an_earlier_run(named_inputs, tmp_path, by):
    write_report(named_inputs, output_directory := tmp_path / "out", by=by)
    assert len(find_leaks(output_directory, NAMES)) >= 9
    earlier_receipts = {
        name for name in read_output(output_directory, True) if name.startswith("cases/.phaseline/")
    }
    report = write_report(
        named_inputs, output_directory, by=by, title="Quaile on Quimby 1962", pseudonymize=True
    )
    assert not find_leaks(output_directory, NAMES)
    assert earlier_receipts.isdisjoint(read_output(output_directory, True))
    pseudonyms = [row["case"] for row in read_report_table(output_directory, "durations", label="Clip")]
    assert pseudonyms == sorted(path.stem for path in report.cases.values())
    assert f"no row for {report.cases['Quartz'].stem}" in report.page.read_text()
    assert (
        len(
            {
                row["group"]
                for row in read_report_table(output_directory, "groups")
                if row["group"].startswith("surgeon-")
            }
        )
        >= 2
    )
    assert len(read_report_table(output_directory, "agreement")) == 1


def test_pseudonyms_are_stable_between_runs(cli, named_inputs, tmp_path):
    for name in "ab":
        assert (
            "pseudonyms.csv" in cli("report", *named_inputs, "--pseudonymize", "--out", tmp_path / name).err
        )
    assert read_output(tmp_path / "a") == read_output(tmp_path / "b")


def test_pseudonymize_refuses_to_leave_an_edited_page(named_inputs, tmp_path):
    report = write_report(named_inputs, output_directory := tmp_path / "out")
    report.cases["Quartz"].write_text("my notes")
    expected = read_output(output_directory)
    with pytest.raises(PhaselineError, match=r"Quartz\.html: .* may hold real names"):
        write_report(named_inputs, output_directory, pseudonymize=True)
    assert read_output(output_directory) == expected
