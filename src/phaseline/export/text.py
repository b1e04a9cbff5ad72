"""Formats a level as chapters and as WebVTT subtitles."""

from html import escape

from phaseline.core.progress import escape_unprintable, format_duration
from phaseline.core.spans import TIME_TOLERANCE, merge_spans, subtract_spans
from phaseline.core.timeline import Segment, Timeline

_GAP_TITLE = "(no label)"


def _format_title(label: str) -> str:
    return escape_unprintable(" ".join(label.split()))


def build_chapters(timeline: Timeline, level: str, duration: float) -> list[Segment]:
    """Return chapters that cover `duration`. An MP4 chapter lasts until the next, so gaps get one too."""
    spans = [(s.start, s.end, _format_title(s.label)) for s in timeline.get(level, ())]
    spans += [(s.start, s.end, f"({s.label})") for s in timeline.status]
    gaps = subtract_spans((0.0, duration), merge_spans((start, end) for start, end, _ in spans))
    spans += [(start, end, _GAP_TITLE) for start, end in gaps]
    spans = sorted(row for row in spans if min(row[1], duration) - row[0] > TIME_TOLERANCE)
    edges = [0.0, *(start for start, _, _ in spans[1:]), duration]
    return [Segment(row[2], edges[index], edges[index + 1]) for index, row in enumerate(spans)]


def format_time(seconds: float) -> str:
    """Return `seconds` as M:SS.ss or H:MM:SS.ss."""
    whole_seconds, hundredths = divmod(round(seconds * 100), 100)
    return f"{format_duration(whole_seconds)}.{hundredths:02}"


def _format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def format_webvtt(timeline: Timeline, level: str) -> str:
    """Return a cue for each segment. Escaping `>` also keeps `-->` in a label from starting a cue."""
    cues = [
        f"{_format_timestamp(s.start)} --> {_format_timestamp(s.end)}\n"
        f"{escape(_format_title(s.label), quote=False)}\n"
        for s in timeline[level]
        if s.duration > TIME_TOLERANCE
    ]
    return "\n".join(["WEBVTT\n", *cues])
