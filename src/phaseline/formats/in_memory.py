"""Converts DataFrames and per-step label arrays to timelines. Never imports pandas."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from itertools import groupby
from numbers import Real
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from phaseline.core.errors import PhaselineError
from phaseline.core.limits import MAX_LABELS
from phaseline.core.procedure import Procedure
from phaseline.core.timeline import Segment, Timeline
from phaseline.formats.assembly import assemble_timelines
from phaseline.formats.headers import DEFAULT_LEVEL, is_level_word
from phaseline.formats.label_sheets.reading import read_label_sheets
from phaseline.formats.names import infer_case_name
from phaseline.formats.options import LabelOptions
from phaseline.formats.parsed_labels import ParseContext, ParsedLabels, SourceTiming
from phaseline.formats.reading import LABEL_SUFFIXES, require_timelines
from phaseline.formats.sheets import Sheet
from phaseline.formats.side_tables import SideTables

UNNAMED_CASE = ""  # The key of an array, or of a DataFrame without a case column.
DEFAULT_CASE = "case"

_MAX_LENGTH_RATIO = 1.5  # Above this mismatch in length, the default rate of 1 step/s is implausible.


@dataclass(frozen=True)
class StepLabels:
    """One label per time step; "" is a gap. `edges` holds the step boundaries in seconds, if known."""

    labels: list[str]
    level: str
    edges: np.ndarray | None


type CaseLabels = dict[str, Timeline | StepLabels]


def _is_pandas(value: object, class_name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), class_name, ()))


def is_timeline_or_data_frame(value: object) -> bool:
    return isinstance(value, Timeline) or _is_pandas(value, "DataFrame")


def rename_case(timeline: Timeline, case: str) -> Timeline:
    return Timeline(
        case, timeline.get_segments_by_level(), timeline.duration, timeline.unsure, timeline.in_training
    )


def _format_value(value: Any) -> str:
    """Return a scalar as text: "" for a missing value, and no decimals for an integral float."""
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None) or value != value:
        return ""
    is_integral = isinstance(value, float | np.floating) and value.is_integer()
    return str(int(value) if is_integral else value).strip()


def _create_sheet(data_frame: Any, path: Path) -> Sheet:
    if any(name is not None and name not in data_frame.columns for name in data_frame.index.names):
        data_frame = data_frame.reset_index(allow_duplicates=True)
    columns = []
    for title, column in data_frame.items():
        if column.dtype.kind == "m":
            title, column = f"{title} (s)", column.dt.total_seconds()
        columns.append([str(title), *map(_format_value, column)])
    rows = [(number, list(cells)) for number, cells in enumerate(zip(*columns, strict=True), 1) if any(cells)]
    has_header = not _is_pandas(data_frame.columns, "RangeIndex")
    return Sheet(path, rows[not has_header :].__iter__, row_prefix="to_csv() line")


@dataclass(frozen=True)
class InMemoryReader:
    """Reads one argument of a Python call.

    Attributes:
        name: The argument's name in error messages.
        options: How to read a DataFrame's columns.
        procedure: Supplies spellings and overlays.
        fps: Time steps per second of an array.
        durations: Seconds by case, which resolve a DataFrame's unit and its last end time.
    """

    name: str
    options: LabelOptions
    procedure: Procedure | None = None
    fps: float | None = None
    durations: Mapping[str, float] | None = None

    def _raise_type_error(self, actual: str) -> NoReturn:
        raise PhaselineError(
            f"{self.name} must be a path, a Timeline, a DataFrame, a 1-D array of labels, a list of "
            f"Timelines or DataFrames, or a mapping by case; got {actual}"
        )

    def _read_data_frame(self, data_frame: Any, key: str) -> dict[str, Timeline]:
        path, durations = Path(self.name), self.durations or {}

        def get_extent(case: str) -> SourceTiming | None:
            duration = durations.get(key or case) or durations.get(UNNAMED_CASE)
            if case == infer_case_name(path) and not key and len(durations) == 1:
                (duration,) = durations.values()
            return SourceTiming(duration, None) if duration else None

        if {"level", "label", "start", "end"} == set(data_frame.columns) - {"confidence"} and not any(
            data_frame.index.names
        ):
            data_frame = data_frame.assign(
                case=infer_case_name(path)
            )  # One case of a timeline CSV, in seconds.
        context = ParseContext(self.options, get_timing=get_extent)
        context.get_side_tables = lambda _: SideTables()  # type: ignore[assignment]  # No directory to search.
        parsed = ParsedLabels(path, context)
        has_labels = read_label_sheets(parsed, [_create_sheet(data_frame, path)])
        # Without a label column, the sheet reader takes the file name as the label and the level.
        if not has_labels or any(level == self.name for _, level in parsed.segments):
            raise PhaselineError(
                f"{self.name}: no time and label columns were recognised in "
                f"{', '.join(map(str, data_frame.columns))[:120]!r}; name them with "
                "LabelOptions(columns=('start=NAME', 'end=NAME', 'label=NAME'))"
            )
        timelines = require_timelines(assemble_timelines([parsed], self.procedure))
        return {UNNAMED_CASE if case == infer_case_name(path) else case: t for case, t in timelines.items()}

    def _compute_edges(self, values: Any) -> np.ndarray | None:
        """Return step boundaries from a Series' float or timedelta index, or else from `fps`."""
        if _is_pandas(values, "Series") and values.index.dtype.kind in "fm" and len(values) > 1:
            index = values.index
            starts = np.asarray(index.total_seconds() if index.dtype.kind == "m" else index, float)
            if not (np.isfinite(starts).all() and starts[0] >= 0 and (np.diff(starts) > 0).all()):
                raise PhaselineError(f"{self.name}: a Series' time index must increase from 0 s or later")
            return np.append(starts, starts[-1] + np.median(np.diff(starts)))
        return np.arange(len(values) + 1) / self.fps if self.fps else None

    def _read_steps(self, values: Any) -> StepLabels:
        if getattr(values, "ndim", 1) != 1:
            self._raise_type_error(f"{type(values).__name__} of shape {tuple(values.shape)}")
        if isinstance(values, str | bytes | Mapping | set | frozenset) or not isinstance(values, Sized):
            self._raise_type_error(type(values).__name__)
        items: Any = values.tolist() if hasattr(values, "tolist") else values
        for item in {type(item): item for item in items}.values():
            if not isinstance(item, str | Real | np.bool_) and (
                isinstance(item, Iterable) or _format_value(item)
            ):
                self._raise_type_error(f"{type(values).__name__} of {type(item).__name__}")
        texts = {item: _format_value(item) for item in dict.fromkeys(items) if _format_value(item)}
        for item, text in texts.items():
            if isinstance(item, float | np.floating) and not item.is_integer():
                raise PhaselineError(f"{self.name}: labels must be text or integers; got {text}")
            if Path(text).suffix.lower() in LABEL_SUFFIXES:
                self._raise_type_error(f"a list of paths, such as {text!r}")
        if not len(items) or len(texts) > MAX_LABELS:
            raise PhaselineError(f"{self.name}: has {len(texts):,} labels; 1 to {MAX_LABELS:,} are allowed")
        level = name if isinstance(name := getattr(values, "name", None), str) else ""
        return StepLabels([texts.get(item, "") for item in items], level, self._compute_edges(values))

    def _read_item(self, value: Any, key: str = UNNAMED_CASE) -> Mapping[str, Timeline | StepLabels]:
        if isinstance(value, Timeline):
            return {value.case: value}
        if _is_pandas(value, "DataFrame"):
            return self._read_data_frame(value, key)
        return {UNNAMED_CASE: self._read_steps(value)}

    def iterate_cases(self, value: Any) -> Iterator[tuple[str, Timeline | StepLabels]]:
        """Yield each case in `value` with its labels. A list may repeat a case.

        Raises:
            PhaselineError: `value` has an unsupported type or invalid labels.
        """
        if isinstance(value, Mapping) and not isinstance(value, Timeline):
            for key, item in value.items():
                cases = self._read_item(item, case := str(key))
                if case not in cases and len(cases) != 1:
                    raise PhaselineError(f"{self.name}: the DataFrame under {key!r} has no rows of that case")
                yield case, cases.get(case, next(iter(cases.values())))
            return
        if isinstance(value, Iterable) and not (
            isinstance(value, Timeline | bytes) or hasattr(value, "shape")
        ):
            items = list(value)
            if all(map(is_timeline_or_data_frame, items)):
                yield from (pair for item in items for pair in self._read_item(item).items())
                return
            value = value if isinstance(value, Sized) else items
        yield from self._read_item(value).items()


