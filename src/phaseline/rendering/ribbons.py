"""Renders ribbons: one level of a timeline as a coloured bar, in HTML that needs no script."""

from collections.abc import Iterable, Mapping

from markupsafe import Markup, escape

from phaseline.core.progress import format_duration
from phaseline.core.timeline import MISSING, UNLABELLED, UNRECOGNISED, Segment, Timeline
from phaseline.rendering.palette import Swatch

LOW_CONFIDENCE = 0.6  # A confidence below this is highlighted.
STATUS_MEANINGS = {
    MISSING: "The recording is damaged or absent here",
    UNRECOGNISED: "This looks unlike what the model was trained on",
    UNLABELLED: "No label was given here",
}
_TICK_INTERVALS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 14400, 28800)


def _format_position(start: float, end: float, duration: float) -> str:
    return f"left:{100 * start / duration:.3f}%;width:{100 * (end - start) / duration:.3f}%"


def _render_segment(segment: Segment, duration: float, css_class: str, badge: int | str) -> str:
    """Render one segment. CSS shows its label, its `badge` or neither, depending on its width."""
    label = escape(segment.label)
    tooltip = (
        f"{label}&#10;{format_duration(segment.start)} – {format_duration(segment.end)} "
        f"({format_duration(segment.duration)})"
    )
    if segment.confidence is not None:
        tooltip += f", confidence {segment.confidence:.0%}"
    fraction = segment.duration / duration
    text = f"<b>{badge}</b>" * (fraction > 0.01) + f"<span>{label}</span>" * (fraction > 0.05)
    position = _format_position(segment.start, segment.end, duration)
    return f'<i class="{css_class}" style="{position}" title="{tooltip}">{text}</i>'


def render_ribbon(timeline: Timeline, level: str, swatches: Mapping[str, Swatch], duration: float) -> Markup:
    """Render a bar that spans `duration`. Time with a status is hatched; background is empty."""
    blocks = [
        _render_segment(segment, duration, swatches[segment.label].style, swatches[segment.label].number)
        for segment in timeline.get(level, ())
    ]
    blocks += [_render_segment(segment, duration, segment.label, "") for segment in timeline.status]
    return Markup(f'<div class="ribbon">{"".join(blocks)}</div>')


def render_confidence_bars(timeline: Timeline, level: str, duration: float) -> Markup:
    """Render a bar per segment whose height is its confidence, and a line over `timeline.unsure`."""
    bars = "".join(
        f"<i{' class=doubt' * (s.confidence < LOW_CONFIDENCE)} "
        f'style="{_format_position(s.start, s.end, duration)};height:{s.confidence:.0%}"></i>'
        for s in timeline.get(level, ())
        if s.confidence is not None
    )
    bars += "".join(
        f'<i class=unsure style="{_format_position(*span, duration)}"></i>'
        for span in timeline.unsure.get(level, ())
    )
    return Markup(f'<div class="confidence">{bars}</div>' if bars else "")


def compute_ticks(duration: float, max_count: int = 8) -> range:
    """Return round tick values in seconds, from zero to `duration`."""
    step = next((step for step in _TICK_INTERVALS if duration / step <= max_count), int(duration / max_count))
    return range(0, int(duration) + 1, step)


def render_axis(duration: float) -> Markup:
    tick_labels = (
        f"<span{' class=wide' * (t > 0.82 * duration)} "
        f'style="left:{100 * t / duration:.3f}%">{format_duration(t)}</span>'
        for t in compute_ticks(duration)
        if t < 0.95 * duration
    )
    return Markup(f'<div class="axis">{"".join(tick_labels)}</div>')


def compute_mean_confidence(segments: Iterable[Segment]) -> float | None:
    """Return the duration-weighted mean confidence, or None if no segment has one."""
    confidences = [(s.duration, s.confidence) for s in segments if s.confidence is not None]
    return sum(d * c for d, c in confidences) / sum(d for d, _ in confidences) if confidences else None
