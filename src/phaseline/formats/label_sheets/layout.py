"""Detecting a label sheet's header row and the role of each column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from phaseline.formats.headers import (
    DEFAULT_LEVEL,
    Title,
    infer_level,
    is_level_word,
    read_title,
    read_unit,
)
from phaseline.formats.names import fold_alnum, fold_name
from phaseline.formats.numbers import BLANKS, is_time
from phaseline.formats.options import LabelOptions
from phaseline.formats.sheets import Row, Sheet

IMAGE_NAME = re.compile(r"(.*?)[-_ /\\]*(?:frame|image|img)?[-_ ]*(\d+)\.(?:png|jpe?g|bmp|tiff?|webp)", re.I)

_GENERIC_ID_TITLE = re.compile(
    r"(study|session|subject|op)?(id|no|nr|number|name)?|procedure(id|no|nr|number)"
)
_MIN_SAMPLE_COUNT = 10


@dataclass
class Layout:
    """The column roles of a label sheet.

    Attributes:
        columns: The column index of each role.
        labels: The column index of each level. Empty if the sheet's or file's name is the only label.
        units: The unit that each time column's title states.
        is_sampled: Whether `start` may hold sample times, and not only the start of each segment.
        unused_titles: Unrecognised columns that may hold labels or cases.
    """

    header: Row
    columns: dict[str, int] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)
    units: dict[str, str | None] = field(default_factory=dict)
    is_sampled: bool = False
    unused_titles: list[str] = field(default_factory=list)

    @property
    def is_timeline_csv(self) -> bool:
        titles = {fold_alnum(title) for title in self.header[1]}
        return {"case", "level", "label", "start", "end"} <= titles


def merge_units_row(header: Row, body: list[Row]) -> Row:
    """Return `header`, merged with the next row if that holds only units."""
    if body and all(not cell or _is_unit(cell) for cell in body[0][1]):
        units = [cell if fold_alnum(cell) else "" for cell in body[0][1]] + [""] * len(header[1])
        return body[0][0], [
            title if read_unit(title) == read_unit(unit) else f"{title} {unit}".strip()
            for title, unit in zip(header[1], units, strict=False)
        ]
    return header


def _is_unit(cell: str) -> bool:
    title = read_title(cell)
    return not fold_alnum(cell) or bool(title.unit and not title.word)


def _parse_titles(cells: list[str], options: LabelOptions) -> list[Title]:
    titles = [read_title(cell) for cell in cells]
    keys = [fold_name(cell) for cell in cells]
    requested = [(role, fold_name(name)) for role, name in options.named_columns]
    named = {keys.index(name): role for role, name in requested if name in keys}
    replaced = {"time" if role == "frame" else role for role in named.values()}
    replaced |= {"named", "overlay"} if "label" in replaced else set()
    titles = [Title() if title.role in replaced else title for title in titles]
    for index, role in named.items():
        unit = read_unit(cells[index])
        if role == "label":
            titles[index] = Title("named", word=infer_level(cells[index]))
        else:
            titles[index] = Title("time", "frames") if role == "frame" else Title(role, unit)
    return titles


def _are_conflicting(first: Title, second: Title) -> bool:
    """Return whether two titles compete for one role. Minutes and seconds may be one time in two cells."""
    is_split_time = {first.unit, second.unit} == {"min", "s"}
    return first.role == second.role and (first.unit == second.unit or is_split_time)


def _assign_time_columns(layout: Layout, titles: list[Title], sheet: Sheet) -> None:
    """Add the time columns to `layout`, preferring those that need no frame rate."""

    def select_column(*roles: str) -> int | None:
        indices = [index for index, title in enumerate(titles) if title.role in roles]
        return min(indices, key=lambda i: (titles[i].unit == "frames", not titles[i].unit), default=None)

    start, end = select_column("start"), select_column("end")
    for chosen in (titles[index] for index in (start, end) if index is not None):
        conflicts = [index for index, title in enumerate(titles) if _are_conflicting(title, chosen)]
        if len(conflicts) > 1:
            first, second, role = *(layout.header[1][i] for i in conflicts[:2]), titles[conflicts[0]].role
            cause = f"both {first!r} and {second!r} may be the {role}; choose one with --column {role}=NAME"
            raise sheet.make_error(layout.header[0], cause)
    layout.is_sampled = start is None and end is None
    selected = {"start": select_column("time") if start is None else start, "end": end}
    if end is None and (duration := select_column("duration")) is not None:
        is_video_duration = re.search("total|video", fold_name(layout.header[1][duration]))
        selected["duration"] = None if is_video_duration else duration
    for role, index in selected.items():
        if index is not None:
            layout.columns[role], layout.units[role] = index, titles[index].unit


def _assign_generic_columns(layout: Layout, text_columns: list[int], body: list[Row]) -> None:
    """Assign roles to columns with generic titles, such as `ID` or `Description`, from their cells."""

    def get_column(index: int) -> list[str]:
        return [row[index] if index < len(row) else "" for _, row in body]

    level, label_column = next(iter(layout.labels.items()), ("", None))
    labels = [] if label_column is None else get_column(label_column)
    if len(layout.labels) == 1 and labels and all(map(str.isdecimal, labels)):
        for index in text_columns:  # `Step, Description`: a label id and its name.
            names = get_column(index)
            if all(names) and len(set(zip(labels, names, strict=True))) == len(set(labels)) > 1:
                layout.labels[level] = index
                break
    for index, title in enumerate(layout.header[1]):
        if title and _GENERIC_ID_TITLE.fullmatch(fold_alnum(title)) and index not in layout.labels.values():
            rows = pairwise(zip(get_column(index), labels, strict=False))
            # A row id or label id changes with the label; a case id does not.
            if label_column is None or any(a[0] and a[0] == b[0] and a[1] != b[1] for a, b in rows):
                layout.columns.setdefault("case", index)


def _build_layout(
    sheet: Sheet, header: Row, body: list[Row], options: LabelOptions, has_implicit_label: bool
) -> Layout | None:
    titles = _parse_titles(header[1], options)
    layout = Layout(header)

    def get_cells(index: int) -> list[str]:
        cells = (row[index] for _, row in body if index < len(row))
        return [cell for cell in cells if cell.casefold() not in BLANKS]

    def find_columns(role: str) -> list[int]:
        indices = (index for index, title in enumerate(titles) if title.role == role)
        return sorted(indices, key=lambda index: titles[index].rank)

    images = [
        index
        for index, title in enumerate(titles)
        if title.role in ("image", "case", "time", "text")
        and any(map(IMAGE_NAME.fullmatch, get_cells(index)[:1]))
    ]
    titles = [Title("image") if index in images else title for index, title in enumerate(titles)]
    _assign_time_columns(layout, titles, sheet)
    if "start" not in layout.columns:
        if not images:
            return None
        layout.columns["image"], layout.units["start"] = images[0], "frames"
    unknown = [index for index in find_columns("") if get_cells(index)]
    kinds = [i for i in find_columns("kind") if get_cells(i) and all(map(is_level_word, get_cells(i)))]
    for role in ("level", "case", "fps", "confidence"):
        if candidates := find_columns(role) + (kinds if role == "level" else []):
            layout.columns[role] = candidates[0]

    for index in find_columns("named"):
        layout.labels.setdefault(titles[index].word, index)
    if not layout.labels or "level" in layout.columns:
        texts = [index for index in unknown if header[1][index] and not any(map(is_time, get_cells(index)))]
        candidates = find_columns("label") or find_columns("named")
        if not candidates and not has_implicit_label:
            comments = [index for index in find_columns("text") if get_cells(index)]
            candidates = comments or (texts if len(texts) == 1 else [])
        if candidates:
            layout.labels = {DEFAULT_LEVEL: candidates[0]}
        elif not find_columns("overlay"):
            has_ranges = {"end", "duration"} & set(layout.columns) and "start" in layout.columns
            has_times = has_ranges and any(map(is_time, get_cells(layout.columns["start"])))
            has_other_data = not all(_GENERIC_ID_TITLE.fullmatch(fold_alnum(header[1][i])) for i in unknown)
            if not has_ranges or not (has_implicit_label or (has_times and not has_other_data)):
                return None
    _assign_generic_columns(layout, [*find_columns("label"), *find_columns("text")], body)
    layout.labels = dict(sorted(layout.labels.items(), key=lambda item: titles[item[1]].rank[1]))
    layout.labels.update((fold_name(header[1][index]), index) for index in find_columns("overlay"))
    layout.unused_titles = [
        header[1][index]
        for index in sorted(unknown)
        if header[1][index] and index not in (*layout.labels.values(), *layout.columns.values())
        if 1 < len(set(get_cells(index))) <= len(get_cells(index)) / 2
    ]
    return layout


def _is_sample_list(times: Sequence[str], labels: Sequence[str]) -> bool:
    """Return whether `times` are evenly spaced from the start, and `labels` repeat, unlike in a name list."""
    if len(times) < 2 or not all(re.fullmatch(r"\d{1,12}(\.\d+)?", cell) for cell in times):
        return False
    values = np.array(times, dtype=np.float64)
    steps = np.diff(values)
    if steps.min() <= 0 or np.ptp(steps) > 0.1 * steps.min():
        return False
    is_zero_padded = len(times[0]) > 3 and times[0].startswith("00")
    is_long = len(times) >= _MIN_SAMPLE_COUNT and values[0] <= max(1, steps[0])
    return (is_zero_padded or is_long) and len(set(labels)) <= len(labels) / 2


def _are_ranges(starts: Sequence[str], ends: Sequence[str]) -> bool:
    """Return whether two columns of numbers are ranges that follow each other without overlap."""
    try:
        ranges = np.array([starts, ends], dtype=np.float64).T
    except ValueError:
        return all(":" in cell for cell in (*starts, *ends))
    return bool((ranges[:, 0] < ranges[:, 1]).all() and (ranges[1:, 0] >= ranges[:-1, 1]).all())


def _find_headerless_layout(sheet: Sheet, has_implicit_label: bool) -> Layout | None:
    """Detect a sheet without a header: two times and a label in either order, or one time and a label."""
    rows = [cells[: max(i for i, cell in enumerate(cells) if cell) + 1] for _, cells in sheet.head]
    rows = [cells for cells in rows if not cells[0].startswith("#")]
    if not rows:
        return None
    header, time_mask = (0, [""] * len(rows[0])), [is_time(cell) for cell in rows[0]]
    columns = list(zip(*rows, strict=False))
    units: dict[str, str | None] = {"start": None, "end": None}
    if has_implicit_label and time_mask in ([True, True], [False, True, True]):
        roles = ("case", "start", "end")[-len(time_mask) :]
        return Layout(header, {role: index for index, role in enumerate(roles)}, {}, units)
    if {len(cells) for cells in rows} == {2}:
        if _is_sample_list(*columns):
            unit = "frames" if float(columns[0][1]) - float(columns[0][0]) == 1 else None
            return Layout(header, {"start": 0}, {DEFAULT_LEVEL: 1}, {"start": unit}, is_sampled=True)
        if not time_mask[1] and len(rows) > 1 and all(":" in cell and is_time(cell) for cell in columns[0]):
            return Layout(header, {"start": 0}, {DEFAULT_LEVEL: 1}, {"start": None}, is_sampled=True)
    if time_mask in ([True, True, False], [False, True, True]):
        start = time_mask.index(True)
    elif time_mask == [True] * 3 and len(columns) == 3:  # A numeric label in the last or first column.
        candidates = [
            start
            for start, label in ((0, 2), (1, 0))
            if all(map(str.isdecimal, columns[label])) and _are_ranges(*columns[start : start + 2])
        ]
        if len(candidates) != 1:
            return None
        (start,) = candidates
    else:
        return None
    return Layout(header, {"start": start, "end": start + 1}, {DEFAULT_LEVEL: 0 if start else 2}, units)


def find_layout(sheet: Sheet, options: LabelOptions, has_implicit_label: bool = False) -> Layout | None:
    """Return the layout of `sheet`, or None if it holds no labels.

    The header is the first row that names a time and a label; rows above it are ignored. With
    `has_implicit_label`, the sheet's name is its label, so a comment column is not used for labels.
    """
    for index, row in enumerate(sheet.head):
        if not any(map(is_time, row[1])):
            header = merge_units_row(row, sheet.head[index + 1 :])
            body = [r for r in sheet.head if r[0] > header[0]]
            if layout := _build_layout(sheet, header, body, options, has_implicit_label):
                return layout
    return _find_headerless_layout(sheet, has_implicit_label)
