"""Inferring a label file's time unit and frame rate from the file, the options and the videos."""

from itertools import islice
from statistics import median

from phaseline.core.progress import format_duration
from phaseline.core.spans import TIME_TOLERANCE
from phaseline.formats.names import fold_name
from phaseline.formats.parsed_labels import ParsedLabels, SourceTiming

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "min": 60.0, "h": 3600.0}

MaxTimes = dict[str, float]  # The largest time value of each case in a file.

_RATE_TOLERANCE = 0.002  # Relative. NTSC rates, such as 29.97, are 0.1% below their nominal rates.
_END_TOLERANCE_S = 2.0  # Maximum distance between the labels' end and the video's end.
_MIN_COVERAGE = 0.8  # Coverage that suffices to infer a unit other than seconds.
_MAX_PROBED_CASES = 5  # Videos that are opened to infer one file's unit.
_FIT_RANGE = (0.5, 1.05)  # Range of (last label time / video duration) in which labels fit a video.


def probe_sources(parsed: ParsedLabels, max_times: MaxTimes) -> list[tuple[float, SourceTiming]]:
    """Return (largest time value, source timing) for the first few cases that have a source."""
    timings = ((last, parsed.get_timing(case)) for case, last in max_times.items() if last > 0)
    pairs = ((last, timing) for last, timing in timings if timing)
    return list(islice(pairs, _MAX_PROBED_CASES))


def compute_coverage(timings: list[tuple[float, SourceTiming]]) -> float:
    """Return the median ratio of the largest time value to the source duration."""
    return median(last / timing.duration for last, timing in timings)


def fits_video(coverage: float) -> bool:
    return _FIT_RANGE[0] <= coverage <= _FIT_RANGE[1]


def infer_unit(parsed: ParsedLabels, max_times: MaxTimes, is_integer: bool, is_inclusive: bool) -> str:
    """Infer the unit of bare numbers. `is_inclusive` means that each range starts at the previous end + 1."""
    fps, max_time = parsed.options.fps, max(max_times.values())
    if timings := probe_sources(parsed, max_times):
        coverage = compute_coverage(timings)
        coverages = {unit: coverage * scale for unit, scale in SECONDS_PER_UNIT.items()}
        if is_integer and all(fps or timing.rate for _, timing in timings):
            coverages["frames"] = compute_coverage([(last / (fps or e.rate or 1), e) for last, e in timings])
        fitting = [unit for unit in coverages if fits_video(coverages[unit])]
        likely = [unit for unit in fitting if coverages[unit] >= _MIN_COVERAGE]
        if abs(coverages.get("frames", 0) / coverage - 1) < 1e-3:  # At 1 fps, frames equal seconds.
            likely = [unit for unit in likely if unit != "frames"]
        if likely in (["frames"], ["ms"]):
            parsed.messages.append(f"states no unit; its times are read as {likely[0]} to fit the video")
            return likely[0]
        if fps and fitting == ["frames"]:
            return "frames"
        # Low coverage in seconds means partial labels, or an error that `check` reports.
        fits_other_unit = likely or {"min", "h"} & set(fitting)
        if likely == ["s"] or (not fits_other_unit and coverage < 2 and not is_inclusive):
            return "s"
    elif is_integer and fps:
        return "frames"
    elif not is_integer and max_time >= 1:
        return "s"
    hint = "--unit frames" if fps else "--fps N for frame numbers"
    raise parsed.make_time_error(
        f"states no unit, and times up to {max_time:,.10g} can be read in more than one way; "
        f"give --unit s, ms, min or mm.ss, or {hint}",
    )


