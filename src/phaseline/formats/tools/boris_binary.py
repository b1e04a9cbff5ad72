"""BORIS's behavior binary table: a `time` column, and a column of 0 and 1 for each behavior."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phaseline.core.errors import PhaselineError
from phaseline.formats.headers import DEFAULT_LEVEL, read_title
from phaseline.formats.label_sheets.layout import merge_units_row
from phaseline.formats.out_of_body import means_out_of_body
from phaseline.formats.parsed_labels import ParsedLabels, RawSegment
from phaseline.formats.sheets import Row, Sheet, read_sheets
from phaseline.formats.tools.boris_observations import split_label
from phaseline.formats.units import get_case_duration
from phaseline.formats.writing import unescape_cell

_NO_SUBJECT = re.compile(r"_No[ _]focal[ _]subject$", re.I)
_COUNT = re.compile(r"(\d)(?:[.,]0+)?")
_WITH_MODIFIERS = re.compile(r"(.+?) \(([^|]*).*\)")


class _Layout(NamedTuple):
    header: Row
    time_column: int
    behavior_columns: list[int]


def _find_layout(sheet: Sheet) -> _Layout | None:
    """Beside the time and the behaviors, only comment columns and constant columns may be present."""
    for index, row in enumerate(sheet.head):
        if sum(map(bool, row[1])) > 1 and any(read_title(cell).role == "time" for cell in row[1]):
            header = merge_units_row(row, sheet.head[index + 1 :])
            break
    else:
        return None
    titles = {column: read_title(cell) for column, cell in enumerate(header[1]) if cell}
    time_columns = [c for c, title in titles.items() if title.role == "time" and title.unit in (None, "s")]
    if not time_columns or any(title.role in ("named", "label") for title in titles.values()):
        return None
    rows = [cells for row_number, cells in sheet.head if row_number > header[0]]
    values = {
        c: {cells[c] for cells in rows if cells[c:] and cells[c]} for c in titles if c != time_columns[0]
    }
    columns = [c for c in values if values[c] and all(map(_COUNT.fullmatch, values[c]))]
    others = values.keys() - set(columns)
    if any(len(columns) < 2 or (len(values[c]) > 1 and titles[c].role != "text") for c in others):
        return None
    has_zero = any(value[0] == "0" for column in columns for value in values[column])
    return _Layout(header, time_columns[0], columns) if has_zero else None


def _find_case(path: Path, find_case: Callable[[str], str | None]) -> str | None:
    """BORIS names the file OBSERVATION_SUBJECT, and either part may hold underscores."""
    parts = path.stem.split("_")
    names = ("_".join(parts[:count]) for count in range(len(parts), 0, -1))
    return next(filter(None, map(find_case, names)), None)


def is_binary_table(path: Path, find_video_case: Callable[[str], str | None]) -> bool:
    """Return whether `path` holds labels, although it also has the layout of a feature table.

    Args:
        path: A delimited text file.
        find_video_case: Returns the case of the video with a given name, or None. The file must be named
            after a video, or end in BORIS's `_No focal subject`.
    """
    if _NO_SUBJECT.search(path.stem) or _find_case(path, find_video_case):
        with suppress(PhaselineError, OSError):
            return any(map(_find_layout, read_sheets(path)))
    return False


def read_binary_table(parsed: ParsedLabels, sheet: Sheet) -> bool:
    """Add a binary table's segments to `parsed`. Return False if `sheet` is in another layout."""
    if parsed.options.columns or not (layout := _find_layout(sheet)):
        return False
    header, time_column, columns = layout
    row_numbers, time_cells, digits = [], [], bytearray()
    for row_number, cells in sheet.iter_body(header):
        row_numbers.append(row_number)
        time_cells.append(cells[time_column])
        for cell in (cells[column] for column in columns):
            if cell not in ("0", "1") and not _COUNT.fullmatch(cell):
                raise sheet.make_error(row_number, f"{cell!r} is not 0 or 1, as a binary table's cells are")
            digits.append(int(cell[0]))
    times = sheet.parse_times(time_cells, row_numbers, ";").values
    for index in np.flatnonzero(np.isnan(times))[:1]:
        raise sheet.make_error(row_numbers[index], "the time is missing")
    if len(intervals := np.diff(np.unique(times))) == 0:
        raise sheet.make_error(header[0], "a binary table needs at least two times")
    order = np.argsort(times, kind="stable")
    counts = np.frombuffer(digits, np.uint8).reshape(len(times), -1)[order]
    name, match_count = _NO_SUBJECT.subn("", parsed.path.stem)
    case = _find_case(parsed.path, parsed.find_case) or parsed.resolve_case(name if match_count else "")
    boundaries = np.append(times[order], times.max() + np.median(intervals))
    duration = get_case_duration(parsed, case, None) if counts[-1].any() else None
    if duration and duration >= boundaries[-2]:
        boundaries[-1] = min(boundaries[-1], duration)
    active_counts = np.count_nonzero(counts, axis=1)
    for column, values in zip(columns, counts.T, strict=True):
        level, label = DEFAULT_LEVEL, unescape_cell(header[1][column])
        if match := _WITH_MODIFIERS.fullmatch(label):
            level, label = split_label(match[1], match[2]) or (level, label)
        runs = np.flatnonzero(np.diff(values > 0, prepend=False, append=False)).reshape(-1, 2)
        # A point behavior's column counts events, so it exceeds 1 or has single rows inside states.
        is_isolated = len(runs) and np.diff(runs).max() == 1 and (active_counts[values > 0] > 1).all()
        if values.max() > 1 or (is_isolated and not means_out_of_body(label)):
            parsed.record_skip(f"column {label}", "point events, which have no duration")
            continue
        for start, stop in runs:
            start_time, end_time = boundaries[[start, stop]].tolist()
            location = sheet.locate_row(row_numbers[order[start]])
            parsed.add(case, level, RawSegment(start_time, end_time, label, location))
    return True
