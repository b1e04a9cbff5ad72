"""Estimates the remaining duration of an operation, and the next label.

A chain of the coarsest level is filtered beside the model's decoder. Its distribution over states and ages
gives a raw estimate. Quantile regressions on out-of-fold scores correct that, and give the interval.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from phaseline.core.grid import IGNORE_INDEX, Targets, encode_runs
from phaseline.core.procedure import Level
from phaseline.core.scores import OutOfFoldScores, Scores
from phaseline.core.settings.base import Settings
from phaseline.decoders.estimator import TrainingTargets
from phaseline.decoders.hsmm.chain import Chain, fit_chains
from phaseline.decoders.hsmm.kernels import compute_filtered
from phaseline.decoders.hsmm.lattice import Floats, Lattice

_QUANTILES = (0.05, 0.5, 0.95)
_LOG_OFFSET = 0.05  # Of a mean case. Keeps the last time steps from dominating the fit on a log scale.
_MAX_CASES, _POINTS_PER_CASE = 200, 100
_PRIOR_CASE_COUNT = 3.0  # The strength of the ridge towards the default coefficients.


class RemainingTimeParameters(Settings):
    chain: Chain
    score_weight: float
    # For each quantile, the slope and intercept on the log scale. The default is half to twice the estimate.
    coefficients: tuple[tuple[float, float], ...] = ((1.0, -0.7), (1.0, 0.0), (1.0, 0.7))
    # By level and label: the most frequent next label, and its relative frequency.
    next_labels: dict[str, dict[str, tuple[str, float]]]


def _to_log_scale(steps: Floats, chain: Chain) -> Floats:
    return np.log(steps / chain.mean_case_steps + _LOG_OFFSET)


def compute_median_residual_life(hazard: Floats) -> Floats:
    """For each age, the median number of further time steps. The last hazard holds for all older ages."""
    cumulative = np.cumsum(-np.log1p(-np.append(0, hazard)))
    median = cumulative[:-1] + np.log(2)
    tail = (median - cumulative[-1]).clip(0) / -np.log1p(-hazard[-1])
    return np.interp(median, cumulative, np.arange(len(cumulative))) + tail - np.arange(len(hazard))


class RemainingTimeEstimator:
    """Processes one case. The result is independent of how time steps are batched."""

    def __init__(self, parameters: RemainingTimeParameters) -> None:
        self._parameters, self._lattice = parameters, Lattice(parameters.chain)
        self._ages = self._lattice.get_initial(True)
        hazards = np.split(self._lattice.hazard, self._lattice.offsets[1:-1])
        self._steps_by_age = np.concatenate(
            [
                compute_median_residual_life(hazard) + state.median_steps_after
                for hazard, state in zip(hazards, parameters.chain.states, strict=True)
            ]
        )

    def estimate_uncorrected(self, scores: Scores) -> Floats:
        """The chain's raw estimate for each time step, on the log scale."""
        steps = []
        for emissions in self._lattice.compute_emissions(scores, self._parameters.score_weight):
            compute_filtered(emissions[None], self._ages, *self._lattice.tables)
            steps.append(self._ages @ self._steps_by_age / self._ages.sum())
        return _to_log_scale(np.array(steps), self._parameters.chain)

    def predict(self, scores: Scores) -> Floats:
        """[time steps, 3]: the 5%, 50% and 95% quantiles of the number of remaining time steps."""
        slopes, intercepts = np.array(self._parameters.coefficients).T
        logs = np.sort(self.estimate_uncorrected(scores)[:, None] * slopes + intercepts, axis=1)
        return (np.exp(logs) - _LOG_OFFSET).clip(0) * self._parameters.chain.mean_case_steps


def _count_next_labels(level: Level, cases: Sequence[Targets]) -> dict[str, tuple[str, float]]:
    """A label after which the case most often ends has no entry. Background is skipped."""
    successors: dict[str, Counter[str]] = {label: Counter() for label in level.labels}
    for case in cases:
        classes = case[level.name]
        order = encode_runs(classes[(classes != IGNORE_INDEX) & (classes < len(level.labels))])[2]
        for first, second in pairwise([*(level.labels[index] for index in order), ""]):
            successors[first][second] += 1
    return {
        label: (successor, round(count / counts.total(), 3))
        for label, counts in successors.items()
        for successor, count in counts.most_common(1)
        if successor
    }


def _fit_quantile(inputs: Floats, targets: Floats, quantile: float, prior: Floats) -> tuple[float, ...]:
    """Minimise the pinball loss by reweighted least squares, with a ridge towards `prior`."""
    weights, ridge = prior, _PRIOR_CASE_COUNT * _POINTS_PER_CASE * np.eye(len(prior))
    for _ in range(50):
        errors = targets - inputs @ weights
        weighted = inputs.T * (np.where(errors > 0, quantile, 1 - quantile) / np.abs(errors).clip(0.01))
        weights = np.linalg.solve(weighted @ inputs + ridge, weighted @ targets + ridge @ prior).astype(float)
    return tuple(weights.tolist())


def fit_remaining_time(
    data: TrainingTargets, out_of_fold: OutOfFoldScores, score_weight: float
) -> RemainingTimeParameters:
    hierarchy = [level for level in data.levels if not level.overlay]
    level = (hierarchy or data.levels)[0]

    def fit_chain(cases: Sequence[Targets]) -> RemainingTimeParameters:
        next_labels = {level.name: _count_next_labels(level, cases) for level in hierarchy}
        (chain,) = fit_chains([level], cases, False)
        return RemainingTimeParameters(chain=chain, score_weight=score_weight, next_labels=next_labels)

    by_fold = [fit_chain(data.get_training_targets(fold)) for fold in range(len(data.folds))]
    cases, estimates, expected = list(zip(*out_of_fold, strict=True)), [np.zeros(0)], [np.zeros(0)]
    for scores, targets, fold in cases[:: 1 + len(cases) // _MAX_CASES]:
        if len(labelled := np.flatnonzero(targets[level.name] != IGNORE_INDEX)):
            steps = np.linspace(0, labelled[-1], _POINTS_PER_CASE).astype(int)
            estimates.append(RemainingTimeEstimator(by_fold[fold]).estimate_uncorrected(scores)[steps])
            expected.append(_to_log_scale(labelled[-1] + 1.0 - steps, by_fold[fold].chain))
    final, inputs = fit_chain(data.targets), np.vander(np.hstack(estimates), 2)
    coefficients = tuple(
        _fit_quantile(inputs, np.hstack(expected), quantile, np.array(prior))
        for quantile, prior in zip(_QUANTILES, final.coefficients, strict=True)
    )
    return final.model_copy(update={"coefficients": coefficients})
