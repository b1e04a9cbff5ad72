"""The part of cases.csv that a report publishes. Pages and tables receive nothing else of the sheet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from phaseline.core.progress import log_message
from phaseline.dataset.case_sheet import CaseRow, list_source_files
from phaseline.dataset.cases import format_names
from phaseline.formats.names import fold_name
from phaseline.rendering.formatting import format_count
from phaseline.report.allowlist import WITHHELD, classify_safe_column, normalize_blank, redact_column
from phaseline.report.cohort.dates import DateError, find_date_column, read_dates
from phaseline.report.cohort.groups import MAX_GROUPS

_CONTROL_COLUMNS = ("case", "split", "fold", "fps", "excerpt")


@dataclass
class Metadata:
    """`columns` holds cells by column, then case. Without `exact_dates`, a date's day is 1."""

    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    dates: dict[str, date] = field(default_factory=dict)
    exact_dates: bool = False
    notices: list[str] = field(default_factory=list)


def _count_values(cells: Mapping[str, str]) -> int:
    return len({fold_name(cell) for cell in cells.values()} - {"", WITHHELD})


def _select_safe_columns(rows: Mapping[str, CaseRow], titles: Sequence[str]) -> dict[str, dict[str, str]]:
    """Return the allowlisted columns that divide the cases, and tell the user what is withheld."""
    # A renamed column is also present under its own title, with the same cells.
    aliases: dict[tuple[str, ...], list[str]] = {}
    for title in titles:
        aliases.setdefault(tuple(row[title] for row in rows.values()), []).append(title)
    columns, withheld = {}, []
    for cells, names in aliases.items():
        if title := next(filter(classify_safe_column, names), ""):
            redacted = redact_column(rows, title)
            if withheld_count := [*redacted.values()].count(WITHHELD):
                withheld.append(f"{format_count(withheld_count, 'cell')} of {title}")
            limit = MAX_GROUPS if classify_safe_column(title) == "category" else len(rows)
            if 1 < _count_values(redacted) <= limit:
                columns[title] = redacted
        elif any(cells) and not (names[0] in _CONTROL_COLUMNS or list_source_files({names[0]: "file"})):
            withheld.append(names[0])
    if withheld:
        log_message(
            f"Withheld from the report: {format_names(withheld, 20)}. To publish a column, name it with --by."
        )
    return columns


def _read_date_column(rows: Mapping[str, CaseRow], column: str, metadata: Metadata) -> None:
    cells = {case: cell for case, row in rows.items() if (cell := normalize_blank(row[column]))}
    try:
        dates = read_dates(cells.values())
    except DateError as error:
        log_message(f"There is no trend: in the column {column!r}, {error}. Write dates as 2024-03-25.")
        metadata.notices.append(
            "There is no trend, because a date in the case sheet is ambiguous or invalid."
        )
        return
    if dates and not metadata.exact_dates:
        dates = {cell: day.replace(day=1) for cell, day in dates.items()}
        log_message(f"Dates are published as months. To publish the days, give --by {column!r}.")
    metadata.dates = {case: dates[cell] for case, cell in cells.items() if cell in dates}


def select_metadata(rows: Mapping[str, CaseRow], requested_columns: Sequence[str]) -> Metadata:
    """Select `requested_columns` in full or, if there are none, the allowlisted cells of `rows`."""
    titles = list(next(iter(rows.values()), ()))
    date_title = find_date_column(requested_columns) or find_date_column(titles)
    metadata = Metadata(exact_dates=date_title in requested_columns)
    for column in requested_columns:
        cells = {case: normalize_blank(row[column]) for case, row in rows.items()}
        if column != date_title or _count_values(cells) <= MAX_GROUPS:
            metadata.columns[column] = cells
    if not requested_columns:
        metadata.columns = _select_safe_columns(rows, [title for title in titles if title != date_title])
    if date_title:
        _read_date_column(rows, date_title, metadata)
    return metadata
