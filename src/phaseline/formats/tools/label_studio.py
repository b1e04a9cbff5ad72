"""Label Studio's timeline labels, from its JSON, JSON-MIN, CSV and TSV exports.

Frame ranges are 1-based and inclusive, at the project's rate, which need not be the video's.
"""

import json
import re
from base64 import urlsafe_b64decode
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

from phaseline.formats.headers import DEFAULT_LEVEL, normalize_level
from phaseline.formats.names import fold_alnum, fold_name, get_media_stem
from phaseline.formats.numbers import BLANKS
from phaseline.formats.options import MAX_FPS
from phaseline.formats.parsed_labels import ParsedLabels, RawSegment
from phaseline.formats.sheets import Sheet
from phaseline.formats.tools.annotation_sets import AnnotationSets
from phaseline.formats.tools.label_studio_tasks import (
    DEFAULT_RATE,
    LEVELS_CONTROL,
    REGION_ID,
    split_qualified_label,
)
from phaseline.formats.units import probe_sources

_TEMPLATE_CONTROLS = ("videolabels", "timelinelabels", "label", "labels")
_CSV_COLUMNS = {"annotationid": "annotation_id", "annotator": "annotator", "leadtime": "lead_time"}
_NTSC_RATES = (24000 / 1001, 30000 / 1001, 60000 / 1001)

type Range = tuple[float, float, str]


class _Region(NamedTuple):
    control: str
    value: dict[str, Any]
    region_id: str = ""  # JSON-MIN and CSV omit it.


class _Task(NamedTuple):
    location: str
    data: dict[str, Any]
    regions: list[_Region]


def _select_result(parsed: ParsedLabels, task: dict[str, Any], location: str) -> list[dict[str, Any]]:
    """Return the regions of a task's one accepted annotation.

    Predictions count only in a file made for import: in an export, nobody has accepted them.
    """
    key = next(key for key in ("annotations", "completions", "predictions") if key in task)
    annotations = [
        annotation
        for annotation in task[key] or ()
        if annotation.get("result") and not (annotation.get("was_cancelled") or annotation.get("skipped"))
    ]
    annotations = [annotation for annotation in annotations if annotation.get("ground_truth")] or annotations
    results = [[region for region in annotation["result"] if "value" in region] for annotation in annotations]
    contents = {
        frozenset(json.dumps([region["from_name"], region["value"]], sort_keys=True) for region in result)
        for result in results
    }
    if len(contents) > 1:
        raise parsed.make_error(location, f"has {len(results)} {key}; keep one, or mark one as ground truth")
    return results[0] if results else []


def _parse_task(parsed: ParsedLabels, item: dict[str, Any], index: int) -> _Task:
    if "result" in item and "task" in item:  # Target storage holds one annotation in each file.
        item = {**item["task"], "annotations": [item]}
    location = f"task {item.get('id', index)}"
    if "annotation_id" in item:  # JSON-MIN or CSV: one item for each annotation, with a key for each control.
        lists = ((key, values) for key, values in item.items() if isinstance(values, list))
        regions = [
            _Region(key, value) for key, values in lists for value in values if isinstance(value, dict)
        ]
        return _Task(f"{location}, annotation {item['annotation_id']}", item, regions)
    regions = [
        _Region(region["from_name"], region["value"], str(region.get("id", "")))
        for region in _select_result(parsed, item, location)
    ]
    return _Task(location, item["data"], regions)


def _decode_address(address: str) -> str:
    """Return the path of the file behind a URL, a local-files or storage-proxy address, or a video tag."""
    if match := re.search(r"""\bsrc=["']([^"']+)""", address):
        address = match[1]
    if match := re.search(r"[?&]fileuri=([^&]+)", address):
        address = unquote(match[1])
        with suppress(ValueError):
            return address if "://" in address else urlsafe_b64decode(address + "==").decode()
    if match := re.search(r"[?&](?:d|filepath)=([^&]+)", address):
        return unquote(match[1])
    return unquote(address.partition("?")[0])


