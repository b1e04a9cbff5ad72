"""The output of every reader: one file's segments in seconds, before overlaps and spellings are resolved."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from phaseline.core.errors import PhaselineError
from phaseline.core.limits import MAX_SECONDS
from phaseline.core.spans import TIME_TOLERANCE
from phaseline.formats.headers import DEFAULT_LEVEL
from phaseline.formats.media_paths import disambiguate_paths, is_in_other_directory
from phaseline.formats.names import (
    CaseNames,
    clean_text,
    get_media_stem,
    infer_case_name,
    is_media_path,
    split_media_path,
)
from phaseline.formats.options import LabelOptions
from phaseline.formats.side_tables import SideTables, read_side_tables


class NotLabelsError(PhaselineError):
    """The file is in no label format, as opposed to being an invalid label file."""


class UnresolvedTimeError(PhaselineError):
    """Times cannot be converted to seconds without a unit, rate or duration that a video could supply."""


class SourceTiming(NamedTuple):
    """A source's duration in seconds, and its frame rate if that is constant.

    `is_rate_declared` is true for images and arrays, whose rate comes from cases.csv or `--fps`.
    """

    duration: float
    rate: float | None
    is_rate_declared: bool = False


class RawSegment(NamedTuple):
    """A segment as read from a file. `location` identifies it in messages, as in `row 3`."""

    start: float
    end: float
    label: str
    location: str
    confidence: float | None = None


class ParseContext:
    """State shared by the label files that are read together: options, sources and side tables."""

    def __init__(
        self,
        options: LabelOptions,
        names: CaseNames | None = None,
        get_timing: Callable[[str], SourceTiming | None] = lambda _: None,
        source_files: Mapping[str, tuple[Path, ...]] = {},
    ) -> None:
        self.options = options
        self.names = names or CaseNames()
        self.get_timing = get_timing
        self.source_files = source_files  # `Source.paths` by case.
        self.get_side_tables = cache(read_side_tables)
        self.clock_origins: dict[str, float] = {}  # By case: the time of day that was read as 0 s.
        self.elapsed_starts: dict[str, list[float]] = {}  # By case: other sheets' first times, as HH:MM.
        self.sibling_files: dict[Path, list[ParsedLabels]] = {}  # By directory, for overlay detection.


class ParsedLabels:
    """The segments of one label file, which a reader fills with `add`.

    Attributes:
        segments: The segments by case and level.
        messages: Assumptions and warnings to show to the user.
        unresolved: An error message for each case whose times cannot be converted to seconds.
    """

    def __init__(self, path: Path, context: ParseContext) -> None:
        self.path = path
        self.options = context.options
        self.get_timing = context.get_timing
        self.find_case = context.names.find
        self.source_files = context.source_files
        self.names = context.names
        self.clock_origins, self.elapsed_starts = context.clock_origins, context.elapsed_starts
        self.segments: dict[tuple[str, str], list[RawSegment]] = {}
        self.messages: list[str] = []
        self.unresolved: dict[str, str] = {}
        self.media_paths: dict[str, str] = {}  # By case, as written in the file.
        self._context = context
        self._skipped: dict[str, list[str]] = {}

    @property
    def side_tables(self) -> SideTables:
        return self._context.get_side_tables(self.path.parent)

    def resolve_cases(self, names: Iterable[str]) -> dict[str, str]:
        """Return the case for each media path or name in `names`. The empty name denotes the file's name.

        Paths with one stem in different directories are different cases. If the file covers one case and its
        video has been renamed, the case is inferred from the file's name.

        Raises:
            PhaselineError: A name matches several sources, or two paths cannot be disambiguated.
        """
        known, file_case = self.names, infer_case_name(self.path)
        distinct_names = disambiguate_paths(names := sorted(names), lambda cause: self.make_error("", cause))
        resolved: dict[str, str | None] = {}
        for name in names:
            if name in distinct_names:
                matches = known.match_path(name, min_depth=2)
                resolved[name] = min(matches) if len(matches) == 1 else known.find(distinct_names[name])
                continue
            adjacent = known.find_adjacent(name, self.path)
            resolved[name] = adjacent or (known.find(name) if name else known.find_for_file(self.path))
            if not resolved[name] and len(matches := known.match_path(name or file_case)) > 1:
                first, second, *_ = sorted(matches)
                cause = f"{name or file_case!r} matches the videos of cases {first} and {second}"
                raise self.make_error("", f"{cause}; write the case name or the video's path")
        if list(resolved.values()) == [None] and (case := known.find_for_file(self.path)):
            (name,) = resolved
            resolved[name] = case
            if name:
                self.messages.append(f"names {name!r}, which has no source, so it is assigned to case {case}")
        for name in distinct_names:
            if not resolved[name] and (case := known.find(name)) and case not in resolved.values():
                raise self.make_error(
                    "",
                    f"{name!r} and another path share the file name of case {case}, and neither is the path "
                    "of its video; write the case name in the rows that belong to it",
                )
        for name, case in resolved.items():
            if case and (paths := self.source_files.get(case)) and is_in_other_directory(name, paths[0]):
                resolved[name], distinct_names[name] = None, "/".join(split_media_path(name))
        cases = {
            name: case or distinct_names.get(name) or get_media_stem(name) or file_case
            for name, case in resolved.items()
        }
        self.media_paths.update((case, name) for name, case in cases.items() if is_media_path(name))
        return cases

    def resolve_case(self, name: str = "") -> str:
        """Return the case for the one media path or name in a single-case file."""
        return self.resolve_cases([name])[name]

    def make_error(self, location: str, cause: str) -> PhaselineError:
        """Return an error that names the file, `location` if it is not empty, and `cause`."""
        return PhaselineError(": ".join(filter(None, (str(self.path), location, cause))))

    def make_time_error(self, cause: str, location: str = "") -> UnresolvedTimeError:
        return UnresolvedTimeError(str(self.make_error(location, cause)))

    @contextmanager
    def defer_time_errors(self, *cases: str) -> Iterator[None]:
        """Record an `UnresolvedTimeError` for `cases` instead of raising it, so that other cases load."""
        try:
            yield
        except UnresolvedTimeError as error:
            self.unresolved.update(dict.fromkeys(cases, str(error)))

    def record_skip(self, location: str, category: str) -> None:
        """Record that the item at `location` is ignored. `category` is a plural noun phrase."""
        self._skipped.setdefault(category, []).append(location)

    def format_notes(self) -> list[str]:
        skipped = [
            f"skipped {category}: {first}" + (f" and {len(rest)} more" if rest else "")
            for category, (first, *rest) in self._skipped.items()
        ]
        return [f"{self.path}: {text}" for text in (*self.messages, *skipped)]

    def add(self, case: str, level: str, segment: RawSegment) -> None:
        """Validate and store one segment. An empty `level` means the default level."""
        start, end, label, location = segment.start, segment.end, clean_text(segment.label), segment.location
        if not label:
            self.record_skip(location, "segments without a label")
        elif not 0 <= start <= end:
            cause = "starts before the recording" if start < 0 else "ends before it starts"
            raise self.make_error(location, f"{label!r} {cause} ({start:g} s to {end:g} s)")
        elif end > MAX_SECONDS:
            cause = f"{label!r} ends at {end:,.0f} s, past the limit of {MAX_SECONDS / 3600:g} hours"
            raise self.make_error(location, f"{cause}; if the times are not seconds, give --unit")
        elif end - start < TIME_TOLERANCE / 2:
            self.record_skip(location, "segments of zero duration")
        else:
            cleaned = segment if label == segment.label else segment._replace(label=label)
            self.segments.setdefault((case, level or DEFAULT_LEVEL), []).append(cleaned)
