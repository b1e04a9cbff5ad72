"""Temporal models that classify each time step independently. They are not trained by gradient descent."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from phaseline.core.settings.temporal import MemberSpec
from phaseline.temporal.state import TemporalState

_PROBABILITY_FLOOR = 0.02  # Added to another network's probabilities, which are often exactly 0.


class LinearClassifier(nn.Module):
    """One classifier for complete recordings and one for excerpts. The last row of each is its bias."""

    def __init__(self, spec: MemberSpec, input_count: int, class_counts: Sequence[int], causal: bool) -> None:
        super().__init__()
        self.whole = nn.Parameter(torch.zeros(input_count + 1, sum(class_counts)))
        self.excerpt = nn.Parameter(torch.zeros(input_count + 1, sum(class_counts)))

    def forward(self, features: Tensor, state: TemporalState) -> list[Tensor]:
        weights = self.whole * state.complete_flag + self.excerpt * (1 - state.complete_flag)
        return [(features @ weights[:-1] + weights[-1])[None]]


class ScorePassthrough(nn.Module):
    """Uses a table's columns as class scores. `choice` is a one-hot [inputs, classes] selection matrix.

    Only background can have no column. It then gets the level's remaining probability mass.
    """

    def __init__(self, spec: MemberSpec, input_count: int, class_counts: Sequence[int], causal: bool) -> None:
        super().__init__()
        self.logits, self.class_counts = spec.logits, list(class_counts)
        self.choice = nn.Parameter(torch.zeros(input_count, sum(class_counts)))

    def forward(self, features: Tensor, state: TemporalState) -> list[Tensor]:
        level_logits = []
        for selection in self.choice.split(self.class_counts, 1):
            scores, absent_mask = features @ selection, 1 - selection.sum(0)
            if self.logits:
                scores = (scores - 1e4 * absent_mask).softmax(1)
            scores = scores.relu() + absent_mask * (1 - scores.sum(1, keepdim=True)).relu()
            level_logits.append((scores / (scores.sum(1, keepdim=True) + 1e-9) + _PROBABILITY_FLOOR).log())
        return [torch.cat(level_logits, 1)[None]]
