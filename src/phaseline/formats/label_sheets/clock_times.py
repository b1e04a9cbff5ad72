"""Ambiguous clock times: `22.30`, MM:SS that a spreadsheet converted to HH:MM, and times of day."""

import numpy as np

from phaseline.core.limits import MAX_SECONDS
from phaseline.core.progress import format_duration
from phaseline.formats.label_sheets.rows import Group, LabelRows
from phaseline.formats.numbers import Floats, Times
from phaseline.formats.parsed_labels import ParsedLabels
from phaseline.formats.units import SECONDS_PER_UNIT, MaxTimes, compute_coverage, fits_video, probe_sources

_CLOCK_UNITS = ("mm:ss", "hh:mm", "hh:mm:ss", "mm.ss", "hh.mm")
_DAY_S = 86400.0
_EARLY_MORNING_S = 5 * 3600.0  # Without a video, labels that start later than this may be times of day.
_MAX_TYPICAL_DURATION_S = 4 * 3600  # Without a video, longer clock times may be converted MM:SS.
_MAX_DOTTED_MINUTES = 600
_FULL_COVERAGE = 0.9  # Of a video's duration.


def get_clock_unit(rows: LabelRows) -> str | None:
    """Return the clock format that the column titles, or else `--unit`, state."""
    stated = (*rows.layout.units.values(), rows.parsed.options.unit)
    return next(("hh:mm" if unit == "h" else unit for unit in stated if unit in (*_CLOCK_UNITS, "h")), None)


def parse_dotted_times(rows: LabelRows, times: Times) -> Times:
    """Convert bare numbers such as `22.30` to clock times, where a clock format is stated.

    A spreadsheet stores `22.30` as 22.3, so the number is used and not its text.

    Raises:
        PhaselineError: A number is invalid in the stated format, or is ambiguous and no unit is stated.
    """
    is_bare = (times.fields == 0) & (times.values > 0)
    for index, role in enumerate(role for role in rows.layout.units if role in rows.cells):
        if rows.layout.units[role] in (*SECONDS_PER_UNIT, "frames"):
            is_bare[index * len(rows) : (index + 1) * len(rows)] = False
    if rows.layout.is_timeline_csv or not is_bare.any():
        return times
    whole, hundredths = np.divmod(np.round(times.values * 100, 6), 100)
    is_valid = (hundredths % 1 == 0) & (hundredths < 60)
    fractional = np.flatnonzero(is_bare & (hundredths > 0))
    title_unit = next((unit for unit in rows.layout.units.values() if unit in _CLOCK_UNITS), None)
    option = rows.parsed.options.unit
    unit = title_unit or option
    if unit not in ("mm.ss", "hh.mm"):
        if option in (*SECONDS_PER_UNIT, "frames"):
            return times
        is_dotted = len(fractional) and is_valid[is_bare].all()
        if not (is_dotted and unit in ("mm:ss", "hh:mm", "clock")):
            _reject_ambiguous_numbers(rows, times, is_bare, title_unit, hundredths[fractional] * is_dotted)
            return times
    for index in np.flatnonzero(is_bare & ~is_valid)[:1]:
        cause = f"{rows.get_time_cell(index)!r} is not {unit}: the part after the point must be 00 to 59"
        raise rows.make_error(index, cause)
    return Times(np.where(is_bare, whole * 60 + hundredths, times.values), np.where(is_bare, 2, times.fields))


def _reject_ambiguous_numbers(
    rows: LabelRows, times: Times, is_bare: np.ndarray, title_unit: str | None, hundredths: Floats
) -> None:
    """`hundredths` holds the decimals of the bare numbers, or zeros if any is invalid as minutes.seconds."""
    values, is_clock = times.values, times.fields > 1
    index = int(np.argmax(np.where(is_bare, values + _DAY_S * (values % 1 > 0), 0)))
    if is_clock.any():
        # A stopwatch shows `45.50` and then `1:30.25`, so decimals in the clock times mean seconds.
        is_ambiguous = hundredths.any() and not (values[is_clock] % 1).any()
    elif title_unit:
        is_ambiguous = True
    else:
        is_ambiguous = (
            len(set(hundredths) - {0, 25, 50}) > 1
            and (hundredths % 10).any()
            and np.nanmax(values) < _MAX_DOTTED_MINUTES
        )
        if is_ambiguous:
            durations = [timing.duration for case in rows.cases if (timing := rows.parsed.get_timing(case))]
            is_ambiguous = not durations or max(durations) > 20 * np.nanmax(values)
    if is_ambiguous:
        cause = f"{rows.get_time_cell(index)!r} may be minutes.seconds or a decimal number"
        hint = "give --unit mm.ss, --unit s or --unit min"
        raise rows.parsed.make_time_error(f"{cause}; {hint}", rows.locate_row(index))


