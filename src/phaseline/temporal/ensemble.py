"""The temporal model: a weighted ensemble of networks, each with its own feature columns and projection."""

from collections.abc import Callable, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from phaseline.core.settings.temporal import MemberSpec, TemporalSpec
from phaseline.temporal.linear import LinearClassifier, ScorePassthrough
from phaseline.temporal.lstm import Lstm
from phaseline.temporal.state import TemporalState
from phaseline.temporal.tcn import Tcn

# By `temporal.kind`. The constructor arguments are (spec, input_count, class_counts, causal).
TEMPORAL_NETWORKS: dict[str, Callable[[MemberSpec, int, Sequence[int], bool], nn.Module]] = {
    "scores": ScorePassthrough,
    "head": LinearClassifier,
    "linear": LinearClassifier,
    "tcn": Tcn,
    "lstm": Lstm,
}

_POSITION_FEATURE_COUNT = 4
_PRIOR_FRACTION = 0.1  # The running mean has a zero-mean prior, weighted as this fraction of a median case.


class EnsembleMember(nn.Module):
    """A network with its preprocessing: column selection, projection, centring and position features."""

    def __init__(
        self, spec: MemberSpec, class_counts: Sequence[int], causal: bool, median_steps: int
    ) -> None:
        super().__init__()
        self.spec, self.causal, self.median_steps = spec, causal, median_steps
        column_count = spec.columns[1] - spec.columns[0]
        self.width = spec.components or column_count
        if spec.components:
            self.mean: Tensor
            self.projection: Tensor
            self.register_buffer("mean", torch.zeros(column_count))
            self.register_buffer("projection", torch.zeros(column_count, spec.components))
        self.body = TEMPORAL_NETWORKS[spec.kind](
            spec, self.width + _POSITION_FEATURE_COUNT * spec.position, class_counts, causal
        )

    def project_features(self, features: Tensor) -> Tensor:
        selected = features[:, self.spec.columns[0] : self.spec.columns[1]]
        return (selected - self.mean) @ self.projection if self.spec.components else selected

    def add_context(self, features: Tensor, state: TemporalState) -> Tensor:
        """Subtract the case mean and append position features, as `spec` sets."""
        if not (self.spec.centre or self.spec.position):
            return features
        ones = torch.ones_like(features[:, :1])
        step_counts = state.accumulate_sum(ones, 1, 1) if self.causal else ones.cumsum(0)
        if self.spec.centre and self.causal:
            mean = state.accumulate_sum(features, 1, self.width) / (
                step_counts + _PRIOR_FRACTION * self.median_steps
            )
            features = features - self.spec.centre * mean
        elif self.spec.centre:
            features = features - self.spec.centre * state.complete_flag * features.mean(0, keepdim=True)
        if not self.spec.position:
            return features
        progress = (
            (step_counts / self.median_steps).tanh()
            if self.causal
            else (step_counts - 0.5) / step_counts[-1:]
        )
        position_features = torch.cat(
            [2 * progress - 1, (-10 * progress).exp(), (10 * progress - 10).exp(), ones], 1
        )
        return torch.cat([features, 1.5 * state.complete_flag * position_features], 1)

    def forward(self, features: Tensor, state: TemporalState) -> list[Tensor]:
        """Map projected features to each stage's [copies, time, classes] logits."""
        return self.body(self.add_context(features, state), state)


class TemporalEnsemble(nn.Module):
    """Maps [time, inputs] features and a state to the levels' concatenated probabilities and a new state."""

    def __init__(self, spec: TemporalSpec, members: Sequence[EnsembleMember] | None = None) -> None:
        super().__init__()
        self.spec = spec
        members = members or [
            EnsembleMember(member, spec.classes, spec.causal, spec.usual_cells) for member in spec.members
        ]
        self.members = nn.ModuleList(members)

    def _compute_probabilities(self, features: Tensor, state: TemporalState) -> Tensor:
        members = cast(Sequence[EnsembleMember], self.members)
        logits = torch.stack(
            [
                weight * member(member.project_features(features), state)[-1].mean(0)
                for member, weight in zip(members, self.spec.shares, strict=True)
            ]
        ).sum(0)
        return torch.cat([level.softmax(1) for level in logits.split(list(self.spec.classes), 1)], 1)

    def forward(self, features: Tensor, state_vector: Tensor) -> tuple[Tensor, Tensor]:
        state = TemporalState(state_vector)
        return self._compute_probabilities(features, state), state.to_vector()

    def create_initial_state(self) -> Tensor:
        state = TemporalState(torch.zeros(1), zero_init=True)
        with torch.no_grad():
            self._compute_probabilities(torch.zeros(2, self.spec.inputs), state)
        return torch.zeros_like(state.to_vector())
