"""Parses dates in common formats, and rejects those whose day and month are ambiguous."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, timedelta

from phaseline.formats.names import fold_alnum, fold_name
from phaseline.formats.numbers import BLANKS

_TITLE_PATTERN = re.compile(
    r"(op|operation|surgery|surgical|procedure|case|recording|video)?(date|datum)(time)?"
    r"(of(the)?(op|operation|surgery|procedure|recording))?([ymd]{6,8})?|dos"
)
_MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
_TIME_OF_DAY = re.compile(r"(?:[ ,t]+)\d{1,2}:\d\d.*")
_WEEKDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b")
_EXCEL_EPOCH = date(1899, 12, 30)
_MIN_DATE = date(1980, 1, 1)


class DateError(ValueError):
    """A date is invalid or ambiguous."""


def find_date_column(names: Iterable[str]) -> str | None:
    return min((name for name in names if _TITLE_PATTERN.fullmatch(fold_alnum(name))), key=len, default=None)


def _build_date(tokens: list[str], order: str) -> date | None:
    """Return the date that `tokens` form in `order`, such as "dmy", or None. The default day is 1."""
    parts = dict(zip(order, tokens, strict=True))
    month_numbers = [
        month_number for month_number, name in enumerate(_MONTHS, 1) if name.startswith(parts["m"].ljust(3))
    ]
    with suppress(ValueError, OverflowError):
        year, is_short = int(parts["y"]), len(parts["y"]) == 2
        year += is_short * (1900 if year >= _MIN_DATE.year % 100 else 2000)
        parsed = date(year, month_numbers[0] if month_numbers else int(parts["m"]), int(parts.get("d", 1)))
        return parsed if parsed >= _MIN_DATE and not (is_short and parsed > date.today()) else None
    return None


def _parse_candidates(cell: str) -> tuple[str, dict[str, date]]:
    """Return the cell's format pattern, and its date under each valid order of day, month and year."""
    text = _WEEKDAY.sub("", _TIME_OF_DAY.sub("", fold_name(cell))).strip(" ,")
    if re.fullmatch(r"[3-6]\d{4}(\.\d+)?", text):
        return "serial", {"": _EXCEL_EPOCH + timedelta(int(text[:5]))}
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\bof\b", "", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text))
    tokens = re.findall(r"\d+|[a-z]+", text)
    orders = {2: ("ym", "my"), 3: ("ymd", "dmy", "mdy")}.get(len(tokens), ())
    if len(tokens) == 2 and not any(len(token) == 4 and token.isdigit() for token in tokens):
        orders = ()  # Perhaps a day and a month with no year.
    if len(tokens) == 3 and tokens[1].isalpha() and len(tokens[0]) <= 2:
        orders = ("dmy",)  # As in Excel's 05-Mar-24.
    pattern = re.sub(r"[a-z]+", "a", re.sub(r"\d{1,2}", "9", re.sub(r"\d{4}", "Y", text.replace(" ", ""))))
    return pattern, {order: parsed for order in orders if (parsed := _build_date(tokens, order))}


def read_dates(cells: Iterable[str]) -> dict[str, date]:
    """Return dates by cell. Cells of one pattern share an order, so `25/03/2024` disambiguates the rest."""
    cells_by_pattern: dict[str, dict[str, dict[str, date]]] = {}
    for cell in (cell for cell in cells if fold_name(cell) not in BLANKS):
        pattern, candidates = _parse_candidates(cell)
        if not candidates:
            raise DateError(f"{cell!r} is not a date")
        cells_by_pattern.setdefault(pattern, {})[cell] = candidates
    dates = {}
    for similar_cells in cells_by_pattern.values():
        orders = set.intersection(*map(set, similar_cells.values()))
        for cell, candidates in similar_cells.items():
            dates[cell], *others = sorted({candidates[order] for order in orders or candidates})
            if others:
                raise DateError(f"{cell!r} could be {format_day(dates[cell])} or {format_day(others[0])}")
    return dates


def format_day(day: date) -> str:
    return f"{day.day} {format_month(day)}"


def format_month(day: date) -> str:
    return f"{_MONTHS[day.month - 1][:3].title()} {day.year}"
