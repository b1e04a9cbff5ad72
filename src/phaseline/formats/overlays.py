"""Distinguishing an overlay label, such as out-of-body, from an overlap caused by a mistyped time."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from phaseline.core.spans import TIME_TOLERANCE, Span, merge_spans, subtract_spans
from phaseline.formats.names import fold_name
from phaseline.formats.out_of_body import means_out_of_body
from phaseline.formats.parsed_labels import RawSegment

_TOLERANCE_S = 1.0  # Maximum distance between two boundaries that count as adjacent.
_MIN_FRACTION = 0.25  # Of a label's segments, that must be superimposed on others.
_MIN_RECURRENCES = 3  # This many superimposed segments of one label are not typos.
_CONCURRENT_LABEL = re.compile(
    r"bleed|ha?emorrhag|smok|fog|blur|idle|adverse|complication|sever|occlu|lens|overlay|unsure|^out$"
)
_CONCURRENT_LEVEL = re.compile(r"instrument|tool|event|overlay")

type _Boundaries = list[tuple[float, str]]


def _find_overlaps(segments: list[RawSegment]) -> list[Span]:
    """Return the intervals that at least two of the sorted `segments` cover."""
    spans, max_end = [], 0.0
    for segment in segments:
        if segment.start < max_end - TIME_TOLERANCE:
            spans.append((segment.start, min(segment.end, max_end)))
        max_end = max(max_end, segment.end)
    return merge_spans(spans)


def _is_adjacent(time: float, boundaries: _Boundaries, segment: RawSegment) -> bool:
    """Return whether `boundaries` has one of another label within the tolerance of `time`."""
    tolerance = min(_TOLERANCE_S, (segment.end - segment.start) / 4)
    index = bisect_left(boundaries, (time - tolerance, ""))
    return any(t <= time + tolerance and label != segment.label for t, label in boundaries[index : index + 4])


def _detect_typos(
    superimposed: list[RawSegment], segments: list[RawSegment], starts: _Boundaries, ends: _Boundaries
) -> Iterator[tuple[RawSegment, bool]]:
    """Yield each `superimposed` segment, and whether one mistyped cell would explain its overlap.

    That cell is either a boundary of the enclosing segment that is adjacent to no other, or the start of
    the superimposed segment, which then leaves a gap of its duration.
    """
    covered = merge_spans((segment.start, segment.end) for segment in segments)
    gaps = sorted(after[0] - before[1] for before, after in pairwise(covered))
    enclosing: dict[RawSegment, list[RawSegment]] = {}
    superimposed_set, outer = set(superimposed), segments[0]
    for segment in segments:
        if segment in superimposed_set:
            if segment is not outer and segment.end <= outer.end:
                enclosing.setdefault(outer, []).append(segment)
            else:
                yield segment, False
        outer = segment if segment.end > outer.end else outer
    for outer, inner_segments in enclosing.items():
        has_previous = outer.start <= _TOLERANCE_S or _is_adjacent(outer.start, ends, outer)
        is_contiguous = has_previous and _is_adjacent(outer.end, starts, outer)
        is_repeated = len(inner_segments) > 1 and len({inner.label for inner in inner_segments}) == 1
        for inner in inner_segments:
            duration = inner.end - inner.start
            index = bisect_left(gaps, duration - _TOLERANCE_S)
            fills_gap = index < len(gaps) and gaps[index] <= duration + _TOLERANCE_S
            yield inner, not is_repeated and (fills_gap or not is_contiguous)


def find_overlays(level: str, cases: Iterable[list[RawSegment]]) -> set[str]:
    """Return the overlay labels of `level`, given each case's sorted segments in `cases`.

    An ordinary segment starts where another ends. An overlay is superimposed: other segments cover all of it,
    and its boundaries are adjacent to none of theirs. Where segments have gaps, a mistyped time has the same
    effect, so an overlay must also recur, be inexplicable by one typo, or be named as a concurrent event.
    """
    overlaps = [(segments, _find_overlaps(segments)) for segments in cases]
    if not any(spans for _, spans in overlaps):
        return set()
    totals, superimposed_counts, adjacent_counts = Counter[str](), Counter[str](), Counter[str]()
    confirmed: set[str] = set()
    for segments, spans in overlaps:
        starts = sorted((segment.start, segment.label) for segment in segments)
        ends = sorted((segment.end, segment.label) for segment in segments)
        superimposed = []
        for segment in segments:
            start, end = segment.start, segment.end
            is_covered = not subtract_spans((start, end), spans)
            is_coincident = _is_adjacent(start, starts, segment) and _is_adjacent(end, ends, segment)
            is_adjacent = _is_adjacent(start, ends, segment) or _is_adjacent(end, starts, segment)
            totals[segment.label] += 1
            adjacent_counts[segment.label] += is_adjacent and not is_covered
            if is_covered and not is_adjacent and not is_coincident:
                superimposed.append(segment)
        if superimposed:
            superimposed_counts.update(segment.label for segment in superimposed)
            results = _detect_typos(superimposed, segments, starts, ends)
            confirmed.update(segment.label for segment, may_be_typo in results if not may_be_typo)
    return {
        label
        for label, count in superimposed_counts.items()
        if count > adjacent_counts[label] and count >= totals[label] * _MIN_FRACTION
        if label in confirmed
        or count >= _MIN_RECURRENCES
        or (count > 1 and count > totals[label] / 2)
        or means_out_of_body(label)
        or _CONCURRENT_LABEL.search(fold_name(label))
        or _CONCURRENT_LEVEL.search(fold_name(level))
    }
