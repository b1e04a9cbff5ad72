"""Aggregates all metrics by level, case and label."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

from phaseline.core.arguments import require_type
from phaseline.core.errors import PhaselineError
from phaseline.core.procedure import Level, Procedure, infer_procedure
from phaseline.core.timeline import Timeline
from phaseline.metrics.align import (
    Abstention,
    align_timelines,
    apply_boundary_tolerance,
    compute_joint_seconds,
)
from phaseline.metrics.overlap import (
    CLASS_METRICS,
    CONVENTIONS,
    ClassSeconds,
    Confusion,
    Convention,
    MetricValues,
    apply_convention,
    compute_class_seconds,
    compute_confusion,
    compute_overlap_scores,
    pool_confusions,
)
from phaseline.metrics.segments import compute_segment_scores
from phaseline.metrics.statistics import compute_bootstrap_interval, compute_mean, compute_percentage

HEADLINE_METRICS = ("accuracy", "jaccard", "edit")

Side = Literal["predicted", "truth"]


@dataclass(frozen=True)
class LevelScores:
    """One level's scores. Cases without labelled time in this level are omitted.

    Attributes:
        labels: The procedure's labels, followed by any that only the prediction has.
        convention: Which labels enter a macro average.
        cases: Metric values by case, then metric name; None where undefined.
        confusions: Seconds by case, then (true label, predicted label).
    """

    labels: tuple[str, ...]
    convention: Convention
    cases: dict[str, MetricValues]
    confusions: dict[str, Confusion]

    def values(self, metric: str) -> dict[str, float]:
        """Get one metric's per-case values.

        Args:
            metric: A metric's name, such as "accuracy".

        Returns:
            The value for each case in which it is defined.

        Raises:
            KeyError: `metric` is unknown.
        """
        return {case: value for case, metrics in self.cases.items() if (value := metrics[metric]) is not None}

    def summary(self) -> dict[str, float]:
        """Return the mean over cases of each metric that is defined in any case."""
        means = {
            name: compute_mean(self.values(name).values()) for name in next(iter(self.cases.values()), {})
        }
        return {name: value for name, value in means.items() if value is not None}

    def confusion(self) -> Confusion:
        """Return seconds by (true label, predicted label), summed over cases."""
        return pool_confusions(self.confusions.values())

    def pooled(self) -> MetricValues:
        """Return the overlap metrics of the confusion matrix that is summed over cases."""
        return compute_overlap_scores(self.confusion(), self.labels, self.convention)

    def by_label(self) -> dict[str | None, MetricValues]:
        """Return each label's metrics, averaged over cases. Background, if present, has the key None."""
        cases = [compute_class_seconds(confusion) for confusion in self.confusions.values()]
        background = [None] * any(None in classes for classes in cases)
        means: dict[str | None, MetricValues] = {}
        for label in (*self.labels, *background):
            case_metrics = [
                apply_convention(classes.get(label, ClassSeconds()), self.convention) for classes in cases
            ]
            means[label] = {
                name: compute_mean(metrics[name] for metrics in case_metrics) for name in CLASS_METRICS
            }
        return means

    def unanswered(self) -> dict[str, float]:
        """Return the seconds of labelled time without a predicted label, by cause."""
        causes: dict[str, float] = {}
        for (_, prediction), seconds in self.confusion().items():
            if isinstance(prediction, Abstention):
                causes[prediction.value] = causes.get(prediction.value, 0.0) + seconds
        return causes

    def find_unmatched_labels(self) -> dict[Side, list[str]]:
        """Return the labels that occur in the scored time of one side only, by side."""
        classes = compute_class_seconds(self.confusion())
        occurring = {label: classes[label] for label in self.labels if label in classes}
        return {
            "predicted": [label for label, seconds in occurring.items() if not seconds.true],
            "truth": [label for label, seconds in occurring.items() if not seconds.predicted],
        }

    def to_dict(self) -> dict[str, Any]:
        """Return this level's scores as a JSON-serializable dict."""
        pooled = compute_class_seconds(self.confusion())
        summary = self.summary()
        return {
            "mean": summary,
            "interval": {
                name: compute_bootstrap_interval(list(self.values(name).values())) for name in summary
            },
            "pooled": self.pooled(),
            "unanswered_seconds": self.unanswered(),
            "unmatched_labels": self.find_unmatched_labels(),
            "labels": [
                {
                    "label": label,
                    "seconds": (seconds := pooled.get(label, ClassSeconds())).true,
                    "mean": means,
                    "pooled": seconds.compute_metrics(),
                }
                for label, means in self.by_label().items()
            ],
            "cases": self.cases,
        }


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`. Scores are in percent, and errors in seconds.

    Attributes:
        convention: Which labels enter a macro average.
        tolerance: The boundary tolerance in seconds.
        cases: The cases that both sides have.
        levels: The scores by level.
        joint: By case, the seconds that are correct in all levels and those labelled in all levels.
        without_prediction: The cases that only the truth has.
        without_truth: The cases that only the prediction has.
        unscored_levels: The levels that only one side has.
        unmatched_levels: The same levels, by the side that has them.
        in_training: By case, whether the model was trained on it, or None if unknown.
    """

    convention: Convention
    tolerance: float
    cases: tuple[str, ...]
    levels: dict[str, LevelScores]
    joint: dict[str, tuple[float, float]]
    without_prediction: tuple[str, ...]
    without_truth: tuple[str, ...]
    unscored_levels: tuple[str, ...]
    unmatched_levels: dict[Side, list[str]]
    in_training: dict[str, bool | None]

    @property
    def training_cases(self) -> list[str]:
        """The scored cases that the model was trained on. Their scores overstate its accuracy."""
        return [case for case, in_training in self.in_training.items() if in_training]

    def exclude_training_cases(self) -> Evaluation:
        """Return the scores of the cases that are not in `training_cases`."""
        return self.subset([case for case, in_training in self.in_training.items() if not in_training])

    def summary(self, level: str) -> dict[str, float]:
        """Average every metric over the cases.

        Args:
            level: The level's name, such as "phase".

        Returns:
            The means by metric name: "accuracy", "jaccard", "edit" and the others.

        Raises:
            KeyError: `level` was not scored.
        """
        return self.levels[level].summary()

    def interval(self, level: str, metric: str) -> tuple[float, float] | None:
        """Compute the 95% bootstrap confidence interval of a metric's mean over cases.

        Args:
            level: The level's name, such as "phase".
            metric: A key of `summary(level)`.

        Returns:
            The lower and upper bounds, or None with fewer than two cases.

        Raises:
            KeyError: `level` or `metric` is unknown.
        """
        return compute_bootstrap_interval(list(self.levels[level].values(metric).values()))

    def joint_accuracy(self) -> dict[str, float]:
        """Return, by case, the percentage of time in which all non-overlay levels are correct."""
        return {case: 100 * correct / labelled for case, (correct, labelled) in self.joint.items()}

    def subset(self, cases: Collection[str]) -> Evaluation:
        """Restrict the scores to some cases, such as one fold.

        Args:
            cases: The case names. Unknown names are ignored.

        Returns:
            A new evaluation.
        """

        def select_cases(by_case: dict[str, Any]) -> dict[str, Any]:
            return {case: by_case[case] for case in cases if case in by_case}

        levels = {
            name: replace(level, cases=select_cases(level.cases), confusions=select_cases(level.confusions))
            for name, level in self.levels.items()
        }
        in_training = select_cases(self.in_training)
        return replace(
            self,
            cases=tuple(in_training),
            levels=levels,
            joint=select_cases(self.joint),
            in_training=in_training,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return what `evaluate --json` prints. Undefined metrics and the background label are None."""
        by_case = self.joint_accuracy()
        joint = {
            "mean": compute_mean(by_case.values()),
            "interval": compute_bootstrap_interval(list(by_case.values())),
            "pooled": compute_percentage(
                sum(s[0] for s in self.joint.values()), sum(s[1] for s in self.joint.values())
            ),
            "cases": by_case,
        }
        return {
            "convention": {"name": self.convention, "averages_over": CONVENTIONS[self.convention]},
            "tolerance": self.tolerance,
            "cases": list(self.cases),
            "without_prediction": list(self.without_prediction),
            "without_truth": list(self.without_truth),
            "unscored_levels": list(self.unscored_levels),
            "unmatched_levels": self.unmatched_levels,
            "training_cases": self.training_cases,
            "training_unknown": [case for case, flag in self.in_training.items() if flag is None],
            "levels": {name: level.to_dict() for name, level in self.levels.items()},
            "joint_accuracy": joint if by_case else None,
        }


def validate_scoring_options(convention: str, tolerance: float) -> None:
    require_type("convention", convention, str, "a name")
    require_type("tolerance", tolerance, Real, "a number of seconds")
    if convention not in CONVENTIONS:
        raise PhaselineError(f"convention must be one of {', '.join(CONVENTIONS)}; got {convention!r}")
    if not 0 <= tolerance < math.inf:
        raise PhaselineError(f"tolerance must be zero or more seconds; got {tolerance:g}")


def _create_empty_scores(level: Level, predicted: list[Timeline], convention: Convention) -> LevelScores:
    predicted_labels = (label for timeline in predicted for label in timeline.durations(level.name))
    return LevelScores(tuple(dict.fromkeys((*level.labels, *predicted_labels))), convention, {}, {})


def score_timelines(
    predicted: Mapping[str, Timeline],
    truth: Mapping[str, Timeline],
    procedure: Procedure | None = None,
    convention: Convention = "truth",
    tolerance: float = 0.0,
) -> Evaluation:
    """Score the cases and levels that both sides have, on labelled time, and list the others.

    Labelled time that a prediction gives a status, or does not cover, is an error. `tolerance` is the seconds
    on each side of a true boundary in which either label is accepted; it affects only the overlap metrics.
    """
    validate_scoring_options(convention, tolerance)
    procedure = procedure or infer_procedure(truth.values())
    cases = tuple(case for case in truth if case in predicted)
    predictions = [predicted[case] for case in cases]
    predicted_levels = dict.fromkeys(name for timeline in predictions for name in timeline)
    levels = [level for level in procedure.levels if level.name in predicted_levels or not predicted_levels]
    scores = {level.name: _create_empty_scores(level, predictions, convention) for level in levels}
    joint = {}
    for case in cases:
        procedure.require_labels(truth[case])
        hierarchy = []
        for level in levels:
            intervals = align_timelines(predicted[case], truth[case], procedure, level)
            relaxed = apply_boundary_tolerance(intervals, tolerance)
            if not level.overlay:
                hierarchy.append(relaxed)
            if intervals:
                level_scores = scores[level.name]
                level_scores.confusions[case] = confusion = compute_confusion(relaxed)
                level_scores.cases[case] = compute_overlap_scores(confusion, level_scores.labels, convention)
                level_scores.cases[case] |= compute_segment_scores(intervals)
        if len(hierarchy) > 1 and (seconds := compute_joint_seconds(hierarchy))[1] > 0:
            joint[case] = seconds
    scores = {name: level_scores for name, level_scores in scores.items() if level_scores.cases}
    true_levels = dict.fromkeys(name for case in cases for name, segments in truth[case].items() if segments)
    all_levels = dict.fromkeys((*(level.name for level in procedure.levels), *predicted_levels, *true_levels))
    return Evaluation(
        convention,
        tolerance,
        cases,
        scores,
        joint,
        without_prediction=tuple(case for case in truth if case not in predicted),
        without_truth=tuple(case for case in predicted if case not in truth),
        unscored_levels=tuple(name for name in all_levels if name not in scores),
        unmatched_levels={
            "predicted": [name for name in predicted_levels if name not in true_levels],
            "truth": [name for name in true_levels if name not in predicted_levels and name not in scores],
        },
        in_training={case: predicted[case].in_training for case in cases},
    )
