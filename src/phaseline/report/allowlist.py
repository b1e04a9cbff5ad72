"""Decides which columns and cells of cases.csv may be published without the user naming them."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Literal

from phaseline.dataset.case_cells import is_unknown_cell
from phaseline.dataset.case_sheet import CaseRow
from phaseline.dataset.patients import classify_patient_column
from phaseline.formats.names import fold_alnum, fold_name

type ColumnKind = Literal["surgeon", "site", "category"]

WITHHELD = "(withheld)"

# Each column describes the institution, the team or the technique, and none describes the patient.
_TITLE_PATTERNS: dict[ColumnKind, str] = {
    "surgeon": r"(primary|lead|operating)?(surgeon|operator|operateur|chirurg(ien)?)s?(id|no|code|name)?",
    "site": r"(study)?(site|cent(er|re)|institution)s?(id|no|code|name)?|(hospital|clinic|klinik)(name)?",
    "category": r"(surgical)?(approach|technique)|procedure(type)?|(operation|surgery)type|robot(ic)?"
    r"|platform|scanner|camera|device|recorder|(surgeon)?(experience|seniority|skill|expertise)(level)?",
}
_MAX_CHARACTERS, _MAX_WORDS, _MAX_UNIQUE_WORDS = 48, 6, 4
_MAX_DIGITS = 3  # More could be a date or a record number.
_NAME_PATTERN = re.compile(r"[\w .,'’&+-]+(\(\w+\))?")  # No path, address or parenthetical remark.


def classify_safe_column(title: str) -> ColumnKind | None:
    """Return the kind of an allowlisted column, or None for any other `title`."""
    return next(
        (kind for kind, titles in _TITLE_PATTERNS.items() if re.fullmatch(titles, fold_alnum(title))), None
    )


def split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold_name(text))


def redact_column(rows: Mapping[str, CaseRow], column: str, allow_unique: bool = False) -> dict[str, str]:
    """Return the cells of `column` by case, with `WITHHELD` for each cell that may identify a patient.

    A cell is published if its column is allowlisted and it is a short name that repeats no patient
    identifier of its row. Unless it names a surgeon or `allow_unique` is set, two cases must share it.
    """
    kind = classify_safe_column(column)
    frequencies = Counter(fold_name(row.get(column, "")) for row in rows.values())
    patient_columns = list(filter(classify_patient_column, {name for row in rows.values() for name in row}))
    # A column titled "Hospital" may hold patients' hospital numbers.
    max_digits = _MAX_DIGITS - (fold_alnum(column) == "hospital")

    def is_safe(cell: str, row: CaseRow) -> bool:
        words, is_shared = split_words(cell), frequencies[fold_name(cell)] > 1
        identifiers = (split_words(row.get(name, "")) for name in patient_columns)
        return bool(
            (kind == "surgeon" or (kind and (is_shared or allow_unique)))
            and len(cell) <= _MAX_CHARACTERS
            and len(words) <= (_MAX_WORDS if is_shared else _MAX_UNIQUE_WORDS)
            and sum(map(str.isdigit, cell)) <= max_digits
            and _NAME_PATTERN.fullmatch(fold_name(cell))
            and not any(len("".join(parts)) > 2 and {*parts} <= {*words} for parts in identifiers)
        )

    cells = {case: normalize_blank(row.get(column, "")) for case, row in rows.items()}
    return {case: cell if not cell or is_safe(cell, rows[case]) else WITHHELD for case, cell in cells.items()}


def normalize_blank(cell: str) -> str:
    """Return an empty string for an unknown value. "None" is a value, as under "Complication"."""
    return "" if is_unknown_cell(cell) and fold_name(cell) != "none" else cell
