"""One LSTM layer with a linear head."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from phaseline.core.settings.temporal import MemberSpec
from phaseline.temporal.state import TemporalState
from phaseline.temporal.tcn import PointwiseConv

type LstmState = tuple[Tensor, Tensor]


@torch.library.custom_op("phaseline::lstm", mutates_args=())
def _apply_lstm(
    features: Tensor, hidden: Tensor, cell: Tensor, input_weights: Tensor, state_weights: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """An LSTM as one node of an exported graph: `torch.export` unrolls `nn.LSTM` to a fixed length.

    `features` is [1, time, inputs], the states are [1, directions, units], and each weight has a leading
    axis of directions. The results are [1, directions, time, units] and the final states.
    """
    raise NotImplementedError("phaseline::lstm is evaluated by OpenVINO only")


@_apply_lstm.register_fake
def _infer_lstm_shapes(features: Tensor, hidden: Tensor, cell: Tensor, *_: Tensor) -> tuple[Tensor, ...]:
    outputs = features.new_empty(1, hidden.shape[1], features.shape[1], hidden.shape[2])
    return outputs, torch.empty_like(hidden), torch.empty_like(cell)


def _run_lstm(lstm: nn.LSTM, features: Tensor, state: LstmState | None) -> tuple[Tensor, LstmState]:
    """From [time, inputs] to [time, directions * units], and the final state."""
    if not torch.compiler.is_exporting():
        # Rounding errors accumulate in the recurrent state, so mixed precision is disabled.
        with torch.autocast(features.device.type, enabled=False):
            outputs, final_state = lstm(features[:, None].float(), state)
        return outputs[:, 0], final_state
    suffixes = ("_l0", "_l0_reverse")[: 1 + lstm.bidirectional]
    input_weights, state_weights, input_bias, state_bias = (
        torch.stack([getattr(lstm, name + suffix) for suffix in suffixes])
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    hidden, cell = state or [features.new_zeros(1, len(suffixes), lstm.hidden_size)] * 2
    outputs, hidden, cell = _apply_lstm(
        features[None], hidden, cell, input_weights, state_weights, input_bias + state_bias
    )
    return outputs[0].transpose(0, 1).flatten(1), (hidden, cell)


class Lstm(nn.Module):
    def __init__(self, spec: MemberSpec, input_count: int, class_counts: Sequence[int], causal: bool) -> None:
        super().__init__()
        self.hidden_size, self.causal = spec.channels, causal
        self.copies = nn.ModuleList(
            nn.LSTM(input_count, spec.channels, bidirectional=not causal) for _ in range(spec.copies)
        )
        self.heads = PointwiseConv(spec.copies, spec.channels * (1 if causal else 2), sum(class_counts))

    def forward(self, features: Tensor, state: TemporalState) -> list[Tensor]:
        outputs = []
        for lstm in cast(Sequence[nn.LSTM], self.copies):
            shape = (1, 1, self.hidden_size)
            initial_state = (state.read(*shape), state.read(*shape)) if self.causal else None
            hidden, final_state = _run_lstm(lstm, features, initial_state)
            for tensor in final_state if self.causal else ():
                state.write(tensor)
            outputs.append(hidden)
        return [self.heads(torch.stack(outputs))]
