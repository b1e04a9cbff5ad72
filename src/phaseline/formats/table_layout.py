"""Detecting a feature table's header and time column, and distinguishing a table from a label sheet."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phaseline.core.errors import PhaselineError
from phaseline.formats.headers import read_title
from phaseline.formats.label_sheets.layout import merge_units_row
from phaseline.formats.names import fold_alnum, fold_name
from phaseline.formats.numbers import BLANKS, is_number, is_time, parse_times
from phaseline.formats.sheets import Row, Sheet, read_sheets

BOOLEANS = {"true": "1", "false": "0", "yes": "1", "no": "0"}

_LABEL_TITLES = {"phase", "step", "gesture", "label", "class", "annotation", "behavior"}
_COUNTER = re.compile(r"(row|sample)?(index|idx|id|no|nr|number)?|unnamed\d+")
# A number with a unit, or a spreadsheet error: an invalid cell of a numeric column, and not text.
_INVALID_NUMBER = re.compile(r"[-+]?(inf|infinity|\d[\d.,]* ?[%°a-z]{1,3})|#[a-z/0]+[!?]", re.I)
_SAMPLE_COLUMN_COUNT = 64


class TableLayout(NamedTuple):
    """`value_columns` holds the indices of all titled columns but the time and the row counters before it."""

    sheet: Sheet
    header: Row
    time_column: int
    value_columns: list[int]

    def get_head_cells(self, column: int) -> list[str]:
        """Return the non-blank cells of `column` in the first rows."""
        cells = (row[column] for n, row in self.sheet.head if n > self.header[0] and column < len(row))
        return [cell for cell in cells if cell.casefold() not in BLANKS]


def is_numeric_column(cells: Sequence[str]) -> bool:
    """Return whether at least half of the non-blank `cells` are meant as numbers, and there are any."""
    with suppress(ValueError):
        return bool(np.array(cells, dtype=np.float64).size)
    filled = [cell for cell in cells if cell.casefold() not in BLANKS]
    count = sum(is_number(c) or c.lower() in BOOLEANS or bool(_INVALID_NUMBER.fullmatch(c)) for c in filled)
    return 0 < count >= len(filled) / 2


def find_table_layout(sheet: Sheet) -> TableLayout | None:
    """Return the layout under the first row that names a time and another column, or None."""
    for row_index, row in enumerate(sheet.head):
        columns = [index for index, cell in enumerate(row[1]) if cell]
        if len(columns) < 2 or any(is_time(row[1][index]) for index in columns[:1]):
            continue
        titles = {index: read_title(row[1][index]) for index in columns}
        times = [index for index, title in titles.items() if title.role == "time" and title.unit != "frames"]
        if not times:
            continue
        header = merge_units_row(row, sheet.head[row_index + 1 :])
        layout = TableLayout(sheet, header, times[0], [])
        if times[0] != columns[0]:
            times = [index for index in times if any(map(is_time, layout.get_head_cells(index)))]
            # `min`, `h` and `s` alone are likelier to be features.
            times = [index for index in times if titles[index].word or len(row[1][index]) > 3]
            if not times:
                continue
            time_column = min(times, key=lambda i: (titles[i].word != "time", not titles[i].word))
            layout = layout._replace(time_column=time_column)
        layout.value_columns.extend(
            index
            for index in columns
            if index > layout.time_column
            or (titles[index].role != "time" and not _COUNTER.fullmatch(fold_alnum(row[1][index])))
        )
        return layout
    return None


def _is_evenly_sampled(layout: TableLayout) -> bool:
    cells = layout.get_head_cells(layout.time_column)
    times = parse_times(cells, layout.sheet.delimiter, lambda _, cause: PhaselineError(cause)).values
    steps = np.diff(np.unique(times))
    return len(steps) > 1 and bool(np.mean(abs(steps / np.median(steps) - 1) < 0.25) > 0.75)


def _holds_features(layout: TableLayout) -> bool:
    titles = {index: read_title(cell) for index, cell in enumerate(layout.header[1][:_SAMPLE_COLUMN_COUNT])}
    if any(title.word in _LABEL_TITLES for title in titles.values()):
        return False
    columns = {i: layout.get_head_cells(i) for i in layout.value_columns if i < _SAMPLE_COLUMN_COUNT}
    numeric = [index for index, cells in columns.items() if is_numeric_column(cells)]
    texts = [index for index, cells in columns.items() if cells and index not in numeric]
    if numeric and all(titles[index].role == "overlay" for index in numeric):
        return False
    if not texts and layout.time_column == 0:
        return True
    roles = {title.role for title in titles.values()}
    has_several_cases = any(titles[i].role == "case" and len(set(columns[i])) > 1 for i in columns)
    if {"start", "end"} <= roles or has_several_cases:
        return False  # Label ranges, or one row per case.
    features = [index for index in numeric if titles[index].role in ("", "confidence")]
    if len(features) > len(texts):
        return True
    has_labels = any(titles[index].role in ("named", "label") for index in texts)
    return bool(features) and not has_labels and _is_evenly_sampled(layout)


def is_table(path: Path) -> bool:
    """Return whether a text file holds numbers by time. `time,phase` holds labels, even numeric ones."""
    with suppress(PhaselineError, OSError):
        if layout := next(filter(None, map(find_table_layout, read_sheets(path))), None):
            return _holds_features(layout) and not (layout.time_column and fold_name(path.stem) == "cases")
    return False
