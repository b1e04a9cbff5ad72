"""Inter-annotator agreement within one case, computed exactly on intervals."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from phaseline.core.procedure import Level, Procedure
from phaseline.core.spans import Span, merge_spans
from phaseline.core.timeline import Timeline

_UNKNOWN = -1


class PairAgreement(NamedTuple):
    """Agreement over the `seconds` that both cover. `kappa` is None if both have a single label."""

    first: str
    second: str
    seconds: float
    agreement: float
    kappa: float | None


class LabelExtent(NamedTuple):
    """One label's first start, last end and total seconds in one annotation."""

    start: float
    end: float
    seconds: float


class Agreement(NamedTuple):
    """Agreement on one level.

    `unanimous_fraction` is relative to the time that at least two annotations cover; `disputed_spans` are
    the rest of that time.
    """

    timelines: dict[str, Timeline]
    pairs: list[PairAgreement]
    unanimous_fraction: float
    disputed_spans: list[Span]
    extents: dict[str, dict[str, LabelExtent]]  # By label, then annotation.


def _compare_pair(
    names: tuple[str, str], first: np.ndarray, second: np.ndarray, lengths: np.ndarray
) -> PairAgreement | None:
    is_shared = (first != _UNKNOWN) & (second != _UNKNOWN)
    if not is_shared.any():
        return None
    first, second, lengths = first[is_shared], second[is_shared], lengths[is_shared]
    weights = lengths / lengths.sum()
    class_count = max(first.max(), second.max()) + 1
    expected = float(np.bincount(first, weights, class_count) @ np.bincount(second, weights, class_count))
    agreement = float(weights[first == second].sum())
    kappa = (agreement - expected) / (1 - expected) if expected < 1 - 1e-9 else None
    return PairAgreement(*names, float(lengths.sum()), agreement, kappa)


def _compute_extents(timelines: Mapping[str, Timeline], level: str) -> dict[str, dict[str, LabelExtent]]:
    extents: dict[str, dict[str, LabelExtent]] = {}
    for name, timeline in timelines.items():
        for segment in timeline.get(level, ()):
            start, _, seconds = extents.setdefault(segment.label, {}).get(name, (segment.start, 0, 0))
            extents[segment.label][name] = LabelExtent(start, segment.end, seconds + segment.duration)
    return dict(sorted(extents.items(), key=lambda item: min(item[1].values())))


def compute_agreement(
    timelines: Mapping[str, Timeline], procedure: Procedure, level: Level
) -> Agreement | None:
    """Return the agreement, or None if no two annotations overlap. Background counts as a class."""
    annotated = {name: timeline for name, timeline in timelines.items() if timeline.get(level.name)}
    labelled = {name: procedure.get_labelled_spans(timeline, level) for name, timeline in annotated.items()}
    edges = np.unique(
        [time for intervals in labelled.values() for interval in intervals for time in interval[:2]]
    )
    lengths, classes = np.diff(edges), {label: index for index, label in enumerate((*level.labels, None))}
    class_indices = np.full((len(labelled), len(lengths)), _UNKNOWN)
    for row, intervals in zip(class_indices, labelled.values(), strict=True):
        for start, end, label in intervals:
            row[slice(*np.searchsorted(edges, [start, end]))] = classes[label]
    compared = combinations(zip(labelled, class_indices, strict=True), 2)
    pairs = [
        pair
        for (first_name, first), (second_name, second) in compared
        if (pair := _compare_pair((first_name, second_name), first, second, lengths))
    ]
    if not pairs:
        return None
    is_shared = (class_indices != _UNKNOWN).sum(axis=0) > 1
    is_disputed = ((class_indices != _UNKNOWN) & (class_indices != class_indices.max(axis=0))).any(axis=0)
    disputed = merge_spans(
        zip(edges[:-1][is_disputed].tolist(), edges[1:][is_disputed].tolist(), strict=True)
    )
    unanimity = 1 - float(lengths[is_disputed].sum() / lengths[is_shared].sum())
    return Agreement(annotated, pairs, unanimity, disputed, _compute_extents(annotated, level.name))
