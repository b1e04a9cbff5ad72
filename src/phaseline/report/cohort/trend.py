"""Duration trends over the dates of the operations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from itertools import groupby
from statistics import median
from typing import NamedTuple

from phaseline.report.cohort.dates import format_month
from phaseline.report.cohort.operations import Operation

_MAX_WINDOW_RADIUS = 50  # In cases. The bound keeps the running median linear in their number.


class TrendPoint(NamedTuple):
    day: date
    case: str
    seconds: float
    running_median: float  # The median of this case and its neighbours in time.


class Trend(NamedTuple):
    """`label` is None for the operating time."""

    level: str | None
    label: str | None
    points: list[TrendPoint]

    @property
    def median_by_date(self) -> dict[date, float]:
        """The running median by date, taken at the middle one of the cases that share a date."""
        runs = (list(run) for _, run in groupby(self.points, key=lambda point: point.day))
        return {run[0].day: run[len(run) // 2].running_median for run in runs}


def _compute_points(values: Iterable[tuple[date, str, float]]) -> list[TrendPoint]:
    ordered = sorted(values)
    radius = min(_MAX_WINDOW_RADIUS, max(1, round(len(ordered) ** 0.5)))
    seconds = [row[2] for row in ordered]
    return [
        TrendPoint(*row, median(seconds[max(0, index - radius) : index + radius + 1]))
        for index, row in enumerate(ordered)
    ]


def compute_trends(
    operations: Sequence[Operation], dates: Mapping[str, date], labels: Iterable[tuple[str, str]]
) -> list[Trend]:
    """Return the trends of operating time and of each (level, label), excluding partial durations."""
    dated = [(dates[op.name], op) for op in operations if op.name in dates]
    operating_times = ((day, op.name, op.seconds) for day, op in dated if not op.is_partial)
    series = [Trend(None, None, _compute_points(operating_times))]
    for level, label in labels:
        durations = (
            (day, op.name, totals.seconds)
            for day, op in dated
            if level in op.sequences and (totals := op.sequences[level].label_totals.get(label))
            if not totals.is_partial
        )
        series.append(Trend(level, label, _compute_points(durations)))
    return [trend for trend in series if len({point.day for point in trend.points}) > 1]


def compute_date_ticks(
    first: date, last: date, max_count: int, format_date: Callable[[date], str]
) -> dict[date, str]:
    """Return tick labels at the first days of months or years, or else at `first` and `last`."""
    months = range(first.year * 12 + first.month - 1 + (first.day > 1), last.year * 12 + last.month)
    step = next((step for step in (1, 2, 3, 6, 12, 24, 60) if len(months) <= max_count * step), 120)
    dates = [date(month // 12, month % 12 + 1, 1) for month in months if month % step == 0]
    if len(dates) < 2:
        return {day: format_date(day) for day in (first, last)}
    return {day: str(day.year) if step >= 12 else format_month(day) for day in dates}