def _select_level(steps: StepLabels, other: Timeline | StepLabels | None, procedure: Procedure | None) -> str:
    """Return the level that a Series names, or else the known level that shares most of its labels."""
    levels = {level.name: set(level.labels) for level in (procedure.levels if procedure else ())}
    if isinstance(other, Timeline):
        levels = {name: set(other.durations(name)) for name in other} or levels
    for name in (steps.level, other.level if isinstance(other, StepLabels) else ""):
        if name in levels or (not levels and is_level_word(name)):
            return name
    labels = set(steps.labels)
    return max(levels, key=lambda name: len(labels & levels[name]), default=DEFAULT_LEVEL)


def _resolve_edges(case: str, steps: StepLabels, other: Timeline | StepLabels | None) -> np.ndarray:
    step_count, edges = len(steps.labels), steps.edges
    if isinstance(other, StepLabels):
        if len(other.labels) != step_count:
            raise PhaselineError(
                f"case {case}: the prediction has {step_count:,} time steps, but the truth has "
                f"{len(other.labels):,}"
            )
        edges = other.edges if edges is None else edges
    elif edges is None and other and not 1 / _MAX_LENGTH_RATIO <= other.end / step_count <= _MAX_LENGTH_RATIO:
        raise PhaselineError(
            f"case {case}: {step_count:,} time steps at 1 per second do not fit a timeline of "
            f"{other.end:,g} s; give their rate with fps="
        )
    return np.arange(step_count + 1.0) if edges is None else edges


