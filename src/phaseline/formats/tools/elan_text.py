"""ELAN's tab-delimited export: a row for each annotation with no header, or a column for each tier.

Begin time, end time and duration are each written in every selected format, in the order hh:mm:ss.ms,
ss.msec, msec and SMPTE time code.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PureWindowsPath
from statistics import median
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from phaseline.formats.headers import is_level_word, read_title
from phaseline.formats.names import fold_alnum
from phaseline.formats.numbers import Floats, is_time
from phaseline.formats.parsed_labels import ParsedLabels, RawSegment
from phaseline.formats.sheets import Row, Sheet
from phaseline.formats.tools.annotation_sets import merge_adjacent
from phaseline.formats.tools.elan import get_tier_level

_MEDIA_LINE = re.compile(r"#(.+?) -- offset: (-?\d+)")
_TIME_TITLE = re.compile(r"(begintime|endtime|duration)(hhmmssms|ssmsec|msec|.*(?:pal|ntsc|smpte|ff).*)")
_NON_TIER_TITLE = re.compile(r"file(name|path)?|.*description")
_TIME_CODE = re.compile(r"\d+:\d\d:\d\d[:;]\d\d")
_SCALES = {"hhmmssms": 1, "ssmsec": 1, "msec": 1000}  # Units in a second.
_MIN_MEDIAN_MS = 200


class _Layout(NamedTuple):
    """Column indices. `labels` maps to tier names; an empty name means that column 0 names the tier."""

    header_row: int
    start: int
    end: int
    scale: int | None  # None if no title states the unit.
    labels: dict[int, str]
    end_is_duration: bool = False
    case_column: int | None = None  # A `Video` column that a user has added.


def _iterate_data_rows(rows: Iterator[Row] | list[Row]) -> Iterator[Row]:
    return (row for row in rows if not _MEDIA_LINE.match(row[1][0]))


def _find_column_layout(sheet: Sheet) -> _Layout | None:
    for row_number, cells in sheet.head:
        matches = [_TIME_TITLE.fullmatch(fold_alnum(cell)) for cell in cells]
        columns = {(match[1], match[2]): index for index, match in enumerate(matches) if match}
        if not any(" - " in cells[index] or key[1] == "ssmsec" for key, index in columns.items()):
            continue
        titles = {index: cell for index, cell in enumerate(cells) if cell and not matches[index]}
        labels = {i: cell for i, cell in titles.items() if not _NON_TIER_TITLE.fullmatch(fold_alnum(cell))}
        case_column = next((index for index in labels if read_title(cells[index]).word == "video"), None)
        labels = {index: tier for index, tier in labels.items() if index != case_column}
        for time_format, scale in _SCALES.items():
            start = columns.get(("begintime", time_format))
            end = columns.get(("endtime", time_format), columns.get(("duration", time_format)))
            if start is not None and end is not None:
                end_is_duration = ("endtime", time_format) not in columns
                return _Layout(row_number, start, end, scale, labels, end_is_duration, case_column)
        cause = "has no begin and end times in hh:mm:ss.ms, ss.msec or msec"
        raise sheet.make_error(row_number, f"{cause}; export those, or use the .eaf file")
    return None


def _parse_column(sheet: Sheet, rows: list[Row], column: int) -> Floats:
    cells = [cells[column] if column < len(cells) else "" for _, cells in rows]
    return sheet.parse_times(cells, [row_number for row_number, _ in rows], ";").values


def _find_row_layout(parsed: ParsedLabels, sheet: Sheet) -> _Layout | None:
    """Recognise rows of tier, optional participant, times and value, by which time columns agree."""
    rows = [row for row in _iterate_data_rows(sheet.head) if any(row[1][1:])]
    if not rows or min(len(cells) for _, cells in rows) < 4 or any(is_time(cells[0]) for _, cells in rows):
        return None
    columns = list(zip(*(cells for _, cells in rows), strict=False))
    start = 1 if all(map(is_time, columns[1])) else 2
    has_tier_names = any(name == "default" or is_level_word(name) for name in columns[0])
    is_likely = has_tier_names or not any(columns[1]) or _MEDIA_LINE.match(sheet.head[0][1][0])
    if is_likely and all(map(_TIME_CODE.fullmatch, columns[start])):
        cause = "has only SMPTE time codes, which state no rate; export hh:mm:ss.ms or ss.msec"
        raise parsed.make_error("", cause)

    def parse_if_time(column: int) -> Floats | None:
        is_numeric = column < len(columns) and all(map(is_time, columns[column]))
        has_time_codes = is_numeric and any(map(_TIME_CODE.fullmatch, columns[column]))
        return _parse_column(sheet, rows, column) if is_numeric and not has_time_codes else None

    def is_same_time(column: int, expected: Floats) -> bool:
        values = parse_if_time(column)
        return values is not None and any(np.allclose(values / k, expected, 0, 5e-4) for k in (1, 1000))

    if (starts := parse_if_time(start)) is None:
        return None
    end = start + 1
    while end < min(len(columns), start + 4) and (
        is_same_time(end, starts) or all(map(_TIME_CODE.fullmatch, columns[end]))
    ):
        end += 1
    format_count = end - start
    if (ends := parse_if_time(end)) is None or not (is_likely or format_count > 1):
        return None
    label = end + format_count
    if label + format_count < max(len(cells) for _, cells in rows) and is_same_time(label, ends - starts):
        label += format_count
    if label >= max(len(cells) for _, cells in rows):
        return None
    has_seconds = format_count > 1 and not all(map(_TIME_CODE.fullmatch, columns[start + 1]))
    is_integer = all(cell.isdecimal() for cell in columns[start] + columns[end])
    return _Layout(0, start, end, None if is_integer and not has_seconds else 1, {label: ""})


def _find_video(parsed: ParsedLabels, sheet: Sheet) -> str:
    """Return the master media file of a single-file export, if it has media header lines."""
    videos = {}
    for row_number, cells in sheet.head:
        if match := _MEDIA_LINE.match(cells[0]):
            videos[unquote(match[1])] = row_number, int(match[2])
    name = next(filter(parsed.find_case, videos), next(iter(videos), ""))
    if name and videos[name][1]:
        cause = "the export does not state whether its times include the media offset; use the .eaf file"
        raise sheet.make_error(videos[name][0], cause)
    return name


def _get_document_name(cells: list[str]) -> str:
    """A multiple-file export names each .eaf file, in a column or in a separate row."""
    paths = [PureWindowsPath(cell) for cell in cells if cell.lower().endswith(".eaf")]
    return paths[-1].with_suffix(".mp4").as_posix() if paths else ""  # Cases are matched by media path.


def read_elan_text(parsed: ParsedLabels, sheet: Sheet) -> bool:
    """Add a tab-delimited export's segments to `parsed`. Return False if `sheet` is in another layout."""
    if not (layout := _find_column_layout(sheet) or _find_row_layout(parsed, sheet)):
        return False
    name, rows, names = _find_video(parsed, sheet), [], []
    for row_number, cells in _iterate_data_rows(sheet.iter_rows()):
        name = _get_document_name(cells) or name
        is_data = any(cells[1:]) and not _TIME_TITLE.fullmatch(fold_alnum(cells[0]))
        if row_number > layout.header_row and is_data:
            rows.append((row_number, cells))
            names.append(name if layout.case_column is None else cells[layout.case_column])
    starts, ends = (_parse_column(sheet, rows, column) for column in (layout.start, layout.end))
    ends = ends + starts if layout.end_is_duration else ends
    for index in np.flatnonzero(np.isnan(starts + ends))[:1]:
        raise sheet.make_error(rows[index][0], "a time is missing")
    scale = layout.scale or (1 if parsed.options.unit == "s" else 1000)
    if not layout.scale and not parsed.options.unit and median(ends - starts) < _MIN_MEDIAN_MS:
        raise parsed.make_error("", "its times may be seconds or milliseconds; give --unit s or ms")
    cases = parsed.resolve_cases(set(names))
    segments = defaultdict(list)
    records = zip(rows, names, starts.tolist(), ends.tolist(), strict=True)
    for (row_number, cells), name, start, end in records:
        for column, tier in layout.labels.items():
            if column < len(cells) and cells[column]:
                segment = RawSegment(start / scale, end / scale, cells[column], sheet.locate_row(row_number))
                segments[cases[name], get_tier_level(tier or cells[0])].append(segment)
    for (case, level), level_segments in segments.items():
        # With a column for each tier, ELAN can repeat a value on the rows of the annotations that it spans.
        for segment in merge_adjacent(sorted(level_segments)) if len(layout.labels) > 1 else level_segments:
            parsed.add(case, level, segment)
    return True
