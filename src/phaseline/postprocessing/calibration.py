"""Fits, on held-out cases, the confidence of segments and the intervals of boundaries."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from phaseline.core.grid import IGNORE_INDEX, Classes, encode_runs
from phaseline.core.scores import DecodedSequence
from phaseline.postprocessing.segments import Calibration, find_runs

Floats = NDArray[np.float64]

_COVERAGE = 0.9


def _fit_logistic(features: Floats, accuracies: Floats, has_support: bool, median_steps: float) -> Floats:
    """Logistic regression on accuracies, with a ridge towards weights that are typical of real operations.

    The prior is stronger for a decoder that reports support. Any other is assumed to be overconfident.
    """
    from scipy.optimize import root
    from scipy.special import expit

    prior = np.array([0.15, 0.5, 0.2, 0.5, 0.45] if has_support else [0.25, 0.25, 0.0, 0.0, 0.0])
    ridge = np.diag([20.0, 20.0, 20.0, 20.0, 0.5] if has_support else [4.0, 4.0, 2.0, 1.0, 0.2])
    # Lengths are relative to the median, so that the same prior applies at any rate.
    relative = np.eye(len(prior))
    relative[-1, 2] = -np.log(median_steps)
    features = features @ relative

    def compute_gradient(weights: Floats) -> Floats:
        return features.T @ (expit(features @ weights) - accuracies) + ridge @ (weights - prior)

    # The loss is strictly convex, so the only root of its gradient is the minimum.
    return relative @ root(compute_gradient, prior, method="lm", tol=1e-14).x


def fit_calibration(
    predictions: Sequence[DecodedSequence], targets: Sequence[Classes], background: int | None
) -> Calibration:
    """Takes one level's out-of-fold predictions and targets, by validation case."""
    features, accuracies, errors, lengths = [], [], [], []
    for decoded, case_targets in zip(predictions, targets, strict=True):
        predicted, (true_starts, true_stops, true_classes) = find_runs(decoded), encode_runs(case_targets)
        lengths += (true_stops - true_starts).tolist()
        for index, (start, stop, class_index) in enumerate(
            zip(predicted.starts, predicted.stops, predicted.classes, strict=True)
        ):
            labelled = case_targets[start:stop][case_targets[start:stop] != IGNORE_INDEX]
            if class_index == background or not len(labelled):
                continue
            features.append(predicted.features[index])
            accuracies.append(np.mean(labelled == class_index))
            if start and class_index in labelled:
                errors.append(
                    (np.abs(true_starts[true_classes == class_index] - start).min() + 0.5)
                    / predicted.boundary_width[index]
                )
    if not accuracies:
        return Calibration()
    margin = None
    if len(errors) >= 9:  # The rank that guarantees the coverage (split conformal prediction).
        margin = float(np.sort(errors)[int(np.ceil(_COVERAGE * (len(errors) + 1))) - 1])
    weights = _fit_logistic(
        np.array(features), np.array(accuracies), predictions[0].support is not None, np.median(lengths)
    )
    return Calibration(weights=tuple(weights.tolist()), margin=margin)
