"""CSV output, with text escaped so that a spreadsheet never evaluates it as a formula."""

import csv
import io
import re
from collections.abc import Iterable

from phaseline.core.timeline import Timeline, tabulate_timelines

# Leading apostrophes are matched too, so that escaping is always reversible.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e[+-]?\d+)?")


def _escape_cell(cell: object) -> object:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def unescape_cell(cell: str) -> str:
    """Remove the apostrophe that `format_csv` puts before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows` as CSV. A cell that would start a formula is escaped with an apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_escape_cell, row) for row in rows)
    return text.getvalue()


def _format_decimal(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}".rstrip("0").rstrip(".")


def format_timeline_csv(timelines: Iterable[Timeline]) -> str:
    """Return the timeline CSV, with millisecond precision and `confidence` only if a segment has one."""
    columns, rows = tabulate_timelines(timelines)
    return format_csv([columns, *((*row[:3], *map(_format_decimal, row[3:])) for row in rows)])
