"""Chooses the filter's hyperparameters on validation cases, and keeps a rule only where it helps."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from phaseline.core.grid import IGNORE_INDEX, Classes, encode_runs
from phaseline.core.scores import OutOfFoldScores
from phaseline.core.settings.pkf import PkfSettings, Relabel
from phaseline.decoders.estimator import DecoderEstimator, FittedParameters
from phaseline.decoders.pkf.correction import RuleCorrector
from phaseline.decoders.pkf.decoder import PkfParameters
from phaseline.decoders.pkf.rules import ClassRules, LabelStatistics, LevelRules
from phaseline.decoders.pkf.smoothing import CumulativeScores, smooth_classes
from phaseline.metrics import compute_edit_score

_RULES = ("incidence", "minimum_time", "order", "joining", "window")
_EDIT_WEIGHT = 0.02  # Accuracy decides; the edit score breaks near ties towards fewer spurious segments.
_SWEEP_COUNT = 2


class _RuleEvaluator:
    """Scores rules on the validation cases, and caches results that later candidates share."""

    def __init__(self, rate: float, cases: Sequence[tuple[NDArray[np.float32], Classes]]) -> None:
        self.rate = rate
        self.cases = [
            (
                CumulativeScores(scores),
                labelled,
                targets[labelled],
                encode_runs(targets[labelled])[2].tolist(),
            )
            for scores, targets in cases
            if (labelled := targets != IGNORE_INDEX).any()
        ]
        self._scores: dict[LevelRules, float] = {}
        self._smoothed: tuple[object, list[Classes]] = (None, [])

    def compute_score(self, rules: LevelRules) -> float:
        if rules not in self._scores:
            smoothing = rules.mu, rules.relabel == "background", [(c.window, c.join) for c in rules.classes]
            if smoothing != self._smoothed[0]:
                self._smoothed = smoothing, [smooth_classes(case[0], rules, self.rate) for case in self.cases]
            corrector = RuleCorrector(rules, self.rate)
            total = 0.0
            for (cumulative, labelled, targets, order), smoothed in zip(
                self.cases, self._smoothed[1], strict=True
            ):
                predicted = corrector.apply_rules(cumulative, smoothed)[labelled]
                total += 100 * np.count_nonzero(predicted == targets) / len(targets)
                total += _EDIT_WEIGHT * compute_edit_score(encode_runs(predicted)[2].tolist(), order)
            self._scores[rules] = total
        return self._scores[rules]


def _list_updates(
    initial: PkfSettings, statistics: LabelStatistics, rate: float
) -> list[list[dict[str, Any]]]:
    """Return groups of candidate updates, in search order. Lengths follow the label durations."""
    max_median = max(float(np.median(values)) for values in (*statistics.durations, [4 / rate]) if values)
    lengths = np.geomspace(max(3 / rate, max_median / 256), max_median, 8).round(2).tolist()
    return [
        [{"window_min": length, "window_max": length} for length in lengths],
        [{"relabel": strategy} for strategy in get_args(Relabel) if initial.relabel == "auto"],
        *([{rule: False}, {rule: getattr(initial, rule)}] for rule in _RULES),
        [{"mu": mu} for mu in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)],
        [{"order_exceptions": fraction} for fraction in (0, 0.1, 0.3)],
        [{"time_exceptions": fraction} for fraction in (0, 0.1, 0.25)],
        [{"eta": eta, "window_max": max_median} for eta in (0.05, 0.1, 0.2, 0.4, 0.8)],
        [{"window_min": length} for length in lengths],
        [{"nu": nu, "join_max": limit} for nu in (0.1, 0.4, 1.6) for limit in (initial.join_max, max_median)],
    ]


def _fit_level(initial: PkfSettings, statistics: LabelStatistics, evaluator: _RuleEvaluator) -> LevelRules:
    """A grid search, one group of hyperparameters at a time, followed by pruning."""

    def score_settings(settings: PkfSettings) -> float:
        return evaluator.compute_score(statistics.build_rules(settings))

    best = initial
    for _ in range(_SWEEP_COUNT):
        for group in _list_updates(initial, statistics, evaluator.rate):
            best = max([best, *(best.model_copy(update=update) for update in group)], key=score_settings)
    for rule in _RULES:  # On a tie the rule is removed.
        best = max(best.model_copy(update={rule: False}), best, key=score_settings)
    unfiltered = statistics.build_rules(initial.model_copy(update=dict.fromkeys(_RULES, False)))
    return max(unfiltered, _prune_rules(statistics.build_rules(best), evaluator), key=evaluator.compute_score)


def _prune_rules(rules: LevelRules, evaluator: _RuleEvaluator) -> LevelRules:
    """Remove each label's rules that lower the validation score."""
    for name in ("incidence", "minimum_time", "not_after"):
        for index in range(len(rules.classes)):
            classes = list(rules.classes)
            classes[index] = classes[index].model_copy(update={name: getattr(ClassRules(), name)})
            rules = max(
                rules, rules.model_copy(update={"classes": tuple(classes)}), key=evaluator.compute_score
            )
    return rules


class PkfEstimator(DecoderEstimator):
    def fit(self, out_of_fold: OutOfFoldScores) -> FittedParameters:
        """Learn times, incidences and order from the labels, and hyperparameters from `out_of_fold`.

        With no validation case nothing can be shown to help, so fitting keeps no rule.
        """
        rules, data = {}, self.data
        for level in data.levels:
            name = level.name
            statistics = LabelStatistics(level, data.rate, (targets[name] for targets in data.targets))
            if self.settings.fit:
                cases = [
                    (scores[name], targets[name]) for scores, targets, _ in zip(*out_of_fold, strict=True)
                ]
                rules[name] = _fit_level(self.settings, statistics, _RuleEvaluator(data.rate, cases))
            else:
                rules[name] = statistics.build_rules(self.settings)
        parameters = PkfParameters(levels=rules)
        return FittedParameters(parameters, [parameters] * len(data.folds))
