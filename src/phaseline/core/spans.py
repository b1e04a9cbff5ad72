"""Set operations on spans: half-open time intervals `(start, end)`, in seconds."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Span = tuple[float, float]

# Seconds. Files round times to the millisecond, so a shorter gap or overlap is a rounding error.
TIME_TOLERANCE = 1.5e-3


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Sort `spans`, and merge those that are adjacent or overlap."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1] + TIME_TOLERANCE:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def subtract_spans(span: Span, excluded: Sequence[Span]) -> list[Span]:
    """Return the parts of `span` outside `excluded`, which must be sorted and disjoint."""
    start, end = span
    remainder = []
    index = bisect_right(excluded, start, key=lambda other: other[1])
    while index < len(excluded) and excluded[index][0] < end:
        if excluded[index][0] > start:
            remainder.append((start, excluded[index][0]))
        start = excluded[index][1]
        index += 1
    return [*remainder, (start, end)] if start < end else remainder


def is_in_spans(times: NDArray[np.float64], spans: Sequence[Span]) -> NDArray[np.bool_]:
    """Return a mask of the `times` that lie in `spans`, which must be sorted and disjoint."""
    return np.searchsorted(np.ravel(spans), times, side="right") % 2 == 1
