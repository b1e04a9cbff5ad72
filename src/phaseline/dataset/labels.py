"""Reads the labels of a file or a directory, in the context of the adjacent sources and predictions."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from phaseline.core.arguments import require_path, require_type
from phaseline.core.errors import PhaselineError
from phaseline.core.procedure import Procedure, resolve_procedure
from phaseline.core.source import Source
from phaseline.core.timeline import Timeline
from phaseline.dataset.case_sheet import find_case_sheet
from phaseline.dataset.cases import ProbeCache
from phaseline.dataset.correction_identity import require_matching_reviews
from phaseline.dataset.corrections import list_correction_files, read_correction, remove_superseded_labels
from phaseline.dataset.listing import Listing, list_directory
from phaseline.dataset.predictions import PredictionMetadata, find_predictions, read_prediction_metadata
from phaseline.formats import LabelOptions
from phaseline.formats.assembly import AssembledLabels, assemble_timelines
from phaseline.formats.names import CaseNames
from phaseline.formats.parsed_labels import NotLabelsError, ParseContext, SourceTiming
from phaseline.formats.reading import parse_label_file, read_label_file, require_timelines
from phaseline.video import natural_key


def build_parse_context(
    siblings: Sequence[Source],
    options: LabelOptions,
    probes: ProbeCache,
    predictions: Iterable[PredictionMetadata],
    lengths: Mapping[str, float] = {},
) -> ParseContext:
    """Return the context for parsing label files, from their sibling sources and predictions."""
    sources = {source.case: source for source in siblings}
    predicted_durations = {metadata.case: metadata.duration for metadata in predictions}

    def get_extent(case: str) -> SourceTiming | None:
        if case in sources:
            probed = probes[sources[case]].extent
            return probed and probed._replace(is_rate_declared=sources[case].rate is not None)
        duration = predicted_durations.get(case) or lengths.get(case)
        return SourceTiming(duration, None) if duration else None

    paths = [(s.path, s.case) for s in siblings if len(s.paths) == 1 or s.kind == "frames"]
    names = CaseNames([*sources, *predicted_durations], paths=paths)
    return ParseContext(options, names, get_extent, {source.case: source.paths for source in siblings})


def describe_missing_labels(directory: Path) -> str:
    return f"{directory}: holds no labels"


def read_listed_labels(
    directory: Path,
    listing: Listing,
    options: LabelOptions,
    probes: ProbeCache,
    procedure: Procedure | None,
    corrected: bool = True,
    lengths: Mapping[str, float] = {},
) -> AssembledLabels:
    """Parse and assemble the label files of `listing`. Errors are collected in the result, not raised."""
    predictions = find_predictions(listing.label_files)
    context = build_parse_context(listing.sources, options, probes, predictions.values(), lengths)
    drafts, errors, skipped = [], [], []
    for path in listing.label_files:
        try:
            drafts += [] if path in predictions else [parse_label_file(path, context)]
        except NotLabelsError as error:
            if path not in context.get_side_tables(path.parent).paths:
                skipped.append(str(error))
        except PhaselineError as error:
            errors.append(str(error))
    corrections = []
    for path in list_correction_files(directory, "reviewed") if corrected else ():
        try:
            corrections.append(read_correction(path, context.names))
        except PhaselineError as error:
            errors.append(str(error))
    remove_superseded_labels(drafts, corrections)
    labels = assemble_timelines(drafts + corrections, procedure)
    labels.errors[:0] = errors
    tables = {draft.path for draft in drafts}
    for path, (case, duration, _) in predictions.items():
        if path.with_suffix(".csv") in tables or case in labels.timelines:
            labels.timelines.setdefault(case, Timeline(case, {})).duration = duration
    if labels.timelines or labels.errors or labels.unresolved:
        labels.notes += [f"{message} (skipped)" for message in skipped]
    else:
        labels.empty_reason = skipped[0] if skipped else describe_missing_labels(directory)
    return labels


class LabelReader:
    """Reads label files and directories, and lists a directory only once for all files in it.

    Args:
        options: How to read files that state no unit, rate or column roles.
        corrected: Whether reviewed corrections replace the other labels of their cases.
        lengths: Durations in seconds of cases without a source, to resolve a unit or a last end time.
        procedure: Gives spellings and overlays, and overrides a directory's procedure.toml.
        verify_reviews: Whether to reject a directory with a review that was made on another recording.
    """

    def __init__(
        self,
        options: LabelOptions = LabelOptions(),
        corrected: bool = True,
        lengths: Mapping[str, float] = {},
        procedure: Procedure | None = None,
        verify_reviews: bool = True,
    ) -> None:
        self._procedure, self._verify_reviews = procedure, corrected and verify_reviews
        self.options, self._corrected, self._lengths = options, corrected, lengths
        self._probes = ProbeCache()
        self._contexts: dict[Path, tuple[set[Path], ParseContext]] = {}

    def _get_context(self, path: Path) -> ParseContext:
        """Return the parse context of `path`. A label file that looks like a table is not its own source."""
        if path.parent in self._contexts and path not in (cached := self._contexts[path.parent])[0]:
            return cached[1]
        sources = []
        with suppress(PhaselineError, OSError):  # Errors in other files do not affect this one.
            # A rate in cases.csv may be that of an image directory, and not that of the labels.
            depth = 1 if find_case_sheet(path.parent.iterdir()) else 0
            sources = list_directory(path.parent, self.options.fps, depth=depth).sources
        other_sources = [source for source in sources if source.path != path]
        context = build_parse_context(other_sources, self.options, self._probes, [], self._lengths)
        self._contexts[path.parent] = {source.path for source in other_sources}, context
        return context

    def _read_file(self, path: Path) -> dict[str, Timeline]:
        if path.suffix == ".csv" and (metadata := read_prediction_metadata(path)):
            timelines = read_label_file(
                path, build_parse_context([], self.options, self._probes, [metadata]), self._procedure
            )
            timelines.setdefault(metadata.case, Timeline(metadata.case, {})).duration = metadata.duration
            return timelines
        return read_label_file(path, self._get_context(path), self._procedure)

    def read(self, path: Path) -> AssembledLabels:
        """Return the timelines of `path`, with the file that each came from."""
        if not path.is_dir():
            if not (timelines := self._read_file(path)):
                raise PhaselineError(f"{path}: holds no labelled segments")
            return AssembledLabels(timelines, dict.fromkeys(timelines, path))
        if self._verify_reviews:
            require_matching_reviews(path, [path])
        listing = list_directory(path, self.options.fps)
        procedure = resolve_procedure(self._procedure, path)
        labels = read_listed_labels(
            path, listing, self.options, self._probes, procedure, self._corrected, self._lengths
        )
        timelines = require_timelines(labels)
        return AssembledLabels(
            {case: timelines[case] for case in sorted(timelines, key=natural_key)}, labels.files
        )


def load_timelines(path: Path, options: LabelOptions = LabelOptions()) -> dict[str, Timeline]:
    """Like `read_labels`, without argument validation."""
    return LabelReader(options).read(Path(path)).timelines


def read_labels(path: str | PathLike[str], *, options: LabelOptions = LabelOptions()) -> dict[str, Timeline]:
    """Read timelines as `convert` and `evaluate` do.

    In a data directory, a reviewed correction replaces the other labels of its case. A video is opened only
    if a file's unit, rate or last end time depends on it.

    Args:
        path: A label file in any supported format, a data directory or a directory of predictions.
        options: How to read files that state no unit, rate or column roles.

    Returns:
        The timelines by case name.

    Raises:
        PhaselineError: `path` has no labels, the labels are invalid or ambiguous, or a correction was made
            on another recording of the same name.
    """
    require_path("path", path)
    require_type("options", options, LabelOptions, "a LabelOptions")
    return load_timelines(Path(path), options)
