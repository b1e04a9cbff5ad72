"""Segments grouped by the observation, task or view that holds them in an annotation tool's export."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from phaseline.core.spans import TIME_TOLERANCE
from phaseline.formats.headers import DEFAULT_LEVEL
from phaseline.formats.parsed_labels import ParsedLabels, RawSegment


class AnnotationSets:
    """Collects segments, so that two annotators' versions of one video are never merged into one."""

    def __init__(self, parsed: ParsedLabels) -> None:
        self._parsed = parsed
        self._segments: dict[tuple[str, str], dict[str, list[RawSegment]]] = defaultdict(dict)

    def add(self, set_name: str, case: str, level: str, segment: RawSegment) -> None:
        """Collect one segment. `set_name` identifies its set in messages, as in `task 3`."""
        self._segments[case, level or DEFAULT_LEVEL].setdefault(set_name, []).append(segment)

    def commit(self) -> None:
        """Add the segments to the parsed labels. Identical sets count once.

        Raises:
            PhaselineError: Two different sets cover the same time range in one level of one case.
        """
        for (case, level), sets in self._segments.items():
            distinct = {frozenset(segment[:3] for segment in sets[name]): name for name in sets}
            ranges = sorted(
                (min(s.start for s in sets[name]), max(s.end for s in sets[name]), name)
                for name in distinct.values()
            )
            for (_, end, first_name), (start, _, second_name) in pairwise(ranges):
                if start < end - TIME_TOLERANCE:
                    cause = f"labels the {level} of case {case}, as {first_name} does; keep one of them"
                    raise self._parsed.make_error(second_name, cause)
            for name in distinct.values():
                for segment in sets[name]:
                    self._parsed.add(case, level, segment)


def merge_adjacent(segments: Iterable[RawSegment]) -> list[RawSegment]:
    """Join consecutive segments that have the same label and share a boundary."""
    merged: list[RawSegment] = []
    for segment in segments:
        if merged and (merged[-1].end, merged[-1].label) == (segment.start, segment.label):
            merged[-1] = merged[-1]._replace(end=segment.end)
        else:
            merged.append(segment)
    return merged
