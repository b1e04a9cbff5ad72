import numpy as np
import pytest

from phaseline.decoders.estimator import estimate_win_probabilities


def test_default_wins_without_cases_or_score_differences():
    assert estimate_win_probabilities(np.zeros((3, 0)), 1).tolist() == [0, 1, 0]
    assert estimate_win_probabilities(np.full((3, 20), 90.0), 2).tolist() == [0, 0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_win_probabilities_match_a_bootstrap_and_are_stable_under_noise(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(85, 5, 60) + rng.normal(0, 2, (4, 60))
    bonus = np.array([0.5, 0, 0, 0])
    winners = [(scores[:, rng.integers(0, 60, 60)].mean(1) + bonus).argmax() for _ in range(2000)]
    probabilities = estimate_win_probabilities(scores, 0)
    assert probabilities == pytest.approx(np.bincount(winners, minlength=4) / 2000, abs=0.09)
    assert estimate_win_probabilities(scores + rng.normal(0, 0.05, scores.shape), 0) == pytest.approx(
        probabilities, abs=0.04
    )
