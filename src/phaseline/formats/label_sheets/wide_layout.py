"""Sheets with one row per case and a start and an end column per label, converted to one row per segment."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from phaseline.formats.headers import read_title, read_unit
from phaseline.formats.label_sheets.layout import merge_units_row
from phaseline.formats.names import fold_alnum, fold_name
from phaseline.formats.numbers import BLANKS, is_time
from phaseline.formats.options import LabelOptions
from phaseline.formats.sheets import Row, Sheet

_BOUNDARY = r"(?:(?P<start>start|begin|beginn|from|onset|s)|end|ende|stop|finish|to|offset|e)"
_UNIT = r"(?P<unit>(?:[-_ ]*(?:time|frames?|sec|seconds|ms|min)|[_ ]s)*(?: ?[(\[].{1,12}[)\]])?)"
_TITLES = (
    re.compile(rf"(?P<label>.+?)(?:[-_ .:/(]+|(?-i:(?<=[a-z])(?=[A-Z]))){_BOUNDARY}\)?{_UNIT}", re.I),
    re.compile(rf"{_BOUNDARY}(?:[-_ ]time)?(?: of)?[-_ .:/]+(?P<label>[^(\[]+?){_UNIT}", re.I),
)
_MAX_TITLE_LENGTH = 200

type _Columns = dict[str, dict[str, int]]  # The index of each label's `start` and `end` column.


def _find_boundary_columns(titles: list[str]) -> tuple[_Columns, dict[str, set[str | None]]]:
    """Return each label's columns, and the units that the titles of each role state."""
    columns: _Columns = {}
    spellings: dict[str, str] = {}
    units: dict[str, set[str | None]] = {"start": set(), "end": set()}
    for index, title in enumerate(unicodedata.normalize("NFKC", title) for title in titles):
        if len(title) > _MAX_TITLE_LENGTH or read_title(title).role:
            continue
        if match := _TITLES[0].fullmatch(title) or _TITLES[1].fullmatch(title):
            role = "start" if match["start"] else "end"
            label = spellings.setdefault(fold_name(match["label"]), match["label"])
            while role in columns.get(label, ()):  # A label that recurs has several pairs of columns.
                label += " "
            columns.setdefault(label, {})[role] = index
            units[role].add(read_unit(role + match["unit"]))
    return columns, units


def _iterate_headers(sheet: Sheet) -> Iterator[Row]:
    """Yield each possible header, and its join with the row above, whose merged cells may name the labels."""
    for index, row in enumerate(sheet.head):
        if any(map(is_time, row[1])):
            continue
        yield merge_units_row(row, sheet.head[index + 1 :])
        roles = [read_title(cell).role for cell in row[1]]
        if index and roles.count("start") > 1:
            above = sheet.head[index - 1][1] + [""] * len(roles)
            filled: Iterator[str] = accumulate(above, lambda previous, cell: cell or previous)
            columns = zip(filled, above, row[1], roles, strict=False)
            titles = [
                f"{label} {cell}" if role in ("start", "end") else cell or upper_cell
                for label, upper_cell, cell, role in columns
            ]
            yield row[0], titles


def _find_case_column(titles: list[str], options: LabelOptions) -> int | None:
    named = [fold_name(name) for role, name in options.named_columns if role == "case"]
    ranks = {
        index: (0, 0) if fold_name(title) in named else (1, info.rank[1]) if info.role == "case" else (2, 0)
        for index, (title, info) in enumerate(zip(titles, map(read_title, titles), strict=True))
        if fold_name(title) in named or info.role == "case" or fold_alnum(title).endswith(("id", "name"))
    }
    return min(ranks, key=ranks.__getitem__, default=None)


def unpivot_sheet(sheet: Sheet, options: LabelOptions) -> Sheet | None:
    """Return a row-per-case sheet as `case, label, start, end` rows, or None if it has another layout.

    Raises:
        PhaselineError: A label lacks one of its two columns, or the columns state different units.
    """
    if any(role != "case" for role, _ in options.named_columns):
        return None
    for _, row in sheet.head:
        row_roles = {read_title(cell).role for cell in row}
        if row_roles & {"named", "label"} and row_roles & {"start", "time"} and not any(map(is_time, row)):
            return None  # One row per segment; any pairs of times above its header are metadata.
    for header in _iterate_headers(sheet):
        header_row, titles = header
        roles = [read_title(title).role for title in titles]
        if {"named", "label"} & set(roles):
            continue
        columns, units = _find_boundary_columns(titles)
        starts = [pair["start"] for pair in columns.values() if "start" in pair]
        cells = (row[i] for n, row in sheet.head if n > header_row for i in starts if i < len(row))
        is_only_pair = len(starts) == len(units["end"]) == 1 and "start" not in roles
        if (len(starts) > 1 or is_only_pair) and any(map(is_time, cells)):
            break
    else:
        return None
    has_ends = bool(units["end"])
    if not has_ends and not all(re.search("start|begin|from|onset", titles[i], re.I) for i in starts):
        return None  # Without `access_e`, `access_s` is a number of seconds.
    if not has_ends and "end" in roles:
        columns["end"] = {"start": roles.index("end")}
    for label, pair in columns.items():
        if has_ends and len(pair) < 2:
            missing = "end" if "start" in pair else "start"
            raise sheet.make_error(header_row, f"{label!r} has no {missing} column")
    if len(stated_units := {unit for role in units for unit in units[role] if unit}) > 1:
        raise sheet.make_error(header_row, "the time columns have different units")
    unit = f" ({stated_units.pop()})" if stated_units else ""
    case_column = _find_case_column(titles, options)
    if case_column is None and 0 not in (i for pair in columns.values() for i in pair.values()):
        case_column = 0
    case_title = next((name for role, name in options.named_columns if role == "case"), "case")

    def iterate_rows() -> Iterator[Row]:
        skipped = int(case_column is None)
        yield header_row, [case_title, "label", f"start{unit}", f"end{unit}"][skipped : 3 + has_ends]
        for row_number, row in sheet.iter_body(header):
            if not (case := row[case_column or 0]) and not skipped:
                raise sheet.make_error(row_number, "the case is missing")
            for label, pair in columns.items():
                times = [row[pair[role]] for role in ("start", "end") if role in pair]
                if any(fold_name(cell) not in BLANKS for cell in times):
                    yield row_number, [case, label.strip(), *times][skipped:]

    return replace(sheet, iter_rows=iterate_rows)
