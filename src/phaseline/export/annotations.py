"""Reads every file that may mark time to be blanked: label files, reviews, drafts and predictions."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from phaseline.core.errors import PhaselineError
from phaseline.core.timeline import Segment
from phaseline.dataset.cases import ProbeCache
from phaseline.dataset.corrections import CORRECTIONS, list_correction_files, read_correction
from phaseline.dataset.labels import build_parse_context
from phaseline.dataset.listing import Listing, list_directory
from phaseline.dataset.predictions import find_predictions, read_prediction_metadata
from phaseline.formats import LabelOptions
from phaseline.formats.names import fold_name
from phaseline.formats.numbers import BLANKS, is_time
from phaseline.formats.out_of_body import is_out_of_body_label, means_inside, means_out_of_body
from phaseline.formats.parsed_labels import NotLabelsError, ParseContext, ParsedLabels, RawSegment
from phaseline.formats.reading import parse_label_file
from phaseline.formats.registry import LABEL_SUFFIXES
from phaseline.formats.sheets import SHEET_SUFFIXES, read_sheets
from phaseline.storage.outputs import STATE_DIRECTORY

_MAX_SEARCH_DEPTH = 3


class Annotation(NamedTuple):
    """One file's marks for one case. With `is_all_outside`, the file's name makes every mark out-of-body."""

    path: Path
    origin: str
    case: str
    levels: Mapping[str, Sequence[RawSegment | Segment]]
    is_all_outside: bool = False
    error: str = ""  # Why the times could not be converted to seconds.


def _find_unread_mention(path: Path) -> str | None:
    """Return the location of a sheet's cell that puts out-of-body wording next to a time or over a value."""
    for sheet in read_sheets(path) if path.suffix.lower() in SHEET_SUFFIXES else ():
        titled_columns: list[int] = []
        for row_number, cells in sheet.iter_rows():
            mentions = [i for i, cell in enumerate(cells) if not cell.isdecimal() and means_out_of_body(cell)]
            values = (cells[index] for index in titled_columns if index < len(cells))
            if any(fold_name(cell) not in BLANKS and not means_inside(cell) for cell in values):
                return sheet.locate_row(row_number)
            text = " ".join(cells)
            if re.search(r"\d:\d\d", text) and (mentions or means_out_of_body(text)):
                return sheet.locate_row(row_number)
            if mentions and sum(map(is_time, cells)) > 1:
                return sheet.locate_row(row_number)
            if mentions and row_number == sheet.head[0][0] and len(cells) > 1:
                titled_columns = mentions
    return None


def _split_by_case(draft: ParsedLabels, origin: str, is_named_outside: bool = False) -> Iterator[Annotation]:
    levels: dict[str, dict[str, list[RawSegment]]] = defaultdict(dict)
    for (case, level), marks in draft.segments.items():
        levels[case][level] = marks
    for case in dict.fromkeys([*levels, *draft.unresolved]):
        error = draft.unresolved.get(case, "")
        yield Annotation(draft.path, origin, case, levels.get(case, {}), is_named_outside, error)


def _has_out_of_body_marks(draft: ParsedLabels) -> bool:
    return any(
        is_out_of_body_label(level, m.label) for (_, level), marks in draft.segments.items() for m in marks
    )


def _read_label_file(path: Path, context: ParseContext, root: Path) -> Iterator[Annotation]:
    names = [path.stem, path.parent.name] if root in path.parent.parents else [path.stem]
    is_predicted = read_prediction_metadata(path) is not None
    is_named_outside = not is_predicted and any(
        means_out_of_body(n) and not context.names.find(n) for n in names
    )
    try:
        draft = parse_label_file(path, context)
    except NotLabelsError:
        if is_predicted or path in context.get_side_tables(path.parent).paths or not path.stat().st_size:
            return
        if means_out_of_body(path.stem) or _find_unread_mention(path):
            raise
        return
    has_marks = _has_out_of_body_marks(draft)
    has_level = any(means_out_of_body(level) for _, level in draft.segments)
    if not (has_marks or has_level or is_named_outside or draft.unresolved) and (
        location := _find_unread_mention(path)
    ):
        raise PhaselineError(f"{path}: {location}: mentions out-of-body, but is not read as a segment")
    yield from _split_by_case(
        draft, "predicted" if is_predicted else "labelled", is_named_outside and not has_marks
    )


def _find_candidate_files(directory: Path, max_depth: int) -> Iterator[tuple[Path, bool]]:
    """Yield each possible label file, and whether it is a prediction or is named as out-of-body."""
    for parent, subdirectories, names in directory.walk():
        is_deepest = len(parent.relative_to(directory).parts) == max_depth
        is_output = STATE_DIRECTORY in subdirectories
        subdirectories[:] = [n for n in subdirectories if not (is_deepest or n[0] == "." or n == CORRECTIONS)]
        for path in (parent / name for name in names if not name.startswith((".", "~$"))):
            if path.suffix.lower() in LABEL_SUFFIXES:
                is_named = means_out_of_body(path.stem) or (
                    parent != directory and means_out_of_body(parent.name)
                )
                if (is_required := is_named or read_prediction_metadata(path) is not None) or not is_output:
                    yield path, is_required


def read_annotations(
    directory: Path, listing: Listing, timelines_path: Path, options: LabelOptions
) -> Iterator[Annotation]:
    """Yield the annotations in and below `directory` and `timelines_path`.

    Raises:
        PhaselineError: A file that may mark out-of-body time cannot be read.
    """
    for case, row in listing.rows.items():
        for title in (
            t for t, cell in row.items() if means_out_of_body(t) and re.search(r"\d\s*[-:]\s*\d", cell)
        ):
            raise PhaselineError(f"{listing.case_sheet}: the times of {case} under {title!r} are not read")
    depths, paths = {directory: _MAX_SEARCH_DEPTH}, list(listing.label_files)
    if timelines_path.is_file():
        depths.setdefault(timelines_path.parent, 0)
        paths += [timelines_path, *filter(Path.is_file, [timelines_path.with_suffix(".json")])]
    elif not timelines_path.samefile(directory):
        depths[timelines_path] = _MAX_SEARCH_DEPTH
        paths += list_directory(timelines_path, options.fps).label_files
    candidates = dict(item for parent in depths for item in _find_candidate_files(parent, depths[parent]))
    for path in (listing.case_sheet or directory, *(source.path for source in listing.sources)):
        candidates.pop(path, None)
    paths += [path for path, is_required in candidates.items() if is_required]
    predictions = find_predictions(paths)
    context = build_parse_context(listing.sources, options, ProbeCache(), predictions.values())
    for path in dict.fromkeys(path for path in paths if path not in predictions):
        yield from _read_label_file(path, context, directory)
    for path in sorted(candidates.keys() - paths):
        with suppress(PhaselineError, OSError):  # Nothing says that this is a label file.
            if _has_out_of_body_marks(draft := parse_label_file(path, context)):
                yield from _split_by_case(draft, "labelled")
    for parent in depths:
        for kind, origin in (("reviewed", "reviewed"), ("drafts", "draft"), ("masked", "draft")):
            for path in list_correction_files(parent, kind):  # type: ignore[arg-type]
                yield from _split_by_case(read_correction(path, context.names), origin)
