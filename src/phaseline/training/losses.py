"""Loss functions, class weights, and the accuracy by which epochs are compared."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from phaseline.core.grid import IGNORE_INDEX


def compute_focal_loss(
    logits: Tensor, classes: Tensor, *, weights: Tensor | None = None, gamma: float = 0.0, alpha: float = 1.0
) -> Tensor:
    """The mean of -alpha * weight * (1 - p) ** gamma * log p over the samples whose class is known.

    `logits` is [N, C] and `classes` is [N]. With gamma 0 this is cross-entropy; above 0 it is focal loss.
    """
    labelled_mask = classes != IGNORE_INDEX
    index = classes.clamp(min=0)
    losses = -logits.float().log_softmax(1).gather(1, index[:, None])[:, 0]
    if gamma:
        # The floor keeps the gradient finite at p = 1 when gamma is below 1.
        losses = losses * (-torch.expm1(-losses)).clamp(min=1e-12) ** gamma
    if weights is not None:
        losses = losses * weights.to(losses.device)[index]
    return alpha * (losses * labelled_mask).sum() / labelled_mask.sum().clamp(min=1)


def compute_median_frequency_weights(counts: ArrayLike) -> Tensor:
    """Return the median count divided by each class's count, and 0 for a class that never occurs."""
    totals = np.asarray(counts, np.float64)
    present_mask = totals > 0
    weights = np.zeros(len(totals), np.float32)
    if present_mask.any():
        weights[present_mask] = np.median(totals[present_mask]) / totals[present_mask]
    return torch.from_numpy(weights)


def compute_smoothing_loss(logits: Tensor) -> Tensor:
    """The mean squared change of log-probabilities from row to row of [T, C], each clipped at 16."""
    log_probabilities = logits.float().log_softmax(1)
    squared_deltas = (log_probabilities[1:] - log_probabilities[:-1].detach()).square().clamp(max=16)
    return squared_deltas.sum() / max(1, squared_deltas.numel())


def compute_accuracy(batches: Iterable[tuple[Sequence[Tensor], Tensor]]) -> float | None:
    """Pool all levels. A batch is each level's [N, C] logits, and the [N, levels] classes."""
    correct_count = labelled_count = 0
    for logits, classes in batches:
        correct_count += int(
            (torch.stack([level_logits.argmax(1) for level_logits in logits], 1).cpu() == classes).sum()
        )
        labelled_count += int((classes != IGNORE_INDEX).sum())
    return correct_count / labelled_count if labelled_count else None
