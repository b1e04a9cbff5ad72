"""On simulated features: a procedure varies along a few directions, and a camera adds a constant offset."""

import numpy as np
import pytest

from phaseline.postprocessing.ood import EmbeddingOodDetector, ResidualVarianceRatio, normalize_l2

WIDTH = 256


def simulate_embeddings(seed, procedure=0, camera=0.1, step_count=300):
    rng, directions = (
        np.random.default_rng(seed),
        np.random.default_rng(100 + procedure).normal(size=(24, WIDTH)),
    )
    offset = 1 + camera * rng.normal(size=WIDTH)
    rows = (
        offset
        + 0.07 * rng.normal(size=(step_count, 24)) @ directions
        + 0.3 * rng.normal(size=(step_count, WIDTH))
    )
    return rows.astype(np.float32)


def fit_detector(case_count):
    folds = [[n] for n in range(case_count)] if case_count > 1 else [[]]
    return EmbeddingOodDetector.fit([simulate_embeddings(seed) for seed in range(case_count)], folds, False)[
        0
    ]


@pytest.mark.parametrize("seed", range(10, 15))
def test_other_procedure_is_rejected_but_an_equally_distant_camera_is_not(seed):
    detector, camera, other = (
        fit_detector(5),
        simulate_embeddings(seed, camera=0.45),
        simulate_embeddings(seed, procedure=1),
    )
    assert np.median(detector.compute_distances(camera)) > np.median(detector.compute_distances(other))
    assert detector.detect(other).all()
    assert detector.detect(other[:3]).all()
    for rows in (
        camera,
        simulate_embeddings(seed),
        simulate_embeddings(seed, step_count=1),
        simulate_embeddings(seed, step_count=3),
    ):
        assert not detector.detect(rows).any()


def test_detector_fitted_on_one_case_rejects_only_distant_embeddings():
    detector = fit_detector(1)
    assert not detector.detect(simulate_embeddings(9, camera=0.3)).any()
    assert detector.detect(simulate_embeddings(9, camera=3)).all()


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("idle", [{"camera": 3}, {"procedure": 1}])
def test_operation_is_accepted_after_a_long_ood_prefix(causal, idle):
    prefix = simulate_embeddings(8, step_count=3000 if "camera" in idle else 900, **idle)
    ood_mask = (fit_detector(5).create_stream() if causal else fit_detector(5).detect)(
        np.vstack([prefix, simulate_embeddings(9)])
    )
    assert ood_mask[:-305].mean() > 0.98
    assert not ood_mask[-295:].any()


def test_stream_rejects_another_procedure_and_soon_accepts_another_camera():
    detector = fit_detector(5)
    assert detector.create_stream()(simulate_embeddings(9, procedure=1)).mean() > 0.98
    assert not detector.create_stream()(simulate_embeddings(9, camera=0.45))[10:].any()
    rows = np.vstack(
        [
            simulate_embeddings(7, camera=3, step_count=20),
            simulate_embeddings(8, procedure=1, step_count=30),
            simulate_embeddings(9, step_count=60),
        ]
    )
    stream = detector.create_stream()
    assert [stream(row[None])[0] for row in rows] == detector.create_stream()(rows).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_residual_ratio_is_the_fraction_of_variance_orthogonal_to_the_axes(seed):
    axes, rows, rng = (
        fit_detector(2).tensor,
        simulate_embeddings(seed, seed, step_count=5000),
        np.random.default_rng(seed),
    )
    include_mask = rng.random(len(rows)) < 0.7
    ratios = ResidualVarianceRatio(axes)(rows, include_mask)
    for step in rng.integers(10, len(rows), 10):
        points = normalize_l2(rows[: step + 1][include_mask[: step + 1]])
        assert ratios[step] == pytest.approx(1 - (points @ axes).var(0).sum() / points.var(0).sum(), abs=1e-3)
    assert ResidualVarianceRatio(axes)(np.tile(rows[0], (5000, 1)), include_mask) == pytest.approx(
        1, abs=0.01
    )