def _get_upload_name(file_name: str) -> str:
    """Return the name that Django's `get_valid_filename` gives to an uploaded file."""
    return fold_name(re.sub(r"[^-\w.]", "", file_name.strip().replace(" ", "_")))


def _get_video_name(parsed: ParsedLabels, task: _Task, uploads: dict[str, list[str]]) -> str:
    """Return the name of a task's case. `uploads` lists the known cases by their files' upload names."""
    if task.data.get("case"):
        return str(task.data["case"])
    texts = (text for text in (task.data.get("video"), *task.data.values()) if isinstance(text, str))
    path = next((path for path in map(_decode_address, texts) if get_media_stem(path) != path), "")
    if not (match := re.search(r"(?:^|/)upload/(?:\d+/)?(?:[0-9a-f]{8}-)?([^/]+)$", path)):
        return path
    cases = uploads.get(_get_upload_name(get_media_stem(match[1])), [])
    if len(cases) > 1:
        cause = f"the upload {match[1]!r} may be case {cases[0]!r} or {cases[1]!r}; add `case` to its data"
        raise parsed.make_error(task.location, cause)
    return cases[0] if cases else match[1]


def _get_stated_rate(parsed: ParsedLabels, task: _Task) -> float | None:
    """Return the rate in the task's data, or the rate that a box region's frame count and duration imply."""
    if fold_name(stated := str(task.data.get("fps") or "")) not in BLANKS:
        if not 0 < (rate := float(stated.replace(",", "."))) <= MAX_FPS:
            cause = f"has fps={stated}; expected a rate above 0 and up to {MAX_FPS}"
            raise parsed.make_error(task.location, cause)
        return rate
    for region in task.regions:
        frame_count, duration = (float(region.value.get(key) or 0) for key in ("framesCount", "duration"))
        if frame_count > 0 and duration > 0:
            rates = (round(frame_count / duration), *_NTSC_RATES)
            matching = (rate for rate in rates if abs(rate * duration - frame_count) <= 1)
            return next(matching, frame_count / duration)
    return None


def _find_label_controls(tasks: list[_Task]) -> dict[str, set[str]]:
    """Return, for each label, the controls under which `convert` wrote it."""
    controls = defaultdict(set)
    for region in (region for task in tasks for region in task.regions):
        if REGION_ID.fullmatch(region.region_id):
            for label in region.value.get("timelinelabels", ()):
                controls[label].add(region.control)
    return controls


def _get_level_and_label(control: str, label: str, label_controls: dict[str, set[str]]) -> tuple[str, str]:
    if control == LEVELS_CONTROL:
        return split_qualified_label(label)
    # In an interface with several controls, the editor assigns each new region to the first one.
    if len(controls := label_controls.get(label, set())) == 1:
        (control,) = controls
    return DEFAULT_LEVEL if fold_alnum(control) in _TEMPLATE_CONTROLS else normalize_level(control), label


def _infer_project_rate(parsed: ParsedLabels, max_times: dict[str, float]) -> float:
    """Return --fps, or the one of the default rate and the videos' rates that fits the video duration."""
    if parsed.options.fps:
        return parsed.options.fps
    timings = probe_sources(parsed, max_times)
    rates = {round(rate, 2): rate for rate in (*(timing.rate for _, timing in timings), DEFAULT_RATE) if rate}
    fitting = [
        rate
        for rate in rates.values()
        if abs(max((last / rate / timing.duration for last, timing in timings), default=0) - 1) < 0.015
    ]
    if len(fitting) != 1:
        raise parsed.make_time_error(
            "Label Studio counts frames at the project's rate, which its export omits; "
            f"give --fps N ({DEFAULT_RATE:g} unless the project sets frameRate)",
        )
    return fitting[0]


def _separate_ranges(ranges: list[Range]) -> list[Range]:
    """Assign a frame shared by two ranges to the later one, unless the earlier has only that frame."""
    starts = {start for start, _, _ in ranges}
    singles = {start for start, end, _ in ranges if end - start == 1}
    return [
        (start + (start in singles), end - (end - 1 in starts), label)
        if end - start > 1
        else (start, end, label)
        for start, end, label in ranges
    ]


