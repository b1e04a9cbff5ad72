"""Tables of features, sensor values or scores: a CSV with a `time` column, or a .npy with a rate."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import batched, islice
from pathlib import Path

import numpy as np

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.limits import MAX_SECONDS
from phaseline.core.progress import log_message
from phaseline.core.source import Samples, Source
from phaseline.core.spans import merge_spans
from phaseline.formats.headers import read_title
from phaseline.formats.label_sheets.limits import require_time_limit
from phaseline.formats.names import clean_text
from phaseline.formats.numbers import Floats, parse_numbers
from phaseline.formats.sheets import read_sheets
from phaseline.formats.table_layout import (
    BOOLEANS,
    TableLayout,
    find_table_layout,
    is_numeric_column,
    is_table,
)
from phaseline.formats.units import SECONDS_PER_UNIT
from phaseline.formats.writing import unescape_cell

__all__ = ["build_samples", "is_table", "read_table"]

MAX_TABLE_BYTES = 2**30

_BLOCK_CELLS = 2**18
_note_once = cache(log_message)


def _select_numeric_columns(layout: TableLayout) -> list[int]:
    """Return the value columns that hold numbers. One whose first rows hold none is judged on all rows."""
    sheet, titles = layout.sheet, layout.header[1]
    undecided: dict[int, list[str]] = {
        index: [] for index in layout.value_columns if not is_numeric_column(layout.get_head_cells(index))
    }
    for _, row in sheet.iter_body(layout.header) if undecided else ():
        for index, cells in undecided.items():
            if row[index] and (not cells or row[index] != cells[-1]):
                cells.append(row[index])
    ignored = {index for index, cells in undecided.items() if not is_numeric_column(cells)}
    for index in sorted(ignored):
        if read_title(titles[index]).role == "case" and len(set(undecided[index])) > 1:
            cause = f"{titles[index]!r} names several cases; save a table for each"
            raise sheet.make_error(layout.header[0], cause)
    columns = [index for index in layout.value_columns if index not in ignored]
    if ignored and columns:
        names = ", ".join(repr(titles[index]) for index in sorted(ignored))
        _note_once(f"{sheet.path}: ignored the columns without numbers: {names}")
    return columns


def _load_plain_rows(layout: TableLayout, columns: list[int]) -> tuple[Floats, np.ndarray] | None:
    """Return all times and values at once, if the rows hold nothing but plain numbers."""
    sheet, (header_number, titles) = layout.sheet, layout.header
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        rows = np.loadtxt(
            sheet.path,
            delimiter=sheet.delimiter,
            skiprows=header_number,
            ndmin=2,
            encoding="utf-8-sig",
            comments=None,
        )
        if rows.shape[1] == len(titles) and np.isfinite(rows).all():
            is_contiguous = columns[-1] - columns[0] + 1 == len(columns)  # A slice needs no copy.
            values = rows[:, columns[0] : columns[-1] + 1] if is_contiguous else rows[:, columns]
            return rows[:, layout.time_column].copy(), values
    return None


def _parse_rows(layout: TableLayout, columns: list[int], scale: float) -> tuple[Floats, np.ndarray]:
    """Return the times in seconds and the values, parsing each cell in any locale."""
    sheet, unit = layout.sheet, read_title(layout.header[1][layout.time_column]).unit
    row_numbers: list[int] = []
    time_cells: list[str] = []
    blocks = [np.zeros((0, len(columns)), np.float32)]

    def make_error(index: int, cause: str) -> PhaselineError:
        row, column = divmod(index, len(columns))
        return sheet.make_error(block[row][0], f"{cause} (column {layout.header[1][columns[column]]!r})")

    for block in batched(sheet.iter_body(layout.header), max(1, _BLOCK_CELLS // len(columns)), strict=False):
        row_numbers += [row_number for row_number, _ in block]
        time_cells += [row[layout.time_column] for _, row in block]
        cells = [BOOLEANS.get(row[index].lower(), row[index]) for _, row in block for index in columns]
        with np.errstate(over="ignore"):
            values = parse_numbers(cells, sheet.delimiter, make_error).astype(np.float32)
        blocks.append(values.reshape(len(block), -1))
    times = sheet.parse_times(time_cells, row_numbers, sheet.delimiter)
    scales = np.where(times.fields == 0, scale, np.where((times.fields == 2) & (unit == "hh:mm"), 60, 1))
    return times.values * scales, np.concatenate(blocks)


def build_samples(
    path: Path,
    times: Floats,
    values: np.ndarray,
    columns: tuple[str, ...],
    locate_row: Callable[[int], str],
    period: float | None,
) -> Samples:
    """Validate and sort the rows. All-NaN rows and the interval before the first row become missing time."""

    def make_error(row: int, cause: str) -> PhaselineError:
        return PhaselineError(f"{path}: {locate_row(int(row))}: {cause}")

    with np.errstate(over="ignore"):
        values = np.array(values, dtype=np.float32, order="C")
    is_empty = np.isnan(values).all(axis=1)
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1) & ~is_empty)[:1]:
        index = int(np.argmin(np.isfinite(values[row])))
        name = repr(columns[index]) if columns else index
        cause = f"column {name} is empty or not a finite number; fill it in, or empty the whole row"
        raise make_error(row, cause)
    for row in np.flatnonzero(np.isnan(times))[:1]:
        raise make_error(row, "the time is missing")
    for row in np.flatnonzero(~((times >= 0) & (times <= MAX_SECONDS)))[:1]:
        raise make_error(row, f"the time must be seconds from the start, up to {MAX_SECONDS / 3600:g} hours")
    if not (np.diff(times) > 0).all():
        order = np.argsort(times, kind="stable")
        repeats = np.flatnonzero(np.diff(times[order]) == 0)
        for first, duplicate in zip(order[repeats], order[repeats + 1], strict=True):
            if not np.array_equal(values[first], values[duplicate], equal_nan=True):
                cause = f"gives other values for the time {times[first]:g} s than {locate_row(int(first))}"
                raise make_error(duplicate, cause)
        order = np.delete(order, repeats + 1)
        times, values, is_empty = times[order], values[order], is_empty[order]
    if is_empty.all() or (len(times) < 2 and not period):
        raise PhaselineError(f"{path}: has too few rows of numbers to be a table")
    period = period or float(np.median(np.diff(times)))
    ends = np.append(times[1:], round(times[-1] + period, 9))
    missing = list(zip(times[is_empty].tolist(), ends[is_empty].tolist(), strict=True))
    if times[0] > 1.5 * period:
        missing.append((0.0, float(times[0])))
    if is_empty.any():
        times, values = times[~is_empty], values[~is_empty]
    return Samples(times, values, float(ends[-1]), tuple(merge_spans(missing)), columns)


def _read_csv(path: Path) -> Samples:
    if not (layout := next(filter(None, map(find_table_layout, read_sheets(path))), None)):
        raise PhaselineError(f"{path}: is not a table, which has a column 'time' and columns of numbers")
    sheet, header, time_column, _ = layout
    unit = read_title(header[1][time_column]).unit
    if unit in ("mm.ss", "hh.mm"):
        raise sheet.make_error(header[0], f"a table's times cannot be {unit}; write seconds or H:MM:SS")
    scale = SECONDS_PER_UNIT.get(unit or "s", 1.0)
    head = [row for row in sheet.head if row[0] > header[0]]
    require_time_limit(sheet, head + sheet.read_tail(), time_column, scale)
    if not (columns := _select_numeric_columns(layout)):
        raise PhaselineError(f"{path}: has too few rows of numbers to be a table")
    names = tuple(clean_text(unescape_cell(header[1][index])) for index in columns)
    if len(set(names)) < len(names):
        raise sheet.make_error(header[0], "two columns have the same name")
    if sheet.delimiter and (rows := _load_plain_rows(layout, columns)):
        times, values = rows[0] * scale, rows[1]
    else:
        times, values = _parse_rows(layout, columns, scale)

    def locate_row(row: int) -> str:
        return sheet.locate_row(next(islice(sheet.iter_body(header), row, None))[0])

    return build_samples(path, times, values, names, locate_row, None)


def _read_array(path: Path, rate: float | None) -> Samples:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise PhaselineError(
            f"{path}: is not a complete numeric .npy array ({describe_error(error)})"
        ) from error
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or not values.size:
        cause = f"must be a 1-D or 2-D numeric array; got dtype={values.dtype}, shape={values.shape}"
        raise PhaselineError(f"{path}: {cause}")
    if not rate:
        raise PhaselineError(f"{path}: states no rate; give its rows per second with --fps N")
    if (len(values) - 1) / rate > MAX_SECONDS:
        cause = f"{len(values):,} rows at {rate:g} fps are past the limit of {MAX_SECONDS / 3600:g} hours"
        raise PhaselineError(f"{path}: {cause}")
    times = np.arange(len(values)) / rate
    return build_samples(path, times, values.reshape(len(values), -1), (), "row {}".format, 1 / rate)


def read_table(source: Source) -> Samples:
    """Read a feature table. Each row lasts until the next, and the last row lasts one sampling period.

    Raises:
        PhaselineError: The file is unreadable, exceeds a limit, or has an invalid cell.
    """
    path = source.path
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise PhaselineError(f"{path}: is over the limit of {MAX_TABLE_BYTES >> 20} MB for a table")
        return _read_array(path, source.rate) if path.suffix.lower() == ".npy" else _read_csv(path)
    except OSError as error:
        raise PhaselineError(describe_error(error)) from error
