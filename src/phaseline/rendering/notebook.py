"""A timeline as an HTML fragment for notebooks: inline styles only, and no script."""

from markupsafe import escape

from phaseline.core.progress import format_duration
from phaseline.core.timeline import STATUS, Segment, Timeline
from phaseline.rendering.palette import COLOURS, choose_text_colour

_STATUS_STYLE = "background:repeating-linear-gradient(135deg,#b9c2d1 0 2px,#e7eaf0 2px 6px);color:#000"
_SEGMENT_STYLE = "position:absolute;min-width:1px;overflow:hidden;white-space:nowrap;text-indent:4px"


def _render_segment(segment: Segment, duration: float, style: str) -> str:
    tooltip = f"{segment.label}: {format_duration(segment.start)} – {format_duration(segment.end)}"
    if segment.confidence is not None:
        tooltip += f", confidence {segment.confidence:.0%}"
    return (
        f'<div title="{escape(tooltip)}" style="{_SEGMENT_STYLE};{style};height:100%;'
        f'left:{segment.start / duration:.3%};width:{segment.duration / duration:.3%}">'
        f"{escape(segment.label) if segment.duration > 0.04 * duration else ''}</div>"
    )


def render_timeline_html(timeline: Timeline) -> str:
    """Return a ribbon and a legend for each level of `timeline`, `status` included."""
    duration = timeline.end
    parts = [f"<b>{escape(timeline.case)}</b> {format_duration(duration)}"]
    for level, segments in timeline.get_segments_by_level().items():
        styles = {}
        for index, label in enumerate(timeline.durations(level)):
            colour = COLOURS[index % len(COLOURS)]
            styles[label] = (
                _STATUS_STYLE
                if level == STATUS
                else f"background:{colour};color:{choose_text_colour(colour)}"
            )
        ribbon = "".join(_render_segment(segment, duration, styles[segment.label]) for segment in segments)
        legend = " ".join(
            f'<span style="display:inline-block;margin-top:3px;padding:0 5px;{style}">{escape(label)}</span>'
            for label, style in styles.items()
        )
        parts.append(
            f'<div style="margin-top:8px;font-weight:600">{escape(level)}</div>'
            f'<div style="position:relative;height:28px;line-height:28px;background:#8882">{ribbon}</div>'
            f"<div>{legend}</div>"
        )
    # The classes keep MathJax from typesetting `$...$` in labels.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="font:12px sans-serif">{"".join(parts)}</div>'
