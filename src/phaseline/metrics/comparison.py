"""Several recipes' scores on the same held-out cases."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

from phaseline.core.procedure import Procedure
from phaseline.core.timeline import Timeline
from phaseline.metrics.evaluation import HEADLINE_METRICS, Evaluation
from phaseline.metrics.statistics import adjust_p_values, compute_bootstrap_interval, compute_paired_p_value

SIGNIFICANCE_LEVEL = 0.05


class Difference(NamedTuple):
    """A paired comparison of two recipes.

    Attributes:
        level: The level's name.
        metric: The metric's name.
        first: The baseline recipe.
        second: The other recipe.
        mean: The mean over cases of `second` minus `first`.
        interval: Its 95% bootstrap interval, or None with fewer than two cases.
        p: The two-sided p-value of a sign-flip permutation test.
        adjusted: `p` with the Holm correction over all pairs of recipes.
    """

    level: str
    metric: str
    first: str
    second: str
    mean: float
    interval: tuple[float, float] | None
    p: float
    adjusted: float


def _test_pairs(values: Mapping[str, Mapping[str, float]], level: str, metric: str) -> list[Difference]:
    """Test each pair of recipes. `values` is by recipe, then case."""
    pairs = {
        (a, b): deltas
        for a, b in combinations(values, 2)
        if (deltas := [values[b][case] - value for case, value in values[a].items() if case in values[b]])
    }
    p_values = [compute_paired_p_value(deltas) for deltas in pairs.values()]
    return [
        Difference(
            level, metric, *pair, sum(deltas) / len(deltas), compute_bootstrap_interval(deltas), p, adjusted
        )
        for (pair, deltas), p, adjusted in zip(
            pairs.items(), p_values, adjust_p_values(p_values), strict=True
        )
    ]


def find_significant_leader(values: Mapping[str, Mapping[str, float]]) -> str | None:
    """Return any recipe that the paired test puts above all others. `values` is by recipe, then case."""
    wins = Counter(
        difference.second if difference.mean > 0 else difference.first
        for difference in _test_pairs(values, "", "")
        if difference.adjusted < SIGNIFICANCE_LEVEL
    )
    return next((recipe for recipe, win_count in wins.items() if win_count == len(values) - 1), None)


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`.

    Attributes:
        procedure: The levels and labels that were scored.
        folds: The held-out case names of each fold.
        truth: The true timelines by case.
        predictions: The out-of-fold timelines by recipe, then case.
        evaluations: The scores over all held-out cases, by recipe.
        failures: The error message for each case that is excluded from every recipe's scores.
        group: The column of cases.csv that defines the folds, if any.
        held_out_values: That column's value by case, where it is safe to publish.
    """

    procedure: Procedure
    folds: list[list[str]]
    truth: dict[str, Timeline]
    predictions: dict[str, dict[str, Timeline]]
    evaluations: dict[str, Evaluation]
    failures: dict[str, str]
    group: str | None = None
    held_out_values: dict[str, str] = field(default_factory=dict)

    @property
    def fold_names(self) -> list[str]:
        """Each fold's held-out value of `group`, such as its site, or else its number."""
        return [
            self.held_out_values.get(cases[0], str(fold_number))
            for fold_number, cases in enumerate(self.folds, 1)
        ]

    @property
    def levels(self) -> list[str]:
        """The levels that at least one recipe is scored on."""
        return [level.name for level in self.procedure.levels if self.scored_on(level.name)]

    def scored_on(self, level: str) -> dict[str, Evaluation]:
        """Select the recipes that predict a level.

        Args:
            level: The level's name.

        Returns:
            The evaluations by recipe.
        """
        return {
            recipe: evaluation
            for recipe, evaluation in self.evaluations.items()
            if level in evaluation.levels
        }

    def by_fold(self, recipe: str) -> list[Evaluation]:
        """Split a recipe's scores by fold.

        Args:
            recipe: A key of `evaluations`.

        Returns:
            One evaluation per item of `folds`.

        Raises:
            KeyError: `recipe` is unknown.
        """
        return [self.evaluations[recipe].subset(cases) for cases in self.folds]

    def get_values(self, level: str, metric: str) -> dict[str, dict[str, float]]:
        """Get the per-case values of one metric.

        Args:
            level: The level's name.
            metric: A metric's name, such as "accuracy".

        Returns:
            The values by recipe, then case.

        Raises:
            KeyError: `metric` is unknown.
        """
        return {
            name: evaluation.levels[level].values(metric)
            for name, evaluation in self.scored_on(level).items()
        }

    def test_pairs(self, level: str, metric: str) -> list[Difference]:
        """Run the paired test on each pair of recipes.

        Args:
            level: The level's name.
            metric: A metric's name, such as "accuracy".

        Returns:
            One `Difference` per pair.

        Raises:
            KeyError: `metric` is unknown.
        """
        return _test_pairs(self.get_values(level, metric), level, metric)

    def differences(self) -> list[Difference]:
        """Return the paired tests of accuracy, Jaccard and edit score on every level."""
        return [
            difference
            for level in self.levels
            for name in HEADLINE_METRICS
            for difference in self.test_pairs(level, name)
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the content of results.json as a JSON-serializable dict."""
        return {
            "folds": self.folds,
            "fold_names": self.fold_names,
            "failures": self.failures,
            "recipes": {recipe: evaluation.to_dict() for recipe, evaluation in self.evaluations.items()},
            "differences": [difference._asdict() for difference in self.differences()],
        }
