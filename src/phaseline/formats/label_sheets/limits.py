"""Rejecting a large sheet that exceeds a limit, from a sample of its rows and before it is parsed."""

import re
from itertools import islice

from phaseline.core.limits import MAX_LABELS, MAX_SECONDS
from phaseline.formats.label_sheets.layout import Layout
from phaseline.formats.names import fold_label
from phaseline.formats.parsed_labels import ParsedLabels
from phaseline.formats.sheets import Row, Sheet
from phaseline.formats.units import SECONDS_PER_UNIT

_LEADING_NUMBER = re.compile(r"(\d+)(?::\d\d:\d\d)?(?:[.,]\d+)?")
_SAMPLE_ROW_COUNT = 50_000  # A sheet with fewer lines is parsed in a fraction of a second.


def require_time_limit(sheet: Sheet, rows: list[Row], column: int, seconds_per_unit: float) -> None:
    """Raise PhaselineError if a time in `column` of `rows` exceeds `MAX_SECONDS`."""
    for row_number, cells in rows:
        # Only the whole column shows what a comma means, so the part before it is a lower bound.
        if column < len(cells) and (match := _LEADING_NUMBER.fullmatch(cell := cells[column])):
            seconds = float(match[1]) * (3600 if ":" in cell else seconds_per_unit)
            if seconds > MAX_SECONDS:
                cause = f"the time {cell} is past the limit of {MAX_SECONDS / 3600:g} hours"
                raise sheet.make_error(row_number, f"{cause}; times count from the start of the recording")


def require_label_limits(parsed: ParsedLabels, sheet: Sheet, layout: Layout) -> None:
    """Raise PhaselineError if the first or last rows of a large label sheet exceed a limit."""
    if sheet.line_count < _SAMPLE_ROW_COUNT:
        return
    tail = sheet.read_tail()
    for role in ("start", "end"):
        unit = layout.units.get(role) or parsed.options.unit
        unit = "s" if layout.is_timeline_csv and not unit else unit
        fps = None if "fps" in layout.columns or parsed.side_tables.rates else parsed.options.fps
        # The video's rate may replace --fps, but is at most a few times as high.
        scale = 0.25 / fps if unit == "frames" and fps else SECONDS_PER_UNIT.get(unit or "")
        if role in layout.columns and not (layout.is_timeline_csv and unit != "s"):
            # `125:30:00` may be minutes that a spreadsheet converted to hours.
            rows = [row for row in tail if not any(cell.endswith(":00") for cell in row[1])]
            require_time_limit(sheet, rows, layout.columns[role], scale or SECONDS_PER_UNIT["ms"])
    level_column = layout.columns.get("level")
    labels: dict[str, set[str]] = {}
    for _, cells in islice(sheet.iter_body(layout.header), _SAMPLE_ROW_COUNT):
        for level, column in layout.labels.items():
            row_level = level if level_column is None else cells[level_column]
            labels.setdefault(row_level, set()).add(cells[column])
    for level, names in labels.items():
        if len(set(map(fold_label, names)) - {""}) > MAX_LABELS:
            raise parsed.make_error("", f"{level} has too many different labels; the limit is {MAX_LABELS:,}")
