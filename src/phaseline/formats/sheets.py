"""Delimited text and workbooks, as numbered rows of text cells."""

import csv
import datetime as dt
import json
import re
import reprlib
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.limits import MAX_LABEL_FILE_BYTES
from phaseline.formats.numbers import Times, parse_times

Row = tuple[int, list[str]]  # The 1-based row number that an editor shows, and the cells.

TEXT_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
SHEET_SUFFIXES = TEXT_SUFFIXES | {".xlsx", ".xlsm", ".xls", ".ods"}
MAX_ROWS = 10_000_000
MAX_WORKBOOK_CELLS = 20_000_000

_MAX_LINE_LENGTH = 2**22
_HEAD_ROW_COUNT = 60  # Rows that are searched for a header.
_HEAD_CHARACTERS = 2**18
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # Not a spreadsheet's error, such as #REF!
_HORIZONTAL_RULE = re.compile(r"[-=_*+:|`\s]*")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.I)


@dataclass(frozen=True)
class Sheet:
    """A grid of text cells. `iter_rows` returns the non-empty rows; a workbook has no `delimiter`."""

    path: Path
    iter_rows: Callable[[], Iterator[Row]]
    delimiter: str = ""
    name: str = ""
    row_prefix: str = "row"

    @cached_property
    def head(self) -> list[Row]:
        return list(islice(self.iter_rows(), _HEAD_ROW_COUNT))

    @cached_property
    def line_count(self) -> int:
        """The number of lines in a text file, counted without parsing; 0 for a workbook.

        Raises:
            PhaselineError: The count exceeds `MAX_ROWS`.
        """
        if not self.delimiter:
            return 0
        line_count, newline, block = 0, b"", b""
        with self.path.open("rb") as file:
            for block in iter(partial(file.read, 2**20), b""):
                newline = newline or next((ending for ending in (b"\n", b"\r") if ending in block), b"")
                line_count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(newline or b"\n")))
                if line_count > MAX_ROWS:
                    raise PhaselineError(f"{self.path}: has over {MAX_ROWS:,} rows, which is the limit")
        return line_count + (not block.endswith(newline))

    def read_tail(self) -> list[Row]:
        """Return the last rows of a text file, without reading the rows before them."""
        if not self.delimiter:
            return []
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - _HEAD_CHARACTERS))
            lines = file.read().splitlines()[1:][-_HEAD_ROW_COUNT:]  # The first line may be incomplete.
        with suppress(csv.Error):
            return [
                (row_number, [cell.strip() for cell in cells])
                for row_number, line in enumerate(lines, self.line_count - len(lines) + 1)
                for cells in csv.reader([line.decode(errors="replace")], delimiter=self.delimiter)
                if any(map(str.strip, cells)) and not _is_decoration([cell.strip() for cell in cells])
            ]
        return []

    def locate_row(self, row_number: int) -> str:
        return f"sheet {self.name}, row {row_number}" if self.name else f"{self.row_prefix} {row_number}"

    def make_error(self, row_number: int, cause: str) -> PhaselineError:
        return PhaselineError(f"{self.path}: {self.locate_row(row_number)}: {cause}")

    def parse_times(self, cells: Sequence[str], row_numbers: Sequence[int], delimiter: str) -> Times:
        """Parse `cells` as times, and name the matching item of `row_numbers` in an error."""
        return parse_times(cells, delimiter, lambda index, cause: self.make_error(row_numbers[index], cause))

    def parse_json(self, row_number: int, cell: str) -> Any:
        """Return the JSON value in `cell`, or raise a PhaselineError that names the row."""
        try:
            return json.loads(cell)
        except ValueError as error:
            cause = f"{reprlib.repr(cell)} is not valid JSON; export the file again"
            raise self.make_error(row_number, cause) from error

    def iter_body(self, header: Row) -> Iterator[Row]:
        """Yield the rows after `header`, padded to its width, without comments, rules, totals or repeats."""
        _ = self.line_count  # Enforces MAX_ROWS.
        header_row, titles = header
        width = len(titles)
        for row_number, cells in self.iter_rows():
            if row_number <= header_row or cells == titles:
                continue
            if not cells[0][:1].isdigit() and _is_decoration(cells):
                continue
            if len(cells) != width:
                if any(cells[width:]):
                    raise self.make_error(row_number, f"has {len(cells)} cells, but the header has {width}")
                cells = (cells + [""] * width)[:width]
            yield row_number, cells


