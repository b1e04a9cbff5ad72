"""Model selection: fits the recipe's candidate temporal models, and weights them by out-of-fold scores."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.special import softmax
from torch import nn

from phaseline.core.scores import OutOfFoldScores, Scores
from phaseline.decoders.estimator import DecoderEstimator, estimate_win_probabilities
from phaseline.features.inputs import InputSpec
from phaseline.training.cross_validation import CandidateModel, CrossValidationData, cross_validate
from phaseline.training.linear import (
    build_head_candidate,
    build_scores_candidate,
    find_score_columns,
    fit_linear,
)
from phaseline.training.sequence import fit_network

_CENTRINGS = (0.0, 0.5, 1.0)
_MIN_CENTRING_GAIN = 1.0  # Validation score points, beyond the standard error, to replace the default.
_MIN_WEIGHT = 0.08  # A member with a lower weight is dropped before final training.


def combine_scores(members: Sequence[OutOfFoldScores], weights: Sequence[float]) -> OutOfFoldScores:
    """The normalised weighted geometric mean, which equals the softmax of the weighted logits."""

    def combine_case(*cases: Scores) -> Scores:
        terms = [(weight, case) for weight, case in zip(weights, cases, strict=True) if weight]
        return {
            name: softmax(sum(weight * np.log(case[name].clip(1e-37)) for weight, case in terms), axis=1)
            for name in cases[0]
        }

    return members[0]._replace(
        scores=list(map(combine_case, *(member.scores for member in members), strict=True))
    )


def fit_ensemble_weights(members: Sequence[OutOfFoldScores], estimator: DecoderEstimator) -> list[float]:
    """Average all equal-weight subsets by their win probability. With no validation case, take the first."""
    if len(members) == 1 or not members[0].scores:
        return [1.0] + [0.0] * (len(members) - 1)
    subsets = np.array(list(product((0, 1), repeat=len(members)))[1:])
    subsets = subsets / subsets.sum(1, keepdims=True)
    scores = np.array([estimator.score_cases(combine_scores(members, row)) for row in subsets.tolist()])
    weights = estimate_win_probabilities(scores, len(subsets) - 1) @ subsets
    weights[weights < _MIN_WEIGHT] = 0
    return (weights / weights.sum()).tolist()


def _score_candidate(
    model: CandidateModel, data: CrossValidationData, estimator: DecoderEstimator
) -> np.ndarray:
    return estimator.score_cases(cross_validate({model: 1.0}, data, estimator.select_cases()))


def _select_centring(
    data: CrossValidationData, spec: InputSpec, estimator: DecoderEstimator
) -> tuple[float, CandidateModel | None]:
    """Select the centring with the linear model, which is fast to fit. Also return it, if fitted."""
    if data.settings.centre != "auto":
        return data.settings.centre, None
    if not any(data.folds):
        return 0.5 if spec.kind == "video" else 0.0, None
    # With many features, a model can project out some between-case variation itself.
    default = 0.5 if spec.width > (data.settings.components or spec.width) else 1.0
    models = {centre: fit_linear(data, (0, spec.width), centre) for centre in _CENTRINGS}
    scores = {centre: _score_candidate(model, data, estimator) for centre, model in models.items()}

    def compute_gain_bound(centre: float) -> float:
        gains = scores[centre] - scores[default]
        standard_error = gains.std() / np.sqrt(max(1, len(gains) - 1))
        return _MIN_CENTRING_GAIN if centre == default else gains.mean() - standard_error

    centre = max(_CENTRINGS, key=compute_gain_bound)
    return centre, models[centre]


def fit_candidates(
    data: CrossValidationData, spec: InputSpec, head: nn.Linear | None, estimator: DecoderEstimator
) -> tuple[list[CandidateModel], float]:
    """Returns the candidates, and the fraction of each case's mean that they subtract."""
    kind, columns = data.settings.kind, (0, spec.width)
    centre, linear = _select_centring(data, spec, estimator)
    if kind == "head":
        assert head is not None
        return [build_head_candidate(data, head)], centre
    models = []
    if kind in ("scores", "auto") and (score_columns := find_score_columns(spec.columns, data.levels)):
        models.append(build_scores_candidate(data, score_columns))
    if kind in ("linear", "auto"):
        models.append(linear or fit_linear(data, columns, centre))
    if len(models) > 1:  # Both are frame-wise, so keeping both would overweight frame-wise models.
        models = [max(models, key=lambda model: _score_candidate(model, data, estimator).sum())]
    # With one case there is no validation data to justify a network.
    if not models or (kind == "auto" and any(data.folds)):
        network_kind = "tcn" if kind == "auto" else kind
        models.append(fit_network(data, network_kind, columns, centre))
        if spec.motion:
            motion_columns = (spec.width, data.examples[0].rows.shape[1])
            models.append(fit_network(data, network_kind, motion_columns, motion=True))
    return models, centre
