"""The multi-task multi-stage temporal convolutional network (Ramesh et al., IJCARS 2021).

Tensors are [copies, time, channels]. Copies share no weights; batching them trains all validation folds in
one pass. A convolution is a matrix product over time-shifted inputs, which on a CPU is much faster than
PyTorch's dilated convolution.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from phaseline.core.settings.temporal import MemberSpec
from phaseline.temporal.state import TemporalState

_EVENT_CHANNELS = 8  # Channels that are summed over time.
_CUMULATIVE_LAYER_INDEX = 3  # The receptive field at this depth covers short events.


class PointwiseConv(nn.Module):
    """A 1x1 convolution for each copy, initialised as PyTorch's is."""

    def __init__(self, copies: int, input_count: int, output_count: int) -> None:
        super().__init__()
        bound = input_count**-0.5
        self.weight = nn.Parameter(torch.empty(copies, input_count, output_count).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(copies, 1, output_count).uniform_(-bound, bound))

    def forward(self, hidden: Tensor) -> Tensor:
        """`hidden` is [copies, time, channels], or [time, channels] to broadcast to all copies."""
        if hidden.dim() == 2:
            hidden = hidden.expand(self.weight.shape[0], -1, -1)
        return torch.baddbmm(self.bias, hidden, self.weight)


class _DilatedResidualLayer(nn.Module):
    """A dilated kernel-3 convolution, ReLU, a 1x1 convolution and dropout, added to the input."""

    def __init__(self, spec: MemberSpec, dilation: int, causal: bool) -> None:
        super().__init__()
        self.spec, self.dilation, self.causal = spec, dilation, causal
        self.dilated = PointwiseConv(spec.copies, 3 * spec.channels, spec.channels)
        self.mixing = PointwiseConv(spec.copies, spec.channels, spec.channels)

    def forward(self, hidden: Tensor, state: TemporalState) -> Tensor:
        dilation = self.dilation
        if self.causal:
            history = state.read(self.spec.copies, 2 * dilation, self.spec.channels)
            padded = torch.cat([history.to(hidden.dtype), hidden], 1)
            state.write(padded[:, -2 * dilation :])
        else:
            padded = functional.pad(hidden, (0, 0, dilation, dilation))
        taps = torch.cat(
            [padded[:, : -2 * dilation], padded[:, dilation:-dilation], padded[:, 2 * dilation :]], 2
        )
        residual = self.mixing(self.dilated(taps).relu_())
        if not (self.training and self.spec.dropout):
            return hidden + residual
        # The random generator dominates the CPU cost of dropout, so each int64 masks eight elements.
        random_words = torch.empty(residual.numel() // 8 + 1, dtype=torch.int64, device=residual.device)
        random_bytes = (
            random_words.random_(-(2**63), None).view(torch.uint8)[: residual.numel()].view_as(residual)
        )
        threshold = min(255, round(256 * self.spec.dropout))
        keep_mask = random_bytes.to(residual.dtype).sub_(threshold - 1).clamp_(0, 1)
        return torch.addcmul(hidden, residual, keep_mask, value=256 / (256 - threshold))


class _CumulativeEventLayer(nn.Module):
    """Adds cumulative sums of learned event activations, over the past and, unless causal, the future."""

    def __init__(self, spec: MemberSpec, causal: bool) -> None:
        super().__init__()
        self.copies, self.causal = spec.copies, causal
        self.detect = PointwiseConv(spec.copies, spec.channels, _EVENT_CHANNELS)
        self.report = PointwiseConv(spec.copies, (2 if causal else 4) * _EVENT_CHANNELS, spec.channels)

    def forward(self, hidden: Tensor, state: TemporalState) -> Tensor:
        events = functional.softplus(self.detect(hidden).float() - 2)
        cumulative = (
            state.accumulate_sum(events, self.copies, 1, _EVENT_CHANNELS) if self.causal else events.cumsum(1)
        )
        statistics = [cumulative.log1p() / 2 - 1, (cumulative / 20).tanh()]
        if not self.causal:
            total = cumulative[:, -1:]
            statistics += [(total - cumulative).relu().log1p() / 2 - 1, 2 * cumulative / (total + 1) - 1]
        return hidden + self.report(torch.cat(statistics, 2))


class _Stage(nn.Module):
    def __init__(self, spec: MemberSpec, input_count: int, output_count: int, causal: bool) -> None:
        super().__init__()
        self.entry = PointwiseConv(spec.copies, input_count, spec.channels)
        self.layers = nn.ModuleList(
            _DilatedResidualLayer(spec, 2**depth, causal) for depth in range(spec.layers)
        )
        if spec.totals:
            self.layers.insert(min(_CUMULATIVE_LAYER_INDEX, spec.layers), _CumulativeEventLayer(spec, causal))
        self.heads = PointwiseConv(spec.copies, spec.channels, output_count)

    def forward(self, features: Tensor, state: TemporalState) -> Tensor:
        hidden = self.entry(features)
        for layer in self.layers:
            hidden = layer(hidden, state)
        return self.heads(hidden)


class Tcn(nn.Module):
    """Returns each stage's logits, concatenated over levels. A stage's input is the last one's softmax."""

    def __init__(self, spec: MemberSpec, input_count: int, class_counts: Sequence[int], causal: bool) -> None:
        super().__init__()
        self.class_counts = list(class_counts)
        widths = [input_count] + [sum(class_counts)] * (spec.stages - 1)
        self.stages = nn.ModuleList(_Stage(spec, width, sum(class_counts), causal) for width in widths)

    def forward(self, features: Tensor, state: TemporalState) -> list[Tensor]:
        outputs: list[Tensor] = []
        for stage in self.stages:
            if outputs:
                features = torch.cat(
                    [level.softmax(2) for level in outputs[-1].split(self.class_counts, 2)], 2
                )
            outputs.append(stage(features, state))
        return outputs
