import json

import pytest
from support.cohorts import find_leaks, read_report_table
from support.scores import parse_timeline

import phaseline
from phaseline.evaluation import compare as compare_module
from phaseline.formats import format_timeline_csv

UNFILTERED_RECIPE = "pkf:decoder.fit=false," + ",".join(
    f"decoder.{rule}=false" for rule in ("window", "joining", "order", "minimum_time", "incidence")
)


@pytest.fixture
def data_directory(tmp_path):
    """Score tables of three patients with two operations each. A fifth of the rows are wrong."""
    directory = tmp_path / "data"
    directory.mkdir()
    truths = {f"c{n}": "A" * (30 + 5 * n) + "B" * 40 + "C" * (50 - 5 * n) for n in range(6)}
    for case, truth in truths.items():
        predicted = [("ABC".index(label) + (time % 5 == 2)) % 3 for time, label in enumerate(truth)]
        rows = [f"{time},{int(k == 0)},{int(k == 1)},{int(k == 2)}" for time, k in enumerate(predicted)]
        (directory / f"{case}.csv").write_text("\n".join(["time,A,B,C", *rows]))
    (directory / "labels.csv").write_text(
        format_timeline_csv(parse_timeline(case, phase=text) for case, text in truths.items())
    )
    (directory / "cases.csv").write_text("case,patient\n" + "".join(f"c{n},p{n % 3}\n" for n in range(6)))
    return directory


@pytest.fixture
def training_sets(monkeypatch):
    recorded, fit_model = [], compare_module.fit_model

    def record_fit(cases, *arguments):
        recorded.append({case.name for case in cases})
        return fit_model(cases, *arguments)

    monkeypatch.setattr(compare_module, "fit_model", record_fit)
    return recorded


def test_recipes_are_scored_on_held_out_patients(data_directory, training_sets):
    comparison = compare_module.compare(data_directory, [UNFILTERED_RECIPE, "pkf"], group="case")
    assert comparison.folds == [["c0", "c3"], ["c1", "c4"], ["c2", "c5"]]
    assert training_sets == [set(comparison.truth) - set(fold) for fold in comparison.folds for _ in range(2)]
    raw, filtered = (
        evaluation.summary("phase")["accuracy"] for evaluation in comparison.evaluations.values()
    )
    assert raw == pytest.approx(80)
    assert filtered > 97


def test_the_written_timelines_give_the_printed_scores(cli, data_directory, tmp_path):
    status, stdout, _ = cli(
        "compare", data_directory, "--recipe", "pkf", "--folds", 2, "--out", tmp_path / "out"
    )
    assert status == 0
    assert str(tmp_path / "out/index.html") in stdout
    saved = json.loads((tmp_path / "out/results.json").read_text())["recipes"]["pkf"]["levels"]["phase"][
        "mean"
    ]
    recomputed = json.loads(cli("evaluate", tmp_path / "out/timelines/pkf.csv", data_directory, "--json").out)
    assert recomputed["levels"]["phase"]["mean"] == pytest.approx(saved)
    assert f"{saved['accuracy']:.1f}" in stdout


@pytest.mark.parametrize("text", [None, "time,A,B,C\n0,x", "time,A,B,C\n0,1,0,0\n1,1,0,0\n"])
def test_one_missing_corrupt_or_short_source_is_excluded(cli, data_directory, tmp_path, text):
    (data_directory / "c4.csv").unlink()
    if text:
        (data_directory / "c4.csv").write_text(text)
    status, _, stderr = cli(
        "compare", data_directory, "--recipe", "pkf", "--folds", 2, "--out", tmp_path / "out"
    )
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert (status, list(results["failures"])) == (1, ["c4"])
    assert sorted(results["recipes"]["pkf"]["cases"]) == ["c0", "c1", "c2", "c3", "c5"]
    assert "c4 is not scored" in stderr


