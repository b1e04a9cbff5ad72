"""A label sheet's columns: cleaned, parsed as times and grouped by case."""

import re
import sys
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phaseline.formats.headers import DEFAULT_LEVEL, is_level_word, normalize_level
from phaseline.formats.label_sheets.layout import IMAGE_NAME, Layout
from phaseline.formats.label_sheets.limits import require_label_limits
from phaseline.formats.names import clean_text, fold_name
from phaseline.formats.numbers import NO, TIMECODE, YES, Floats, Times, parse_numbers, parse_times
from phaseline.formats.options import MAX_FPS
from phaseline.formats.parsed_labels import ParsedLabels
from phaseline.formats.sheets import Sheet
from phaseline.formats.units import resolve_frame_rate
from phaseline.formats.writing import unescape_cell

_ERROR_VALUES = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!"}
_FORMAT_SAMPLE_SIZE = 1000
# A clock time with a date before it, or AM or PM after it.
_TIME_OF_DAY = re.compile(
    r"(?=\d+[-/.]\d+[-/.]|.*m\.?$)(?:\d+[-/.]\d+[-/.]\d+[ T])?(\d\d?)(:\d\d(?::[\d.]+)?) ?(?:([ap])\.?m\.?)?",
    re.I,
)


class Group(NamedTuple):
    """Row indices of one case in time order, or of one of its levels if the sheet has a level column."""

    case: str
    level: str
    rows: NDArray[np.int64]


def _convert_to_24_hours(cell: str) -> str:
    if not (match := _TIME_OF_DAY.fullmatch(cell)):
        return cell
    hour = int(match[1]) % 12 + 12 * (match[3] in "pP") if match[3] else int(match[1])
    return f"{hour}{match[2]}"


def _forward_fill(cells: list[str]) -> list[str]:
    """Fill empty cells from the cell above, unless some value is written on two consecutive rows."""
    if any(above and above == cell for above, cell in pairwise(cells)):
        return cells
    previous = ""
    return [previous := cell or previous for cell in cells]


