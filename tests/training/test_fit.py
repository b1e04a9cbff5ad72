import shutil

import numpy as np
import pytest
from support.clips import create_motion_case
from support.spine import (
    LINEAR_RECIPE,
    TINY_ENCODER,
    evaluate_accuracy,
    predict_cases,
    simulate_noisy_case,
    write_table,
    write_table_dataset,
)

import phaseline
from phaseline import Segment, Timeline
from phaseline.formats import format_timeline_csv

FAST_RECIPE = "default:epochs=15"


def test_default_recipe_logs_its_plan_and_beats_a_framewise_baseline(tables, cli, tmp_path):
    result = cli("train", tables / "training", "--out", tmp_path / "model", "--recipe", FAST_RECIPE)
    assert result.status == 0
    for topic in ("Rate:", "Centring:", "Temporal model:", "Decoder:"):
        assert topic in result.err
    cases = [f"case1-{index}" for index in range(3)]
    baseline = phaseline.train(tables / "training", recipe="default:temporal=linear,decoder=argmax")
    models = (phaseline.load(tmp_path / "model"), baseline)
    default, framewise = (
        evaluate_accuracy(predict_cases(model, tables / "unseen", cases), tables / "unseen")
        for model in models
    )
    assert default > 94 > framewise + 10


@pytest.mark.parametrize(
    "transform", [lambda rows: np.eye(4)[rows.argmax(1)], lambda rows: rows], ids=["votes", "logits"]
)
def test_precomputed_scores_are_smoothed(tmp_path, transform):
    write_table_dataset(tmp_path / "training", 4, columns="ABCD", transform=transform)
    truth = write_table_dataset(tmp_path / "unseen", 2, seed=1, columns="ABCD", transform=transform)
    raw, smoothed = (
        phaseline.evaluate(
            predict_cases(phaseline.train(tmp_path / "training", recipe=recipe), tmp_path / "unseen", truth),
            truth,
        )
        for recipe in ("pkf:decoder=argmax", FAST_RECIPE)
    )
    assert 50 < raw.summary("phase")["accuracy"] < 80
    assert smoothed.summary("phase")["accuracy"] > 93
    assert smoothed.summary("phase")["edit"] == 100


def test_cases_that_differ_by_an_offset_are_centred(tmp_path):
    rng = np.random.default_rng(0)
    for name, seed in (("training", 0), ("unseen", 1)):
        truth = write_table_dataset(
            tmp_path / name, 6, seed, transform=lambda rows: rows + rng.normal(0, 3, 4)
        )
    centred, baseline = (
        phaseline.train(tmp_path / "training", recipe=f"default:temporal=linear,centre={centre}")
        for centre in ("auto", 0)
    )
    assert "Centring: 100%" in centred.card
    scores = [
        evaluate_accuracy(predict_cases(model, tmp_path / "unseen", truth), truth)
        for model in (centred, baseline)
    ]
    assert scores[0] > 93 > scores[1] + 5


def test_clips_of_one_label_each_are_not_centred(tmp_path):
    truth = {}
    for seed, label in enumerate("ABCD"):
        truth |= write_table_dataset(tmp_path, 4, seed, order=label)
    (tmp_path / "labels.csv").write_text(format_timeline_csv(truth.values()))
    model = phaseline.train(tmp_path, recipe="default:temporal=linear")
    assert "Centring: 100%" not in model.card
    unseen = write_table_dataset(tmp_path / "unseen", 3, 9, order="C")
    assert evaluate_accuracy(predict_cases(model, tmp_path / "unseen", unseen), unseen) == 100


