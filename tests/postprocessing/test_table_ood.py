"""On simulated tables: continuous features, softmax scores, and instrument flags with rows of zeros."""

import numpy as np
import pytest
from support.spine import simulate_noisy_case, write_table

import phaseline
from phaseline.postprocessing.table_ood import TableOodDetector


def simulate_table(kind, seed):
    rng = np.random.default_rng(seed)
    if kind == "flags":
        return np.repeat(rng.random((80, 5)) < 0.3, rng.integers(3, 25, 80), axis=0).astype(np.float32)
    rows = simulate_noisy_case(rng, "ABCD", 0.8, seconds=(100, 300))[1].astype(np.float32)
    return np.exp(2 * rows) / np.exp(2 * rows).sum(1, keepdims=True) if kind == "scores" else rows


CORRUPTIONS = {
    "zeros": lambda rows, rng: 0 * rows,
    "times 100": lambda rows, rng: 100 * rows,
    "divided by 100": lambda rows, rng: rows / 100,
    "normal noise": lambda rows, rng: rng.normal(size=rows.shape),
    "uniform noise": lambda rows, rng: rng.random(rows.shape),
    "shuffled": lambda rows, rng: rng.permutation(rows),
}


@pytest.fixture(scope="module", params=["features", "scores", "flags"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def detector(kind):
    return TableOodDetector.fit([simulate_table(kind, seed) for seed in range(8)], [[]])[0]


def test_held_out_tables_and_their_excerpts_are_accepted(kind, detector):
    for rows in (simulate_table(kind, seed) for seed in range(10, 30)):
        for part in (rows, rows[200:], rows[250:400]):
            assert not detector.detect(part).any()
        assert not detector.create_stream()(rows).any()


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_corrupted_table_is_rejected(kind, detector, name):
    rows = CORRUPTIONS[name](simulate_table(kind, 50), np.random.default_rng(0)).astype(np.float32)
    assert detector.detect(rows).all()
    # A stream must first see more zeros, or uncorrelated rows, than a valid table may start with.
    assert detector.create_stream()(rows)[-len(rows) // 4 :].all()


def test_only_the_corrupted_interval_is_rejected(kind, detector):
    rows = simulate_table(kind, 51)
    ood_mask = detector.detect(np.vstack([rows, np.zeros((2000, rows.shape[1]), np.float32)]))
    assert ood_mask[len(rows) :].all()
    assert not ood_mask[: len(rows) - 50].any()


def test_stream_is_independent_of_batching(kind, detector):
    rows, rng = simulate_table(kind, 52), np.random.default_rng(0)
    parts = [CORRUPTIONS[name](rows[:150], rng) for name in ("shuffled", "zeros", "times 100")]
    rows, stream = np.vstack([*parts, rows[:100]]).astype(np.float32), detector.create_stream()
    expected = detector.create_stream()(rows)
    assert [stream(row[None])[0] for row in rows] == expected.tolist()
    assert 0 < expected.mean() < 1


@pytest.mark.parametrize("name", ["zeros", "times 100", "normal noise"])
def test_prediction_marks_a_corrupted_table_unrecognised(tables, tmp_path, name):
    rows = CORRUPTIONS[name](simulate_table("features", 53), np.random.default_rng(0))
    timeline = phaseline.load(tables / "model").predict(write_table(tmp_path / "op.csv", rows, "wxyz"))
    assert timeline.durations("status") == {"unrecognised": len(rows)}
    assert not timeline["phase"]


def test_live_model_marks_zeros_and_scaled_rows_unrecognised(tables):
    model = phaseline.train(tables / "training", recipe="default:temporal=linear", live=True)
    for factor in (0, 100, 1):
        with phaseline.Stream(model) as stream:
            for time, row in enumerate(simulate_table("features", 54)[:40]):
                stream.push(factor * row, time)
        assert stream.timeline.durations("status") == ({} if factor == 1 else {"unrecognised": 40})
