"""Messages about videos in subdirectories that are not one case each."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from phaseline.core.source import VIDEO_SUFFIXES, Source
from phaseline.dataset.cases import format_names
from phaseline.formats.names import fold_name

_MAX_DEPTH = 4  # Of the search below an unused subdirectory.


def _walk_videos(root: Path) -> Iterator[Path]:
    for parent, subdirectories, names in root.walk():
        if ".phaseline" not in subdirectories:  # Otherwise the videos are exports.
            paths = (parent / name for name in names if not name.startswith("."))
            yield from (path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES)
        descend = len(parent.relative_to(root).parts) < _MAX_DEPTH
        subdirectories[:] = sorted(name for name in subdirectories if descend and not name.startswith("."))


def describe_nested_videos(directory: Path, unused: Iterable[Path], sources: Iterable[Source]) -> str | None:
    """Return a warning that names the subdirectories whose videos belong to no case, if there are any."""
    used_paths = {path for source in sources if source.kind == "video" for path in source.paths}
    parents = {
        video.parent.relative_to(directory).as_posix(): None
        for root in unused
        for video in _walk_videos(root)
        if video not in used_paths
    }
    return f"the videos in {format_names([*parents])} lie too deep, and are skipped" if parents else None


def _select_multipart(sources: Iterable[Source]) -> list[Source]:
    return [source for source in sources if source.kind == "video" and len(source.paths) > 1]


def describe_multipart_cases(sources: Iterable[Source]) -> str | None:
    """Return a note that names the cases which consist of several videos, if there are any."""
    names = [f"{source.case} ({len(source.paths)} videos)" for source in _select_multipart(sources)]
    advice = "to make each video a case, give the subdirectory itself"
    return f"a subdirectory is one case in parts: {format_names(names)}; {advice}" if names else None


def index_cases_by_part(sources: Iterable[Source]) -> dict[str, str]:
    """Return the case of each part of a multi-part recording, by the part's folded stem."""
    return {
        fold_name(path.stem): source.case for source in _select_multipart(sources) for path in source.paths
    }


def describe_missing_source(file: Path, case: str, cases_by_part: Mapping[str, str]) -> str:
    if parent_case := cases_by_part.get(fold_name(case)):
        return (
            f"{file}: labels case {case}, but its video is a part of case {parent_case}, as a subdirectory "
            "is one case; move it up, or name it in a `files` column of cases.csv"
        )
    return f"{file}: labels case {case}, but there is no video or table of that name"
