"""The tables of a comparison, in the layout of the reproduced papers."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import stdev

from phaseline.evaluation.text_output import (
    METRIC_HEADINGS,
    describe_convention,
    format_interval,
    list_headings,
    select_cells,
)
from phaseline.metrics import Comparison, Evaluation
from phaseline.metrics.comparison import SIGNIFICANCE_LEVEL, find_significant_leader
from phaseline.metrics.evaluation import HEADLINE_METRICS
from phaseline.metrics.overlap import ClassSeconds, compute_class_seconds
from phaseline.metrics.statistics import compute_mean
from phaseline.rendering.formatting import BACKGROUND_LABEL, format_count
from phaseline.rendering.tables import Cell, Statistic, Table

_FOLD_METRICS = ("accuracy", "precision", "recall", "f1", "jaccard", "edit", "f1@50")
_LABEL_METRICS = ("precision", "recall", "f1")
_POOLED_METRICS = ("accuracy", "weighted_jaccard")
_BOLD_NOTE = f"Bold marks a lead over every other recipe with an adjusted p below {SIGNIFICANCE_LEVEL}."


def _summarize(values: Iterable[float | None]) -> Statistic:
    defined = [value for value in values if value is not None]
    return Statistic(compute_mean(defined), stdev(defined) if len(defined) > 1 else None)


def _mark_leader(rows: list[list[Cell]], column: int, values: Mapping[str, Mapping[str, float]]) -> None:
    """Set one cell of `column` in bold if its recipe is significantly better on the cases' `values`."""
    leader = find_significant_leader(values)
    for row in rows:
        if row[0] == leader and isinstance(cell := row[column], Statistic):
            row[column] = cell._replace(is_best=True)


