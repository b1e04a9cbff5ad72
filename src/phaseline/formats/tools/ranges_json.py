"""JSON ranges, in one list or by level or case: `{"phases": [{"start": 0, "end": 9, "label": "a"}]}`."""

from typing import Any

from phaseline.formats.headers import infer_level, read_title
from phaseline.formats.label_sheets.layout import find_layout
from phaseline.formats.label_sheets.segments import read_spreadsheet
from phaseline.formats.names import fold_alnum, get_media_stem
from phaseline.formats.parsed_labels import ParsedLabels
from phaseline.formats.sheets import Sheet

# The annotation tool that writes exactly these keys (for MultiBypass140, among others) counts milliseconds.
_MILLISECOND_KEYS = {"start", "end", "labelname", "labelid"}
_NO_LEVEL = {"segments", "ranges", "annotations", "items", "data", "rows"}
_MAX_KEYS = 256  # Distinct keys among one list's items; a list with more holds something else.


def _is_case_key(parsed: ParsedLabels, key: str) -> bool:
    """Return whether a top-level key names a video, as `op1.mp4` or `video01` does, and not a level."""
    is_numbered_case = any(map(str.isdecimal, key)) and read_title(key.rstrip("0123456789")).role == "case"
    is_level = fold_alnum(key) in _NO_LEVEL or read_title(key).role in ("named", "label", "overlay")
    return not is_level and bool(get_media_stem(key) != key or is_numbered_case or parsed.find_case(key))


def read_ranges(parsed: ParsedLabels, document: Any) -> bool:
    """Add the listed ranges to `parsed`. Return False if `document` holds no list of ranges."""
    entries = document if isinstance(document, dict) else {"ranges": document}
    rates = [value for key, value in entries.items() if read_title(key).role == "fps"]
    defaults = {"fps": rates[0]} if rates and isinstance(rates[0], int | float) else {}
    is_recognised = False
    for key, items in entries.items():
        if not isinstance(items, list) or not items or not all(isinstance(item, dict) for item in items):
            continue
        case = key if _is_case_key(parsed, key) else ""
        shared = defaults | ({"case": case} if case else {})
        titles = list(dict.fromkeys(name for item in (*items, shared) for name in item))
        if len(titles) > _MAX_KEYS:
            continue
        values = ([item.get(title, shared.get(title)) for title in titles] for item in items if item)
        cells = [["" if value is None else str(value).strip() for value in row] for row in values]
        rows = [(0, titles), *((row_number, row) for row_number, row in enumerate(cells, 1) if any(row))]
        sheet = Sheet(parsed.path, rows.__iter__, ",", row_prefix=f"{key}, item")
        if layout := find_layout(sheet, parsed.options):
            is_recognised = True
            level = "" if case or fold_alnum(key) in _NO_LEVEL else infer_level(key)
            unit = "ms" if set(map(fold_alnum, titles)) >= _MILLISECOND_KEYS else None
            read_spreadsheet(parsed, sheet, layout, level=level, unit=unit)
    return is_recognised
