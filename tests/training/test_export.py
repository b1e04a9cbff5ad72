import subprocess
import sys

import numpy as np
import pytest
import torch

from phaseline.core.settings.temporal import MemberSpec, TemporalSpec
from phaseline.runtime.cpu import CpuTemporalRunner
from phaseline.temporal.ensemble import TemporalEnsemble
from phaseline.training.export import store_temporal


def build_network(kind, causal):
    torch.manual_seed(0)
    member = MemberSpec(kind=kind, columns=(0, 6), copies=2, centre=0.5, position=True, layers=3, channels=5)
    spec = TemporalSpec(
        inputs=6, classes=(3, 4), causal=causal, usual_cells=50, members=(member,), shares=(1,)
    )
    return TemporalEnsemble(spec).eval().requires_grad_(False)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("kind", ["tcn", "lstm"])
def test_an_exported_network_matches_pytorch_at_any_length(kind, causal):
    network = build_network(kind, causal)
    stored = store_temporal(network)
    runner, state = CpuTemporalRunner(stored), network.create_initial_state()
    assert b".py" not in bytes(stored.graph.structure.data)
    for length in (1, 2, 3, 200):
        features = torch.randn(length, 6)
        actual_scores, actual_state = runner(features.numpy(), state.numpy())
        expected_scores, state = network(features, state)
        np.testing.assert_allclose(actual_scores, expected_scores, atol=1e-5)
        np.testing.assert_allclose(actual_state, state, atol=1e-4)


def test_the_recurrent_state_stays_float32_under_autocast():
    network, features = build_network("lstm", True), torch.randn(40, 6)
    _, expected = network(features, network.create_initial_state())
    with torch.autocast("cpu"):
        _, actual = network(features, network.create_initial_state())
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(
    ("function", "stage"), [("torch.export.export", "PyTorch"), ("openvino.convert_model", "OpenVINO")]
)
def test_an_export_failure_is_reported_before_training(cli, tables, tmp_path, monkeypatch, function, stage):
    def raise_error(*arguments, **options):
        raise AttributeError("no attribute 'trace'")

    monkeypatch.setattr(function, raise_error)
    result = cli("train", tables / "training", "--out", tmp_path / "model")
    assert result.status == 2
    assert f"the temporal model: {stage}" in result.err
    assert "AttributeError: no attribute 'trace'" in result.err
    assert "Plan for" not in result.err


def test_no_library_output_follows_the_final_message(tables, tmp_path):
    command = [
        "train",
        tables / "training",
        "--out",
        tmp_path / "model",
        "--recipe",
        "tecno:temporal.epochs=1,layers=2",
    ]
    result = subprocess.run(
        [sys.executable, "-m", "phaseline", *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    assert str(tmp_path / "model") in result.stdout.splitlines()[-1]
