import csv
import json
import shutil
from xml.etree import ElementTree

import pytest
from support.browser import PHONE, browser, has_horizontal_overflow, open_page  # noqa: F401
from support.cohorts import fill_disk_after, read_output
from support.scores import parse_timeline

from phaseline import PhaselineError, Segment, Timeline
from phaseline.core.procedure import Level, Procedure, infer_procedure
from phaseline.evaluation.comparison_output import require_writable, write_comparison
from phaseline.formats import read_labels
from phaseline.metrics import Comparison, score_timelines
from phaseline.metrics.statistics import adjust_p_values

PROCEDURE = Procedure(
    levels=(Level(name="phase", labels=tuple("AB")), Level(name="step", labels=tuple("xyz"), critical=("y",)))
)


def build_comparison(truth, predictions, procedure):
    evaluations = {
        name: score_timelines(timelines, truth, procedure) for name, timelines in predictions.items()
    }
    cases = list(truth)
    return Comparison(procedure, [cases[:2], cases[2:]], truth, predictions, evaluations, {})


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    truth = {case: parse_timeline(case, phase="AABB", step="xyzz") for case in "abcd"}
    phases = {"a": "AABB", "b": "AAAB", "c": "AAAA", "d": "BAAA"}
    predictions = {
        "rough": {case: parse_timeline(case, phase=text, step="xxzz") for case, text in phases.items()},
        "phases only": {case: parse_timeline(case, phase="AABB") for case in truth},
    }
    directory = tmp_path_factory.mktemp("comparison")
    write_comparison(build_comparison(truth, predictions, PROCEDURE), directory, "Toys")
    return directory


def read_rows(output_directory, name):
    return list(csv.DictReader((output_directory / "tables" / f"{name}.csv").read_text().splitlines()))


def approx_columns(row, *columns):
    return pytest.approx([float(row[column]) for column in columns], abs=0.01)


def test_tables_hold_the_expected_values(output_directory):
    # The folds' accuracies are (100 + 75) / 2 and (50 + 25) / 2.
    assert approx_columns(read_rows(output_directory, "phase-scores")[0], "Accuracy", "Accuracy SD") == [
        62.5,
        35.36,
    ]
    # Pooled, A has the Jaccard 7 / 13 and B 3 / 9, and each is half of the time.
    assert approx_columns(
        read_rows(output_directory, "phase-overall")[0], "Overall accuracy", "Weighted Jaccard"
    ) == [62.5, 43.59]
    assert approx_columns(read_rows(output_directory, "phase-labels")[2], "Recall", "Pooled Precision") == [
        37.5,
        75,
    ]
    assert [(row["Label"], row["Recall"]) for row in read_rows(output_directory, "step-critical")] == [
        ("y", "0.0")
    ]
    assert approx_columns(read_rows(output_directory, "joint")[0], "step accuracy", "Joint accuracy") == [
        75,
        37.5,
    ]
    # Three cases differ, all one way: two of the eight sign patterns are as extreme.
    assert approx_columns(read_rows(output_directory, "paired")[0], "B - A", "p") == [37.5, 0.25]
    latex = (output_directory / "tables/phase-scores.tex").read_text()
    assert r"rough & 62.5 $\pm$ 35.4 &" in latex
    assert "textbf" not in latex  # No lead over four cases is significant.


def test_the_verdict_comes_first_and_only_a_significant_lead_is_bold(output_directory, tmp_path, open_page):  # noqa: F811
    page = open_page(output_directory / "index.html")
    assert page.inner_text("main").startswith("Verdict")
    assert "lead over rough, 37.5 points (p = 0.250), could be chance" in page.inner_text("#verdict")
    assert page.locator("td.best").count() == 0
    assert page.get_by_text("Paired differences").bounding_box()["y"] < 600
    assert {"Jaccard", "Edit", "F1@50"} <= set(page.locator("#terms dt").all_text_contents())

    truth = {case: parse_timeline(case, phase="AABB") for case in "abcdefgh"}
    predictions = {"late": {case: parse_timeline(case, phase="AAAB") for case in truth}, "exact": truth}
    write_comparison(build_comparison(truth, predictions, infer_procedure(truth.values())), tmp_path, "Eight")
    verdict = open_page(tmp_path / "index.html").inner_text("#verdict")
    assert (
        "exact is the most accurate" in verdict and "better than late by 25.0 points (p = 0.008)" in verdict
    )
    [row] = [
        line for line in (tmp_path / "tables/phase-scores.tex").read_text().splitlines() if "exact" in line
    ]
    assert ["textbf" in cell for cell in row.split("&")[1:]] == [True] * 5 + [False] * 2


