"""The report's statistics, read from its CSV files."""

import json
import random
from datetime import date

import numpy as np
import pytest
from support.cohorts import TYPICAL_SEGMENTS, build_label_rows, read_report_table, write_cohort
from support.exports import write_labels

from phaseline import PhaselineError, write_report
from phaseline.report.cohort.dates import DateError, read_dates

ACCESS, DISSECT, CLIP, CLOSE = TYPICAL_SEGMENTS


@pytest.fixture
def data_directory(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def report_outlier(data_directory, output_directory):
    """Return a function that reports on a cohort with the case "odd", and returns its rows by label."""

    def write_and_read(parts, **options):
        write_report(write_cohort(data_directory, parts), output_directory, **options)
        return {row["label"]: row for row in read_report_table(output_directory, "durations", case="odd")}

    return write_and_read


def test_a_case_is_compared_with_the_median_and_range(report_outlier):
    rows = report_outlier([ACCESS, ("Dissect", 900), CLIP, CLOSE])
    values = [rows["Dissect"][name] for name in ("seconds", "cohort_min", "cohort_median", "cohort_max")]
    assert list(map(float, values)) == [900, 310, 335, 900]
    assert [row["outlier"] for row in rows.values()] == ["", "long", "", ""]


@pytest.mark.parametrize("status", ["missing", "unrecognised"])
def test_unseen_time_is_neither_duration_nor_idle(report_outlier, output_directory, status):
    rows = report_outlier(
        [ACCESS, (None, 30), ("Dissect", 100), (status, 50), ("Dissect", 100), (None, 5), CLIP, CLOSE]
    )
    [summary] = read_report_table(output_directory, "summary", case="odd")
    assert [float(summary[name]) for name in ("operating_time", "idle_phase", status)] == [635, 35, 50]
    assert [rows["Dissect"][name] for name in ("seconds", "times", "partial")] == ["200.0", "1", "yes"]
    assert float(rows["Dissect"]["cohort_min"]) == 310  # A partial duration is excluded from the range.


@pytest.mark.parametrize("idle", ["s0_null_step", "Stationary idle", "Not a phase"])
def test_a_label_that_means_idle_is_idle_time_and_no_step(report_outlier, output_directory, idle):
    rows = report_outlier([ACCESS, ("Dissect", 100), (idle, 40), ("Dissect", 200), CLIP, CLOSE])
    assert float(read_report_table(output_directory, "summary", case="odd")[0]["idle_phase"]) == 40
    assert rows["Dissect"]["repeated"] == "no"
    assert len(read_report_table(output_directory, "transitions")) == 3


@pytest.mark.parametrize(
    ("parts", "label", "presence"),
    [
        ([ACCESS, DISSECT, CLOSE], "Clip", "skipped"),
        ([ACCESS, DISSECT, (None, 200), CLOSE], "Clip", "skipped"),
        ([ACCESS, DISSECT, ("missing", 2), CLOSE], "Clip", "skipped"),
        ([ACCESS, DISSECT, ("missing", 90), CLOSE], "Clip", "unknown"),
        ([ACCESS, ("unrecognised", 90), DISSECT, CLOSE], "Clip", "unknown"),
        ([DISSECT, CLIP, CLOSE], "Access", "unknown"),
        ([ACCESS, DISSECT, CLIP], "Close", "unknown"),
    ],
)
def test_a_label_is_skipped_only_if_no_unobserved_time_could_contain_it(
    report_outlier, parts, label, presence
):
    assert report_outlier(parts)[label]["presence"] == presence


@pytest.mark.parametrize(("excerpt", "presence"), [(True, "unknown"), (False, "skipped")])
def test_the_excerpt_flag_is_read_from_prediction_metadata(
    data_directory, output_directory, tmp_path, excerpt, presence
):
    write_labels(tmp_path / "p/odd.csv", *((*row, 0.9) for row in build_label_rows("odd", [ACCESS, CLIP])))
    metadata = {"format": "phaseline-prediction", "case": "odd", "duration": 200, "excerpt": excerpt}
    (tmp_path / "p/odd.json").write_text(json.dumps(metadata))
    write_report([write_cohort(data_directory), tmp_path / "p"], output_directory)
    rows = read_report_table(output_directory, "durations", case="odd", origin="predicted")
    assert [row["presence"] for row in rows] == ["present", "present", presence, presence]
    assert read_report_table(output_directory, "cohort", label="(operating time)")[0]["timed_cases"] == str(
        6 - excerpt
    )


def test_a_rare_label_is_not_called_skipped(report_outlier, output_directory):
    report_outlier([ACCESS, DISSECT, ("Repair", 50), CLIP, CLOSE])
    assert (
        read_report_table(output_directory, "durations", case="op1", label="Repair")[0]["presence"]
        == "absent"
    )


def test_repeats_and_the_one_label_that_moved_are_named(report_outlier, output_directory):
    rows = report_outlier([ACCESS, CLOSE, DISSECT, CLIP, DISSECT])
    assert [label for label, row in rows.items() if row["repeated"] == "yes"] == ["Dissect"]
    moved = {label: row["out_of_order"] for label, row in rows.items() if row["out_of_order"]}
    assert moved == {"Close": "Began before Dissect; after it in 5 of 5 other cases"}
    assert not any(
        row["out_of_order"] for row in read_report_table(output_directory, "durations", case="op1")
    )


def test_no_transition_is_counted_across_a_hole(report_outlier, output_directory):
    report_outlier([ACCESS, DISSECT, ("missing", 100), CLOSE])
    transitions = {
        (row["from"], row["to"]): row["present"] for row in read_report_table(output_directory, "transitions")
    }
    assert transitions == {("Access", "Dissect"): "6", ("Dissect", "Clip"): "5", ("Clip", "Close"): "5"}


def test_a_procedure_gives_critical_labels_and_rules(data_directory, output_directory):
    write_labels(data_directory / "labels.csv", *build_label_rows("odd", [CLIP, ACCESS]))
    (data_directory / "procedure.toml").write_text(
        '[[levels]]\nname = "phase"\nlabels = ["Access", "Clip"]\ncritical = ["Clip"]\n'
        '[[levels.order]]\nlabel = "Access"\nnot_after = ["Clip"]\n'
    )
    write_report(data_directory, output_directory)
    clip, access = read_report_table(output_directory, "durations")
    assert (clip["critical"], access["critical"]) == ("yes", "no")
    assert access["out_of_order"] == "Began after Clip, against the procedure's rule"


def test_predictions_keep_the_models_colours(tmp_path, output_directory):
    write_labels(tmp_path / "p/op.csv", *((*row, 0.9) for row in build_label_rows("op", [ACCESS, CLIP])))
    procedure = {"levels": [{"name": "phase", "labels": ["Dissect", "Clip"]}]}
    metadata = {"format": "phaseline-prediction", "case": "op", "duration": 200, "procedure": procedure}
    (tmp_path / "p/op.json").write_text(json.dumps(metadata))
    swatches = write_report(tmp_path / "p", output_directory).cohort.swatches["phase"]
    assert (swatches["Clip"].style, swatches["Access"].style) == ("c1", "c2")


def test_labels_of_a_built_in_procedure_have_its_critical_steps(data_directory, output_directory):
    write_labels(
        data_directory / "labels.csv",
        *build_label_rows("op", [("s2_trocar_placement", 9), ("s8_vertical_stapling", 9)], "step"),
    )
    write_report(data_directory, output_directory)
    assert [row["critical"] for row in read_report_table(output_directory, "durations")] == ["no", "yes"]


def test_metadata_and_corrections_come_from_another_directory(data_directory, output_directory, tmp_path):
    write_cohort(data_directory, case_count=4)
    write_labels(tmp_path / "other/corrections/reviewed/op4.csv", *build_label_rows("op4", [ACCESS, CLOSE]))
    (tmp_path / "other/cases.csv").write_text(
        "Case;Hospital;Pat ID;Date of surgery\n"
        "op1.mp4;North;p1;03.04.2024\nOP2;north ;p1;25.04.2024\nop3;South;p2;\nop4;South;p2;1.5.2024\n"
    )
    write_report(data_directory, output_directory, data=tmp_path / "other")
    clips = read_report_table(output_directory, "groups", column="hospital", label="Clip")
    assert [(r["group"].lower(), r["present"], r["cases"]) for r in clips] == [
        ("north", "2", "2"),
        ("south", "1", "2"),
    ]
    assert [row["origin"] for row in read_report_table(output_directory, "summary")] == ["labelled"] * 3 + [
        "reviewed"
    ]
    days = [row["date"] for row in read_report_table(output_directory, "trend", label="(operating time)")]
    assert days == ["2024-04", "2024-04", "2024-05"]
    assert not any(
        "p1" in path.read_text().replace("op1", "") for path in (output_directory / "tables").glob("*.csv")
    )


def test_many_numeric_values_are_binned_into_quartiles(data_directory, output_directory):
    write_cohort(data_directory, case_count=17)
    (data_directory / "cases.csv").write_text(
        "case,BMI\n" + "".join(f"op{n},{30 + n}\n" for n in range(1, 17))
    )
    write_report(data_directory, output_directory, by="bmi")
    groups = [row["group"] for row in read_report_table(output_directory, "groups", label="Clip")]
    assert groups == ["31 to 34", "35 to 38", "39 to 42", "43 to 46", "(not given)"]
    with pytest.raises(PhaselineError, match="has no column 'age'; it has case, bmi"):
        write_report(data_directory, output_directory, by="age")


@pytest.mark.parametrize(
    ("cells", "others"),
    [
        (["2024-03-05", "2024/03/05 14:30", "20240305", "2024-03-05T08:00:00+01:00", "45356"], ["", "n/a"]),
        (["5 March 2024", "05-Mar-24", "Mar 5, 2024", "Tuesday, 5th of March 2024"], []),
        (["05/03/2024"], ["25/3/2024"]),
        (["3/5/24"], ["3/25/24"]),
        (["5.3.2024"], ["13. 3. 2024"]),
    ],
)
def test_common_date_formats_are_parsed(cells, others):
    dates = read_dates(cells + others)
    assert {dates[cell] for cell in cells} == {date(2024, 3, 5)}


@pytest.mark.parametrize(
    "cells",
    [
        ["05/03/2024", "06/04/2024"],
        ["05/03/2024", "25/03/2024", "03/26/2024"],
        ["05/03/2024", "25.03.2024"],
        ["05/03/24"],
        ["31/02/2024"],
        ["5 March"],
        ["soon"],
    ],
)
def test_ambiguous_or_invalid_dates_raise(cells):
    with pytest.raises(DateError, match=cells[0]):
        read_dates(cells)


@pytest.mark.parametrize("seed", range(5))
def test_agreement_equals_a_count_of_seconds(data_directory, output_directory, seed):
    rng, seconds = random.Random(seed), []
    for name in "abc":
        middle = [(rng.choice(["X", "Y", "Z", None]), rng.randint(1, 9)) for _ in range(12)]
        parts = [("X", 5), (None, 2), *middle, ("Z", 5)]
        write_labels(data_directory / f"{name}.csv", *build_label_rows("op", parts))
        seconds.append([label or "" for label, length in parts for _ in range(length)])
    write_report(data_directory, output_directory)
    [row] = read_report_table(output_directory, "agreement", first="a", second="c")
    first, second = np.array(list(zip(seconds[0], seconds[2], strict=False))).T
    agreement = (first == second).mean()
    chance_agreement = sum(
        (first == label).mean() * (second == label).mean() for label in ("X", "Y", "Z", "")
    )
    labels_by_second = [
        [annotation[n] for annotation in seconds if n < len(annotation)]
        for n in range(max(map(len, seconds)))
    ]
    unanimous = np.mean([len(set(labels)) == 1 for labels in labels_by_second if len(labels) > 1])
    actual = [float(row[name]) for name in ("shared_seconds", "agreement", "kappa", "all_agree")]
    assert actual == pytest.approx(
        [len(first), agreement, (agreement - chance_agreement) / (1 - chance_agreement), unanimous], abs=6e-4
    )
    assert len(read_report_table(output_directory, "summary")) == 1


def test_annotators_may_use_separate_directories_and_spellings(output_directory, tmp_path):
    write_labels(tmp_path / "ann/op.csv", *build_label_rows("op", [("Clip", 10), ("Close", 10)]))
    write_labels(tmp_path / "bob/op.csv", *build_label_rows("OP", [("clip", 15), ("close", 5)]))
    write_report([tmp_path / "ann", tmp_path / "bob"], output_directory)
    assert [
        (row["first"], row["second"], row["agreement"])
        for row in read_report_table(output_directory, "agreement")
    ] == [("ann", "bob", "0.75")]


def test_an_invalid_file_among_annotations_raises(data_directory, output_directory):
    write_labels(data_directory / "a.csv", *build_label_rows("op", [ACCESS, CLIP]))
    write_labels(data_directory / "b.csv", *build_label_rows("op", [CLIP, ACCESS]))
    write_labels(data_directory / "c.csv", ("op", "phase", "Clip", 0, 50), ("op", "phase", "Access", 20, 90))
    with pytest.raises(PhaselineError, match=r"c\.csv.*overlaps"):
        write_report(data_directory, output_directory)


@pytest.mark.parametrize("direction", [1, -1], ids=["starts_late", "ends_early"])
def test_a_truncated_recording_is_partial_and_hides_what_may_be_cut_off(
    data_directory, output_directory, direction
):
    """Test lies on either side of Clip, so only a recording that is whole can be said to skip it."""
    test, wash = ("Test", 40), ("Wash", 30)
    cases = {
        f"op{n}": [ACCESS, DISSECT, *([test, CLIP] if n < 2 else [CLIP, test]), wash, CLOSE] for n in range(7)
    }
    cases |= {"cut": [("Clip", 20), CLOSE], "whole": [ACCESS, DISSECT, CLIP, wash, CLOSE]}
    write_labels(
        data_directory / "labels.csv",
        *(row for case in cases for row in build_label_rows(case, cases[case][::direction])),
    )
    write_report(data_directory, output_directory)
    rows = {row["label"]: row for row in read_report_table(output_directory, "durations", case="cut")}
    assert [rows[label]["presence"] for label in ("Access", "Test", "Wash")] == [
        "unknown",
        "unknown",
        "skipped",
    ]
    assert (rows["Clip"]["partial"], rows["Close"]["partial"], rows["Clip"]["cohort_min"]) == (
        "yes",
        "no",
        "100.0",
    )
    assert (
        read_report_table(output_directory, "durations", case="whole", label="Test")[0]["presence"]
        == "skipped"
    )
    [summary] = read_report_table(output_directory, "summary", partial="yes")
    assert summary["case"] == "cut"
    assert [summary["starts_late"], summary["ends_early"]][::direction] == ["yes", "no"]
    assert read_report_table(output_directory, "cohort", label="(operating time)")[0]["min"] == "730.0"


@pytest.mark.parametrize(
    ("cell", "excerpt", "partial", "presence"),
    [
        ("partial", "yes", "yes", "unknown"),
        ("?", "no", "yes", "unknown"),
        ("n/a", "no", "yes", "unknown"),
        ("no", "no", "no", "skipped"),
    ],
)
def test_an_excerpt_cell_is_yes_no_or_unknown(
    report_outlier, data_directory, output_directory, cell, excerpt, partial, presence
):
    data_directory.mkdir()
    (data_directory / "cases.csv").write_text(f"case,excerpt\nodd,{cell}\n")
    assert report_outlier([DISSECT, CLIP, CLOSE])["Access"]["presence"] == presence
    assert read_report_table(output_directory, "summary", case="odd", excerpt=excerpt, partial=partial)


def test_time_in_a_named_phase_is_not_idle(data_directory, output_directory):
    phases = build_label_rows("op", [ACCESS, ("Repair", 300), (None, 20), CLOSE])
    steps = build_label_rows("op", [("Ports", 100), ("Null step", 320), ("Suture", 200)], "step")
    write_labels(data_directory / "labels.csv", *phases, *steps)
    write_and_read = write_report(data_directory, output_directory)
    assert [
        float(read_report_table(output_directory, "summary")[0][name]) for name in ("idle_time", "idle_step")
    ] == [
        20,
        320,
    ]
    assert "<dt>Idle time</dt><dd>0:20</dd>" in write_and_read.cases["op"].read_text()


@pytest.mark.parametrize("seed", range(3))
def test_labels_out_of_order_explain_every_reversed_pair(data_directory, output_directory, seed):
    generator, labels = random.Random(seed), [f"L{index}" for index in range(12)]
    shuffled = generator.sample(labels, len(labels))
    orders = {f"op{index}": labels for index in range(5)} | {"odd": shuffled}
    write_labels(
        data_directory / "labels.csv",
        *(r for c in orders for r in build_label_rows(c, [(n, 10) for n in orders[c]])),
    )
    write_report(data_directory, output_directory)
    remaining = [
        row["label"] for row in read_report_table(output_directory, "durations", case="odd", out_of_order="")
    ]
    assert len(remaining) > 1 and remaining == [label for label in labels if label in remaining]