def test_the_test_split_does_not_affect_the_model(tables, tmp_path):
    data = shutil.copytree(tables / "training", tmp_path / "data")
    other = write_table_dataset(tmp_path / "other", 1, seed=5, order="DCBA")
    shutil.copy(tmp_path / "other/case5-0.csv", data)
    (data / "more.csv").write_text(format_timeline_csv(other.values()))
    (data / "cases.csv").write_text("case,split\ncase5-0,test\n")
    (actual,) = phaseline.train(data, recipe="default:temporal=linear").bundle.pipelines
    (expected,) = phaseline.load(tables / "model").bundle.pipelines
    assert actual.config.model_dump() == expected.config.model_dump()
    assert actual.temporal.tensors.digest == expected.temporal.tensors.digest


@pytest.mark.parametrize("names", [["case0-1", "CASE0-0", "case0-1"], np.array(["case0-0", "case0-1"])])
def test_a_subset_of_cases_equals_a_directory_with_only_those_cases(tmp_path, names):
    write_table_dataset(tmp_path / "subset", 2)
    write_table_dataset(tmp_path / "full", 4)
    (tmp_path / "full/case0-3.csv").write_text("not a table")
    actual = phaseline.train(tmp_path / "full", cases=names, recipe="default:temporal=linear")
    expected = phaseline.train(tmp_path / "subset", recipe="default:temporal=linear")
    assert "on 2 cases" in actual.card
    assert (
        actual.bundle.pipelines[0].temporal.tensors.digest
        == expected.bundle.pipelines[0].temporal.tensors.digest
    )


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["case0-0", "typo"], "has no case 'typo'"),
        (["case0-0", "case0-3"], "must not have split=test; got case0-3"),
        (["case0-0", "case0-2"], "no patient in common with split=test; got case0-2"),
        ([], "at least one case"),
        ([1], "cases must be case names; got int 1"),
    ],
)
def test_invalid_case_subsets_are_rejected(tmp_path, names, message):
    write_table_dataset(tmp_path, 4)
    (tmp_path / "cases.csv").write_text("case,split,patient\ncase0-2,train,p\ncase0-3,test,p\n")
    with pytest.raises(phaseline.PhaselineError, match=message):
        phaseline.train(tmp_path, cases=names)


def test_a_tcn_replica_is_independent_of_its_validation_labels():
    from phaseline.core.grid import TimeGrid
    from phaseline.core.procedure import Level
    from phaseline.core.recipe import load_recipe
    from phaseline.training.cross_validation import CrossValidationData, FoldRunner
    from phaseline.training.examples import Example
    from phaseline.training.sequence import fit_network

    rng = np.random.default_rng(0)
    rows, classes = rng.normal(size=(3, 40, 2)).astype("f4"), np.arange(40) // 20
    settings = load_recipe("default:epochs=3,vary=false").temporal

    def train_and_score(first_targets):
        examples = [
            Example(case_rows, {"phase": truth}, TimeGrid(1, 40), np.ones(40, bool))
            for case_rows, truth in zip(rows, (first_targets, classes, classes), strict=True)
        ]
        levels, targets = [Level(name="phase", labels=("A", "B"))], [example.targets for example in examples]
        data = CrossValidationData(targets, [[0], [1], [2]], levels, 1, False, examples, settings)
        model = fit_network(data, "tcn", (0, 2))
        return [FoldRunner({model: 1.0}, fold, [2])(rows[0], np.zeros(1))[0] for fold in (0, 1)]

    original, flipped = train_and_score(classes), train_and_score(1 - classes)
    assert np.array_equal(original[0], flipped[0])
    assert not np.allclose(original[1], flipped[1])


def test_gaps_and_overlays_are_learnt_and_predicted(tmp_path):
    rng, truth = np.random.default_rng(0), {}
    for name in (f"case{index}" for index in range(5)):
        segments, rows = simulate_noisy_case(rng, ["A", None, "B", "C"], 0.3, labels="ABC")
        start = int(rng.integers(10, 90))
        smoke = (np.arange(len(rows)) - start) // 25 == 0
        write_table(tmp_path / f"{name}.csv", np.column_stack([rows, smoke]), "wxyz")
        truth[name] = Timeline(name, {"phase": segments, "smoke": [Segment("smoke", start, start + 25)]})
    (tmp_path / "labels.csv").write_text(format_timeline_csv(truth.values()))
    (tmp_path / "cases.csv").write_text("case,split\ncase4,test\n")
    timeline = phaseline.train(tmp_path, recipe="default:temporal=linear").predict(tmp_path / "case4.csv")
    for level, segments in truth["case4"].items():
        assert [s.label for s in timeline[level]] == [s.label for s in segments]
        assert [s.duration for s in timeline[level]] == pytest.approx([s.duration for s in segments], abs=5)


