import numpy as np
import pytest

from phaseline.core.scores import DecodedSequence
from phaseline.features.extractors import interpolate_rows
from phaseline.inference.sampling import select_refinement_steps


@pytest.mark.parametrize("seed", range(10))
def test_time_steps_between_samples_are_interpolated(seed):
    rng = np.random.default_rng(seed)
    rows, sampled = rng.normal(size=(30, 3)).astype("f4"), np.sort(rng.integers(0, 30, seed + 1))
    expected = np.transpose([np.interp(np.arange(30), sampled, column[sampled]) for column in rows.T])
    assert interpolate_rows(rows, np.arange(30), sampled) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_boundaries_are_always_sampled_and_uncertain_steps_only_within_the_budget(seed):
    rng, stride = np.random.default_rng(seed), 3
    classes = np.cumsum(rng.random(200) < 0.03)
    sampled, excluded = np.arange(200) % stride == 1, np.zeros(200, bool)
    near_boundary = np.array(
        [len(set(classes[max(0, step - stride) : step + stride + 1])) > 1 for step in range(200)]
    )

    def select_steps(confidence):
        return select_refinement_steps(
            {"phase": DecodedSequence(classes, confidence)}, excluded, stride, sampled, 1
        )

    assert not select_steps(np.ones(200))[1].any()
    boundary_mask, uncertain_mask = select_steps(rng.random(200))
    assert np.array_equal(boundary_mask, near_boundary & ~sampled)
    assert not (uncertain_mask & (near_boundary | sampled)).any()
    assert (uncertain_mask | near_boundary | sampled).sum() == max(96, (near_boundary | sampled).sum())
