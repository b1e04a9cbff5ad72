"""Reads cases.csv, which has a row of metadata for each case."""

import re
from collections.abc import Iterable
from pathlib import Path

from phaseline.core.errors import PhaselineError
from phaseline.dataset.patients import assign_patients, classify_patient_column
from phaseline.dataset.predictions import read_prediction_metadata
from phaseline.formats.headers import read_title
from phaseline.formats.names import clean_text, fold_alnum, fold_name
from phaseline.formats.sheets import SHEET_SUFFIXES, Row, Sheet, read_sheets
from phaseline.formats.writing import unescape_cell

CaseRow = dict[str, str]

# A column that decides a split must be recognised in any spelling, or test cases would leak.
_COLUMN_PATTERNS = {
    "surgeon": r"surgeons?(id|no|nr|number|code|name)?",
    "split": r"(data|dataset)?(splits?|set|subset|partition)(name)?|train(val)?test(split)?",
    "fold": r"(cv)?folds?(id|no|nr|number|index)?",
    "files": r"(video|part)?(file|filename|path|part|video|source)s?",
    "fps": r"fps|framerate|rate",
}


def _is_split_column(name: str) -> bool:
    """Return whether the column decides a case's side of a split."""
    return name in ("split", "fold") or classify_patient_column(name) in ("identifier", "name")


def is_case_sheet(path: Path) -> bool:
    return fold_name(path.stem) == "cases" and path.suffix.lower() in SHEET_SUFFIXES


def find_case_sheet(files: Iterable[Path]) -> Path | None:
    """Return the case sheet among one directory's `files`. A prediction of a case named "cases" is none."""
    sheets = sorted(path for path in files if is_case_sheet(path) and not read_prediction_metadata(path))
    if len(sheets) > 1:
        raise PhaselineError(f"{sheets[1]}: lists the cases, as {sheets[0].name} does; keep one of them")
    return sheets[0] if sheets else None


def _parse_header(cells: list[str]) -> list[str] | None:
    """Return the column names if `cells` is a header row with a case column, else None."""
    titles = [read_title(cell) for cell in cells]
    cases = [index for index, title in enumerate(titles) if title.role == "case"]
    if all(titles[index].word in ("patient", "file") for index in cases):
        cases = [index for index, cell in enumerate(cells) if fold_alnum(cell) in ("id", "name")] or cases
    if not cases:
        return None
    case_index = min(cases, key=lambda index: titles[index].rank)
    names = [fold_name(cell) for cell in cells]
    for name, pattern in _COLUMN_PATTERNS.items():
        matches = [
            i for i, cell in enumerate(cells) if i != case_index and re.fullmatch(pattern, fold_alnum(cell))
        ]
        if matches and name not in names and name != "files":
            names[matches[0]] = name
    names[case_index] = "case"
    return names


def _find_header(path: Path) -> tuple[Sheet, Row, list[str]]:
    for sheet in read_sheets(path):
        # A title row may say "Cases" or "Video: ...", so prefer a row that also has a split column.
        candidates = [(row, names) for row in sheet.head if (names := _parse_header(row[1]))]
        if candidates:
            return sheet, *max(
                candidates, key=lambda c: (any(map(_is_split_column, c[1])), sum(map(bool, c[1])))
            )
    raise PhaselineError(f"{path}: has no column named 'case'")


def list_source_files(row: CaseRow) -> list[str]:
    """Return the source file names in `row`, in order."""
    cells = [cell for name, cell in row.items() if re.fullmatch(_COLUMN_PATTERNS["files"], fold_alnum(name))]
    return [name.strip() for cell in cells for name in re.split(r"[;|\n]", cell) if name.strip()]


def read_case_sheet(path: Path) -> dict[str, CaseRow]:
    """Return the rows by case name as written. A case may take several rows to list its parts.

    The key `patient` holds one value for all cases of a patient, whichever columns identify them.
    """
    sheet, header, names = _find_header(path)
    for name in (name for name in names if name and names.count(name) > 1):
        raise sheet.make_error(header[0], f"two columns are named {name!r}")
    renamed = {fold_name(title): name for title, name in zip(header[1], names, strict=True) if name != "case"}
    renamed = {title: name for title, name in renamed.items() if title != name}  # For --group.
    rows: dict[str, CaseRow] = {}
    for row_number, cells in sheet.iter_body(header):
        row = {name: unescape_cell(cell) for name, cell in zip(names, cells, strict=True) if name}
        row |= {title: row[name] for title, name in renamed.items()}
        if not clean_text(row["case"]):
            raise sheet.make_error(row_number, "the case is missing")
        first_row = rows.setdefault(fold_name(row["case"]), row)
        for name, cell in row.items():
            if fold_name(cell) in ("", fold_name(first_row[name])):
                continue
            if list_source_files({name: cell}):
                first_row[name] += f";{cell}"
            elif first_row[name] and _is_split_column(name):
                raise sheet.make_error(row_number, f"case {row['case']} is listed again with another {name}")
            first_row[name] = first_row[name] or cell
    assign_patients(list(rows.values()))
    return {row["case"]: row for row in rows.values()}