def _build_timeline(case: str, steps: StepLabels, level: str, edges: np.ndarray) -> Timeline:
    segments, start = [], 0
    for label, run in groupby(steps.labels):
        end = start + sum(1 for _ in run)
        if label:
            segments.append(Segment(label, float(edges[start]), float(edges[end])))
        start = end
    return Timeline(case, {level: segments}, float(edges[-1]))


def _name_case(side: CaseLabels, other: CaseLabels) -> CaseLabels:
    if UNNAMED_CASE not in side:
        return side
    if len(side) > 1 or len(other) > 1:
        raise PhaselineError("labels without a case name match several cases; pass them as {case: labels}")
    return {next(iter(other)) or DEFAULT_CASE: side[UNNAMED_CASE]}


def pair_timelines(
    predicted: CaseLabels, truth: CaseLabels, procedure: Procedure | None
) -> tuple[dict[str, Timeline], dict[str, Timeline]]:
    """Return both sides as timelines. An array takes a missing case name, level or rate from the other side.

    Raises:
        PhaselineError: The case name is ambiguous, or the lengths of a case's two sides do not match.
    """
    predicted, truth = _name_case(predicted, truth), _name_case(truth, predicted)
    levels: dict[str, str] = {}  # By case, so that two arrays get the same level.

    def convert(case: str, labels: Timeline | StepLabels, other: Timeline | StepLabels | None) -> Timeline:
        if isinstance(labels, Timeline):
            return labels if labels.case == case else rename_case(labels, case)
        level = levels.setdefault(case, _select_level(labels, other, procedure))
        return _build_timeline(case, labels, level, _resolve_edges(case, labels, other))

    return (
        {case: convert(case, labels, truth.get(case)) for case, labels in predicted.items()},
        {case: convert(case, labels, predicted.get(case)) for case, labels in truth.items()},
    )