def _find_converted_minutes(times: Times) -> np.ndarray:
    """Return a mask of cells that a spreadsheet may have converted from MM:SS `12:30` to `12:30:00`."""
    has_hours = (times.fields == 3) & (times.values > 0)
    is_suspect = has_hours & (times.values % 60 == 0)
    has_seconds = has_hours & ~is_suspect
    if (times.values[has_seconds] < 3600).any() or is_suspect.sum() <= has_seconds.sum():
        return np.zeros_like(is_suspect)
    return is_suspect


def _resolve_clock_fields(
    parsed: ParsedLabels, times: Times, max_times: MaxTimes, unit: str | None, is_workbook: bool
) -> Floats:
    """Return clock times as seconds. A workbook stores time values, so their typed format is unknown."""
    values, longest = times.values, max(max_times.values())
    if unit == "hh:mm":
        return np.where(times.fields == 2, values * 60, values)
    if unit == "hh:mm:ss":
        return values
    is_suspect = _find_converted_minutes(times)
    if not is_suspect.any():
        is_short = not unit and times.fields.max() == 2 and (timings := probe_sources(parsed, max_times))
        if is_short and fits_video(compute_coverage(timings) * 60):
            cause = "its times fit the video as hours and minutes; give --unit hh:mm or mm:ss"
            raise parsed.make_time_error(cause)
        return values
    as_minutes = np.where(is_suspect, values / 60, values)
    if unit == "mm:ss":
        return as_minutes
    timings = probe_sources(parsed, max_times)
    if timings and compute_coverage(timings) < 2:
        return values
    if timings or longest > MAX_SECONDS:
        parsed.messages.append("its times cannot be hours, so 12:30:00 is read as 12 minutes and 30 seconds")
        return as_minutes
    if longest <= _MAX_TYPICAL_DURATION_S and not is_workbook:
        return values
    example = float(values[is_suspect].max())
    raise parsed.make_time_error(
        f"the time {format_duration(example)} may be {format_duration(example / 60)} (minutes and seconds) "
        "converted to hours; give --unit mm:ss or --unit hh:mm, or put the file beside its video"
    )


def _get_indices(rows: LabelRows, groups: list[Group]) -> dict[str, np.ndarray]:
    """Return, by case, the indices of its starts and ends among the sheet's times."""
    offsets = (0, len(rows)) if "end" in rows.cells else (0,)
    indices: dict[str, list[np.ndarray]] = {}
    for group in groups:
        indices.setdefault(group.case, []).extend(group.rows + offset for offset in offsets)
    return {case: np.concatenate(parts) for case, parts in indices.items()}


def _require_one_clock(rows: LabelRows, case: str, index: int) -> None:
    """Raise if one sheet of `case` holds times of day, and one read as elapsed time may hold them too."""
    origin, starts = rows.parsed.clock_origins.get(case), rows.parsed.elapsed_starts.get(case, ())
    if origin is not None and any(start >= origin for start in starts):
        cause = f"case {case} has times of day in one sheet, and possible times of day in another"
        raise rows.make_error(index, f"{cause}; write all times from the start of the recording")


def _subtract_origins(rows: LabelRows, seconds: Floats, indices: dict[str, np.ndarray]) -> Floats:
    """Convert times of day to seconds from each case's first time. A case may cross midnight."""
    seconds = seconds.copy()
    for case, index in indices.items():
        ordered = np.sort(seconds[index] % _DAY_S)
        origin = float(ordered[np.argmax(np.diff(ordered, prepend=ordered[-1] - _DAY_S))])
        if (other := rows.parsed.clock_origins.setdefault(case, origin)) != origin:
            origins = f"{format_duration(origin)} here and at {format_duration(other)} in another sheet"
            cause = f"the times of day of case {case} start at {origins}"
            raise rows.make_error(index[0], f"{cause}; write times from the start of the recording")
        _require_one_clock(rows, case, index[0])
        seconds[index] = (seconds[index] - origin) % _DAY_S
    rows.parsed.messages.append("holds times of day; each recording is assumed to start at its first label")
    return seconds


