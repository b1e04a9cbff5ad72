"""Classifies a directory's files as sources or label files."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from phaseline.core.errors import PhaselineError
from phaseline.core.source import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Source
from phaseline.dataset.case_cells import is_unknown_cell
from phaseline.dataset.case_sheet import CaseRow, find_case_sheet, list_source_files, read_case_sheet
from phaseline.dataset.parts import classify_videos, describe_ambiguity
from phaseline.formats import LabelOptions
from phaseline.formats.names import CaseNames, fold_alnum, fold_name, get_media_stem, infer_case_name
from phaseline.formats.registry import LABEL_SUFFIXES
from phaseline.formats.sheets import TEXT_SUFFIXES
from phaseline.formats.tables import is_table
from phaseline.formats.tools.boris_binary import is_binary_table
from phaseline.storage.outputs import get_receipt_path
from phaseline.video import natural_key

# A subdirectory with such a name groups files by type; any other is one case.
_TYPE_DIRECTORY = re.compile(
    r"(videos?|recordings|frames|images|features|scores|tables)|\w*(labels?|annotations?|transcriptions)"
)
_DOCUMENTATION = re.compile(r"readme|licen[cs]e|changelog|notice")
_MIN_FRAME_COUNT = 10  # Next to other files, fewer images than this are snapshots, not a recording.


@dataclass
class Listing:
    """The classified contents of a data directory.

    Attributes:
        rows: The rows of cases.csv, by case name as written there.
        unused: The subdirectories that contributed no source.
        ambiguous_cases: A message for each source whose videos may not be the parts of one case.
    """

    sources: list[Source] = field(default_factory=list)
    label_files: list[Path] = field(default_factory=list)
    case_sheet: Path | None = None
    rows: dict[str, CaseRow] = field(default_factory=dict)
    unused: list[Path] = field(default_factory=list)
    ambiguous_cases: dict[str, str] = field(default_factory=dict)


def get_directory_name(directory: Path) -> str:
    return Path(os.path.normpath(directory.absolute())).name


def _is_dicom(path: Path) -> bool:
    """DICOM files often have no suffix, or end in a number of their identifier."""
    if path.suffix[1:].strip("0123456789") or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


class _DirectoryContents:
    """One directory's entries by type, in natural order, without hidden files and Excel's lock files."""

    def __init__(self, directory: Path) -> None:
        self.videos, self.images, self.tables = list[Path](), list[Path](), list[Path]()
        self.texts, self.subdirectories = list[Path](), list[Path]()
        with os.scandir(directory) as entries:
            children = [
                (Path(e), e.is_dir()) for e in entries if not e.name.startswith((".", "~$", "__MACOSX"))
            ]
        for path, is_directory in sorted(children, key=lambda entry: natural_key(entry[0].name)):
            suffix = path.suffix.lower()
            if is_directory:
                self.subdirectories.append(path)
            elif suffix in IMAGE_SUFFIXES:
                self.images.append(path)
            elif suffix in VIDEO_SUFFIXES or _is_dicom(path):
                self.videos.append(path)
            elif suffix == ".npy" or (suffix in TEXT_SUFFIXES and path.is_file() and is_table(path)):
                self.tables.append(path)
            elif suffix in LABEL_SUFFIXES and not _DOCUMENTATION.match(fold_name(path.name)):
                self.texts.append(path)


def create_file_source(path: Path) -> Source:
    return Source(path.stem, "table" if path.suffix.lower() in {*TEXT_SUFFIXES, ".npy"} else "video", (path,))


def _collect_files(contents: _DirectoryContents, listing: Listing, depth: int) -> None:
    listing.sources += map(create_file_source, (*contents.videos, *contents.tables))
    listing.label_files += contents.texts
    listing.unused += [] if depth else contents.subdirectories
    for subdirectory in contents.subdirectories if depth else ():
        if not os.access(subdirectory, os.R_OK | os.X_OK):
            continue
        nested = _DirectoryContents(subdirectory)
        if (
            (subdirectory / ".phaseline").exists()
            and (subdirectory / "index.html").exists()
            and subdirectory.name != "labels"
        ):
            continue  # Output of `predict`, which is unreviewed and so is not labels.
        if _TYPE_DIRECTORY.fullmatch(fold_alnum(subdirectory.name)):
            _collect_files(nested, listing, depth - 1)
        elif nested.videos and all(get_receipt_path(video).exists() for video in nested.videos):
            continue  # Output of `export`, whose clips are not another case.
        elif nested.videos or len(nested.images) > 1:
            kind, paths = ("video", nested.videos) if nested.videos else ("frames", nested.images)
            listing.sources.append(Source(subdirectory.name, kind, tuple(paths)))  # type: ignore[arg-type]
            listing.label_files += nested.texts
            listing.unused += nested.subdirectories
        else:
            listing.unused.append(subdirectory)


def _move_binary_tables(listing: Listing) -> None:
    """BORIS's binary tables have the layout of a feature table, but hold labels."""
    videos = CaseNames(source.case for source in listing.sources if source.kind != "table")
    tables = (s.path for s in listing.sources if s.kind == "table" and s.path.suffix.lower() != ".npy")
    label_files = dict.fromkeys(path for path in tables if is_binary_table(path, videos.find))
    listing.sources = [source for source in listing.sources if source.path not in label_files]
    listing.label_files += label_files


