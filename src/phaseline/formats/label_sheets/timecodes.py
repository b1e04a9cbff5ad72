"""SMPTE timecodes: `HH:MM:SS:FF`, and drop-frame `HH:MM:SS;FF`."""

import numpy as np

from phaseline.core.progress import format_duration
from phaseline.formats.label_sheets.rows import Group, LabelRows
from phaseline.formats.numbers import TIMECODE, Floats, Times

_NTSC = 1000 / 1001


def _convert_timecode(rows: LabelRows, index: int, rate: float) -> float:
    """Return the seconds from 00:00:00:00 to the time cell at `index`."""
    cell = rows.get_time_cell(index)
    if not (match := TIMECODE.fullmatch(cell)):
        raise rows.make_error(index, f"{cell!r} is not a timecode HH:MM:SS:FF, as the other times are")
    minutes, frame, nominal_rate = int(match[1]) * 60 + int(match[2]), int(match[5]), round(rate)
    if frame >= nominal_rate:
        cause = f"the timecode {cell!r} has frame {frame}, which is invalid at {rate:.5g} fps; give --fps N"
        raise rows.make_error(index, cause)
    frame += (minutes * 60 + int(match[3])) * nominal_rate
    if ";" not in cell:
        return frame / rate
    if nominal_rate not in (30, 60):
        cause = f"the drop-frame timecode {cell!r} needs 29.97 or 59.94 fps, not {rate:.5g}; give --fps N"
        raise rows.make_error(index, cause)
    # Two frame numbers (four at 59.94 fps) are skipped each minute, except each tenth minute.
    return (frame - nominal_rate // 15 * (minutes - minutes // 10)) / (nominal_rate * _NTSC)


def convert_timecodes(rows: LabelRows, times: Times, groups: list[Group]) -> Floats:
    """Return a sheet's timecodes as seconds. A case whose rate is unknown is recorded in `unresolved`.

    Timecode often starts at 01:00:00:00 or 10:00:00:00, so that hour is subtracted if the video requires it.
    """
    parsed, seconds = rows.parsed, times.values.copy()
    by_case: dict[str, list[Group]] = {}
    for group in groups:
        by_case.setdefault(group.case, []).append(group)
    for case, members in by_case.items():
        starts = np.concatenate([group.rows for group in members])
        indices = np.concatenate([starts + offset for offset in range(0, len(seconds), len(rows))])
        time_indices = starts if "duration" in rows.cells else indices
        with parsed.defer_time_errors(case):
            timing = parsed.get_timing(case)
            first = int(starts[np.argmin(seconds[starts])])
            hours = seconds[first] // 3600
            rate = rows.get_timecode_rate(members[0])
            seconds[indices] = [_convert_timecode(rows, index, rate) for index in indices.tolist()]
            if not hours or parsed.options.unit == "hh:mm" or (timing and seconds[first] < timing.duration):
                continue
            origin = seconds[first]
            if parsed.options.unit != "clock":
                origin = hours * 3600 * (1 if ";" in rows.get_time_cell(first) else round(rate) / rate)
                is_within_video = timing and seconds[time_indices].max() - origin <= timing.duration + 2
                if hours not in (1, 10) or not is_within_video:
                    raise parsed.make_time_error(
                        f"the timecode {rows.get_time_cell(first)!r} may not count from 00:00:00:00; give "
                        "--unit clock if the recording starts at the first label, or --unit hh:mm if it does",
                        rows.locate_row(first),
                    )
            seconds[time_indices] = np.maximum(seconds[time_indices] - origin, 0)
            parsed.messages.append(f"assumed that case {case} starts at timecode {format_duration(origin)}")
    return seconds
