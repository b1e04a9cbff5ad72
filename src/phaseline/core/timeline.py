"""Segments and timelines. Time is seconds from the first frame, in half-open intervals."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from phaseline.core.errors import PhaselineError
from phaseline.core.spans import TIME_TOLERANCE, Span, subtract_spans

if TYPE_CHECKING:
    import pandas as pd

STATUS = "status"
MISSING, UNRECOGNISED, UNLABELLED = STATUSES = ("missing", "unrecognised", "unlabelled")


@dataclass(frozen=True, slots=True)
class Segment:
    """One label over a half-open time interval.

    Attributes:
        label: The label's name.
        start: Seconds from the first frame, inclusive.
        end: Seconds from the first frame, exclusive.
        confidence: In a prediction, the expected fraction of the segment that is correct.
        start_interval: In a prediction, a 90% interval for the true boundary at `start`.
    """

    label: str
    start: float
    end: float
    confidence: float | None = None
    start_interval: Span | None = field(default=None, compare=False, repr=False)

    @property
    def duration(self) -> float:
        """The length in seconds."""
        return self.end - self.start


class Timeline(Mapping[str, tuple[Segment, ...]]):
    """One case's segments, as a mapping from level name to segments in time order: `timeline["phase"]`.

    Args:
        case: The case name.
        levels: The segments by level name. The reserved level `status` is subtracted from all the others.
        duration: The recording's length in seconds, or None if only the labels are known.
        unsure: In a prediction, by level, the spans of the 20% of the time that most needs review.
        in_training: Whether the model was trained on this case. None for labels, or if unknown.

    Attributes:
        status: The segments labelled `missing`, `unrecognised` or `unlabelled`. Iteration omits this level.

    Raises:
        PhaselineError: A segment is empty or negative, segments of a level overlap, or a status is unknown.
    """

    def __init__(
        self,
        case: str,
        levels: Mapping[str, Iterable[Segment]],
        duration: float | None = None,
        unsure: Mapping[str, Iterable[Span]] | None = None,
        in_training: bool | None = None,
    ) -> None:
        self.case = case
        self.duration = duration
        self.in_training = in_training
        self.unsure = {
            name: tuple((start, end) for start, end in spans) for name, spans in (unsure or {}).items()
        }
        self.status = self._sort_and_validate(STATUS, levels.get(STATUS, ()))
        for segment in self.status:
            if segment.label not in STATUSES:
                raise PhaselineError(
                    f"case {case}: the level 'status' is reserved for {', '.join(STATUSES)}, "
                    f"but holds {segment.label!r}"
                )
        status_spans = self.status_spans
        self._levels = {
            name: tuple(
                replace(segment, start=start, end=end) if status_spans else segment
                for segment in self._sort_and_validate(name, segments)
                for start, end in subtract_spans((segment.start, segment.end), status_spans)
            )
            for name, segments in levels.items()
            if name != STATUS
        }

    def _sort_and_validate(self, level: str, segments: Iterable[Segment]) -> tuple[Segment, ...]:
        ordered = tuple(sorted(segments, key=lambda segment: (segment.start, segment.end)))
        for segment in ordered:
            if not 0 <= segment.start < segment.end < float("inf"):
                raise PhaselineError(
                    f"case {self.case}: {level} {segment.label!r} requires 0 <= start < end; "
                    f"got start={segment.start:g} s, end={segment.end:g} s"
                )
        for previous, current in pairwise(ordered):
            if current.start < previous.end - TIME_TOLERANCE:
                raise PhaselineError(
                    f"case {self.case}: {level} {previous.label!r} and {current.label!r} "
                    f"overlap at {current.start:g} s"
                )
        return ordered

    def __getitem__(self, level: str) -> tuple[Segment, ...]:
        if level != STATUS and level not in self._levels:
            raise KeyError(f"there is no level {level!r}; the levels are {', '.join(self._levels)}")
        return self.status if level == STATUS else self._levels[level]

    def __contains__(self, level: object) -> bool:
        return bool(self.status) if level == STATUS else level in self._levels

    def __iter__(self) -> Iterator[str]:
        return iter(self._levels)

    def __len__(self) -> int:
        return len(self._levels)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Timeline) and (self.case, self.get_segments_by_level()) == (
            other.case,
            other.get_segments_by_level(),
        )

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{len(segments)} in {level}" for level, segments in self.get_segments_by_level().items()
        )
        return f"<Timeline {self.case!r}: {self.end:g} s, segments: {counts or 'none'}>"

    def get_segments_by_level(self) -> dict[str, tuple[Segment, ...]]:
        """Get the segments of every level, as a timeline file stores them.

        Returns:
            The segments by level name, with `status` last if it has any.
        """
        return {**self._levels, STATUS: self.status} if self.status else dict(self._levels)

    @property
    def status_spans(self) -> list[Span]:
        """The spans that have a status. They count neither as background nor in label durations."""
        return [(segment.start, segment.end) for segment in self.status]

    @property
    def end(self) -> float:
        """The recording's length in seconds or, if it is unknown, the end of the last segment."""
        ends = [segments[-1].end for segments in self.get_segments_by_level().values() if segments]
        return max([self.duration or 0.0, *ends])

    def durations(self, level: str) -> dict[str, float]:
        """Sum the duration of each label.

        Args:
            level: A level name, or `status`.

        Returns:
            Seconds by label, in order of first occurrence. Empty if there is no such level.
        """
        totals: dict[str, float] = {}
        for segment in self.get(level, ()):
            totals[segment.label] = totals.get(segment.label, 0.0) + segment.duration
        return totals

    def to_pandas(self) -> pd.DataFrame:
        """Convert to a DataFrame with the rows and columns of the timeline CSV.

        Returns:
            One row per segment, with the columns `case`, `level`, `label`, `start` and `end`, and
            `confidence` if any segment has one. Times are in seconds, rounded to the millisecond.
        """
        import pandas as pd

        columns, rows = tabulate_timelines([self])
        return pd.DataFrame(rows, columns=list(columns)).astype(columns)

    def _repr_html_(self) -> str:
        """Draw each level as a ribbon in a notebook."""
        from phaseline.rendering.notebook import render_timeline_html

        return render_timeline_html(self)


def _round_confidence(confidence: float | None) -> float | None:
    return None if confidence is None else round(float(confidence), 3)


def tabulate_timelines(timelines: Iterable[Timeline]) -> tuple[dict[str, type], list[tuple[Any, ...]]]:
    """Return the timeline CSV's column types by name, and its rows, with numbers rounded to 3 decimals."""
    rows = [
        (timeline.case, level, segment.label, start, end, _round_confidence(segment.confidence))
        for timeline in timelines
        for level, segments in timeline.get_segments_by_level().items()
        for segment in segments
        if (start := round(float(segment.start), 3)) < (end := round(float(segment.end), 3))
    ]
    columns: dict[str, type] = {"case": str, "level": str, "label": str, "start": float, "end": float}
    if any(row[-1] is not None for row in rows):
        columns["confidence"] = float
    return columns, [row[: len(columns)] for row in rows]