def _reconcile_rate(parsed: ParsedLabels, case: str, stated_rate: float, last_frame: float) -> float:
    """Return the video's rate where `stated_rate` is a rounding of it, or only it fits the labels."""
    timing = parsed.get_timing(case)
    if not timing or not timing.rate or timing.is_rate_declared:
        return stated_rate
    drift = abs(last_frame / stated_rate - last_frame / timing.rate)
    if drift < TIME_TOLERANCE:
        return stated_rate
    stated_error = abs(last_frame / stated_rate - timing.duration)
    video_error = abs(last_frame / timing.rate - timing.duration)
    is_rounded = abs(stated_rate / timing.rate - 1) < _RATE_TOLERANCE
    if is_rounded and stated_error < 0.5 / stated_rate and video_error > 1.5 / stated_rate:
        return stated_rate  # The labels number frames that were resampled at exactly the stated rate.
    rates = f"the video of case {case} has {timing.rate:.5g} fps, not {stated_rate:.5g}"
    if is_rounded or (video_error <= 2 / timing.rate and stated_error > _END_TOLERANCE_S):
        parsed.messages.append(f"{rates}, so its frame numbers are read at the video's rate")
        return timing.rate
    if stated_error > _END_TOLERANCE_S and fits_video(last_frame / timing.rate / timing.duration):
        warning = f"warning: {rates}; if the labels count its frames, they are {drift:.1f} s off"
        parsed.messages.append(warning)
    return stated_rate


def _select_stated_rate(parsed: ParsedLabels, case: str, last_frame: float) -> float | None:
    """Return the side table's rate, unless it describes the source and `--fps` describes the labels."""
    table_rate, option_rate = parsed.side_tables.rates.get(fold_name(case)), parsed.options.fps
    if not table_rate or not option_rate or table_rate == option_rate:
        return table_rate or option_rate
    if not (timing := parsed.get_timing(case)):
        return table_rate
    coverage = last_frame / table_rate / timing.duration
    is_table_rate_wrong = not fits_video(coverage) if timing.is_rate_declared else coverage > _FIT_RANGE[1]
    option_coverage = last_frame / option_rate / timing.duration
    return option_rate if is_table_rate_wrong and option_coverage <= _FIT_RANGE[1] else table_rate


def resolve_frame_rate(
    parsed: ParsedLabels,
    case: str,
    last_frame: float,
    is_dense: bool = False,
    column_rate: float | None = None,
) -> float:
    """Return the rate at which a case's frames are numbered.

    Args:
        parsed: The label file being read.
        case: The case name.
        last_frame: The highest frame number. The video's rate is used only if this fits the video.
        is_dense: Whether the file lists every frame, and so must span the video.
        column_rate: The rate that the file itself states.

    Raises:
        UnresolvedTimeError: No rate is known, or the frame numbers exceed the images at the declared rate.
    """
    timing = parsed.get_timing(case)
    if rate := column_rate or _select_stated_rate(parsed, case, last_frame):
        if timing and timing.is_rate_declared and last_frame / rate > 2 * timing.duration:
            raise parsed.make_time_error(
                f"counts frames up to {last_frame:,.0f}, far past the end of case {case} at {rate:g} fps; "
                "give the source's rate in the fps column of cases.csv, and the labels' rate with --fps N"
            )
        return _reconcile_rate(parsed, case, rate, last_frame)
    if timing and timing.rate:
        coverage = last_frame / timing.rate / timing.duration
        if coverage < 2 and (coverage > _FIT_RANGE[0] or not is_dense):
            return timing.rate
    if timing and is_dense and abs(last_frame - timing.duration) <= 2:
        return 1.0
    detail = f"; case {case} has no constant frame rate" if timing else ""
    if timing and timing.rate:
        detail = f", which do not fit the {format_duration(timing.duration)} of case {case}"
    cause = f"counts frames (up to {last_frame:,.0f}{detail}) but states no frame rate; give --fps N"
    raise parsed.make_time_error(cause)


def get_case_duration(parsed: ParsedLabels, case: str, rate: float | None) -> float | None:
    """Return a case's duration in seconds, from a side table or its source, or None."""
    tables, key = parsed.side_tables, fold_name(case)
    if key in tables.frame_counts and (rate := tables.rates.get(key, rate)):
        return tables.frame_counts[key] / rate
    if key in tables.durations:
        return tables.durations[key]
    return timing.duration if (timing := parsed.get_timing(case)) else None
