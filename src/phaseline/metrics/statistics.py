"""Means, bootstrap intervals and a paired test, all over cases.

These use NumPy only: importing `scipy.stats` costs more CPU time than a whole `evaluate` command. The tests
check them against SciPy.
"""

from collections.abc import Iterable, Sequence

import numpy as np

_BOOTSTRAP_SAMPLE_COUNT = 2000
_PERMUTATION_COUNT = 2**14


def compute_percentage(part: float, total: float) -> float | None:
    return 100 * part / total if total > 0 else None


def compute_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are not None, or None if there are none."""
    defined = [value for value in values if value is not None]
    return sum(defined) / len(defined) if defined else None


def compute_bootstrap_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Return the seeded 95% percentile interval of the mean, or None for fewer than two values."""
    if len(values) < 2:
        return None
    means = np.random.default_rng(0).choice(values, (_BOOTSTRAP_SAMPLE_COUNT, len(values))).mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def compute_paired_p_value(differences: Sequence[float]) -> float:
    """Return the two-sided p-value of a sign-flip test of zero mean. It is exact up to 14 cases."""
    case_count = len(differences)
    if 2**case_count <= _PERMUTATION_COUNT:
        flips = (np.arange(2**case_count)[:, None] >> np.arange(case_count) & 1).astype(np.int8)
    else:
        flips = np.random.default_rng(0).integers(2, size=(_PERMUTATION_COUNT, case_count), dtype=np.int8)
        flips[0] = 0  # The observed signs are one of the samples, so p is never zero.
    sums = np.abs(np.einsum("ij,j", 1 - 2 * flips, np.asarray(differences, float)))
    return float(np.mean(sums >= sums[0] - 1e-9))


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Apply the Holm correction for multiple comparisons."""
    adjusted = [0.0] * len(p_values)
    running_max = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = running_max = min(1.0, max(running_max, (len(p_values) - rank) * p_values[index]))
    return adjusted
