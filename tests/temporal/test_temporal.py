import numpy as np
import pytest
import torch
from torch.nn import functional

from phaseline.core.settings.temporal import MemberSpec, TemporalSpec
from phaseline.runtime.cpu import CpuTemporalRunner
from phaseline.runtime.pytorch import TorchTemporalRunner
from phaseline.temporal.ensemble import TemporalEnsemble
from phaseline.training.export import store_temporal


def build_network(causal, *members) -> TemporalEnsemble:
    torch.manual_seed(0)
    specs = tuple(MemberSpec(columns=(0, 5), channels=6, layers=4, **member) for member in members)
    shares = (0.5, 0.3, 0.2) if len(specs) == 3 else (1.0,)
    network = TemporalEnsemble(
        TemporalSpec(inputs=5, classes=(3, 2), causal=causal, usual_cells=40, members=specs, shares=shares)
    )
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    return network.eval()


MIXED_MEMBERS = (
    {"kind": "tcn", "stages": 2, "copies": 2, "totals": True, "centre": 0.5, "position": True},
    {"kind": "lstm"},
    {"kind": "linear", "centre": 0.5},
)
FEATURES = np.random.default_rng(0).normal(size=(50, 5)).astype(np.float32)


@pytest.mark.parametrize("causal", [True, False])
def test_tcn_matches_a_reference_stack_of_dilated_convolutions(causal):
    network = build_network(causal, {"kind": "tcn", "stages": 2})

    def convolve(hidden, layer, dilation=1):
        kernel = layer.weight[0].reshape(-1, len(hidden), layer.weight.shape[2]).permute(2, 1, 0)
        return functional.conv1d(hidden, kernel, layer.bias[0, 0], dilation=dilation)

    hidden = torch.from_numpy(FEATURES).T
    for stage in network.members[0].body.stages:
        hidden = convolve(hidden, stage.entry)
        for layer, dilation in zip(stage.layers, (1, 2, 4, 8), strict=True):
            padded = functional.pad(hidden, (2 * dilation, 0) if causal else (dilation, dilation))
            hidden = hidden + convolve(convolve(padded, layer.dilated, dilation).relu(), layer.mixing)
        hidden = torch.cat([level.softmax(0) for level in convolve(hidden, stage.heads).split([3, 2])])
    torch.testing.assert_close(
        network(torch.from_numpy(FEATURES), network.create_initial_state())[0], hidden.T
    )


def test_streaming_matches_batch_inference_on_both_back_ends():
    stored = store_temporal(build_network(True, *MIXED_MEMBERS))
    expected = TorchTemporalRunner(stored)(FEATURES, TorchTemporalRunner(stored).create_initial_state())[0]
    for runner in (CpuTemporalRunner(stored), TorchTemporalRunner(stored)):
        state = runner.create_initial_state()
        assert runner(FEATURES, state)[0] == pytest.approx(expected, abs=1e-4)
        for row, expected_scores in zip(FEATURES, expected, strict=True):
            scores, state = runner(row[None], state)
            assert scores[0] == pytest.approx(expected_scores, abs=1e-4)
        assert len(state) == len(runner.create_initial_state())


@pytest.mark.parametrize("excerpt", [0, 1])
def test_acausal_graph_matches_pytorch_at_any_length_and_uses_future_steps(excerpt):
    stored, state = store_temporal(build_network(False, *MIXED_MEMBERS)), np.array([excerpt], np.float32)
    graph, eager = CpuTemporalRunner(stored), TorchTemporalRunner(stored)
    for length in (1, 7, 50):
        assert graph(FEATURES[:length], state)[0] == pytest.approx(
            eager(FEATURES[:length], state)[0], abs=1e-4
        )
    assert graph(FEATURES, state)[0][:7] != pytest.approx(graph(FEATURES[:7], state)[0], abs=1e-3)


def test_dropout_has_the_configured_rate_and_preserves_the_mean():
    layer = build_network(False, {"kind": "tcn", "dropout": 0.3}).members[0].body.stages[0].layers[0]
    hidden = torch.randn(1, 5000, 6)
    eval_residual, train_residual = (layer.train(mode)(hidden, None) - hidden for mode in (False, True))
    assert (train_residual == 0).float().mean().item() == pytest.approx(0.3, abs=0.02)
    assert (train_residual.abs().sum() / eval_residual.abs().sum()).item() == pytest.approx(1, abs=0.03)
