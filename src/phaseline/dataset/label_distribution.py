"""Draws the distribution of labelled time over labels, for a terminal."""

from collections.abc import Iterator

from rich.cells import cell_len, set_cell_size

from phaseline.core.procedure import infer_procedure
from phaseline.core.progress import escape_unprintable, format_duration
from phaseline.core.timeline import Timeline

_BAR_WIDTH, _MAX_NAME_WIDTH = 24, 44


def _format_line(name: str, width: int, bar: str, percentage: str, time: str, case_count: str) -> str:
    title = set_cell_size(escape_unprintable(name), width + 2)
    return f"{title} {bar:{_BAR_WIDTH}} {percentage:>6} {time:>9} {case_count:>6}"


def draw_balance(timelines: list[Timeline], block: str) -> Iterator[str]:
    """Yield a line for each label, in procedure order, with a bar of the character `block`."""
    for level in infer_procedure(timelines).levels:
        durations = [timeline.durations(level.name) for timeline in timelines]
        seconds = {label: sum(case.get(label, 0.0) for case in durations) for label in level.labels}
        # An overlay level has one label, so its percentage is relative to the cases' duration.
        total_seconds = (
            sum(timeline.end for timeline in timelines) if level.overlay else sum(seconds.values())
        )
        full_bar_seconds = total_seconds if level.overlay else max(seconds.values())
        width = min(
            _MAX_NAME_WIDTH, max(cell_len(escape_unprintable(name)) for name in (level.name, *level.labels))
        )
        yield ""
        yield _format_line(level.name, width, "", "share", "time", "cases")
        for label, time in seconds.items():
            bar = block * max(1, round(_BAR_WIDTH * time / full_bar_seconds))
            case_count = sum(label in case for case in durations)
            yield _format_line(
                f"  {label}",
                width,
                bar,
                f"{time / total_seconds:.1%}",
                format_duration(time),
                str(case_count),
            )
