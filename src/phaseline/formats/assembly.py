"""Building timelines from parsed files: spellings are unified, overlays get levels, overlaps are resolved."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from phaseline.core.errors import PhaselineError
from phaseline.core.limits import MAX_LABELS
from phaseline.core.procedure import Procedure
from phaseline.core.spans import TIME_TOLERANCE
from phaseline.core.timeline import STATUS, STATUSES, Segment, Timeline
from phaseline.formats.media_paths import are_sibling_paths
from phaseline.formats.names import fold_label, fold_name
from phaseline.formats.overlays import find_overlays
from phaseline.formats.parsed_labels import ParsedLabels, RawSegment

_OVERLAP_TOLERANCE_S = 0.5  # Overlap between adjacent segments that is treated as annotation jitter.


@dataclass
class AssembledLabels:
    """The result of reading label files. A case with an error has no timeline.

    `unresolved` holds an error message for each case whose times would need its video to be converted.
    """

    timelines: dict[str, Timeline] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)  # One label file of each case.
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    unresolved: dict[str, str] = field(default_factory=dict)
    empty_reason: str = ""  # Set if a directory contains no label file.


@dataclass
class _Track:
    """The segments of one level of one case, from one file."""

    path: Path
    case: str
    level: str
    segments: list[RawSegment]


def _choose_spellings(names: Iterable[str], preferred: Iterable[str] = ()) -> dict[str, str]:
    """Map each name to its `preferred` spelling or, if it has none, to its most frequent spelling."""
    counts = Counter(names)
    by_frequency = [name for name, _ in counts.most_common()]
    chosen = {fold_label(name): name for name in (*reversed(by_frequency), *preferred)}
    return {name: chosen[fold_label(name)] for name in counts}


def _merge_duplicates(segments: Iterable[RawSegment]) -> list[RawSegment]:
    """Return the segments sorted, with overlapping segments of the same label merged."""
    merged: list[RawSegment] = []
    last_indices: dict[str, int] = {}
    for segment in sorted(segments, key=lambda segment: segment[:2]):
        index = last_indices.get(segment.label)
        if index is not None and segment.start < merged[index].end - TIME_TOLERANCE:
            merged[index] = merged[index]._replace(end=max(merged[index].end, segment.end))
        else:
            last_indices[segment.label] = len(merged)
            merged.append(segment)
    return merged


def _build_tracks(
    parsed_files: Sequence[ParsedLabels], procedure: Procedure | None, notes: list[str]
) -> dict[str, list[_Track]]:
    """Return tracks by level, with one spelling for each case, level and label."""
    declared = {level.name: level.labels for level in procedure.levels} if procedure else {}
    declared[STATUS] = STATUSES
    cases: dict[str, str] = {}
    levels = _choose_spellings((level for parsed in parsed_files for _, level in parsed.segments), declared)
    by_level: dict[str, dict[tuple[Path, str], list[RawSegment]]] = {}
    for parsed in parsed_files:
        for (case, level), segments in parsed.segments.items():
            key = parsed.path, cases.setdefault(fold_name(case), case)
            by_level.setdefault(levels[level], {}).setdefault(key, []).extend(segments)
    tracks: dict[str, list[_Track]] = {}
    for level, by_file in by_level.items():
        labels = (segment.label for segments in by_file.values() for segment in segments)
        names = _choose_spellings(labels, declared.get(level, ()))
        if (count := len(set(names.values()))) > MAX_LABELS:
            cause = f"{level} has {count:,} different labels; the limit is {MAX_LABELS:,}"
            raise PhaselineError(f"{next(iter(by_file))[0]}: {cause}")
        respelled = {name for name in names if names[name] != name}
        for (path, case), segments in by_file.items():
            for index, segment in enumerate(segments):
                if segment.label != names[segment.label]:
                    segments[index] = segment._replace(label=names[segment.label])
                if segment.label in respelled:
                    respelled.remove(segment.label)
                    message = f"the spelling {segment.label!r} is read as {names[segment.label]!r}"
                    notes.append(f"{path}: {segment.location}: {message}")
            tracks.setdefault(level, []).append(_Track(path, case, level, _merge_duplicates(segments)))
    return tracks


def _extract_overlays(
    tracks: dict[str, list[_Track]],
    overlays: dict[str, set[str]],
    procedure: Procedure | None,
    notes: list[str],
) -> list[_Track]:
    """Return all tracks, with each declared or detected overlay label moved to a separate level."""
    levels = procedure.levels if procedure else ()
    overlay_levels = (level for level in levels if level.overlay)
    declared = {fold_name(label): (level.name, label) for level in overlay_levels for label in level.labels}
    base_labels = {(level.name, label) for level in levels if not level.overlay for label in level.labels}
    remaining, extracted = [], []
    for level, members in tracks.items():
        targets = {}
        for label in sorted({segment.label for track in members for segment in track.segments}):
            if (level, label) in base_labels or level == STATUS:
                continue
            if fold_name(label) in declared:
                targets[label] = declared[fold_name(label)]
            elif label in overlays[level]:
                targets[label] = (label, label)
                notes.append(f"{label!r} overlaps other labels of {level}, so it is a separate level")
        for track in members:
            remaining.append(replace(track, segments=[s for s in track.segments if s.label not in targets]))
            by_label: dict[str, list[RawSegment]] = {}
            for segment in (segment for segment in track.segments if segment.label in targets):
                label = segment.label
                by_label.setdefault(label, []).append(segment._replace(label=targets[label][1]))
            for label in sorted(by_label):
                extracted.append(replace(track, level=targets[label][0], segments=by_label[label]))
    return [track for track in (*remaining, *extracted) if track.segments]


def _resolve_overlaps(track: _Track, notes: list[str]) -> list[Segment]:
    """Return non-overlapping segments. An overlap within the tolerance trims the earlier segment."""
    segments, trimmed = [], []
    for segment, following in zip(track.segments, [*track.segments[1:], None], strict=True):
        end = segment.end
        if following and (overlap := segment.end - following.start) > 0:
            min_duration = min(segment.end - segment.start, following.end - following.start)
            if overlap > max(TIME_TOLERANCE, min(_OVERLAP_TOLERANCE_S, min_duration / 2)):
                raise PhaselineError(
                    f"{track.path}: {following.location}: in case {track.case}, {following.label!r} starts "
                    f"at {following.start:g} s and overlaps {segment.label!r} ({segment.location}), "
                    f"which ends at {segment.end:g} s; correct the time or, if the overlap is intended, "
                    "give the overlay its own level or column"
                )
            trimmed += [following.location] * (overlap > TIME_TOLERANCE)
            end = following.start
        if track.level == STATUS and segment.label not in STATUSES:
            cause = f"the level 'status' is reserved for {', '.join(STATUSES)}, but holds {segment.label!r}"
            raise PhaselineError(f"{track.path}: {segment.location}: {cause}")
        if end > segment.start:
            segments.append(Segment(segment.label, segment.start, end, segment.confidence))
    if trimmed:
        notes.append(
            f"{track.path}: {trimmed[0]}: overlaps the previous segment, which is trimmed by under "
            f"{_OVERLAP_TOLERANCE_S:g} s" + (f" (as are {len(trimmed) - 1} more)" if len(trimmed) > 1 else "")
        )
    return segments


def _are_equal(first: list[Segment], second: list[Segment]) -> bool:
    return len(first) == len(second) and all(
        a.label == b.label and abs(a.start - b.start) < TIME_TOLERANCE and abs(a.end - b.end) < TIME_TOLERANCE
        for a, b in zip(first, second, strict=True)
    )


def _build_timeline(case: str, tracks: list[_Track], notes: list[str]) -> Timeline:
    """Merge the tracks of one case. Two files may give the same level only if their segments are equal."""
    levels: dict[str, list[Segment]] = {}
    paths: dict[str, Path] = {}
    for track in tracks:
        segments = _resolve_overlaps(track, notes)
        if not _are_equal(levels.setdefault(track.level, segments), segments):
            cause = f"labels the {track.level} of case {case} differently from {paths[track.level]}"
            raise PhaselineError(f"{track.path}: {cause}; keep one of them")
        paths[track.level] = track.path
    return Timeline(case, levels)


def _find_path_conflicts(parsed_files: Sequence[ParsedLabels]) -> dict[str, str]:
    """Return an error message by folded case name, where two label files give one case different videos."""
    first_seen: dict[str, tuple[Path, str]] = {}
    conflicts = {}
    for parsed in parsed_files:
        labelled_cases = {case for case, _ in parsed.segments}
        for case, address in parsed.media_paths.items():
            if case in labelled_cases:
                path, other = first_seen.setdefault(fold_name(case), (parsed.path, address))
                if are_sibling_paths(other, address):
                    conflicts[fold_name(case)] = (
                        f"{parsed.path}: labels {address!r}, and {path} labels {other!r}, but both would be "
                        f"case {case}; rename one video, or write one path in both files"
                    )
    return conflicts


def assemble_timelines(
    parsed_files: Sequence[ParsedLabels],
    procedure: Procedure | None = None,
    siblings: Sequence[ParsedLabels] = (),
) -> AssembledLabels:
    """Build timelines from files read together. `siblings` are used only to detect overlays."""
    labels = AssembledLabels(notes=[note for parsed in parsed_files for note in parsed.format_notes()])
    tracks = _build_tracks(parsed_files, procedure, labels.notes)
    all_tracks = _build_tracks([*parsed_files, *siblings], procedure, []) if siblings else tracks
    overlays = {name: find_overlays(name, (t.segments for t in all_tracks.get(name, ()))) for name in tracks}
    cases: dict[str, list[_Track]] = {}
    for track in _extract_overlays(tracks, overlays, procedure, labels.notes):
        cases.setdefault(track.case, []).append(track)
    for parsed in parsed_files:
        labels.unresolved.update(parsed.unresolved)
        labels.files.update(dict.fromkeys(parsed.unresolved, parsed.path))
    conflicts = _find_path_conflicts(parsed_files)
    labels.errors += conflicts.values()
    for case, members in cases.items():
        if case in labels.unresolved or fold_name(case) in conflicts:
            continue
        labels.files[case] = members[0].path
        try:
            labels.timelines[case] = _build_timeline(case, members, labels.notes)
        except PhaselineError as error:
            labels.errors.append(str(error))
    return labels
