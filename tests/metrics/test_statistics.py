"""The NumPy statistics against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from phaseline.metrics.statistics import compute_bootstrap_interval, compute_paired_p_value


@pytest.mark.parametrize("case_count", [2, 7, 60])
def test_bootstrap_matches_scipy(case_count):
    values = np.random.default_rng(case_count).normal(80, 10, case_count)
    expected = stats.bootstrap(
        (values,), np.mean, n_resamples=2000, method="percentile", rng=np.random.default_rng(0)
    )
    assert compute_bootstrap_interval(values.tolist()) == pytest.approx(tuple(expected.confidence_interval))


@pytest.mark.parametrize(("case_count", "tolerance"), [(2, 1e-12), (6, 1e-12), (12, 1e-12), (30, 0.02)])
def test_paired_test_matches_scipy(case_count, tolerance):
    """Up to 14 cases both enumerate every sign pattern; above that both sample."""
    differences = np.random.default_rng(case_count).normal(0.5, 2, case_count).round()
    expected = stats.permutation_test(
        (differences,), np.mean, permutation_type="samples", n_resamples=2**14, rng=0
    )
    assert compute_paired_p_value(differences.tolist()) == pytest.approx(expected.pvalue, abs=tolerance)
