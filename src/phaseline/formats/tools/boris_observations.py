"""BORIS observations: from events on an observation's clock to segments of a case.

BORIS adds the observation's time offset to each event, and its clock continues through player 1's playlist.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from pathlib import PureWindowsPath
from typing import NamedTuple

from phaseline.formats.headers import DEFAULT_LEVEL, infer_level, normalize_level, read_title
from phaseline.formats.names import fold_label, fold_name, get_media_stem
from phaseline.formats.out_of_body import means_out_of_body
from phaseline.formats.parsed_labels import ParsedLabels, RawSegment
from phaseline.formats.tools.annotation_sets import AnnotationSets
from phaseline.formats.units import resolve_frame_rate

_UNSET = ("", "none", "no focal subject", "not defined")
_PART_SUFFIX = r"(?:[-_. ]*(?:part|pt|chapter|segment)[-_. ]*|[-_. ]+)(?:\d+|[a-z])"
_DURATION_TOLERANCE_S = 2.0  # Between BORIS's and our measurement of one recording.
_MAX_LIVE_START_S = 4 * 3600  # A later first event in a live observation is a time of day.


class Event(NamedTuple):
    """`kind` is state, start, stop or point. Only a state has an `end` that differs from its `start`."""

    kind: str
    start: float
    end: float
    subject: str
    category: str
    behavior: str
    modifiers: tuple[str, ...]
    location: str


@dataclass
class Observation:
    """One coding session.

    `media` is player 1's playlist if `has_playlist`, and otherwise only the files that events name.
    `durations` are those of the files, if the export states them. `counts_images` means that event times
    are 0-based image indices.
    """

    name: str
    offset: float = 0.0
    media: list[str] = field(default_factory=list)
    has_playlist: bool = False
    durations: list[float] = field(default_factory=list)
    total_duration: float | None = None
    counts_images: bool = False
    events: list[Event] = field(default_factory=list)


class _Target(NamedTuple):
    """The name of a case, and the range of the observation's media time that it covers."""

    name: str
    start: float = 0.0
    end: float = float("inf")


def split_label(behavior: str, modifier: str) -> tuple[str, str] | None:
    """Return (level, label) if `behavior` names a level, such as `Phase`, whose label is the modifier."""
    if read_title(behavior).role not in ("named", "label"):
        return None
    return infer_level(behavior), "" if fold_name(modifier) in _UNSET else modifier


def _pair_events(parsed: ParsedLabels, events: list[Event]) -> list[Event]:
    """Return the states. A STOP belongs to a START of the same subject, behavior and modifiers."""
    states = []
    transitions: dict[tuple[str, ...], dict[str, list[Event]]] = defaultdict(lambda: defaultdict(list))
    for event in sorted(events, key=lambda event: event.start):
        if event.kind == "point":
            parsed.record_skip(event.location, "point events, which have no duration")
        elif event.kind == "state":
            states.append(event)
        else:
            key = tuple(map(fold_label, (event.subject, event.behavior, *event.modifiers)))
            transitions[key][event.kind].append(event)
    for group in transitions.values():
        starts, stops = group["start"], group["stop"]
        for start, stop, following in zip_longest(starts, stops, starts[1:]):
            if stop and (not start or stop.start < start.start):
                raise parsed.make_error(stop.location, f"{stop.behavior!r} has a STOP but no START")
            if not stop or (following and following.start < stop.start):
                raise parsed.make_error(start.location, f"{start.behavior!r} has a START but no STOP")
            states.append(start._replace(end=stop.start))
    return states


def _get_file_key(path: object) -> str:
    return fold_name(PureWindowsPath(str(path)).stem)


def _is_shorter(duration: float | None, total_duration: float | None) -> bool:
    return bool(duration and total_duration and duration < total_duration - _DURATION_TOLERANCE_S)


def _get_duration(parsed: ParsedLabels, case: str | None) -> float | None:
    return timing.duration if case and (timing := parsed.get_timing(case)) else None


def _find_multipart_case(
    parsed: ParsedLabels, observation: Observation, cases_by_part: dict[str, list[str]]
) -> str | None:
    """Return the case that is recorded in several files, among which are all of the observation's."""
    keys = [_get_file_key(path) for path in observation.media]
    cases = cases_by_part.get(keys[0], [])
    if len(cases) > 1:
        candidates = {parsed.find_case(observation.name), PureWindowsPath(observation.media[0]).parent.name}
        cases = [case for case in cases if case in candidates]
    if len(cases) != 1:
        return None
    parts = [_get_file_key(path) for path in parsed.source_files[cases[0]]]
    if observation.has_playlist or not observation.total_duration:
        is_aligned = keys == parts[: len(keys)]
    else:
        is_complete = not _is_shorter(observation.total_duration, _get_duration(parsed, cases[0]))
        is_aligned = set(keys) <= set(parts) if is_complete else keys == parts[: len(keys)]
    if not is_aligned:
        raise parsed.make_error(
            f"observation {observation.name}",
            f"plays {', '.join(keys)}, but case {cases[0]} is {', '.join(parts)}; "
            "list the case's files in cases.csv as BORIS plays them",
        )
    return cases[0]