class ComparisonTables:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.folds = {recipe: comparison.by_fold(recipe) for recipe in comparison.evaluations}
        self.convention_note = describe_convention(next(iter(comparison.evaluations.values())))
        fold_count = len(comparison.folds)
        aggregation = f"Mean ± SD over {fold_count} folds of the mean" if fold_count > 1 else "Mean"
        self.note = f"{aggregation} over cases, in percent. {self.convention_note}"

    def _average_folds(self, recipe: str, level: str, metrics: Sequence[str]) -> list[Statistic]:
        summaries = [fold.summary(level) for fold in self.folds[recipe] if level in fold.levels]
        return [_summarize(summary.get(metric) for summary in summaries) for metric in metrics]

    def tabulate_fold_scores(self, level: str) -> Table:
        rows: list[list[Cell]] = [
            [recipe, *self._average_folds(recipe, level, _FOLD_METRICS)]
            for recipe in self.comparison.scored_on(level)
        ]
        header = ["Recipe", *list_headings(_FOLD_METRICS)]
        for column, metric in enumerate(_FOLD_METRICS, 1):
            _mark_leader(rows, column, self.comparison.get_values(level, metric))
        return Table(f"Scores over folds: {level}", header, rows, note=f"{self.note} {_BOLD_NOTE}")

    def tabulate_groups(self, level: str) -> Table:
        """Scores by held-out value. The table has no rows unless the folds are the values of a column."""
        comparison = self.comparison
        rows: list[list[Cell]] = [
            [name, recipe, str(len(fold.cases)), *select_cells(fold.summary(level), HEADLINE_METRICS)]
            for index, name in enumerate(comparison.fold_names if comparison.group else ())
            for recipe in comparison.scored_on(level)
            for fold in [self.folds[recipe][index]]
        ]
        header = ["Held out", "Recipe", "Cases", *list_headings(HEADLINE_METRICS)]
        return Table(f"Scores by held-out {comparison.group}: {level}", header, rows, 2, self.convention_note)

    def tabulate_overall_scores(self, level: str) -> Table:
        def build_row(recipe: str, evaluation: Evaluation) -> list[Cell]:
            means, pooled = evaluation.summary(level), evaluation.levels[level].pooled()
            cells: list[Cell] = [recipe, *select_cells(pooled, _POOLED_METRICS)]
            for metric in HEADLINE_METRICS:
                cells += [Statistic(means.get(metric)), format_interval(evaluation.interval(level, metric))]
            return cells

        header = ["Recipe", "Overall accuracy", "Weighted Jaccard"]
        header += [name + suffix for name in list_headings(HEADLINE_METRICS) for suffix in ("", " CI")]
        rows = [build_row(*item) for item in self.comparison.scored_on(level).items()]
        note = "Overall accuracy and weighted Jaccard pool all held-out time. The others are means over "
        note += f"cases, with 95% bootstrap intervals (CI). {self.convention_note} {_BOLD_NOTE}"
        for metric in HEADLINE_METRICS:
            column = header.index(METRIC_HEADINGS[metric])
            _mark_leader(rows, column, self.comparison.get_values(level, metric))
        return Table(f"Scores over all cases: {level}", header, rows, note=note)

    def tabulate_labels(self, level: str, critical: bool = False) -> Table:
        scored = self.comparison.scored_on(level)
        folds = {name: [fold.levels[level].by_label() for fold in self.folds[name]] for name in scored}
        pooled = {name: compute_class_seconds(scored[name].levels[level].confusion()) for name in scored}
        level_definition = self.comparison.procedure.get_level(level)
        background = [None] * (level_definition.background_class is not None)

        def build_row(label: str | None, recipe: str) -> list[Cell]:
            means = (
                _summarize(fold[label][m] for fold in folds[recipe] if label in fold) for m in _LABEL_METRICS
            )
            pooled_metrics = pooled[recipe].get(label, ClassSeconds()).compute_metrics()
            return [label or BACKGROUND_LABEL, recipe, *means, *select_cells(pooled_metrics, _LABEL_METRICS)]

        labels = level_definition.critical if critical else (*level_definition.labels, *background)
        rows = [build_row(label, recipe) for label in labels for recipe in scored]
        header = [
            "Label",
            "Recipe",
            *list_headings(_LABEL_METRICS),
            *list_headings(_LABEL_METRICS, "Pooled "),
        ]
        title = f"{'Critical labels' if critical else 'Scores by label'}: {level}"
        return Table(title, header, rows, 2, f"{self.note} Pooled figures take all held-out time together.")

    def tabulate_cases(self, level: str) -> Table:
        scored = {name: e.levels[level].cases for name, e in self.comparison.scored_on(level).items()}
        rows: list[list[Cell]] = [
            [case, fold, recipe, *select_cells(case_scores[case], HEADLINE_METRICS)]
            for fold, cases in zip(self.comparison.fold_names, self.comparison.folds, strict=True)
            for case in cases
            for recipe, case_scores in scored.items()
            if case in case_scores
        ]
        header = ["Case", "Fold", "Recipe", *list_headings(HEADLINE_METRICS)]
        return Table(f"Scores by case: {level}", header, rows, 3, self.convention_note)

    def tabulate_joint_accuracy(self) -> Table:
        """The table has no rows unless a recipe predicts several levels."""
        levels = [
            name for name in self.comparison.levels if not self.comparison.procedure.get_level(name).overlay
        ]
        rows: list[list[Cell]] = [
            [
                recipe,
                *(cell for level in levels for cell in self._average_folds(recipe, level, ["accuracy"])),
                _summarize(compute_mean(fold.joint_accuracy().values()) for fold in self.folds[recipe]),
            ]
            for recipe, evaluation in self.comparison.evaluations.items()
            if evaluation.joint
        ]
        header = ["Recipe", *(f"{level} accuracy" for level in levels), "Joint accuracy"]
        for column, level in enumerate(levels, 1):
            _mark_leader(rows, column, self.comparison.get_values(level, "accuracy"))
        evaluations = self.comparison.evaluations.items()
        _mark_leader(rows, -1, {recipe: e.joint_accuracy() for recipe, e in evaluations if e.joint})
        note = f"Every level right at once. {self.note} {_BOLD_NOTE}"
        return Table("Joint accuracy", header, rows, note=note)

    def tabulate_differences(self) -> Table:
        rows: list[list[Cell]] = [
            [
                *(difference.level, METRIC_HEADINGS[difference.metric], difference.first, difference.second),
                *(Statistic(difference.mean), format_interval(difference.interval)),
                *(Statistic(p, digits=4) for p in (difference.p, difference.adjusted)),
            ]
            for difference in self.comparison.differences()
        ]
        header = ["Level", "Metric", "A", "B", "B - A", "95% interval", "p", "Adjusted p"]
        note = (
            "A two-sided sign-flip test over "
            f"{format_count(len(self.comparison.truth), 'case')}. Adjusted p is "
        )
        note += "Holm's, over the pairs of one level and metric."
        return Table("Paired differences", header, rows, 4, note)