def test_a_failed_rerun_leaves_the_earlier_comparison_intact(output_directory, tmp_path, monkeypatch):
    directory = shutil.copytree(output_directory, tmp_path / "again")
    expected = read_output(directory)
    truth = {case: parse_timeline(case, phase="AABB", step="xyzz") for case in "abcd"}
    fill_disk_after(monkeypatch, 8)
    with pytest.raises(OSError, match="No space"):
        write_comparison(build_comparison(truth, {"exact": truth}, PROCEDURE), directory, "Toys")
    assert read_output(directory) == expected


def test_holm_correction_is_monotonic():
    assert adjust_p_values([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_timelines_results_and_figures_are_written(output_directory):
    assert read_labels(output_directory / "timelines/rough.csv")["d"] == parse_timeline(
        "d", phase="BAAA", step="xxzz"
    )
    assert json.loads((output_directory / "results.json").read_text())["folds"] == [["a", "b"], ["c", "d"]]
    assert "B predicted as A: 62.5%" in (output_directory / "figures/phase-confusion-rough.svg").read_text()
    assert (
        "A, predicted: median 0:03, from 0:02 to 0:04"
        in (output_directory / "figures/phase-durations-rough.svg").read_text()
    )


def test_the_page_shows_the_best_and_worst_cases(output_directory, open_page):  # noqa: F811
    page = open_page(output_directory / "index.html")
    assert page.locator("main > h2").all_text_contents()[:2] == ["phase", "step"]
    worst = page.locator("details", has_text="Worst cases").first
    assert worst.locator(".heading h3").all_text_contents() == ["d", "c"]
    assert worst.locator(".ribbon").count() == 6


def test_user_text_is_escaped_in_every_format(tmp_path, open_page):  # noqa: F811
    text = "=1+1 <img src=x> & \\input{x} 5% $a_b/../\x07"
    truth = {n + text: Timeline(n + text, {text: [Segment(text, 0, 5), Segment("B", 5, 9)]}) for n in "abc"}
    predictions = {text: truth, text.upper(): truth}
    write_comparison(build_comparison(truth, predictions, infer_procedure(truth.values())), tmp_path, text)
    assert len(list(tmp_path.glob("timelines/*.csv"))) == 2
    (labels,) = tmp_path.glob("tables/*-labels.csv")
    assert labels.read_text().splitlines()[1].startswith("'=1+1")
    assert r"\& \textbackslash{}input\{x\} 5\% \$a\_b" in labels.with_suffix(".tex").read_text()
    figures = list(tmp_path.glob("figures/*.svg"))
    assert len(figures) == 4
    assert all("<img src=x>" in "".join(ElementTree.parse(path).getroot().itertext()) for path in figures)
    page = open_page(tmp_path / "index.html", PHONE)
    assert page.locator("img").count() == 0
    assert not has_horizontal_overflow(page)


@pytest.mark.parametrize("name", ["index.html", "tables/joint.csv", "figures"])
def test_a_directory_with_a_user_file_is_rejected(tmp_path, output_directory, name):
    require_writable(output_directory)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(PhaselineError, match=name):
        require_writable(tmp_path)


def test_a_rerun_leaves_no_table_or_figure_of_the_earlier_one(output_directory, tmp_path):
    rerun_directory = shutil.copytree(output_directory, tmp_path / "again")
    truth = {case: parse_timeline(case, phase="AABB", step="xyzz") for case in "abcd"}
    write_comparison(build_comparison(truth, {"exact": truth}, PROCEDURE), rerun_directory, "Toys")
    assert not [*rerun_directory.glob("tables/paired.*"), *rerun_directory.glob("figures/*rough*")]
    assert (rerun_directory / "timelines/rough.csv").exists() and read_rows(rerun_directory, "phase-scores")[
        0
    ]["Recipe"] == "exact"


def test_a_recipe_with_many_overrides_leaves_its_scores_in_view(tmp_path, open_page):  # noqa: F811
    truth = {case: parse_timeline(case, phase="AABB") for case in "abc"}
    recipe = "default:" + ",".join(["precision=float32"] * 8)
    write_comparison(
        build_comparison(truth, {recipe: truth}, infer_procedure(truth.values())), tmp_path, "Long"
    )
    table = open_page(tmp_path / "index.html").locator(".scroll").first
    assert table.evaluate("box => box.scrollWidth <= box.clientWidth")