@pytest.mark.parametrize(
    ("second", "output_name", "cause"),
    [
        ("nonesuch", "out", "nonesuch"),
        ("pkf:decoder.mu=7", "out", "mu"),
        ("pkf", "out", "two recipes"),
        ("i3d", "out", "i3d"),
        (UNFILTERED_RECIPE, "file/out", "is a file"),
        (UNFILTERED_RECIPE, "data/out", "lies in the data directory"),
    ],
)
def test_invalid_arguments_fail_before_training(
    cli, data_directory, tmp_path, training_sets, second, output_name, cause
):
    (tmp_path / "file").touch()
    status, _, stderr = cli(
        "compare", data_directory, "--recipe", "pkf", "--recipe", second, "--out", tmp_path / output_name
    )
    assert (status, training_sets) == (2, [])
    assert cause in stderr.splitlines()[-1]
    assert not (tmp_path / output_name).exists()


def test_each_held_out_site_is_named_and_no_patient(cli, data_directory, tmp_path):
    rows = (f"c{n},Zed {'KLM'[n % 3]}ork,{'Oslo' if n % 3 else 'Lund'}\n" for n in range(6))
    (data_directory / "cases.csv").write_text("case,Pt name,Site\n" + "".join(rows))
    _, stdout, stderr = cli(
        "compare", data_directory, "--recipe", "pkf", "--group", "site", "--out", tmp_path / "out"
    )
    assert "Fold 1 of 2 (site Lund)" in stderr and "Scores by held-out site" in stdout
    assert json.loads((tmp_path / "out/results.json").read_text())["fold_names"] == ["Lund", "Oslo"]
    assert [
        (row["Held out"], row["Cases"]) for row in read_report_table(tmp_path / "out", "phase-groups")
    ] == [
        ("Lund", "2"),
        ("Oslo", "4"),
    ]
    assert read_report_table(tmp_path / "out", "phase-cases", Case="c1")[0]["Fold"] == "Oslo"
    assert (
        cli(
            "compare", data_directory, "--recipe", "pkf", "--group", "Pt name", "--out", tmp_path / "out"
        ).status
        == 0
    )
    assert not find_leaks(tmp_path / "out", ["Zed", "Kork"])


def test_no_local_path_is_written(data_directory, tmp_path):
    (data_directory / "c4.csv").write_text("time,A,B,C\n0,x")
    recipes = [f"pkf:weights={tmp_path / name}" for name in ("first.pt", "second.pt")]
    comparison = compare_module.compare(data_directory, recipes, folds=2, out=tmp_path / "out")
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert list(results["recipes"]) == ["pkf:weights=FILE", "pkf:weights=FILE (2)"]
    assert (list(comparison.evaluations), list(results["failures"])) == (recipes, ["c4"])
    assert not find_leaks(tmp_path / "out", [tmp_path.name, "first.pt"])


def test_scores_name_the_cases_that_a_model_was_trained_on(data_directory, tmp_path):
    (data_directory / "cases.csv").write_text("case,split\nc4,test\nc5,test\n")
    model = phaseline.train(data_directory, recipe="pkf")
    timelines = [model.predict(data_directory / f"{case}.csv") for case in ("c0", "c5")]
    assert phaseline.evaluate(timelines, data_directory).in_training == {"c0": True, "c5": False}
    phaseline.predict(model, [data_directory / "c0.csv", data_directory / "c5.csv"], tmp_path / "predicted")
    assert phaseline.evaluate(tmp_path / "predicted", data_directory).training_cases == ["c0"]
    report = phaseline.write_report([data_directory, tmp_path / "predicted"], tmp_path / "report")
    assert ["trained on this case" in report.cases[case].read_text() for case in ("c0", "c5")] == [
        True,
        False,
    ]


def test_only_the_main_process_writes(cli, data_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    assert cli("compare", data_directory, "--recipe", "pkf", "--folds", 2, "--out", tmp_path / "out")[:2] == (
        0,
        "",
    )
    assert not (tmp_path / "out").exists()
