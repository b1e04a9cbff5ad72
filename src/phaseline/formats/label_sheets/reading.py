"""Reading the sheets of a file, with the case, level or label that the file's and sheets' names give."""

import re
from itertools import islice, pairwise

from phaseline.formats.headers import infer_level, is_level_word, read_title
from phaseline.formats.label_sheets.layout import Layout, find_layout
from phaseline.formats.label_sheets.segments import read_spreadsheet
from phaseline.formats.label_sheets.wide_layout import unpivot_sheet
from phaseline.formats.names import clean_text, infer_case_name
from phaseline.formats.numbers import is_time
from phaseline.formats.out_of_body import means_out_of_body
from phaseline.formats.parsed_labels import ParsedLabels
from phaseline.formats.sheets import Sheet

_DEFAULT_SHEET_NAME = re.compile(r"(sheet|tabelle|feuil|hoja|foglio) ?\d*", re.I)


def _split_file_name(parsed: ParsedLabels) -> tuple[str, str]:
    """Return the case and the rest of a file name such as `op1_bleeding.csv`; either may be empty."""
    stem = clean_text(parsed.path.stem)
    if parsed.names.find(stem):
        return stem, ""
    for separator in reversed(list(re.finditer(r"[-_. ]+", stem))):
        before, after = stem[: separator.start()], stem[separator.end() :]
        for case, name in ((before, after), (after, before)):
            if parsed.names.find(case):
                return case, name
    case = infer_case_name(parsed.path)
    return (case, stem.removeprefix(case).strip("-_. ")) if case != parsed.path.stem else ("", stem)


def _has_adjacent_rows(sheet: Sheet, layout: Layout) -> bool:
    """Return whether many rows start where the previous one ends, which implies different labels."""
    if "end" not in layout.columns:
        return False
    start, end = layout.columns["start"], layout.columns["end"]
    rows = [cells for _, cells in islice(sheet.iter_body(layout.header), len(sheet.head))]
    return sum(before[end] == after[start] for before, after in pairwise(rows)) > len(rows) / 3


def _read_single_label_sheet(
    parsed: ParsedLabels, sheet: Sheet, layout: Layout, case: str, label: str
) -> None:
    """Read a sheet without a label column: every row is a segment of `label`, on a level of that name."""
    header_row = max(layout.header[0], 1)
    is_label = label and read_title(label).role in ("", "overlay") and "level" not in layout.columns
    is_numbered = bool(re.search(r"\d", label))  # Such as `op1`: a case's name.
    if not is_label or (not means_out_of_body(label) and (is_numbered or _has_adjacent_rows(sheet, layout))):
        cause = "has no label column; add one, or name it with --column label=NAME"
        raise sheet.make_error(header_row, cause)
    if "case" not in layout.columns and not case and not parsed.names.find_for_file(parsed.path):
        cause = f"does not say which case {label!r} belongs to"
        raise sheet.make_error(header_row, f"{cause}; add a Video column, or give --column case=NAME")
    parsed.messages.append(f"has no label column, so its rows are read as {label!r}")
    read_spreadsheet(parsed, sheet, layout, case, implicit_label=label)


def read_label_sheets(parsed: ParsedLabels, sheets: list[Sheet]) -> bool:
    """Add the labels of a file's sheets to `parsed`, and return whether any sheet held labels.

    Where a workbook has several sheets of labels, each one's name is its level or its case. A sheet without
    a label column takes its label from its own name or the file's.

    Raises:
        PhaselineError: A sheet is invalid, or is named as out-of-body and has no known layout.
    """
    file_case, file_label = _split_file_name(parsed)
    is_out_of_body_file = means_out_of_body(file_label)
    label_sheets, single_label_sheets = [], []
    for original in sheets:
        sheet = unpivot_sheet(original, parsed.options) or original
        has_custom_name = len(sheets) > 1 and not _DEFAULT_SHEET_NAME.fullmatch(sheet.name)
        has_name = has_custom_name or means_out_of_body(sheet.name)
        name = clean_text(sheet.name) if has_name else file_label
        is_out_of_body = means_out_of_body(name) or is_out_of_body_file
        if not (layout := find_layout(sheet, parsed.options, is_out_of_body)):
            if means_out_of_body(name) and any(is_time(cell) for _, row in sheet.head for cell in row):
                cause = "is named as out-of-body marks, but has no start and end columns"
                hint = "give --column start=NAME --column end=NAME"
                raise sheet.make_error(sheet.head[0][0], f"{cause}; {hint}")
        elif layout.labels:
            label_sheets.append((sheet, layout))
        elif has_name and not means_out_of_body(name) and (is_out_of_body or parsed.names.find(name)):
            single_label_sheets.append((sheet, layout, name, file_label))  # One sheet per case.
        else:
            case = infer_case_name(parsed.path) if has_name and not is_out_of_body_file else ""
            single_label_sheets.append((sheet, layout, file_case or case, name))
    for sheet, layout in label_sheets:
        name = clean_text(sheet.name) if len(label_sheets) > 1 or means_out_of_body(sheet.name) else ""
        is_level = is_level_word(name) or means_out_of_body(name)
        case, level = ("", infer_level(name)) if is_level else (name, "")
        if not level and read_title(file_label).role == "overlay" and not layout.is_timeline_csv:
            generic = [i for i in layout.labels.values() if read_title(layout.header[1][i]).role != "named"]
            level = file_label if generic else ""
        read_spreadsheet(parsed, sheet, layout, case, level)
    for sheet, layout, case, label in single_label_sheets:
        _read_single_label_sheet(parsed, sheet, layout, case, label)
    return bool(label_sheets or single_label_sheets)