def _is_time_of_day(
    rows: LabelRows, times: Times, seconds: Floats, indices: dict[str, np.ndarray], unit: str | None
) -> bool:
    """Return whether the videos confirm that `seconds` are times of day.

    Raises:
        UnresolvedTimeError: They may be times of day, and the videos do not resolve it.
    """
    has_label_changes = any(len(set(labels) - {""}) > 1 for labels in rows.labels.values())
    suspects, confirmed_count = [], 0
    if any(seconds[index].max() >= _DAY_S for index in indices.values()):
        return False
    for case, index in indices.items():
        first, last = seconds[index].min(), seconds[index].max()
        if first < 3600:
            continue
        if not (timing := rows.parsed.get_timing(case)):
            is_suspect = first >= _EARLY_MORNING_S and (len(rows) > 1 or times.fields.max() > 2 or bool(unit))
        else:
            coverage, is_late = (last - first) / timing.duration, first >= _EARLY_MORNING_S
            has_hours = times.fields.max() > 2 or bool(unit)
            if has_hours or has_label_changes:
                is_suspect = fits_video(coverage) or (is_late and coverage <= 1)
                is_suspect &= last > timing.duration or not has_hours
            else:  # A single label, such as out-of-body, is often short and late.
                is_suspect = is_late and coverage >= _FULL_COVERAGE and fits_video(coverage)
            is_exact = -2 <= timing.duration - (last - first) <= 60
            confirmed_count += is_exact and not fits_video(last / 60 / timing.duration)
        if is_suspect:
            suspects.append(int(index[np.argmin(seconds[index])]))
    if len(suspects) <= len(indices) / 2:
        return False
    if has_label_changes and confirmed_count == len(indices):
        return True
    elapsed_unit = "hh:mm" if unit in ("hh:mm", "hh.mm") or times.fields.max() > 2 else "mm:ss"
    raise rows.parsed.make_time_error(
        f"{rows.get_time_cell(suspects[0])!r} may be a time of day; give --unit clock if the recording "
        f"starts at the first label, or --unit {elapsed_unit} if times count from the start of the recording",
        rows.locate_row(suspects[0]),
    )


def resolve_clock_times(rows: LabelRows, times: Times, groups: list[Group], max_times: MaxTimes) -> Floats:
    """Return clock times as seconds from the start of the recording. Bare numbers are left as they are.

    Raises:
        UnresolvedTimeError: The times are ambiguous, and no title, option or video resolves them.
    """
    unit, option = get_clock_unit(rows), rows.parsed.options.unit
    indices = _get_indices(rows, groups)
    day_seconds = np.where(times.fields == 2, times.values * 60, times.values)
    is_minutes = unit in ("mm:ss", "mm.ss") or {"min", "s"} & set(rows.layout.units.values())
    is_clock_only = not is_minutes and all((times.fields[index] > 1).all() for index in indices.values())
    if rows.has_times_of_day and not (is_clock_only and option == "clock"):
        index = next(iter(indices.values()))[0]
        raise rows.parsed.make_time_error(
            f"{rows.get_time_cell(index)!r} is a time of day; write times from the start of the recording, "
            "or give --unit clock if it starts at the first label",
            rows.locate_row(index),
        )
    if is_clock_only and (
        option == "clock"
        or (option not in _CLOCK_UNITS and _is_time_of_day(rows, times, day_seconds, indices, unit))
    ):
        return _subtract_origins(rows, day_seconds, indices)
    for case, index in indices.items() if is_clock_only else ():
        rows.parsed.elapsed_starts.setdefault(case, []).append(float(day_seconds[index].min()))
        _require_one_clock(rows, case, index[0])
    unit = unit and unit.replace(".", ":")
    return _resolve_clock_fields(rows.parsed, times, max_times, unit, is_workbook=not rows.sheet.delimiter)
