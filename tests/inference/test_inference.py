"""Recorded, live and validation runs go through the same stages."""

import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.spine import write_table, write_table_dataset

import phaseline
from phaseline.core.grid import TimeGrid
from phaseline.core.source import Samples, Source
from phaseline.decoders.base import Constraints
from phaseline.features.extractors import VideoExtractor
from phaseline.features.inputs import FeatureAssembler
from phaseline.inference import pipeline as inference
from phaseline.inference.sampling import run_inference
from phaseline.live.pipeline import StreamingPipeline

FIXTURES = Path(__file__).parents[1] / "compatibility/fixtures"


@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize(("kind", "name"), [("video", "op10.mp4"), ("table", "op10.csv")])
def test_one_step_form_equals_whole_sequence_form(kind, name, batch_size):
    (pipeline,) = phaseline.load(FIXTURES / f"models/{kind}-live").pipelines
    with pipeline.open_source(Source("op", kind, (FIXTURES / "inputs" / kind / name,))) as extractor:
        result = run_inference(pipeline, extractor, Constraints())
        expected = pipeline.build_timeline("op", result, extractor)
        planned = extractor.plan_samples(extractor.grid.times, pipeline.config.rate)
        times, samples = map(np.array, zip(*extractor.iterate_samples(planned), strict=True))
    stream = StreamingPipeline(pipeline)
    for start in range(0, len(times), batch_size):
        stream.process(samples[start : start + batch_size], times[start : start + batch_size])
    assert stream.builder.build_timeline("op", expected.duration, ()) == expected
    for level, decoded in result.decoded.items():
        confidences = [update.confidence[level] for update in stream.updates]
        assert confidences == pytest.approx(decoded.confidence, abs=1e-3)


def test_validation_masks_what_prediction_masks(tmp_path):
    """One training table has a segment that is far out of range, which its fold's detector has not seen."""
    write_table_dataset(tmp_path, 6, noise=0.1)
    values = np.loadtxt(tmp_path / "case0-0.csv", delimiter=",", skiprows=1)[:, 1:]
    values[40:100] *= 100
    write_table(tmp_path / "case0-0.csv", values, "wxyz")
    masked, unmasked = (
        phaseline.train(tmp_path, recipe=f"default:temporal=linear,centre=0,novelty={novelty}").card
        for novelty in ("true", "false")
    )
    accuracies = [float(card.split("| phase | all | 6 | ")[1].split()[0]) for card in (masked, unmasked)]
    assert accuracies[0] < accuracies[1] - 2


def test_prediction_says_whether_the_model_was_trained_on_the_source(tables, tmp_path):
    model = phaseline.load(tables / "model")
    assert model.predict(shutil.copy(tables / "training/case0-3.csv", tmp_path / "renamed.csv")).in_training
    same_name = shutil.copy(tables / "unseen/case1-0.csv", tmp_path / "case0-3.csv")
    assert model.predict(same_name).in_training is False


@pytest.mark.parametrize("name", ["table", "table-live"])
def test_network_runs_on_bounded_windows_of_a_long_sequence(name, monkeypatch):
    (pipeline,) = phaseline.load(FIXTURES / "models" / name).pipelines
    rows = np.loadtxt(FIXTURES / "inputs/table/op10.csv", np.float32, delimiter=",", skiprows=1)[:, 1:]
    rows = np.tile(rows, (25, 1))
    features = FeatureAssembler(pipeline.config.input)(np.arange(len(rows)), rows, np.ones(len(rows), bool))
    expected, network, lengths = pipeline.compute_scores(features), type(pipeline.load_network()), []
    original_call = network.__call__
    monkeypatch.setattr(
        network,
        "__call__",
        lambda self, rows, state: lengths.append(len(rows)) or original_call(self, rows, state),
    )
    monkeypatch.setattr(inference, "_WINDOW_STEPS", 512)
    actual = pipeline.compute_scores(features).scores["step"]
    assert max(lengths) == 512 < len(rows) == len(actual)
    if pipeline.causal:
        assert actual == pytest.approx(expected.scores["step"], abs=1e-3)
    else:
        assert np.mean(actual.argmax(1) == expected.excerpt_scores["step"].argmax(1)) > 0.95


def test_missing_time_takes_no_memory_for_features():
    (pipeline,) = phaseline.load(FIXTURES / "models/video").pipelines
    with pipeline.open_source(Source("op", "video", (FIXTURES / "inputs/video/op10.mp4",))) as extractor:
        assert isinstance(extractor, VideoExtractor)
        samples: Samples = extractor.recording.read_samples(extractor.plan_samples(extractor.grid.times, 4))
    duration = 40_000.0
    paused = replace(samples, duration=duration, missing=((samples.duration, duration),))
    extractor.grid, extractor.recording.read_samples = TimeGrid(4, duration), lambda _: paused
    tracemalloc.start()
    features = extractor.extract(samples.times)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(features.embeddings) == len(samples.times) == features.valid_mask.sum()
    assert peak_bytes < 100 * len(features.times)


def test_long_gap_is_shortened_for_decoding(monkeypatch):
    (pipeline,) = phaseline.load(FIXTURES / "models/table").pipelines
    rows = np.loadtxt(FIXTURES / "inputs/table/op10.csv", np.float32, delimiter=",", skiprows=1)[:, 1:]
    monkeypatch.setattr(inference, "_MAX_GAP_STEPS", 10)

    def decode_with_gap(gap_steps):
        valid_mask = np.insert(np.ones(len(rows), bool), 30, np.zeros(gap_steps, bool))
        features = FeatureAssembler(pipeline.config.input)(np.arange(len(valid_mask)), rows, valid_mask)
        decoded = pipeline.decode_scores(pipeline.compute_scores(features), Constraints()).decoded["step"]
        return decoded.classes[valid_mask].tolist(), decoded.confidence[valid_mask].tolist()

    assert decode_with_gap(100_000) == decode_with_gap(10)