def _is_decoration(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    if _COMMENT.match(filled[0]) and not any(cell[0].isdigit() for cell in filled[1:]):
        return True
    if _TOTAL.fullmatch(filled[0]):
        return not any(cell[0].isalpha() for cell in filled[1:])
    return all(map(_HORIZONTAL_RULE.fullmatch, filled))


def _iter_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for line in iter(partial(file.readline, _MAX_LINE_LENGTH), ""):
                if len(line) == _MAX_LINE_LENGTH:
                    raise PhaselineError(f"{path}: has a line over the limit of {len(line):,} characters")
                yield line
    except UnicodeDecodeError as error:
        raise PhaselineError(f"{path}: is not UTF-8 text; save it as 'CSV UTF-8' or as .xlsx") from error


def _detect_delimiter(path: Path) -> str:
    """Return the delimiter that gives most of the first lines one width, or a space if none does."""
    lines, size = [], 0
    for line in islice(filter(str.strip, _iter_lines(path)), _HEAD_ROW_COUNT):
        lines.append(re.sub(r'"[^"]*"', "", line))
        if (size := size + len(line)) > _HEAD_CHARACTERS and len(lines) > 4:
            break

    def count_consistent_lines(delimiter: str) -> int:
        widths = Counter(line.count(delimiter) for line in lines if delimiter in line)
        return max(widths.values(), default=0)

    best = max("\t;|,", key=count_consistent_lines)
    spaced_count = sum(bool(re.match(r"\s*[\d:.]+ +\S", line)) for line in lines)
    return " " if count_consistent_lines(best) < max(spaced_count, 1) else best


def _read_text_sheet(path: Path) -> Sheet:
    delimiter = _detect_delimiter(path)

    def iter_rows() -> Iterator[Row]:
        reader = csv.reader(_iter_lines(path), delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield reader.line_num, cells
        except csv.Error as error:
            raise PhaselineError(f"{path}: row {reader.line_num}: {describe_error(error)}") from error

    return Sheet(path, iter_rows, delimiter)


def _format_cell(cell: object) -> str:
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(dt.date.min, cell) - dt.datetime.min
    if isinstance(cell, dt.date) and cell.year == 1900:  # Excel's epoch: a duration of 24 hours or more.
        cell = dt.datetime.fromisoformat(cell.isoformat()) - dt.datetime(1899, 12, 31)
    if isinstance(cell, dt.timedelta):
        minutes, milliseconds = divmod(round(cell.total_seconds() * 1000), 60_000)
        return f"{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}".removesuffix(".000")
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return str(getattr(cell, "value", cell)).strip()


def _count_cells(worksheet: IO[bytes]) -> int:
    """Return the area of a worksheet from its `dimension` element or, as that is optional, from its cells."""
    block = worksheet.read(2**20)
    references = re.findall(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', block)
    is_declared, column_count, row_count = bool(references), 0, 0
    while block and column_count * row_count <= MAX_WORKBOOK_CELLS:
        references += re.findall(rb'<c r="([A-Z]{1,3})(\d{1,9})"', block)
        for letters in {letters for letters, _ in references}:
            column = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
            column_count = max(column_count, column)
        row_count = max([row_count, *(int(digits) for _, digits in references[:1] + references[-1:])])
        block, references = b"" if is_declared else worksheet.read(2**20), []
    return column_count * row_count


def _require_workbook_limits(path: Path) -> None:
    """Raise ValueError if the workbook would decompress to more than the size or cell limit."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_LABEL_FILE_BYTES:
            raise ValueError(f"it unpacks to over {MAX_LABEL_FILE_BYTES >> 20} MB, which is the limit")
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            with archive.open(name) as member:
                if _count_cells(member) > MAX_WORKBOOK_CELLS:
                    raise ValueError(f"a sheet spans over {MAX_WORKBOOK_CELLS:,} cells, which is the limit")


def _read_workbook(path: Path) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheets, has_merges = [], path.suffix.lower() != ".ods"
    try:
        _require_workbook_limits(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for metadata in workbook.sheets_metadata:
                if metadata.visible != SheetVisibleEnum.Visible or metadata.typ != SheetTypeEnum.WorkSheet:
                    continue
                sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=has_merges)
                grid = [list(map(_format_cell, row)) for row in sheet.to_python(False, preserve_errors=True)]
                merged = sheet.merged_cell_ranges if has_merges else []
                for (top, left), (bottom, _) in merged:
                    for row in grid[top + 1 : bottom + 1]:
                        row[left : left + 1] = grid[top][left : left + 1]
                rows = [(row_number, cells) for row_number, cells in enumerate(grid, 1) if any(cells)]
                sheets.append(Sheet(path, rows.__iter__, name=metadata.name))
    except (CalamineError, ValueError, zipfile.BadZipFile) as error:
        raise PhaselineError(f"{path}: is not a readable workbook ({describe_error(error)})") from error
    return sheets


def read_sheets(path: Path) -> list[Sheet]:
    """Return a text file's single sheet, or a workbook's visible sheets."""
    with path.open("rb") as file:
        is_workbook = file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    return _read_workbook(path) if is_workbook else [_read_text_sheet(path)]