def _add_tasks(parsed: ParsedLabels, items: list[dict[str, Any]]) -> None:
    tasks = [_parse_task(parsed, item, index) for index, item in enumerate(items, 1)]
    uploads = defaultdict(list)
    for case, paths in parsed.source_files.items():
        if len(paths) == 1:
            uploads[_get_upload_name(paths[0].stem)].append(case)
    names = [_get_video_name(parsed, task, uploads) for task in tasks]
    cases, sets = parsed.resolve_cases(set(names)), AnnotationSets(parsed)
    label_controls = _find_label_controls(tasks)
    frame_ranges: dict[tuple[str, str, str, float | None], list[Range]] = defaultdict(list)
    for task, name in zip(tasks, names, strict=True):
        case, stated_rate = cases[name], _get_stated_rate(parsed, task)
        if not task.regions:
            parsed.record_skip(task.location, "tasks with no submitted annotation")
        for control, value, _ in task.regions:
            parts = value.get("ranges") or ()
            ranges = [part for part in parts if None not in (part["start"], part.get("end"))]
            if ranges:
                for text in value.get("timelinelabels") or ():
                    level, label = _get_level_and_label(control, text, label_controls)
                    frame_ranges[task.location, case, level, stated_rate] += [
                        (max(float(part["start"]) - 1, 0), float(part["end"]), label) for part in ranges
                    ]
            elif {"start", "end", "labels"} <= set(value) and "text" not in value:  # Audio, in seconds.
                for text in value["labels"]:
                    level, label = _get_level_and_label(control, text, {})
                    segment = RawSegment(float(value["start"]), float(value["end"]), label, task.location)
                    sets.add(task.location, case, level, segment)
            else:
                parsed.record_skip(task.location, "regions with no time range")
    last_frames: dict[str, float] = {}
    for (_, case, _, stated_rate), level_ranges in frame_ranges.items():
        if not stated_rate:
            last_frames[case] = max([last_frames.get(case, 0), *(end for _, end, _ in level_ranges)])
    project_rate = None
    with parsed.defer_time_errors(*last_frames):
        project_rate = _infer_project_rate(parsed, last_frames) if last_frames else None
    for (location, case, level, stated_rate), level_ranges in frame_ranges.items():
        if rate := stated_rate or project_rate:
            for start, end, label in _separate_ranges(level_ranges):
                segment = RawSegment(start / rate, end / rate, label, f"{location}, frame {start + 1:g}")
                sets.add(location, case, level, segment)
    sets.commit()


def _is_task(item: Any) -> bool:
    return isinstance(item, dict) and (
        "annotation_id" in item
        or {"result", "task"} <= set(item)
        or ("data" in item and not {"annotations", "completions", "predictions"}.isdisjoint(item))
    )


def read_label_studio(parsed: ParsedLabels, document: Any) -> bool:
    """Add a JSON or JSON-MIN export to `parsed`. Return False if `document` is in another format."""
    items = list(filter(_is_task, document if isinstance(document, list) else [document]))
    if items:
        _add_tasks(parsed, items)
    return bool(items)


def read_label_studio_csv(parsed: ParsedLabels, sheet: Sheet) -> bool:
    """Add a CSV or TSV export's segments to `parsed`. Return False if `sheet` is in another layout."""
    header = next((row for row in sheet.head if set(_CSV_COLUMNS) <= set(map(fold_alnum, row[1]))), None)
    if not header:
        return False
    titles = [_CSV_COLUMNS.get(fold_alnum(title), title) for title in header[1]]
    items = [
        {
            title: sheet.parse_json(row_number, cell) if '[{"' in cell else cell
            for title, cell in zip(titles, cells, strict=True)
        }
        for row_number, cells in sheet.iter_body(header)
    ]
    _add_tasks(parsed, items)
    return True
