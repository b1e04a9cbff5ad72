"""Lookup tables beside label files: each case's frame rate and duration, and the names of label ids."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from phaseline.core.errors import PhaselineError
from phaseline.formats.headers import infer_level, read_title
from phaseline.formats.names import clean_text, fold_name, get_media_stem
from phaseline.formats.numbers import is_time
from phaseline.formats.sheets import SHEET_SUFFIXES, Row, Sheet, read_sheets
from phaseline.formats.writing import unescape_cell

_MAX_FILE_BYTES = 2**20
_MAX_HEADER_ROWS = 10


@dataclass
class SideTables:
    """`names` is keyed by level and label id, and the other mappings by folded case name."""

    rates: dict[str, float] = field(default_factory=dict)
    frame_counts: dict[str, float] = field(default_factory=dict)
    durations: dict[str, float] = field(default_factory=dict)
    names: dict[tuple[str, str], set[str]] = field(default_factory=dict)
    paths: set[Path] = field(default_factory=set)

    def _add_names(self, sheet: Sheet, header: Row) -> bool:
        titles = [(index, cell) for index, cell in enumerate(header[1]) if cell]
        roles = [read_title(cell).role for _, cell in titles]
        label_title = next((cell for _, cell in titles if read_title(cell).role in ("named", "label")), None)
        if len(roles) != 2 or not label_title or set(roles) - {"named", "label", "text", ""}:
            return False
        pairs = [[cells[index] for index, _ in titles] for _, cells in sheet.iter_body(header)]
        for id_column in (0, 1):
            entries = [(pair[id_column], pair[1 - id_column]) for pair in pairs]
            if entries and all(key.lstrip("-").isdecimal() and not is_time(name) for key, name in entries):
                for label_id, name in filter(all, entries):
                    key = infer_level(label_title), label_id
                    self.names.setdefault(key, set()).add(clean_text(unescape_cell(name)))
                return True
        return False

    def _add_cases(self, sheet: Sheet, header: Row) -> bool:
        titles = [read_title(cell) for cell in header[1]]
        roles = [title.role for title in titles]
        if "case" not in roles or {"named", "label", "start"} & set(roles):
            return False
        columns = {}
        for index, title in enumerate(titles):
            if title.role == "fps":
                columns[index] = self.rates
            elif title.role in ("time", "duration") and title.unit == "frames":
                columns[index] = self.frame_counts
            elif title.role == "duration" and title.unit == "s":
                columns[index] = self.durations
        rows = list(sheet.iter_body(header)) if columns else []
        cases = [fold_name(get_media_stem(cells[roles.index("case")])) for _, cells in rows]
        if not rows or len(set(cases)) < len(cases):
            return False
        for index, mapping in columns.items():
            column = [cells[index] for _, cells in rows]
            values = sheet.parse_times(column, [row[0] for row in rows], sheet.delimiter).values.tolist()
            mapping.update((case, value) for case, value in zip(cases, values, strict=True) if value > 0)
        return True


def read_side_tables(directory: Path) -> SideTables:
    """Read the side tables in `directory`. Other files and unreadable files are ignored."""
    tables = SideTables()
    for path in sorted(directory.iterdir()):
        with suppress(PhaselineError, OSError):
            is_sheet = path.suffix.lower() in SHEET_SUFFIXES and path.is_file()
            if not is_sheet or path.stat().st_size > _MAX_FILE_BYTES:
                continue
            for sheet in read_sheets(path):
                headers = (row for row in sheet.head[:_MAX_HEADER_ROWS] if not any(map(is_time, row[1])))
                if any(tables._add_names(sheet, row) or tables._add_cases(sheet, row) for row in headers):
                    tables.paths.add(path)
    return tables
