"""Formats an evaluation for a terminal."""

from collections.abc import Iterable, Mapping

from phaseline.core.progress import escape_unprintable
from phaseline.dataset.cases import format_names
from phaseline.metrics import CONVENTIONS, Evaluation, LevelScores
from phaseline.metrics.evaluation import HEADLINE_METRICS
from phaseline.metrics.overlap import CLASS_METRICS
from phaseline.metrics.statistics import compute_bootstrap_interval, compute_mean
from phaseline.rendering.formatting import BACKGROUND_LABEL, format_count, format_number
from phaseline.rendering.tables import Cell, Statistic, Table

METRIC_HEADINGS = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "jaccard": "Jaccard",
    "weighted_jaccard": "Weighted Jaccard",
    "edit": "Edit",
    "f1@10": "F1@10",
    "f1@25": "F1@25",
    "f1@50": "F1@50",
    "f1@75": "F1@75",
    "boundary_error": "Boundary error (s)",
    "boundaries_missed": "Boundaries missed",
    "duration_error": "Duration error (s)",
}

_MAX_NAMES = 10
_SIDE_NAMES = {"predicted": "prediction", "truth": "truth"}


def format_interval(interval: tuple[float, float] | None) -> str:
    return " to ".join(map(format_number, interval)) if interval else "-"


def list_headings(metrics: Iterable[str], prefix: str = "") -> list[str]:
    return [prefix + METRIC_HEADINGS[metric] for metric in metrics]


def select_cells(values: Mapping[str, float | None], metrics: Iterable[str]) -> list[Cell]:
    return [Statistic(values.get(metric)) for metric in metrics]


def list_level_warnings(level: LevelScores) -> list[str]:
    return [*filter(None, (_describe_abstentions(level), _describe_unmatched_labels(level)))]


def describe_convention(evaluation: Evaluation) -> str:
    """Describe the averaging convention and the tolerance."""
    tolerance = f"a tolerance of {evaluation.tolerance:g} s" if evaluation.tolerance else "no tolerance"
    included_labels = CONVENTIONS[evaluation.convention]
    convention = f"Convention '{evaluation.convention}' (means over {included_labels})"
    return f"{convention}, on labelled time, with {tolerance}."


def _describe_abstentions(level: LevelScores) -> str | None:
    """Describe the labelled time without a prediction, or return None if it rounds to 0.0%."""
    if (percentage := level.pooled()["unanswered"] or 0.0) < 0.05:
        return None
    causes = ", ".join(f"{seconds:,.1f} s {cause}" for cause, seconds in level.unanswered().items())
    return f"{percentage:.1f}% of labelled time has no prediction and counts as wrong: {causes}."


def describe_training_overlap(evaluation: Evaluation) -> str | None:
    """Name the scored cases that the model was trained on, and give the accuracy without them."""
    if not (cases := evaluation.training_cases):
        return None
    text = (
        f"The model was trained on {len(cases):,} of the "
        f"{format_count(len(evaluation.cases), 'scored case')}, "
        f"so these scores overstate its accuracy on new cases: {format_names(cases, _MAX_NAMES)}."
    )
    others = evaluation.exclude_training_cases()
    accuracies = [
        f"{name} {format_number(level.summary()['accuracy'])}"
        for name, level in others.levels.items()
        if level.cases
    ]
    if accuracies:
        text += f" Accuracy on the other {format_count(len(others.cases), 'case')}: {', '.join(accuracies)}."
    return text


def _describe_unmatched_labels(level: LevelScores) -> str | None:
    """Name the labels that only one side has in the scored time."""
    sentences = [
        f"{format_count(len(labels), 'label')} only in the "
        f"{_SIDE_NAMES[side]}: {format_names(labels, _MAX_NAMES)}."
        for side, labels in level.find_unmatched_labels().items()
        if labels
    ]
    return " ".join([*sentences, "Their time counts as wrong."]) if sentences else None


def _tabulate_level(evaluation: Evaluation, name: str, by_case: bool) -> list[Table]:
    level = evaluation.levels[name]
    means, pooled = level.summary(), level.pooled()
    overall: list[list[Cell]] = []
    for metric, title in METRIC_HEADINGS.items():
        interval = format_interval(evaluation.interval(name, metric))
        overall.append([title, Statistic(means.get(metric)), interval, Statistic(pooled.get(metric))])
    by_label = level.by_label().items()
    labels = [[label or BACKGROUND_LABEL, *select_cells(row, CLASS_METRICS)] for label, row in by_label]
    cases = [
        [case + " (trained on)" * bool(evaluation.in_training[case]), *select_cells(row, HEADLINE_METRICS)]
        for case, row in level.cases.items()
    ]
    tables = [
        Table(f"{name}: {format_count(len(cases), 'case')}", ["", "Mean", "95% interval", "Pooled"], overall),
        Table(f"{name}: by label, mean over cases", ["", *list_headings(CLASS_METRICS)], labels),
        Table(f"{name}: by case", ["", *list_headings(HEADLINE_METRICS)], cases),
    ]
    return tables if by_case else tables[:-1]


def format_evaluation(evaluation: Evaluation, by_case: bool = False) -> str:
    blocks = [t.to_text() for name in evaluation.levels for t in _tabulate_level(evaluation, name, by_case)]
    lines = []
    if joint := list(evaluation.joint_accuracy().values()):
        interval = f" ({format_interval(compute_bootstrap_interval(joint))})" if len(joint) > 1 else ""
        lines.append(f"Joint accuracy over levels: {format_number(compute_mean(joint))}{interval}")
    for name, level in evaluation.levels.items():
        lines += [f"{name}: {text}" for text in list_level_warnings(level)]
    lines += filter(None, [describe_training_overlap(evaluation)])
    if unknown_count := [*evaluation.in_training.values()].count(None):
        lines.append(
            "The predictions do not say whether the model was trained "
            f"on {format_count(unknown_count, 'case')}."
        )
    sides = {
        name: f"{name} ({_SIDE_NAMES[side]} only)"
        for side, names in evaluation.unmatched_levels.items()
        for name in names
    }
    for names, noun, cause in (
        (evaluation.without_prediction, "case", "without a prediction"),
        (evaluation.without_truth, "case", "without truth"),
        ([sides.get(name, name) for name in evaluation.unscored_levels], "level", "that only one side has"),
    ):
        if names:
            lines.append(
                f"Not scored, {format_count(len(names), noun)} {cause}: {format_names([*names], _MAX_NAMES)}"
            )
    return escape_unprintable("\n\n".join([*blocks, "\n".join([*lines, describe_convention(evaluation)])]))