def _find_targets(
    parsed: ParsedLabels, observation: Observation, cases_by_part: dict[str, list[str]]
) -> list[_Target]:
    """Return the case of an observation, or one target for each file if its files are separate cases."""
    media, single_target = observation.media, [_Target(observation.name)]
    if not media:
        return single_target
    if case := _find_multipart_case(parsed, observation, cases_by_part):
        return [_Target(case)]
    file_cases = [parsed.find_case(path) for path in media]
    observation_case = parsed.find_case(observation.name)
    if observation_case and not all(file_cases):
        return single_target
    if len(media) == 1 and observation.has_playlist:
        return [_Target(media[0])]
    if not all(file_cases):
        pattern = re.escape(observation.name) + _PART_SUFFIX
        is_part = len(media) > 1 or re.fullmatch(pattern, get_media_stem(media[0]), re.I)
        return single_target if is_part else [_Target(media[0])]
    durations = observation.durations or [_get_duration(parsed, case) or 0.0 for case in file_cases]
    is_incomplete = not observation.has_playlist and _is_shorter(sum(durations), observation.total_duration)
    if len(media) == 1 and not is_incomplete:
        return [_Target(media[0])]
    if observation_case and observation_case not in file_cases:
        return single_target
    if is_incomplete or not all(durations):
        raise parsed.make_error(
            f"observation {observation.name}",
            f"its times count through more media than the export locates ({', '.join(media)}); "
            "export tabular events, or list all its files as one case in cases.csv",
        )
    starts = [0.0, *accumulate(durations[:-1])]
    return list(map(_Target, media, starts, [*starts[1:], float("inf")], strict=True))


def _get_labels(parsed: ParsedLabels, state: Event, has_one_behavior: bool) -> list[tuple[str, str]]:
    """Return the (level, label) pairs of a state. An out-of-body modifier is a separate level."""
    group, label, unused = state.category, state.behavior, state.modifiers
    if state.modifiers and (split := split_label(state.behavior, state.modifiers[0])):
        (group, label), unused = split, state.modifiers[1:]
    elif state.modifiers and has_one_behavior and not means_out_of_body(state.behavior):
        label, unused = state.modifiers[0], state.modifiers[1:]
    overlays = [(modifier, modifier) for modifier in unused if means_out_of_body(modifier)]
    if sum(fold_name(modifier) not in _UNSET for modifier in unused) > len(overlays):
        parsed.record_skip(state.location, "modifiers that only qualify a label")
    level = " ".join(part for part in (state.subject, group) if fold_name(part) not in _UNSET)
    return [(normalize_level(level) or DEFAULT_LEVEL, label), *overlays]


def add_observations(parsed: ParsedLabels, observations: list[Observation]) -> None:
    """Add the states of one file's observations to `parsed`, in seconds from each case's first frame."""
    cases_by_part = defaultdict(list)
    for case, paths in parsed.source_files.items():
        for path in paths if len(paths) > 1 else ():
            cases_by_part[_get_file_key(path)].append(case)
    observations = [observation for observation in observations if observation.events]
    targets = [_find_targets(parsed, observation, cases_by_part) for observation in observations]
    cases = parsed.resolve_cases({target.name for group in targets for target in group})
    states = [_pair_events(parsed, observation.events) for observation in observations]
    variants = {(state.behavior, state.modifiers[:1]) for group in states for state in group}
    has_one_behavior = len({behavior for behavior, _ in variants}) == 1 < len(variants)
    sets = AnnotationSets(parsed)
    for observation, case_targets, case_states in zip(observations, targets, states, strict=True):
        set_name = f"observation {observation.name}"
        first_time = min(event.start for event in observation.events) - observation.offset
        if not observation.media and not observation.counts_images and first_time > _MAX_LIVE_START_S:
            raise parsed.make_error(
                set_name,
                f"starts at {first_time:,.0f} s, which is a time of day; "
                "set its time offset in BORIS to the time at which the recording starts",
            )
        for target in case_targets:
            case = cases[target.name]
            with parsed.defer_time_errors(case):
                last_time = max(event.end for event in observation.events)
                rate = resolve_frame_rate(parsed, case, last_time) if observation.counts_images else 1.0
                for state in case_states:
                    start, end = ((time - observation.offset) / rate for time in (state.start, state.end))
                    if len(case_targets) > 1 and 0 <= start <= end:
                        start, end = max(start, target.start), min(end, target.end)
                        if start >= end:
                            continue
                    times = round(start - target.start, 6), round(end - target.start, 6)
                    for level, label in _get_labels(parsed, state, has_one_behavior):
                        sets.add(set_name, case, level, RawSegment(*times, label, state.location))
    sets.commit()
