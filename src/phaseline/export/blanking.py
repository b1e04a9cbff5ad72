"""Decides which time is blanked. All code that publishes frames of a recording must use `decide_blanks`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from phaseline.core.errors import PhaselineError
from phaseline.core.progress import format_duration
from phaseline.core.source import Source
from phaseline.core.spans import TIME_TOLERANCE, Span, merge_spans, subtract_spans
from phaseline.export.marks import MarkedSpan
from phaseline.video.writing.exporter import VideoExporter

DETECTED_REASON = "detected out-of-body"
_MAX_DETECTED_FRACTION = 0.9


class DetectorError(PhaselineError):
    """The out-of-body detector cannot run, so no video may be exported."""


class Blank(NamedTuple):
    """Black time, in seconds of the recording, with each reason that applies to some of it."""

    start: float
    end: float
    reasons: tuple[str, ...]


def merge_blanks(blanks: Iterable[Blank]) -> list[Blank]:
    """Return `blanks` sorted, with those that touch or overlap joined."""
    merged: list[Blank] = []
    for start, end, reasons in sorted(blanks):
        if merged and start <= merged[-1].end + TIME_TOLERANCE:
            previous = merged.pop()
            start, end, reasons = previous.start, max(previous.end, end), previous.reasons + reasons
        merged.append(Blank(start, end, tuple(sorted(set(reasons)))))
    return merged


def clip_blanks(blanks: Iterable[Blank], span: Span) -> list[Blank]:
    """Return the parts of `blanks` within `span`."""
    clipped = (Blank(max(start, span[0]), min(end, span[1]), reasons) for start, end, reasons in blanks)
    return [blank for blank in clipped if blank.start < blank.end]


def _compute_uncovered_seconds(spans: Iterable[Span], covering: Sequence[Span]) -> float:
    return sum(end - start for span in spans for start, end in subtract_spans(span, covering))


def decide_blanks(
    source: Source,
    exporter: VideoExporter,
    spans: Sequence[Span],
    marks: Sequence[MarkedSpan],
    examples: Sequence[tuple[Source, Sequence[Span]]],
    detect: bool,
) -> list[Blank]:
    """Return the union of `marks` and the detector's findings, extended to whole frames.

    Args:
        source: The recording.
        exporter: The opened recording.
        spans: The time that will be published. The result is incomplete outside it.
        marks: The recording's entry in the result of `collect_marks`.
        examples: Recordings with the spans that people marked out-of-body, for the detector to learn from.
        detect: Whether to run the detector.

    Raises:
        DetectorError: The detector cannot run.
        PhaselineError: A mark lies after the recording, or nearly all of `spans` is detected as out-of-body.
    """
    for mark in (mark for mark in marks if mark.example_file and mark.start > exporter.duration + 2):
        raise PhaselineError(
            f"{mark.example_file}: marks {source.case} as out-of-body "
            f"from {format_duration(mark.start)}, but its "
            f"recording ends at {format_duration(exporter.duration)}; correct the time, or give --unit"
        )
    blanks = [Blank(mark.start, mark.end, (mark.reason,)) for mark in marks]
    marked = merge_spans(blank[:2] for blank in blanks)
    unmarked = [remainder for span in merge_spans(spans) for remainder in subtract_spans(span, marked)]
    if detect and unmarked:
        from phaseline.postprocessing.out_of_body import detect_out_of_body

        try:
            detected = detect_out_of_body(source, examples=examples, spans=merge_spans(spans)).spans
        except PhaselineError as error:
            raise DetectorError(
                f"{error}; nothing was exported, because out-of-body frames cannot be detected. "
                "--keep-out-of-body exports without blanking"
            ) from None
        fraction = 1 - _compute_uncovered_seconds(unmarked, detected) / _compute_uncovered_seconds(
            unmarked, []
        )
        if fraction >= _MAX_DETECTED_FRACTION:
            raise PhaselineError(
                f"{source.path}: {fraction:.0%} of the time to be exported is detected as out-of-body and "
                "would be black; for a bench model, open surgery or the demo, pass --keep-out-of-body"
            )
        blanks += [Blank(start, end, (DETECTED_REASON,)) for start, end in detected]
    inside = (blank for blank in blanks if blank.start < exporter.duration)
    return merge_blanks(Blank(*exporter.extend_to_frames(blank[:2]), blank.reasons) for blank in inside)