class LabelRows:
    """`cells` holds a column for each role, and `labels` one for each level.

    `implicit_label` is the level and label of every row, in a sheet without a label column.
    """

    def __init__(
        self, parsed: ParsedLabels, sheet: Sheet, layout: Layout, level: str, implicit_label: str = ""
    ) -> None:
        self.parsed, self.sheet, self.layout = parsed, sheet, layout
        columns = {index: list[str]() for index in (*layout.columns.values(), *layout.labels.values())}
        self._row_numbers: list[int] = []
        self.cases: list[str] = []
        self.has_label_column = False  # With only Boolean columns, a row may have no label.
        self.has_timecodes = self.has_times_of_day = False
        require_label_limits(parsed, sheet, layout)
        for row_number, cells in sheet.iter_body(layout.header):
            self._row_numbers.append(row_number)
            for index, column in columns.items():
                column.append(sys.intern(cells[index]))
        self.cells = {role: columns[index] for role, index in layout.columns.items()}
        self.labels = {
            level if level and name == DEFAULT_LEVEL else name: self._parse_labels(name, columns[index])
            for name, index in layout.labels.items()
        }
        if implicit_label:
            self.labels[implicit_label] = [implicit_label] * len(self)
        *coarser, finest = self.labels
        if all(self.labels[finest]):
            self.labels.update((name, _forward_fill(self.labels[name])) for name in coarser)

    def __len__(self) -> int:
        return len(self._row_numbers)

    def locate_row(self, row: int) -> str:
        return self.sheet.locate_row(self._row_numbers[row % len(self)])

    def make_error(self, row: int, cause: str) -> Exception:
        return self.parsed.make_error(self.locate_row(row), cause)

    def _parse_labels(self, level: str, cells: list[str]) -> list[str]:
        names = {cell: clean_text(unescape_cell(cell)) for cell in set(cells)}
        for cell in sorted(_ERROR_VALUES & set(names)):
            raise self.make_error(cells.index(cell), f"the label is the spreadsheet error {cell}")
        if not is_level_word(level) and set(map(fold_name, names)) <= YES | NO:
            flags = {cell: level if fold_name(cell) in YES else "" for cell in names}
            return [flags[cell] for cell in cells]
        self.has_label_column = True
        if not self.layout.is_timeline_csv:
            label_ids = {cell: name.removesuffix(".0") for cell, name in names.items() if name}
            if all(label_id.lstrip("-").isdecimal() for label_id in label_ids.values()):
                for cell, label_id in label_ids.items():
                    candidates = self.parsed.side_tables.names.get((level, label_id), set())
                    names[cell] = min(candidates) if len(candidates) == 1 else label_id
        return [names[cell] for cell in cells]

    def parse_times(self) -> Times:
        """Return all start times, followed by all ends or durations if the sheet has them."""
        if "image" in self.cells:
            matches = [IMAGE_NAME.fullmatch(cell) for cell in self.cells["image"]]
            if None in matches:
                raise self.make_error(matches.index(None), "the image's name holds no frame number")
            self.cells["start"] = [match[2] for match in matches if match]
            prefixes = [match[1].replace("\\", "/") + "/" for match in matches if match]
            if len(set(prefixes)) > 1:
                self.cells.setdefault("case", prefixes)
        cells = self.cells["start"] + (self.cells.get("end") or self.cells.get("duration", []))
        self.has_timecodes = any(map(TIMECODE.fullmatch, cells[:_FORMAT_SAMPLE_SIZE]))
        if self.has_timecodes:  # Frames become decimals, which keeps the order until the rate is known.
            cells = [TIMECODE.sub(lambda m: f"{m[1]}:{m[2]}:{m[3]}.{m[5]:0>2}", cell) for cell in cells]
        elif any(map(_TIME_OF_DAY.fullmatch, cells[:_FORMAT_SAMPLE_SIZE])):
            self.has_times_of_day = True
            cells = [_convert_to_24_hours(cell) for cell in cells]
        return parse_times(cells, self.sheet.delimiter, self.make_error)

    def get_time_cell(self, index: int) -> str:
        """Return the text at `index` in the order of `parse_times`."""
        role = "start" if index < len(self) else "end" if "end" in self.cells else "duration"
        return self.cells[role][index % len(self)]

    def group_rows(self, times: Floats, default_case: str) -> list[Group]:
        """Group rows by case and level. A row without times, such as an omitted phase, is skipped."""
        is_missing = np.isnan(times).reshape(-1, len(self))
        is_untimed = is_missing.all(axis=0)
        for row in np.flatnonzero(is_missing.any(axis=0) & ~is_untimed)[:1].tolist():
            raise self.make_error(row, f"the {'start' if is_missing[0, row] else 'end'} is missing")
        for row in np.flatnonzero(is_untimed).tolist():
            if len(is_missing) == 1 and any(labels[row] for labels in self.labels.values()):
                # Skipping this row would silently extend the previous label.
                raise self.make_error(row, "the time is missing")
            self.parsed.record_skip(self.locate_row(row), "rows without a time")
        names = _forward_fill(self.cells["case"]) if "case" in self.cells else [default_case] * len(self)
        levels = self.cells.get("level", [""] * len(self))
        rows: dict[tuple[str, str], list[int]] = {}
        for row in np.flatnonzero(~is_untimed).tolist():
            rows.setdefault((names[row], levels[row]), []).append(row)
        for key, members in rows.items():
            for role, cell in zip(("case", "level"), key, strict=True):
                if role in self.cells and (not cell or cell in _ERROR_VALUES):
                    raise self.make_error(members[0], f"the {role} is missing")
        cases = self.parsed.resolve_cases({unescape_cell(name) for name, _ in rows})
        self.cases = list(dict.fromkeys(cases.values()))
        spellings: dict[str, str] = {}
        merged: dict[tuple[str, str], list[int]] = {}
        for (name, level), members in rows.items():
            case = cases[unescape_cell(name)]
            key = (spellings.setdefault(fold_name(case), case), normalize_level(unescape_cell(level)))
            merged.setdefault(key, []).extend(members)
        return [
            Group(case, level, np.array(members)[np.argsort(times[members], kind="stable")])
            for (case, level), members in merged.items()
        ]

    def _get_column_rate(self, group: Group) -> float | None:
        row = int(group.rows[0])
        cell = self.cells["fps"][row] if "fps" in self.cells else ""
        (rate,) = parse_numbers([cell.replace(",", ".")], "", lambda _, cause: self.make_error(row, cause))
        if rate > MAX_FPS:
            raise self.make_error(row, f"the fps {cell!r} is over the limit of {MAX_FPS}")
        return float(rate) if rate > 0 else None

    def get_rate(self, group: Group, last_frame: float, is_dense: bool = False) -> float:
        return resolve_frame_rate(self.parsed, group.case, last_frame, is_dense, self._get_column_rate(group))

    def get_timecode_rate(self, group: Group) -> float:
        """Return the rate of a case's timecodes: the video's, unless a different nominal rate is stated."""
        parsed, timing = self.parsed, self.parsed.get_timing(group.case)
        stated_rate = self._get_column_rate(group) or parsed.options.fps
        stated_rate = stated_rate or parsed.side_tables.rates.get(fold_name(group.case))
        if timing and timing.rate and (not stated_rate or round(stated_rate) == round(timing.rate)):
            return timing.rate
        if not stated_rate:
            row = int(group.rows[0])
            cause = f"the timecode {self.get_time_cell(row)!r} needs a frame rate; give --fps N"
            raise parsed.make_time_error(cause, self.locate_row(row))
        return stated_rate
