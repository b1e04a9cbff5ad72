"""Reads all versions of each case's timeline: predictions, each annotator's labels, and corrections."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

from phaseline.core.errors import PhaselineError
from phaseline.core.timeline import Timeline
from phaseline.dataset import Origin, TimelineVersion, attach_origins
from phaseline.dataset.correction_identity import require_matching_reviews
from phaseline.dataset.corrections import list_correction_files, read_corrected_timelines
from phaseline.dataset.labels import LabelReader
from phaseline.dataset.listing import list_directory
from phaseline.formats.names import CaseNames, fold_label, fold_name
from phaseline.formats.parsed_labels import NotLabelsError
from phaseline.video import natural_key

Versions = dict[str, TimelineVersion]  # By the name of the file or directory that each came from.


def apply_reviews(
    timelines: Mapping[str, TimelineVersion], data_directory: Path
) -> dict[str, TimelineVersion]:
    """Return `timelines`, with each reviewed case replaced by its correction in `data_directory`."""
    result, names = dict(timelines), CaseNames(timelines)
    for path in list_correction_files(data_directory, "reviewed"):
        for corrected_name, timeline in read_corrected_timelines(path, CaseNames()).items():
            if case := names.find(corrected_name):
                result[case] = TimelineVersion(
                    Timeline(case, timeline.get_segments_by_level(), result[case].timeline.duration),
                    "reviewed",
                )
    return result


def _read_files_separately(directory: Path, reader: LabelReader) -> dict[str, Versions]:
    """Read each label file alone. Files with different levels of a case form one version."""
    cases: dict[str, Versions] = {}
    for path in list_directory(directory, reader.options.fps).label_files:
        with suppress(NotLabelsError):
            for case, (timeline, origin) in attach_origins(reader.read(path)).items():
                versions = cases.setdefault(fold_name(case), {})
                name = str(path.relative_to(directory).with_suffix(""))
                for other, earlier in versions.items():
                    if earlier.origin == origin and earlier.timeline.keys().isdisjoint(timeline):
                        rows = earlier.timeline.get_segments_by_level() | timeline.get_segments_by_level()
                        name, timeline = other, Timeline(case, rows, timeline.duration)
                        break
                else:
                    name += path.suffix * (name in versions)
                versions[name] = TimelineVersion(timeline, origin)
    return cases


def _iterate_versions(path: Path, name: str, reader: LabelReader) -> Iterator[tuple[str, TimelineVersion]]:
    try:
        yield from ((name, version) for version in attach_origins(reader.read(path)).values())
    except PhaselineError:
        cases = _read_files_separately(path, reader) if path.is_dir() else {}
        if all(len(versions) < 2 for versions in cases.values()):
            raise
        for versions in cases.values():
            yield from versions.items()


def _unify_spellings(timeline: Timeline, case: str, spellings: dict[tuple[str, ...], str]) -> Timeline:
    """Rename `timeline` to `case`, and give its levels and labels the first spelling in `spellings`."""
    rows = {
        spellings.setdefault((fold_label(level),), level): [
            replace(s, label=spellings.setdefault((fold_label(level), fold_label(s.label)), s.label))
            for s in segments
        ]
        for level, segments in timeline.get_segments_by_level().items()
    }
    return Timeline(case, rows, timeline.duration)


def read_versions(
    paths: Sequence[Path], data_directories: Sequence[Path], reader: LabelReader
) -> dict[str, Versions]:
    """Return each case's versions, most trusted first. `data_directories` may hold corrections."""
    paths = list({path.resolve(): path for path in paths}.values())
    names = [path.resolve().stem if path.is_file() else path.resolve().name for path in paths]
    if len(set(names)) < len(names):
        names = [f"{index}. {path.resolve().parent.name}" for index, path in enumerate(paths, 1)]
    versions_by_case: dict[str, Versions] = {}
    case_names: dict[str, str] = {}
    for path, name in zip(paths, names, strict=True):
        for source, version in _iterate_versions(path, name, reader):
            case = case_names.setdefault(fold_name(version.timeline.case), version.timeline.case)
            versions = versions_by_case.setdefault(case, {})
            versions[f"{name}/{source}" if source in versions else source] = version
    for directory in data_directories:
        require_matching_reviews(directory, paths)
        first_versions = {case: next(iter(versions.values())) for case, versions in versions_by_case.items()}
        for case, version in apply_reviews(first_versions, directory).items():
            versions = versions_by_case[case]
            if version.origin == "reviewed" and all(v.origin != "reviewed" for v in versions.values()):
                # A correction replaces a single version, but is added to several.
                versions_by_case[case] = (versions if len(versions) > 1 else {}) | {"correction": version}
    spellings: dict[tuple[str, ...], str] = {}
    return {
        case: {
            name: TimelineVersion(_unify_spellings(timeline, case, spellings), origin)
            for name, (timeline, origin) in sorted(
                versions_by_case[case].items(), key=lambda item: -get_args(Origin).index(item[1].origin)
            )
        }
        for case in sorted(versions_by_case, key=natural_key)
    }
