import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support.spine import evaluate_accuracy, predict_cases

import phaseline
from phaseline.core.source import Source
from phaseline.runtime.cpu import CpuEncoderRunner, create_test_card
from phaseline.runtime.pytorch import get_device
from phaseline.storage.files import Blob
from phaseline.training import precision


def test_a_model_gives_the_same_timeline_in_pytorch(operations, monkeypatch, cli, tmp_path):
    monkeypatch.setenv("PHASELINE_BACKEND", "openvino")
    expected = predict_cases(
        phaseline.load(operations / "model"), operations / "unseen", ["op10", "op11"], ".mp4"
    )
    monkeypatch.setenv("PHASELINE_BACKEND", "torch")
    assert "PyTorch" in phaseline.load(operations / "model").pipelines[0].encoding.runner.arithmetic
    assert cli("predict", operations / "model", operations / "unseen", "--out", tmp_path).status == 0
    assert evaluate_accuracy(tmp_path, expected, "step") == pytest.approx(100)


def test_threads_can_share_a_model(tables):
    model, paths = phaseline.load(tables / "model"), sorted((tables / "unseen").glob("case*.csv")) * 12
    expected = [model.predict(path).get_segments_by_level() for path in paths]
    with ThreadPoolExecutor(8) as pool:
        assert [timeline.get_segments_by_level() for timeline in pool.map(model.predict, paths)] == expected


@pytest.fixture
def encoder(operations):
    return phaseline.load(operations / "model").bundle.pipelines[0].encoder


def test_a_cached_graph_survives_garbage_collection_of_its_buffer(encoder):
    expected, cached = next(CpuEncoderRunner(encoder).map([create_test_card(64)])), CpuEncoderRunner(encoder)
    next(cached.map([create_test_card(64)]))
    gc.collect()
    overwriting_arrays = [np.full(len(encoder.graph.weights.data), 255, np.uint8) for _ in range(8)]
    assert np.array_equal(next(cached.map([create_test_card(64)])), expected), len(overwriting_arrays)


def test_int8_is_used_only_within_tolerance_of_float32(encoder, operations, monkeypatch):
    requested = replace(encoder, settings=encoder.settings.model_copy(update={"precision": "int8"}))
    sources = [Source("op0", "video", (operations / "training/op0.mp4",))]
    monkeypatch.setattr(precision, "_MAX_RELATIVE_ERROR", 1e-6)
    rejected, description = precision.choose_precision(requested, sources, False)
    assert (rejected.int8, CpuEncoderRunner(rejected).arithmetic) == (None, "float32")
    assert "int8 is" in description

    monkeypatch.setattr(precision, "_MAX_RELATIVE_ERROR", 1e6)
    accepted, _ = precision.choose_precision(requested, sources, False)
    assert CpuEncoderRunner(accepted).arithmetic == "int8"
    # Simulate a CPU whose int8 output for the test card differs from the reference.
    mismatched_reference = Blob((2 * np.frombuffer(accepted.int8_reference.data, np.float32)).tobytes())
    assert CpuEncoderRunner(replace(accepted, int8_reference=mismatched_reference)).arithmetic != "int8"


class SimulatedGpuEncoder:
    """Returns the float32 features times `gain`."""

    arithmetic = "float16 in PyTorch"

    def __init__(self, encoder, gain):
        self._runner, self._gain = CpuEncoderRunner(encoder), gain

    def map(self, inputs):
        return (self._gain * features for features in self._runner.map(inputs))


@pytest.mark.parametrize(("gain", "expected"), [(1.0, "float16"), (3.0, "float32"), (np.nan, "float32")])
def test_gpu_precision_is_validated_when_the_cpu_lacks_bfloat16(
    encoder, operations, monkeypatch, tmp_path, gain, expected
):
    monkeypatch.setenv("PHASELINE_CACHE", str(tmp_path))
    monkeypatch.setattr(precision, "has_bfloat16", lambda: False)
    monkeypatch.setattr(
        precision, "create_encoder_runner", lambda candidate: SimulatedGpuEncoder(candidate, gain)
    )
    requested = replace(encoder, settings=encoder.settings.model_copy(update={"precision": "bfloat16"}))
    sources = [Source("op0", "video", (operations / "training/op0.mp4",))]
    chosen, description = precision.choose_precision(requested, sources, False)
    assert chosen.settings.precision == expected
    assert "float16 in PyTorch is" in description
    assert CpuEncoderRunner(chosen).arithmetic == "float32"


def test_each_rank_uses_its_own_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert str(get_device()) == "cuda:3"
