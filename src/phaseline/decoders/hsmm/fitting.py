"""Fits the HSMM: chains from the labels, and two hyperparameters from out-of-fold scores."""

from collections.abc import Sequence

import numpy as np

from phaseline.core.grid import Targets
from phaseline.core.scores import OutOfFoldScores
from phaseline.core.settings.decoder import HsmmSettings
from phaseline.decoders.estimator import (
    DecoderEstimator,
    FittedParameters,
    TrainingTargets,
    compute_validation_score,
    estimate_win_probabilities,
)
from phaseline.decoders.hsmm.chain import fit_chains
from phaseline.decoders.hsmm.decoder import HsmmDecoder, HsmmParameters

_WEIGHT_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)
_SWITCH_PENALTIES, _DEFAULT_SWITCH_PENALTY = (0.001, 0.003, 0.01, 0.03), 0.01
_MAX_WORK = 1e8  # Time steps times hidden states, per setting. Beyond this, cases are subsampled.


def _average_choices(values: Sequence[float], scores: np.ndarray, default: float) -> float:
    """The geometric mean of `values`, weighted by each one's probability of being the best."""
    return float(f"{np.exp(estimate_win_probabilities(scores, values.index(default)) @ np.log(values)):.3g}")


class HsmmEstimator(DecoderEstimator):
    def __init__(self, settings: HsmmSettings, data: TrainingTargets) -> None:
        super().__init__(settings, data)
        self._weights = [self.score_weight * factor for factor in _WEIGHT_FACTORS]
        # With few cases, chains fitted on a case's durations would inflate its score.
        self._fold_decoders = [
            HsmmDecoder(self._fit_chains(data.get_training_targets(fold)), data.levels, data.rate)
            for fold in range(len(data.folds))
        ]

    def _fit_chains(self, targets: Sequence[Targets]) -> HsmmParameters:
        return HsmmParameters(
            chains=fit_chains(self.data.levels, targets, self.settings.joint),
            causal=self.data.causal,
            score_weight=self.score_weight,
            switch_penalty=_DEFAULT_SWITCH_PENALTY,
        )

    def select_cases(self) -> list[int]:
        indices = super().select_cases()
        sizes = [sum(len(lattice.hazard) for lattice in decoder.lattices) for decoder in self._fold_decoders]
        work = sum(self.data.step_counts[index] * sizes[self.data.fold_by_case[index]] for index in indices)
        return indices[:: int(np.clip(work / _MAX_WORK, 1, max(1, len(indices) // 8)))]

    def _set_hyperparameters(self, score_weight: float, switch_penalty: float) -> None:
        update = {"score_weight": score_weight, "switch_penalty": switch_penalty}
        for decoder in self._fold_decoders:
            decoder.parameters = decoder.parameters.model_copy(update=update)

    def _compute_scores(
        self, out_of_fold: OutOfFoldScores, weight: float, penalty: float = _DEFAULT_SWITCH_PENALTY
    ) -> np.ndarray:
        self._set_hyperparameters(weight, penalty)
        results = []
        for scores, targets, fold in zip(*out_of_fold, strict=True):
            decoded = self._fold_decoders[fold].decode(scores)
            results.append(
                compute_validation_score({name: decoded[name].classes for name in decoded}, targets)
            )
        return np.array(results)

    def _evaluate_weights(self, out_of_fold: OutOfFoldScores) -> np.ndarray:
        """[weights, cases], smoothed across neighbouring weights because an isolated peak is mostly noise."""
        scores = np.array([self._compute_scores(out_of_fold, weight) for weight in self._weights])
        padded = np.pad(scores, ((1, 1), (0, 0)), "edge")
        return (padded[:-2] + 2 * scores + padded[2:]) / 4

    def score_cases(self, out_of_fold: OutOfFoldScores) -> np.ndarray:
        if self.settings.weight:
            return self._compute_scores(out_of_fold, self.settings.weight)
        return max(self._evaluate_weights(out_of_fold), key=np.sum)

    def fit(self, out_of_fold: OutOfFoldScores) -> FittedParameters:
        self.score_weight = self.settings.weight or _average_choices(
            self._weights, self._evaluate_weights(out_of_fold), self.score_weight
        )
        scores = np.array(
            [self._compute_scores(out_of_fold, self.score_weight, p) for p in _SWITCH_PENALTIES]
        )
        penalty = _average_choices(_SWITCH_PENALTIES, scores, _DEFAULT_SWITCH_PENALTY)
        self._set_hyperparameters(self.score_weight, penalty)
        final = self._fit_chains(self.data.targets).model_copy(update={"switch_penalty": penalty})
        return FittedParameters(final, [decoder.parameters for decoder in self._fold_decoders])
