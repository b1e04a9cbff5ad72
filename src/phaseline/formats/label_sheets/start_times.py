"""Sheets without end times: one row per frame or second, or one row per segment start."""

from itertools import pairwise

import numpy as np

from phaseline.formats.label_sheets.rows import Group, LabelRows
from phaseline.formats.names import fold_label, fold_name
from phaseline.formats.numbers import Floats, reject_dotted_thousands
from phaseline.formats.parsed_labels import RawSegment
from phaseline.formats.units import get_case_duration

_END_LABELS = {"", "end", "stop", "finish", "end of video", "video end"}
_MIN_REPEAT_FRACTION = 1 / 3  # If this fraction of rows repeats the previous label, the rows are samples.


def _encode_labels(labels: list[str]) -> np.ndarray:
    """Return an integer code for each label. Spellings of one label share a code."""
    codes: dict[str, int] = {}
    by_label = {label: codes.setdefault(fold_label(label), len(codes)) for label in set(labels)}
    return np.array([by_label[label] for label in labels])


def _add_segments(
    rows: LabelRows, group: Group, level: str, starts: Floats, end: float | None, rate: float | None
) -> None:
    labels = [rows.labels[level][row] for row in group.rows]
    last_row = group.rows[-1]
    if end is None and fold_name(labels[-1]) in _END_LABELS:
        labels[-1], end = "", float(starts[-1])
    elif end is None and (end := get_case_duration(rows.parsed, group.case, rate)) is None:
        raise rows.parsed.make_time_error(
            f"{labels[-1]!r} has no end, and the duration of case {group.case} is not known; "
            "put the file beside its video, or close it with a row labelled 'end'",
            rows.locate_row(last_row),
        )
    if end < starts[-1]:
        cause = f"{labels[-1]!r} starts past the end of case {group.case} ({end:g} s)"
        raise rows.make_error(last_row, cause)
    for row, label, (start, stop) in zip(group.rows, labels, pairwise([*starts.tolist(), end]), strict=True):
        if label:
            segment = RawSegment(start, stop, label, rows.locate_row(row))
            rows.parsed.add(group.case, group.level or level, segment)


def _check_order(rows: LabelRows, group: Group, is_sampled: bool) -> None:
    """Check unsorted rows for errors that sorting would hide, as there are no end times to validate."""
    unsorted = group.rows[:-1][np.diff(group.rows) < 0]
    if not len(unsorted):
        return
    row = int(unsorted[0])
    if "case" not in rows.cells and rows.layout.unused_titles:
        hint = f"if {rows.layout.unused_titles[0]!r} names the case, give --column case=NAME"
        raise rows.make_error(row, f"the times start again; {hint}")
    if not is_sampled:
        if sum("." not in rows.cells["start"][other] for other in group.rows) > 1:
            reject_dotted_thousands([rows.cells["start"][row]], lambda _, cause: rows.make_error(row, cause))
        rows.parsed.messages.append(f"{rows.locate_row(row)}: is out of time order, and was sorted")


def read_starts(rows: LabelRows, groups: list[Group], starts: Floats, is_frames: bool) -> None:
    """Add segments that each end at the next row's start.

    The last segment lasts one sampling period if the rows are samples, and otherwise until the case ends.
    """
    codes = {level: _encode_labels(labels) for level, labels in rows.labels.items()}
    repeats = [np.all([np.diff(code[g.rows]) == 0 for code in codes.values()], axis=0) for g in groups]
    steps = np.concatenate([np.diff(starts[group.rows]) for group in groups])
    is_every_frame = is_frames and (steps == 1).all()
    is_sampled = bool(rows.layout.is_sampled and steps.any())
    is_sampled = is_sampled and bool(is_every_frame or np.concatenate(repeats).mean() >= _MIN_REPEAT_FRACTION)
    for group in groups:
        _check_order(rows, group, is_sampled)
        times, end = starts[group.rows], None
        if is_sampled:
            times = times - (is_frames and times[0] == 1)
            gaps = np.diff(np.unique(times))
            end = float(times[-1] + np.median(gaps if len(gaps) else steps[steps > 0]))
        with rows.parsed.defer_time_errors(group.case):
            rate = rows.get_rate(group, end or float(times[-1]), is_sampled) if is_frames else None
            for level, column in codes.items():
                changes = np.diff(column[group.rows], prepend=-1) != 0
                for conflict in np.flatnonzero(changes[1:] & (np.diff(times) == 0))[:1]:
                    location = rows.locate_row(group.rows[conflict])
                    cause = f"gives another {level} for the same time as {location}"
                    raise rows.make_error(group.rows[conflict + 1], cause)
                mask = changes if is_sampled or len(codes) > 1 else np.diff(times, prepend=-1) > 0
                scale, subset = rate or 1.0, group._replace(rows=group.rows[mask])
                _add_segments(rows, subset, level, times[mask] / scale, end and end / scale, rate)