def create_case_names(sources: Iterable[Source], other_cases: Iterable[str] = ()) -> CaseNames:
    """Return a lookup that also finds a case by its source's path, as cells of cases.csv may give it."""
    paths = [(source.path, source.case) for source in sources]
    return CaseNames([*(case for _, case in paths), *other_cases], paths=paths)


def _resolve_subdirectories(listing: Listing) -> None:
    """Split or flag the sources that were joined from a subdirectory, unless cases.csv has a row for them."""
    names = CaseNames(source.case for source in listing.sources)
    declared_cases = set(map(names.find, listing.rows))
    named_cases = {
        fold_name(get_media_stem(name))
        for name in (*listing.rows, *map(infer_case_name, listing.label_files))
    }
    sources = []
    for source in listing.sources:
        sources.append(source)
        if source.kind != "video" or len(source.paths) < 2 or source.case in declared_cases:
            continue
        kind = classify_videos(source.path.parent, source.paths)
        has_named_videos = all(fold_name(path.stem) in named_cases for path in source.paths)
        if (
            kind != "parts"
            and fold_name(source.case) not in named_cases
            and (kind == "cases" or has_named_videos)
        ):
            sources[-1:] = map(create_file_source, source.paths)
        elif kind != "parts":
            listing.ambiguous_cases[source.case] = describe_ambiguity(source.path.parent, source.paths)
    listing.sources = sources


def _apply_declared_sources(listing: Listing, directory: Path) -> None:
    """Replace the sources of the files that cases.csv lists with the sources that it declares."""
    paths_by_name = {
        fold_name(path.name): path
        for source in listing.sources
        if source.kind != "frames"
        for path in source.paths
    }
    cases_by_path: dict[Path, str] = {}
    declared = []
    for case, row in listing.rows.items():
        files = [
            name for name in list_source_files(row) if Path(name).suffix.lower() in {*VIDEO_SUFFIXES, ".npy"}
        ]
        paths = [directory / name.replace("\\", "/") for name in files]
        paths = [path if path.exists() else paths_by_name.get(fold_name(path.name), path) for path in paths]
        for path in paths:
            if path in cases_by_path:
                raise PhaselineError(
                    f"{listing.case_sheet}: lists {path.name} for {cases_by_path[path]} and again for {case}"
                )
            cases_by_path[path] = case
        if paths:
            declared.append(Source(case, create_file_source(paths[0]).kind, tuple(paths)))
    listing.sources = [
        s for s in listing.sources if not any(path in cases_by_path for path in s.paths)
    ] + declared


def _apply_rates(listing: Listing, fps: float | None) -> list[Source]:
    names = create_case_names(listing.sources)
    rates = {}
    for case, row in listing.rows.items():
        if not is_unknown_cell(cell := row.get("fps", "")):
            try:
                rates[names.find(case)] = LabelOptions(fps=float(fold_name(cell).replace(",", "."))).fps
            except (ValueError, PhaselineError) as error:
                raise PhaselineError(
                    f"{listing.case_sheet}: case {case} has the fps {cell!r}, which is not a positive number"
                ) from error
    return [set_source_rate(source, rates.get(source.case, fps)) for source in listing.sources]


def set_source_rate(source: Source, rate: float | None) -> Source:
    """Return `source` with `rate` if it has no timestamps, as image directories and arrays do not."""
    return (
        replace(source, rate=rate)
        if source.kind == "frames" or source.path.suffix.lower() == ".npy"
        else source
    )


def require_distinct_names(sources: Iterable[Source]) -> None:
    """Reject case names that are equal but for letter case, as their results would collide."""
    seen: dict[str, Source] = {}
    for source in sources:
        if (first := seen.setdefault(fold_name(source.case), source)) is not source:
            raise PhaselineError(f"{source.path}: has the same case name as {first.path}; rename one of them")


def list_directory(directory: Path, fps: float | None, depth: int = 2) -> Listing:
    """Classify the files of `directory`, down to `depth` levels of subdirectories."""
    contents, listing = _DirectoryContents(directory), Listing()
    _collect_files(contents, listing, depth)
    _move_binary_tables(listing)
    if (
        contents.images
        and not listing.sources
        and (len(contents.images) >= _MIN_FRAME_COUNT or not contents.texts)
    ):
        listing.sources = [Source(get_directory_name(directory), "frames", tuple(contents.images))]
    if sheet := find_case_sheet(contents.texts):
        listing.case_sheet, listing.rows = sheet, read_case_sheet(sheet)
        listing.label_files.remove(sheet)
        _apply_declared_sources(listing, directory)
    _resolve_subdirectories(listing)
    listing.sources = sorted(_apply_rates(listing, fps), key=lambda source: natural_key(source.case))
    return listing
