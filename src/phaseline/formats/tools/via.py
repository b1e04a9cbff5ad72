"""Temporal segments from the VGG Image Annotator, version 3: its project JSON and its two CSV exports."""

import json
from functools import partial
from itertools import islice
from math import isnan
from typing import Any, NamedTuple
from urllib.parse import unquote

from phaseline.formats.headers import DEFAULT_LEVEL, infer_level, is_level_word
from phaseline.formats.names import fold_alnum
from phaseline.formats.parsed_labels import ParsedLabels, RawSegment
from phaseline.formats.sheets import Sheet
from phaseline.formats.tools.annotation_sets import AnnotationSets

_ATTRIBUTES_PREFIX = "# ATTRIBUTE = "
_TIMELINE_ATTRIBUTE = "TEMPORAL-SEGMENTS"
_CHECKBOX = 2  # The attribute type whose value is a comma-separated list of option ids.


class _Entry(NamedTuple):
    """One metadata item. `times` is empty for a spatial region, and `values` is keyed by attribute id."""

    location: str
    view: str
    video: str
    times: list[float]
    values: dict[str, Any]


def _get_labels(entry: _Entry, attributes: dict[str, Any] | None) -> list[tuple[str, str]]:
    """Return (level, label) pairs. Without `attributes`, the entry's values are keyed by attribute name."""
    labels = []
    for key, value in entry.values.items():
        if attributes is not None and key not in attributes:  # The attribute was deleted.
            continue
        attribute: dict[str, Any] = attributes[key] if attributes else {"aname": key}
        options = attribute.get("options") or {}
        option_ids = str(value).split(",") if attribute.get("type") == _CHECKBOX else [str(value)]
        labels += [(attribute["aname"], str(options.get(option_id, option_id))) for option_id in option_ids]
    timeline = next((label for name, label in labels if name == _TIMELINE_ATTRIBUTE), "")
    others = [(name, label) for name, label in labels if name != _TIMELINE_ATTRIBUTE]
    if is_level_word(timeline) and len({name for name, _ in others}) == 1:  # A timeline for each level.
        return [(infer_level(timeline), label) for _, label in others]
    return [
        (DEFAULT_LEVEL if name == _TIMELINE_ATTRIBUTE else infer_level(name), label)
        for name, label in labels
        if label != "_DEFAULT"
    ]


def _add_entries(parsed: ParsedLabels, entries: list[_Entry], attributes: dict[str, Any] | None) -> None:
    paths = {entry.video: unquote(entry.video) if "://" in entry.video else entry.video for entry in entries}
    cases, sets = parsed.resolve_cases(set(paths.values())), AnnotationSets(parsed)
    for entry in entries:
        if len(entry.times) != 2:
            parsed.record_skip(entry.location, "regions and single frames, which are not temporal segments")
            continue
        start, end = map(float, entry.times)
        for level, label in _get_labels(entry, attributes):
            segment = RawSegment(start, end, label, entry.location)
            sets.add(entry.view, cases[paths[entry.video]], level, segment)
    sets.commit()


def read_via_project(parsed: ParsedLabels, document: Any) -> bool:
    """Add a VIA project's segments to `parsed`. Return False if `document` is in another format."""
    if not isinstance(document, dict) or not {"attribute", "file", "metadata"} <= set(document):
        return False
    entries = []
    for key, item in document["metadata"].items():
        view = str(item["vid"])
        file_id = document["view"][view]["fid_list"][0] if "view" in document else view
        file = document["file"][str(file_id)]
        video = file["src"] if str(file.get("src", "")).endswith(f"/{file['fname']}") else file["fname"]
        times = [] if item.get("xy") else item["z"]
        entries.append(_Entry(f"segment {key}", f"view {view}", video, times, item["av"]))
    _add_entries(parsed, entries, document["attribute"])
    return True


def _read_attributes(parsed: ParsedLabels, sheet: Sheet) -> dict[str, Any]:
    """The definitions are raw JSON in a comment line, which does not survive being split into cells."""
    if sheet.delimiter:
        with sheet.path.open(encoding="utf-8-sig") as file:
            for line in islice(file, len(sheet.head) * 2):
                if line.startswith(_ATTRIBUTES_PREFIX):
                    return json.JSONDecoder().raw_decode(line.removeprefix(_ATTRIBUTES_PREFIX))[0]
    raise parsed.make_error("", "lacks the '# ATTRIBUTE' line that names its labels; use VIA's project JSON")


def _parse_segment(sheet: Sheet, row_number: int, cells: list[str]) -> list[float]:
    """Return [start, end], or [] for a row without an end, such as a spatial region."""
    cells = ["" if cell == "undefined" else cell for cell in cells]
    start, end = sheet.parse_times(cells, [row_number] * 2, ";").values.tolist()
    if isnan(start) and not isnan(end):
        raise sheet.make_error(row_number, "the start is missing")
    return [] if isnan(end) else [start, end]


def read_via_csv(parsed: ParsedLabels, sheet: Sheet) -> bool:
    """Add the segments of a VIA CSV export to `parsed`. Return False if `sheet` is in another layout."""
    for header in sheet.head:
        titles = [fold_alnum(cell).removeprefix("csvheader") for cell in header[1]]
        if {"filelist", "metadata"} <= set(titles):
            break
    else:
        return False
    attributes = _read_attributes(parsed, sheet) if "temporalcoordinates" in titles else None
    entries = []
    for row_number, cells in sheet.iter_body(header):
        record, parse_json = dict(zip(titles, cells, strict=True)), partial(sheet.parse_json, row_number)
        if attributes is None:
            time_cells = [record["temporalsegmentstart"], record["temporalsegmentend"]]
            times = _parse_segment(sheet, row_number, time_cells)
        else:
            is_region = parse_json(record.get("spatialcoordinates") or "[]")
            times = [] if is_region else parse_json(record["temporalcoordinates"])
        video = parse_json(record["filelist"])[0]
        values = parse_json(record["metadata"])
        entries.append(_Entry(sheet.locate_row(row_number), video, video, times, values))
    _add_entries(parsed, entries, attributes)
    labels = [segment.label for segments in parsed.segments.values() for segment in segments]
    if attributes is None and labels and all(map(str.isdecimal, labels)):
        parsed.messages.append("holds option ids as labels; VIA's project JSON holds their names")
    return True
