"""A prediction's level `status`, and the merging of several pipelines' timelines."""

from collections.abc import Iterable, Sequence

from phaseline.core.procedure import Procedure
from phaseline.core.spans import Span, merge_spans, subtract_spans
from phaseline.core.timeline import MISSING, STATUS, UNRECOGNISED, Segment, Timeline


def build_status_segments(missing: Iterable[Span], unrecognised: Iterable[Span]) -> list[Segment]:
    """Spans may overlap. Time that is in both counts as missing."""
    gaps = merge_spans(missing)
    by_label = {
        MISSING: gaps,
        UNRECOGNISED: [part for span in merge_spans(unrecognised) for part in subtract_spans(span, gaps)],
    }
    rounded = ((label, round(a, 3), round(b, 3)) for label, spans in by_label.items() for a, b in spans)
    return [Segment(label, start, end) for label, start, end in rounded if start < end]


def merge_timelines(parts: Sequence[Timeline], procedure: Procedure) -> Timeline:
    """Join the timelines of one case's level groups. Each one's status applies to all levels."""
    levels = {name: segments for part in parts for name, segments in part.items()}
    spans = (
        [(segment.start, segment.end) for part in parts for segment in part.status if segment.label == label]
        for label in (MISSING, UNRECOGNISED)
    )
    rows = {level.name: list(levels[level.name]) for level in procedure.levels}
    unsure = {name: spans for part in parts for name, spans in part.unsure.items()}
    return Timeline(parts[0].case, rows | {STATUS: build_status_segments(*spans)}, parts[0].duration, unsure)
