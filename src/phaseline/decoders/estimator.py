"""The interface that fits a decoder from out-of-fold scores, and the criterion for model selection."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from phaseline.core.grid import IGNORE_INDEX, Classes, Targets, encode_runs
from phaseline.core.procedure import Level
from phaseline.core.scores import OutOfFoldScores
from phaseline.core.settings.base import validate_settings
from phaseline.core.settings.decoder import PlainDecoderSettings, UnvalidatedDecoderSettings
from phaseline.metrics import compute_edit_score

# Effective sample size per mean-length segment; adjacent time steps have correlated errors.
_SAMPLES_PER_SEGMENT = 16
_RESAMPLE_COUNT = 1000
_DEFAULT_PSEUDO_COUNT = 3  # Cases.
_DEFAULT_BONUS = 0.5  # Validation score points. Another seed alone changes a network's score by as much.


@dataclass(frozen=True)
class TrainingTargets:
    """All training cases' targets, and their division into folds."""

    targets: Sequence[Targets]
    folds: Sequence[Sequence[int]]  # Each fold's validation cases. One empty fold if there are none.
    levels: Sequence[Level]
    rate: float
    causal: bool

    @cached_property
    def step_counts(self) -> list[int]:
        return [len(case[self.levels[0].name]) for case in self.targets]

    @cached_property
    def mean_segment_steps(self) -> float:
        """At the finest level."""
        counts = (
            sum(len(encode_runs(case[level.name])[0]) for case in self.targets) for level in self.levels
        )
        return sum(self.step_counts) / max(counts)

    @cached_property
    def fold_by_case(self) -> dict[int, int]:
        """Each validation case's fold index, by case index."""
        return {index: fold for fold, indices in enumerate(self.folds) for index in indices}

    def get_training_indices(self, fold: int) -> list[int]:
        return [index for index in range(len(self.targets)) if self.fold_by_case.get(index) != fold]

    def get_training_targets(self, fold: int) -> list[Targets]:
        return [self.targets[index] for index in self.get_training_indices(fold)]


class FittedParameters(NamedTuple):
    final: Any  # Fitted on all cases.
    by_fold: Sequence[Any]  # Fitted without each fold's labels.


class DecoderEstimator(ABC):
    """Subclass this, and implement `fit`. `settings` is the recipe's `[decoder]` table."""

    # A decoder with options names their class here. Those of `hsmm` and `pkf` are validated with the recipe.
    settings_type: ClassVar[type[PlainDecoderSettings]] = PlainDecoderSettings

    @classmethod
    def validate_settings(cls, settings: Any) -> Any:
        if not isinstance(settings, UnvalidatedDecoderSettings):
            return settings
        return validate_settings(cls.settings_type, settings.model_dump(), f"decoder {settings.kind}")

    def __init__(self, settings: Any, data: TrainingTargets) -> None:
        self.settings, self.data = self.validate_settings(settings), data
        # The exponent that tempers correlated scores. A causal decoder needs more, or it lags.
        self.score_weight = min(1.0, (1 + data.causal) * _SAMPLES_PER_SEGMENT / data.mean_segment_steps)

    @abstractmethod
    def fit(self, out_of_fold: OutOfFoldScores) -> FittedParameters: ...

    def select_cases(self) -> list[int]:
        """The indices of the validation cases to use for model selection."""
        return list(self.data.fold_by_case)

    def score_cases(self, out_of_fold: OutOfFoldScores) -> np.ndarray:
        """Each case's validation score, by which temporal models are ranked. The default is for argmax."""
        predictions = ({name: table.argmax(1) for name, table in case.items()} for case in out_of_fold.scores)
        return np.array(list(map(compute_validation_score, predictions, out_of_fold.targets, strict=True)))


def compute_validation_score(predictions: dict[str, Classes], targets: Targets) -> float:
    """(accuracy + 0.2 Jaccard + 0.2 edit score) / 1.4 in percent, averaged over levels."""
    scores = []
    for name, classes in predictions.items():
        labelled = targets[name] != IGNORE_INDEX
        predicted, expected = classes[labelled], targets[name][labelled]
        if len(expected):
            class_count = max(predicted.max(), expected.max()) + 1
            correct, expected_counts, predicted_counts = (
                np.bincount(part, minlength=class_count)
                for part in (expected[predicted == expected], expected, predicted)
            )
            union = np.maximum(expected_counts + predicted_counts - correct, 1)
            jaccard = np.mean((correct / union)[expected_counts > 0])
            edit = compute_edit_score(encode_runs(predicted)[2], encode_runs(expected)[2])
            scores.append((100 * correct.sum() / len(expected) + 20 * jaccard + 0.2 * edit) / 1.4)
    return float(np.mean(scores)) if scores else 0.0


def estimate_win_probabilities(scores: np.ndarray, default_index: int) -> np.ndarray:
    """For each row of [choices, cases], the Bayesian bootstrap probability that it is the best choice.

    Settings are averaged under these probabilities, because the arg max is unstable with few cases.
    """
    choice_count, case_count = scores.shape
    wins = np.zeros(choice_count)
    if case_count:
        means = scores @ np.random.default_rng(0).dirichlet(np.ones(case_count), _RESAMPLE_COUNT).T
        means[default_index] += _DEFAULT_BONUS
        wins = np.bincount(means.argmax(0), minlength=choice_count) * case_count / _RESAMPLE_COUNT
    wins[default_index] += _DEFAULT_PSEUDO_COUNT
    return wins / wins.sum()
