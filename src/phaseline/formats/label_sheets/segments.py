"""Converting a label sheet's rows to segments, from start and end columns or from start times alone."""

import numpy as np

from phaseline.formats.label_sheets.clock_times import parse_dotted_times, resolve_clock_times
from phaseline.formats.label_sheets.layout import Layout
from phaseline.formats.label_sheets.rows import Group, LabelRows
from phaseline.formats.label_sheets.start_times import read_starts
from phaseline.formats.label_sheets.timecodes import convert_timecodes
from phaseline.formats.names import fold_label
from phaseline.formats.numbers import Floats, Times, parse_numbers, reject_dotted_thousands
from phaseline.formats.parsed_labels import ParsedLabels, RawSegment
from phaseline.formats.sheets import Sheet
from phaseline.formats.units import SECONDS_PER_UNIT, MaxTimes, infer_unit

_NUMBER_UNITS = {*SECONDS_PER_UNIT, "frames"}


def _select_unit(
    rows: LabelRows, times: Times, max_times: MaxTimes, is_inclusive: bool, format_unit: str | None
) -> str:
    """Return the unit of the bare numbers."""
    stated_units = {unit for unit in rows.layout.units.values() if unit and unit in _NUMBER_UNITS}
    if len(stated_units) > 1:
        raise rows.sheet.make_error(rows.layout.header[0], "the time columns have different units")
    option = rows.parsed.options.unit if rows.parsed.options.unit in _NUMBER_UNITS else None
    is_integer = not np.nansum(times.values % 1)
    if times.fields.any():
        return next(iter(stated_units - {"frames"}), "s")
    if rows.layout.is_timeline_csv:  # --unit describes the ground truth; predictions are always in seconds.
        return option if option and is_integer and "confidence" not in rows.cells else "s"
    unit = next(iter(stated_units), format_unit) or option
    return unit or infer_unit(rows.parsed, max_times, is_integer, is_inclusive)


def _is_continued(segments: list[RawSegment], start: float, label: str) -> bool:
    return any(last.end == start and fold_label(last.label) == fold_label(label) for last in segments[-1:])


def _add_ranges(rows: LabelRows, group: Group, starts: Floats, ends: Floats, confidence: Floats) -> None:
    for level, labels in rows.labels.items():
        segments: list[RawSegment] = []
        for row, start, end in zip(group.rows.tolist(), starts.tolist(), ends.tolist(), strict=True):
            if not labels[row]:
                if rows.has_label_column and not any(column[row] for column in rows.labels.values()):
                    raise rows.make_error(row, "the label is missing")
            elif len(rows.labels) > 1 and start < end and _is_continued(segments, start, labels[row]):
                segments[-1] = segments[-1]._replace(end=end)  # A phase repeats on each step's row.
            else:
                score = float(confidence[row]) if len(confidence) and 0 <= confidence[row] <= 1 else None
                segments.append(RawSegment(start, end, labels[row], rows.locate_row(row), score))
        for segment in segments:
            rows.parsed.add(group.case, group.level or level, segment)


def _add_rows(
    rows: LabelRows, times: Times, groups: list[Group], max_times: MaxTimes, format_unit: str | None
) -> None:
    row_count = len(rows)
    if rows.has_timecodes:
        times = Times(convert_timecodes(rows, times, groups), np.ones_like(times.fields))
        if not (groups := [group for group in groups if group.case not in rows.parsed.unresolved]):
            return
    elif (converted := parse_dotted_times(rows, times)) is not times:
        times, max_times = converted, _compute_max_times(rows, converted, groups)
    gaps = np.zeros(0)  # From each range's end to the next range's start.
    if "end" in rows.cells:
        starts, ends = times.values[:row_count], times.values[row_count:]
        gaps = np.concatenate([starts[group.rows[1:]] - ends[group.rows[:-1]] for group in groups])
    unit = _select_unit(rows, times, max_times, bool((gaps == 1).sum() > len(gaps) / 2), format_unit)
    values = times.values
    if unit in ("frames", "ms") and np.nansum(values % 1):
        cells = rows.cells["start"] + rows.cells.get("end", [])
        if all(len(cell.partition(".")[0]) < 4 for cell in cells):
            reject_dotted_thousands(cells, rows.make_error)
    if times.fields.max() > 1:
        values = resolve_clock_times(rows, times, groups, max_times)
        groups = [g._replace(rows=g.rows[np.argsort(values[g.rows], kind="stable")]) for g in groups]
    values = np.where(times.fields == 0, values / (1 / SECONDS_PER_UNIT.get(unit, 1.0)), values)
    starts, ends = values[:row_count], values[row_count:]
    if not len(ends):
        read_starts(rows, groups, starts, unit == "frames")
        return
    if "duration" in rows.cells:
        ends = starts + ends
    elif unit == "frames" and (gaps == 0).sum() <= (gaps == 1).sum():
        # Inclusive frame ranges, which are 1-based unless they contain frame 0.
        starts, ends = (starts, ends + 1) if np.nanmin(starts) == 0 else (starts - 1, ends)
    # Outside the timeline CSV, a "confidence" column may hold free text.
    cells = rows.cells.get("confidence", []) if rows.layout.is_timeline_csv else []
    confidence = parse_numbers([cell.replace(",", ".") for cell in cells], "", rows.make_error)
    for group in groups:
        with rows.parsed.defer_time_errors(group.case):
            rate = rows.get_rate(group, max_times[group.case]) if unit == "frames" else 1.0
            _add_ranges(rows, group, starts[group.rows] / rate, ends[group.rows] / rate, confidence)


def _compute_max_times(rows: LabelRows, times: Times, groups: list[Group]) -> MaxTimes:
    by_row = times.values.reshape(-1, len(rows))
    row_maxima = by_row.sum(axis=0) if "duration" in rows.cells else by_row.max(axis=0)
    max_times: MaxTimes = {}
    for group in groups:
        max_times[group.case] = max(max_times.get(group.case, 0.0), float(row_maxima[group.rows].max()))
    return max_times


def read_spreadsheet(
    parsed: ParsedLabels,
    sheet: Sheet,
    layout: Layout,
    case: str = "",
    level: str = "",
    unit: str | None = None,
    implicit_label: str = "",
) -> None:
    """Add a sheet's segments to `parsed`.

    `case`, `level`, `unit` and `implicit_label` are defaults from the sheet's name or format; columns
    take precedence.
    """
    rows = LabelRows(parsed, sheet, layout, level, implicit_label)
    if not len(rows):
        return
    if layout.unused_titles:
        columns = ", ".join(map(repr, layout.unused_titles))
        parsed.messages.append(f"does not use {columns}; --column label=NAME makes a column a level")
    times = rows.parse_times()
    if groups := rows.group_rows(times.values, case):
        max_times = _compute_max_times(rows, times, groups)
        with parsed.defer_time_errors(*max_times):
            _add_rows(rows, times, groups, max_times, unit)
