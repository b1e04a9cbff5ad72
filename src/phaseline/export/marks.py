"""Collects every mark of time that must not be shown, from all label files, reviews, drafts and predictions.

Marks are taken from each file as parsed, before reviews supersede labels and before files are merged, so no
file can cancel the marks of another.
"""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from phaseline.core.errors import PhaselineError
from phaseline.core.spans import TIME_TOLERANCE, Span, merge_spans
from phaseline.core.timeline import STATUS, UNRECOGNISED
from phaseline.dataset import TimelineVersion
from phaseline.dataset.cases import resolve_names
from phaseline.dataset.listing import Listing, create_case_names
from phaseline.dataset.nesting import index_cases_by_part
from phaseline.export.annotations import Annotation, read_annotations
from phaseline.formats import LabelOptions
from phaseline.formats.names import CaseNames, fold_name, get_media_stem
from phaseline.formats.out_of_body import is_out_of_body_label, means_inside

_REASONS = {
    "labelled": "labelled out-of-body",
    "reviewed": "out-of-body in a review",
    "draft": "out-of-body in a review draft",
    "predicted": "predicted out-of-body",
}


class MarkedSpan(NamedTuple):
    """`reason` names no case or file. `example_file` is set where a person marked the span out-of-body."""

    start: float
    end: float
    reason: str
    example_file: Path | None = None


def _compute_loose_key(name: str) -> Hashable:
    """Return a key that ignores letter case, signs and leading zeros: `op_01` is `op1`, `1.1` is not `11`."""
    parts = re.findall(r"\d+|[^\W\d_]+", fold_name(name))
    numbers = tuple(part.lstrip("0") for part in parts if part.isdigit())
    return "".join(part for part in parts if not part.isdigit()) or (not numbers and name), numbers


def _extract_numbers(name: str) -> tuple[str, ...]:
    return tuple(number.lstrip("0") for number in re.findall(r"\d+", name))


def _find_marked_spans(
    annotation: Annotation, blank_keys: Collection[Hashable], out_of_body: bool
) -> list[MarkedSpan]:
    spans, gaps = [], []
    example_file = None if annotation.origin == "predicted" else annotation.path
    for level, marks in annotation.levels.items():
        for mark in marks:
            if fold_name(level) == STATUS:
                gaps.append((mark.start, mark.end))
                if out_of_body and fold_name(mark.label) == UNRECOGNISED:
                    spans.append(MarkedSpan(mark.start, mark.end, "unrecognised by the model"))
            elif out_of_body and (
                is_out_of_body_label(level, mark.label)
                or (annotation.is_all_outside and not means_inside(mark.label))
            ):
                spans.append(MarkedSpan(mark.start, mark.end, _REASONS[annotation.origin], example_file))
            elif blank_keys and _compute_loose_key(mark.label) in blank_keys:
                spans.append(MarkedSpan(mark.start, mark.end, "named by --blank"))
    # A status cuts every label short, so a gap that touches a marked span may be the rest of it.
    edges = sorted(edge for span in spans for edge in span[:2])
    unrecognised: set[Span] = {span[:2] for span in spans}
    return spans + [
        MarkedSpan(start, end, "unlabelled or missing next to blanked time")
        for start, end in merge_spans(gaps)
        if (start, end) not in unrecognised
        and bisect(edges, start - TIME_TOLERANCE) < bisect(edges, end + TIME_TOLERANCE)
    ]


class _CaseResolver:
    """Finds the recordings that a case name in a label file refers to."""

    def __init__(
        self, listing: Listing, annotations: Sequence[Annotation], exported: Collection[str]
    ) -> None:
        cases = [source.case for source in listing.sources]
        self._names, self._listed_names = create_case_names(listing.sources), CaseNames(listing.rows)
        self._by_loose_key: dict[Hashable, list[str]] = defaultdict(list)
        for case in cases:
            self._by_loose_key[_compute_loose_key(case)].append(case)
        self._part_names = index_cases_by_part(
            source for source in listing.sources if source.case in exported
        )
        self._labelled_names = {
            fold_name(annotation.case)
            for annotation in annotations
            if annotation.origin != "predicted" and not annotation.is_all_outside
            if annotation.error
            or any(
                not is_out_of_body_label(level, m.label)
                for level, ms in annotation.levels.items()
                for m in ms
            )
        }
        self._unlabelled_numbers = {
            _extract_numbers(case) for case in exported if fold_name(case) not in self._labelled_names
        }

    def find_cases(self, name: str) -> list[str]:
        """Return the case of that name or else, since blanking too much is safe, all near misses."""
        case = self._names.find(name)
        return [case] if case else self._by_loose_key.get(_compute_loose_key(name), [])

    def is_other_case(self, name: str) -> bool:
        """Return whether `name`, which has no recording, is evidently no alias of an exported case."""
        if fold_name(get_media_stem(name)) in self._part_names:
            return False
        return bool(self._listed_names.find(name)) or (
            fold_name(name) in self._labelled_names and _extract_numbers(name) not in self._unlabelled_numbers
        )


def collect_marks(
    data_directory: Path,
    listing: Listing,
    timelines_path: Path,
    exported: Mapping[str, TimelineVersion],
    options: LabelOptions,
    blank_labels: Iterable[str] | str,
    out_of_body: bool,
) -> dict[str, list[MarkedSpan]]:
    """Return the spans to blank, by the case of each recording in `data_directory`.

    Args:
        data_directory: The directory of recordings.
        listing: Its contents.
        timelines_path: The file or directory that the exported timelines were read from.
        exported: The timelines to be exported, by the case of their recording.
        options: How to read label files.
        blank_labels: Labels to blank, as the user typed them.
        out_of_body: Whether to collect out-of-body and unrecognised time.

    Raises:
        PhaselineError: A file that may hold a mark cannot be read, or a mark matches no recording.
    """
    advice = "so it is unknown what to blank; correct or remove the file, or pass --keep-out-of-body"
    try:
        annotations = list(read_annotations(data_directory, listing, timelines_path, options))
    except PhaselineError as error:
        raise PhaselineError(f"{error}; that file may mark time to be blanked, {advice}") from None
    resolver = _CaseResolver(listing, annotations, exported)
    # The exported timelines were assembled with their own directory's aliases and procedure.
    annotations += [
        Annotation(timelines_path, origin, case, timeline.get_segments_by_level())
        for case, (timeline, origin) in exported.items()
    ]
    labels = {
        m.label: None for annotation in annotations for marks in annotation.levels.values() for m in marks
    }
    blank_keys = set(map(_compute_loose_key, resolve_names("label", blank_labels, labels, timelines_path)))
    marks: dict[str, list[MarkedSpan]] = defaultdict(list)
    for annotation in annotations:
        spans, cases = (
            _find_marked_spans(annotation, blank_keys, out_of_body),
            resolver.find_cases(annotation.case),
        )
        if annotation.error and any(case in exported for case in cases):
            raise PhaselineError(f"{annotation.error}; that file may mark time to be blanked, {advice}")
        is_assigned = cases or annotation.origin == "predicted" or resolver.is_other_case(annotation.case)
        if (spans or annotation.error) and not is_assigned:
            raise PhaselineError(
                f"{annotation.path}: marks time in case {annotation.case!r}, which matches no recording in "
                f"{data_directory}; correct the name, or list it in cases.csv if it is another case"
            )
        for case in cases:
            marks[case] += spans
    return marks
