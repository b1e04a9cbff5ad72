"""BORIS's aggregated and tabular event exports (versions 7 to 9), and its project file."""

import math
import re
from collections import Counter, defaultdict
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from phaseline.formats.names import fold_alnum, fold_name
from phaseline.formats.numbers import BLANKS
from phaseline.formats.parsed_labels import ParsedLabels
from phaseline.formats.sheets import Row, Sheet
from phaseline.formats.tools.boris_observations import Event, Observation, add_observations
from phaseline.formats.writing import unescape_cell

_MEDIA_COLUMNS = ("mediafile", "mediafilepath", "mediafilename")
_NO_MEDIA = BLANKS | {"not found", "live", "live observation"}
_PLAYER = re.compile(r"player #\d+:", re.I)
_MODIFIER_COLUMN = re.compile(r"modifier(s|\d*)")

type Record = dict[str, str]  # One row, by squashed column title.


def _find_header(sheet: Sheet) -> Row | None:
    for row in sheet.head:
        titles = set(map(fold_alnum, row[1]))
        if "behavior" in titles and titles & {"status", "behaviortype"} and titles & {"time", "starts"}:
            return row
    return None


def _parse_seconds(sheet: Sheet, cells: list[tuple[int, str]]) -> list[float]:
    """Parse (row number, text) pairs. Blank cells give NaN; a negative time offset gives negative times."""
    texts = [text.removeprefix("-") for _, text in cells]
    times = sheet.parse_times(texts, [row_number for row_number, _ in cells], ";").values
    return np.where([text.startswith("-") for _, text in cells], -times, times).tolist()


def _create_observation(sheet: Sheet, header: Row, row_number: int, record: Record) -> Observation:
    """Read an observation's properties from its first row (version 8 on) or the title block (version 7)."""
    title_rows = (cells for head_row, cells in sheet.head if head_row < header[0] and cells[1:])
    block = [(fold_alnum(cells[0]), cells[1]) for cells in title_rows]
    fields = dict(reversed(block)) | record

    def parse_values(text: str) -> list[float]:
        values = _parse_seconds(sheet, [(row_number, part.strip()) for part in text.split(";")])
        return [value for value in values if not math.isnan(value)]

    observation = Observation(unescape_cell(fields.get("observationid", "")))
    observation.offset = sum(parse_values(fields.get("timeoffsets", "")))
    observation.total_duration = sum(parse_values(fields.get("totallength", ""))) or None
    observation.media = [value for key, value in block if key == "player1"]
    source = fields.get("source", "")
    if players := _PLAYER.split(source)[1:]:
        observation.media = [path.strip() for path in players[0].strip("|; ").split(";")]
        durations = parse_values(fields.get("mediadurations", "").partition("|")[0])
        observation.durations = durations if len(durations) == len(observation.media) else []
    elif re.search("pictures|images", fields.get("observationtype", "")):
        directories = source.strip("; ").split(";")
        observation.media = [PureWindowsPath(directories[0]).name] if len(directories) == 1 else []
        observation.counts_images = fold_name(record.get("starts", record.get("time", ""))) in BLANKS
    observation.has_playlist = bool(observation.media)
    return observation


