import json

import numpy as np
import pytest
from support.scores import parse_timeline

from phaseline import PhaselineError
from phaseline.evaluation.evaluate import evaluate
from phaseline.formats import format_timeline_csv

TRUTH = [
    parse_timeline("a", phase="AABB", step="xxyz"),
    parse_timeline("b", phase="AAAB", step="xyyz"),
    parse_timeline("c", phase="AB"),
]


@pytest.fixture
def run_evaluate(cli, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/labels.csv").write_text(format_timeline_csv(TRUTH))

    def evaluate_against_truth(predicted, *options):
        (tmp_path / "predicted.csv").write_text(format_timeline_csv(predicted))
        return cli("evaluate", tmp_path / "predicted.csv", tmp_path / "data", *options)

    return evaluate_against_truth


def test_a_subset_is_scored_and_the_rest_named(run_evaluate):
    predicted = [
        parse_timeline("a", phase="ABBB", step="xxyz"),
        parse_timeline("b", phase="AA??", step="xy??"),
    ]
    status, out, _ = run_evaluate(predicted, "--cases")
    assert status == 0
    assert ["Accuracy", "62.5", "50.0", "to", "75.0", "62.5"] in [line.split() for line in out.splitlines()]
    assert "1 case without a prediction: c" in out
    assert "25.0% of labelled time has no prediction and counts as wrong: 2.0 s missing" in out
    assert "Joint accuracy over levels: 62.5" in out
    assert "Convention 'truth'" in out
    report = json.loads(run_evaluate(predicted, "--json", "--tolerance", 1).out)
    assert report["levels"]["phase"]["cases"]["a"]["accuracy"] == 100
    assert report["without_prediction"] == ["c"]


def test_a_level_that_was_not_predicted_is_named(run_evaluate):
    assert "1 level that only one side has: step" in run_evaluate([parse_timeline("a", phase="AABB")]).out


def test_procedure_in_the_truth_directory_is_used(run_evaluate, tmp_path):
    (tmp_path / "data/procedure.toml").write_text('[[levels]]\nname = "phase"\nlabels = ["A", "B", "C", "D"]')
    report = json.loads(
        run_evaluate([parse_timeline("a", phase="AABB")], "--json", "--convention", "all").out
    )
    assert report["levels"]["phase"]["mean"]["jaccard"] == 50


@pytest.mark.parametrize(
    ("predicted", "cause"),
    [
        (parse_timeline("other", phase="AB"), "no case matches; it has other, but"),
        (parse_timeline("a", gesture="AB"), "no level matches; it has gesture, but"),
        (parse_timeline("a", phase="0011"), "no phase label matches; it has 0, 1, but"),
        (parse_timeline("a", phase="AAbb"), "the phase label 'b' is spelt 'B' in"),
    ],
)
def test_unmatched_names_give_a_one_line_error(run_evaluate, predicted, cause):
    status, out, err = run_evaluate([predicted])
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert f"predicted.csv: {cause}" in err


def test_python_takes_timelines_in_any_container():
    for predicted in (TRUTH[0], [TRUTH[0]], {"a": TRUTH[0]}):
        assert evaluate(predicted, TRUTH).summary("step")["edit"] == 100


def test_prediction_duration_determines_the_ground_truth_time_unit(tmp_path):
    (truth := tmp_path / "a.csv").write_text("phase,start,end\nA,0,2000\nB,2000,4000\n")
    predicted = parse_timeline("a", phase="ABBB")
    predicted.duration = 4.0
    assert evaluate(predicted, truth).summary("phase")["accuracy"] == 75


def test_mismatched_procedure_is_named_in_the_error(run_evaluate):
    assert "but the procedure has Preparation" in run_evaluate(TRUTH[2:], "--procedure", "cholec80").err


def test_swapped_arguments_give_a_warning(cli, tmp_path):
    (truth := tmp_path / "truth.csv").write_text(format_timeline_csv(TRUTH))
    (prediction := tmp_path / "guess.csv").write_text(
        "case,level,label,start,end,confidence\nc,phase,A,0,2,0.9\n"
    )
    assert "the prediction goes first" in cli("evaluate", truth, prediction).err
    assert cli("evaluate", prediction, truth).err == ""


def test_training_cases_are_named_in_text_json_and_python(cli, tmp_path):
    (truth := tmp_path / "truth.csv").write_text(format_timeline_csv(TRUTH))
    (directory := tmp_path / "predicted").mkdir()
    predicted = [
        parse_timeline("a", phase="AABB"),
        parse_timeline("b", phase="AABB"),
        parse_timeline("c", phase="AA"),
    ]
    for timeline, in_training in zip(predicted, (True, False, None), strict=True):
        timeline.in_training = in_training
        details = {"format": "phaseline-prediction", "case": timeline.case, "duration": timeline.end}
        (directory / f"{timeline.case}.json").write_text(json.dumps(details | {"in_training": in_training}))
        (directory / f"{timeline.case}.csv").write_text(format_timeline_csv([timeline]))
    text = cli("evaluate", directory, truth, "--cases").out
    assert "trained on 1 of the 3 scored cases" in text and "a (trained on)" in text
    assert "Accuracy on the other 2 cases: phase 62.5" in text
    assert "do not say whether the model was trained on 1 case." in text
    scores = json.loads(cli("evaluate", directory, truth, "--json").out)
    assert (scores["training_cases"], scores["training_unknown"]) == (["a"], ["c"])
    assert evaluate(directory / "a.csv", truth).training_cases == ["a"]
    assert evaluate(predicted, TRUTH).exclude_training_cases().cases == ("b", "c")


def test_labels_and_levels_of_one_side_are_named(run_evaluate):
    predicted = [parse_timeline("a", phase="AAZZ", tool="hhhh")]
    text = run_evaluate(predicted).out
    assert "1 label only in the prediction: Z. 1 label only in the truth: B." in text
    assert "step (truth only), tool (prediction only)" in text
    scores = json.loads(run_evaluate(predicted, "--json").out)
    assert scores["levels"]["phase"]["unmatched_labels"] == {"predicted": ["Z"], "truth": ["B"]}
    assert scores["unmatched_levels"] == {"predicted": ["tool"], "truth": ["step"]}


@pytest.mark.parametrize("predicted", [np.zeros((3, 2)), None, 7, ["a.csv"], {"a": 1}])
def test_an_argument_of_another_type_is_refused(predicted):
    with pytest.raises(PhaselineError, match="the prediction must be a path, a Timeline"):
        evaluate(predicted, TRUTH)
