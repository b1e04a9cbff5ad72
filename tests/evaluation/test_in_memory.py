"""DataFrames, arrays and timelines as the inputs of `evaluate` and `write_report`."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support.cohorts import read_output, read_report_table, write_cohort

from phaseline import LabelOptions, PhaselineError, Segment, Timeline, evaluate, write_report
from phaseline.formats import read_labels

PREDICTED, TRUE = list("AAAAAABBBB"), list("AAAABBBBBB")
TRUTH = Timeline("op", {"step": [Segment("A", 0, 2), Segment("B", 2, 5)]})  # TRUE at 2 fps.
RANGES = {"step": ["A", "B"], "start (s)": [0, 3], "end (s)": [3, 5]}  # PREDICTED at 2 fps.


@pytest.mark.parametrize(
    "convert",
    [
        list,
        np.array,
        pd.Series,
        pd.Categorical,
        lambda labels: {7: labels},
        lambda labels: np.array([ord(label) for label in labels]),
    ],
)
def test_arrays_weigh_each_time_step_equally(convert):
    summary = evaluate(convert(PREDICTED), convert(TRUE)).summary("phase")
    assert (summary["accuracy"], summary["boundary_error"]) == (80, 2)


@pytest.mark.parametrize(
    ("predicted", "keywords"),
    [
        (PREDICTED, {"fps": 2}),
        ({"op": np.array(PREDICTED)}, {"options": LabelOptions(fps=2)}),
        (pd.Series(PREDICTED, index=np.arange(10) / 2), {}),
        (pd.DataFrame(RANGES), {}),
        ({"op": pd.DataFrame(RANGES)}, {}),
        ([pd.DataFrame(RANGES).assign(case="op").set_index("case")], {}),
        (pd.DataFrame({"Frame": range(10), "Step": PREDICTED}), {"fps": 2}),
        (
            pd.DataFrame(
                {
                    "step": ["A", "B"],
                    "start": pd.to_timedelta([0, 3], "s"),
                    "end": pd.to_timedelta([3, 5], "s"),
                }
            ),
            {},
        ),
    ],
)
def test_every_layout_gives_the_same_scores_on_either_side(predicted, keywords):
    for sides in ((predicted, TRUTH), (TRUTH, predicted)):
        evaluation = evaluate(*sides, **keywords)
        summary = evaluation.summary("step")
        assert (evaluation.cases, summary["accuracy"], summary["boundary_error"]) == (("op",), 80, 1)


def test_to_pandas_round_trips():
    levels = {
        "step": [Segment("A", 0, 3, 0.9), Segment("B", 3, 5, 0.8)],
        "status": [Segment("missing", 4, 5)],
    }
    predicted = Timeline("op", levels)
    actual = evaluate(predicted.to_pandas(), TRUTH.to_pandas())
    assert actual.to_dict() == evaluate(predicted, TRUTH).to_dict()
    assert actual.summary("step")["accuracy"] == 60


def test_an_array_takes_the_level_that_has_its_labels():
    truth = Timeline("op", {"phase": [Segment("P", 0, 5)], **TRUTH.get_segments_by_level()})
    assert list(evaluate(PREDICTED, truth, fps=2).levels) == ["step"]


@pytest.mark.parametrize("dtype", [float, "Int64", object])
def test_missing_values_are_gaps(dtype):
    truth = pd.Series([1, 1, None, 2], dtype=dtype)
    assert evaluate([1, 1, None, 2], truth).summary("phase")["accuracy"] == 100
    assert evaluate([1, 1, 1, 2], truth).summary("phase")["accuracy"] == 75


@pytest.mark.parametrize(
    ("predicted", "truth", "keywords", "message"),
    [
        (PREDICTED, TRUE[1:], {}, "has 10 time steps, but the truth has 9"),
        (PREDICTED, TRUTH, {}, "give their rate with fps="),
        (PREDICTED, TRUE, {"fps": 0}, "fps must be above 0"),
        (PREDICTED, TRUE, {"fps": "2"}, "fps must be a number"),
        (PREDICTED, {"a": TRUE, "b": TRUE}, {}, "without a case name"),
        ([0.2, 0.9], [0, 1], {}, "text or integers; got 0.2"),
        ([PREDICTED], [TRUE], {}, "got list of list"),
        (np.eye(3), TRUE, {}, r"shape \(3, 3\)"),
        ([], TRUE, {}, "holds no timeline"),
        (np.array([]), TRUE, {}, "has 0 labels"),
        (pd.Series(["A", "B"], index=[1.0, 0.0]), TRUTH, {}, "must increase"),
        (pd.DataFrame(), TRUTH, {}, "no time and label columns"),
        (pd.DataFrame({"x": [1], "y": [2]}), TRUTH, {}, "no time and label columns"),
        (pd.DataFrame(RANGES).drop(columns="step"), TRUTH, {}, "label column"),
        (pd.DataFrame(RANGES | {"end (s)": [3, 1]}), TRUTH, {}, "line 3.*ends before it starts"),
    ],
)
def test_invalid_input_raises(predicted, truth, keywords, message):
    with pytest.raises(PhaselineError, match=message):
        evaluate(predicted, truth, **keywords)


def test_arrays_do_not_import_pandas_or_scipy():
    code = (
        "import sys, phaseline; phaseline.evaluate({'a': [0, 1], 'b': [1, 1]}, {'a': [0, 1], 'b': [0, 1]})"
        ".to_dict(); print({'pandas', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_report_from_memory_equals_the_report_from_files(tmp_path):
    path = write_cohort(tmp_path / "data") / "labels.csv"
    write_report(path, tmp_path / "expected")
    timelines, data_frame = read_labels(path), pd.read_csv(path)
    by_case = {case: rows.drop(columns="case") for case, rows in data_frame.groupby("case")}
    for index, value in enumerate([timelines, [*timelines.values()], data_frame, by_case]):
        write_report(value, tmp_path / str(index))
        assert read_output(tmp_path / str(index)) == read_output(tmp_path / "expected")


def test_a_repeated_case_gets_agreement_statistics(tmp_path):
    predicted = Timeline("op", {"step": [Segment("A", 0, 3), Segment("B", 3, 5)]}, in_training=True)
    assert list(write_report(TRUTH, tmp_path / "one").cases) == ["op"]
    report = write_report([predicted, TRUTH], tmp_path / "two")
    assert read_report_table(tmp_path / "two", "agreement")[0]["agreement"] == "0.8"
    assert "trained on this case" in report.cases["op"].read_text()


@pytest.mark.parametrize("value", [[], {}, 7, {"op": TRUE}, np.eye(2), [TRUTH, None]])
def test_an_invalid_report_input_raises(tmp_path, value):
    with pytest.raises(PhaselineError, match="timelines"):
        write_report(value, tmp_path / "out")
    assert not (tmp_path / "out").exists()