def _read_observations(sheet: Sheet, header: Row) -> list[Observation]:
    titles = [fold_alnum(title) for title in header[1]]
    modifier_titles = [title for title in titles if _MODIFIER_COLUMN.fullmatch(title)]
    is_aggregated = "starts" in titles
    time_titles = ("starts", "stops") if is_aggregated else ("time", "time")
    index_titles = ("imageindexstart", "imageindexstop") if is_aggregated else ("imageindex", "imageindex")
    observations: dict[str, Observation] = {}
    rows, time_cells, offset_cells = [], [], dict[str, str]()
    for row_number, cells in sheet.iter_body(header):
        record = dict(zip(titles, cells, strict=True))
        if (name := record.get("observationid", "")) not in observations:
            observations[name] = _create_observation(sheet, header, row_number, record)
        observation = observations[name]
        offset_cell = record.get("timeoffsets", "")
        is_changed = offset_cells.setdefault(name, offset_cell) != offset_cell
        if is_changed and _parse_seconds(sheet, [(row_number, offset_cell or "0")]) != [observation.offset]:
            cause = f"the time offset {offset_cell!r} differs from {offset_cells[name]!r} in earlier rows"
            raise sheet.make_error(row_number, cause)
        rows.append((row_number, record, observation))
        used_titles = index_titles if observation.counts_images else time_titles
        time_cells += [(row_number, record[title]) for title in used_titles]
    times = _parse_seconds(sheet, time_cells)
    media_starts: dict[str, dict[str, float]] = defaultdict(dict)
    for (row_number, record, observation), start, end in zip(rows, times[::2], times[1::2], strict=True):
        kind = fold_alnum(record.get("behaviortype") or record.get("status", ""))
        if kind not in ("state" if is_aggregated else "start", "stop", "point"):
            cause = f"the event type {kind.upper()!r} is not valid in this BORIS export"
            raise sheet.make_error(row_number, cause)
        if math.isnan(start) or (math.isnan(end) and kind != "point"):
            raise sheet.make_error(row_number, "a time is missing")
        if observation.counts_images:
            start, end, observation.offset = start - 1, end - 1, 0.0
        modifiers = "|".join(record[title] for title in modifier_titles).rstrip("|")
        observation.events.append(
            Event(
                kind,
                start,
                start if kind == "point" else end,
                record.get("subject", ""),
                record.get("behavioralcategory", ""),
                unescape_cell(record["behavior"]),
                tuple(map(unescape_cell, modifiers.split("|"))) if modifiers else (),
                sheet.locate_row(row_number),
            )
        )
        for path in (record[title] for title in _MEDIA_COLUMNS if title in record):
            if fold_name(path) not in _NO_MEDIA:
                starts = media_starts[observation.name]
                starts[path] = min(start, starts.get(path, start))
    for observation in observations.values():
        starts = media_starts[observation.name]
        observation.media = observation.media or sorted(starts, key=starts.__getitem__)
    return list(observations.values())


def read_boris(parsed: ParsedLabels, sheets: list[Sheet]) -> list[Sheet]:
    """Add the segments of the BORIS event exports among `sheets` to `parsed`, and return the other sheets."""
    observations, other_sheets = [], []
    for sheet in sheets:
        if header := _find_header(sheet):
            observations += _read_observations(sheet, header)
        else:
            other_sheets.append(sheet)
    if observations:
        add_observations(parsed, observations)
    return other_sheets


def read_boris_project(parsed: ParsedLabels, document: Any) -> bool:
    """Add a `.boris` project's segments to `parsed`. Return False if `document` is in another format."""
    if not isinstance(document, dict) or not {"observations", "behaviors_conf"} <= set(document):
        return False
    ethogram = {entry["code"]: entry for entry in document["behaviors_conf"].values()}
    observations = []
    for name, entry in document["observations"].items():
        if entry["type"] == "IMAGES":
            raise parsed.make_error(f"observation {name}", "is of images; export it as aggregated events")
        media = (entry.get("file") or {}).get("1", [])
        durations = entry.get("media_info", {}).get("length", {})
        observation = Observation(name, float(entry.get("time offset", 0)), list(media), has_playlist=True)
        if all(path in durations for path in media):
            observation.durations = [float(durations[path]) for path in media]
        counts = Counter[tuple[str, str, str]]()
        events = sorted(enumerate(entry["events"], 1), key=lambda item: float(item[1][0]))
        for index, (time, subject, behavior, modifiers, *_) in events:
            counts[subject, behavior, modifiers] += 1
            kind = "start" if counts[subject, behavior, modifiers] % 2 else "stop"
            observation.events.append(
                Event(
                    kind if "state" in ethogram[behavior]["type"].lower() else "point",
                    float(time),
                    float(time),
                    subject,
                    ethogram[behavior].get("category", ""),
                    behavior,
                    tuple(modifiers.split("|")) if modifiers else (),
                    f"observation {name}, event {index}",
                )
            )
        observations.append(observation)
    add_observations(parsed, observations)
    return True