def test_a_single_case_trains_a_model_marked_as_untested(tmp_path):
    truth = write_table_dataset(tmp_path, 1)
    model = phaseline.train(tmp_path)
    assert "untested" in model.card
    assert "It looks at the whole recording." in model.card
    assert evaluate_accuracy(predict_cases(model, tmp_path, truth), truth) > 90


def test_a_label_that_only_motion_shows_is_learnt(tmp_path):
    orders = [
        ["up", "down", "up"],
        ["down", "up", "down"],
        ["up", "down"],
        ["down", "up"],
        ["down", "up", "down", "up"],
    ]
    cases = [create_motion_case(tmp_path, f"case{index}", order) for index, order in enumerate(orders)]
    (tmp_path / "labels.csv").write_text(format_timeline_csv(case.labels for case in cases[:-1]))
    model = phaseline.train(tmp_path, recipe=f"default:{TINY_ENCODER},epochs=15,position=false", rate=5)
    assert evaluate_accuracy([model.predict(tmp_path / "case4.mp4")], [cases[-1].labels], "motion") > 90


def test_causal_predictions_are_unchanged_by_truncation(tables, tmp_path):
    model = phaseline.train(tables / "training", recipe=FAST_RECIPE, live=True)
    values = np.loadtxt(tables / "unseen/case1-0.csv", delimiter=",", skiprows=1)[:, 1:]
    full, truncated = (
        model.predict(write_table(tmp_path / "case.csv", case_rows, "wxyz"))
        for case_rows in (values, values[:100])
    )
    assert len(truncated["phase"]) > 1
    assert [(s.label, s.start) for s in truncated["phase"]] == [
        (s.label, s.start) for s in full["phase"] if s.start < 100
    ]


def test_invalid_training_input_gives_a_one_line_error(operations, cli, tmp_path):
    data = shutil.copytree(operations / "training", tmp_path / "data")

    def run_training(*arguments):
        return cli("train", data, "--out", tmp_path / "model", "--recipe", LINEAR_RECIPE, *arguments)

    assert "no model of this name" in run_training("--encoder", "resnet-nothing").err
    assert run_training("--rate", "-1").status == 2
    assert "is the data directory" in cli("train", data, "--out", data).err
    (data / "op0.mp4").write_text("not a video")
    (data / "op1.mp4").unlink()
    result = run_training()
    assert result.status == 1
    assert "op0.mp4" in result.err
    assert "op1" in result.err
    assert "on 2 cases" in phaseline.load(tmp_path / "model").card
    with (data / "labels.csv").open("a") as labels:
        labels.write("op2,phase,Closure,500,600\n")
    result = run_training()
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "op2" in result.err


def test_procedure_sets_label_spelling_and_output_may_be_a_data_subdirectory(tables, tmp_path):
    data = shutil.copytree(tables / "training", tmp_path / "data")
    (data / "labels.csv").write_text((data / "labels.csv").read_text().replace(",A,", ",a,", 3))
    (tmp_path / "custom.toml").write_text(
        'name = "custom"\n[[levels]]\nname = "phase"\nlabels = ["a", "b", "c", "d"]\n'
    )
    for _ in range(2):
        model = phaseline.train(
            data, data / "model", recipe="default:temporal=linear", procedure=tmp_path / "custom.toml"
        )
    assert [segment.label for segment in model.predict(tables / "unseen/case1-0.csv")["phase"]] == list(
        "abcd"
    )
