"""Parsing numbers and clock times in any locale. The format is inferred from a whole column."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phaseline.core.limits import MAX_SECONDS

Floats = NDArray[np.float64]
ErrorFactory = Callable[[int, str], Exception]  # Receives a cell's index and the cause.

BLANKS = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})
YES, NO = frozenset({"1", "true", "yes", "y", "x"}), frozenset({"0", "false", "no", "n", ""})

_MAX_TIME_VALUE = 1e15  # In any unit, this is far past the time limit, yet safe to scale.
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_DOTTED_CLOCK = re.compile(r"(\d\d?)\.([0-5]\d)\.([0-5]\d)")
_MILLISECOND_CLOCK = re.compile(r"(\d+:\d\d:\d\d):(\d{3})")
TIMECODE = re.compile(r"(\d\d?)[:;]([0-5]\d)[:;]([0-5]\d)([:;])(\d\d?)")
_AMOUNT = r"(?:(\d+(?:[.,]\d+)?) ?(?:{}) ?)?"
_TIME_WITH_UNITS = re.compile(
    "".join(map(_AMOUNT.format, ("h|hrs?|hours?", "m|mins?|minutes?|'", 's|secs?|seconds?|"', "ms"))), re.I
)
_GROUP_SPACE = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d\.?([eE][+-]?\d+)?")
_GROUPED = {separator: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{separator}\d{{3}})+") for separator in ".,"}


def _infer_decimal_separator(cells: Sequence[str], delimiter: str, on_error: ErrorFactory) -> str:
    """Infer the decimal separator from all `cells` or, if `1,350` stays ambiguous, from `delimiter`."""
    commas = [(index, cell) for index, cell in enumerate(cells) if "," in cell]
    if not commas:
        return "," if any(cell.count(".") > 1 and _GROUPED["."].fullmatch(cell) for cell in cells) else "."
    for _, cell in commas:
        if "." in cell:
            return "." if cell.rfind(".") > cell.rfind(",") else ","
        if not _GROUPED[","].fullmatch(cell):
            return ","
        if cell.count(",") > 1:
            return "."
    if any("." in cell and not _GROUPED["."].fullmatch(cell) for cell in cells):
        return "."
    integers = [cell for cell in cells if cell.isdecimal() and cell.strip("0")]
    if any(len(cell) > 3 for cell in integers) or (delimiter == ";" and not integers):
        return ","
    index, cell = commas[0]
    cause = f"the comma in {cell!r} may mark decimals or thousands; write the number without it"
    raise on_error(index, cause)


def parse_numbers(
    cells: Sequence[str], delimiter: str, on_error: ErrorFactory, expected: str = "a number"
) -> Floats:
    """Return the numbers in `cells`. Blank cells give NaN; `expected` describes a valid cell in errors."""
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError:
        pass
    normalized = [unicodedata.normalize("NFKC", cell).replace("−", "-") for cell in cells]
    normalized = [_GROUP_SPACE.sub("", cell) for cell in normalized]
    decimal = _infer_decimal_separator(normalized, delimiter, on_error)
    thousands = "," if decimal == "." else "."
    values = np.full(len(cells), np.nan)
    for index, cell in enumerate(normalized):
        if cell.casefold() in BLANKS:
            continue
        integer, separator, fraction = cell.partition(decimal)
        if _GROUPED[thousands].fullmatch(integer):
            integer = integer.replace(thousands, "")
        try:
            values[index] = float(f"{integer}.{fraction}" if separator else integer)
        except ValueError:
            raise on_error(index, f"{cells[index]!r} is not {expected}") from None
    return values


class Times(NamedTuple):
    """`fields` is 0 for a bare number, 1 for one with its unit, 2 for MM:SS and 3 for H:MM:SS."""

    values: Floats
    fields: NDArray[np.int8]


def _parse_clock(cell: str) -> tuple[float, int] | None:
    def to_float(text: str | None) -> float:
        return float((text or "0").replace(",", "."))

    cell = unicodedata.normalize("NFKC", cell)
    if match := _MILLISECOND_CLOCK.fullmatch(cell):
        cell = ".".join(match.groups())
    match = _CLOCK.fullmatch(cell) or _DOTTED_CLOCK.fullmatch(cell)
    if match and (match[1] is None or to_float(match[2]) < 60):
        return to_float(match[1]) * 3600 + to_float(match[2]) * 60 + to_float(match[3]), 3 if match[1] else 2
    if cell and not cell[-1].isdigit() and (match := _TIME_WITH_UNITS.fullmatch(cell)):
        amounts = zip(match.groups(), (3600, 60, 1, 1e-3), strict=True)
        return sum(to_float(text) * scale for text, scale in amounts), 1
    return None


def parse_times(cells: Sequence[str], delimiter: str, on_error: ErrorFactory) -> Times:
    """Parse `cells`: bare numbers keep their value, clock times become seconds, and blanks give NaN."""
    fields = np.zeros(len(cells), np.int8)
    try:
        values = np.array(cells, dtype=np.float64)
    except ValueError:
        clocks = {index: clock for index, cell in enumerate(cells) if (clock := _parse_clock(cell))}
        numbers = ["" if index in clocks else cell for index, cell in enumerate(cells)]
        values = parse_numbers(numbers, delimiter, on_error, "a time (write seconds or H:MM:SS)")
        for index, (seconds, field_count) in clocks.items():
            values[index], fields[index] = seconds, field_count
    for index in np.flatnonzero(np.isinf(values) | (values < 0))[:1]:
        raise on_error(int(index), f"{cells[index]!r} is not a time from the start of the recording")
    for index in np.flatnonzero(values > _MAX_TIME_VALUE)[:1]:
        raise on_error(int(index), f"{cells[index]!r} is past the limit of {MAX_SECONDS / 3600:g} hours")
    return Times(values, fields)


def reject_dotted_thousands(cells: Sequence[str], on_error: ErrorFactory) -> None:
    """Raise if a cell such as `1.250` may mean 1250. Call it only if the decimal value is implausible."""
    for index, cell in enumerate(cells):
        if _GROUPED["."].fullmatch(cell):
            cause = f"the point in {cell!r} seems to mark thousands; write the number without it"
            raise on_error(index, cause)


def is_number(cell: str) -> bool:
    """Return whether `cell` looks like a number, with any decimal mark and digit grouping."""
    return bool(_NUMBER.fullmatch(_GROUP_SPACE.sub("", cell)))


def is_time(cell: str) -> bool:
    return bool(is_number(cell) or _parse_clock(cell) or TIMECODE.fullmatch(cell))
