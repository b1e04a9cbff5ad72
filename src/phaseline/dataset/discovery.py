"""Finds the sources to predict among files and directories."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from phaseline.core.errors import PhaselineError
from phaseline.core.progress import log_message
from phaseline.core.source import Source
from phaseline.dataset.case_sheet import find_case_sheet, read_case_sheet
from phaseline.dataset.listing import (
    create_file_source,
    get_directory_name,
    list_directory,
    require_distinct_names,
    set_source_rate,
)
from phaseline.dataset.loading import scan_dataset
from phaseline.dataset.nesting import describe_multipart_cases, describe_nested_videos
from phaseline.formats import LabelOptions
from phaseline.formats.names import fold_name


def _find_declared_sources(directory: Path, fps: float | None) -> dict[str, Source]:
    """Return the sources that have a row in the directory's cases.csv, by folded case name."""
    if not (sheet := find_case_sheet(directory.glob("*"))):
        return {}
    declared = set(map(fold_name, read_case_sheet(sheet)))
    return {
        fold_name(s.case): s for s in list_directory(directory, fps).sources if fold_name(s.case) in declared
    }


def _list_sources(directory: Path, fps: float | None) -> dict[Source, str | None]:
    listing = list_directory(directory, fps)
    errors = dict(listing.ambiguous_cases)
    if errors and listing.label_files:
        with suppress(PhaselineError):  # Labels under a subdirectory's name show that it is one case.
            labelled_cases = scan_dataset(directory, LabelOptions(fps=fps)).files
            errors = {case: error for case, error in errors.items() if case not in labelled_cases}
    if message := describe_nested_videos(directory, listing.unused, listing.sources):
        log_message(f"warning: {get_directory_name(directory)}: {message}", always=True)
    if message := describe_multipart_cases(
        s for s in listing.sources if s.case not in listing.rows and s.case not in errors
    ):
        log_message(f"{get_directory_name(directory)}: {message}")
    return {source: errors.get(source.case) for source in listing.sources}


def discover_sources(paths: Sequence[Path], fps: float | None = None) -> dict[Source, str | None]:
    """Return each case's source, with the reason why it cannot be predicted if that is known already.

    A path that holds no source still gives one, which fails alone later.
    """
    fps = LabelOptions(fps=fps).fps
    sources: dict[tuple[str, Path], tuple[Source, str | None]] = {}
    find_declared_sources = cache(_find_declared_sources)
    for path in map(Path, paths):
        if path.is_dir():
            name, parent = get_directory_name(path), Path(os.path.normpath(path.absolute())).parent
            declared = find_declared_sources(parent, fps).get(fold_name(name))
            errors = {declared: None} if declared else _list_sources(path, fps)
            errors = errors or {Source(name, "video", (path,)): None}
        else:
            errors = {set_source_rate(create_file_source(path), fps): None}
        for source, error in errors.items():  # The same file given twice is one case.
            sources.setdefault((source.case, source.paths[0].resolve()), (source, error))
    require_distinct_names(source for source, _ in sources.values())
    return dict(sources.values())


def find_sources(paths: Sequence[Path], fps: float | None = None) -> list[Source]:
    """Like `discover_sources`, but raise `PhaselineError` for the first source with an error."""
    sources = discover_sources(paths, fps)
    for error in filter(None, sources.values()):
        raise PhaselineError(error)
    return list(sources)
