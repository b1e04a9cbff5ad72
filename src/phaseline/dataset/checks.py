"""Validates a data directory before training.

A finding that would make a model or a score wrong is fatal. A case that is merely unusable is left out.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from phaseline.core.arguments import require_path, require_type
from phaseline.core.errors import PhaselineError
from phaseline.core.procedure import ProcedureLike
from phaseline.core.progress import format_duration, log_message, track_progress
from phaseline.dataset.cases import Case, Dataset, Finding, format_names
from phaseline.dataset.duplicates import find_duplicates
from phaseline.dataset.loading import scan_dataset
from phaseline.dataset.nesting import describe_missing_source, index_cases_by_part
from phaseline.dataset.spellings import find_similar_spellings
from phaseline.dataset.splits import TEST, TRAIN, describe_separated_patients, get_patient, get_split
from phaseline.formats import LabelOptions

_MAX_OVERRUN = 2.0  # Seconds that labels may exceed their source, plus one sample period.
_MAX_MARGIN_SECONDS, _MAX_MARGIN_FRACTION = 30.0, 0.15  # Of an unlabelled start or end, without a warning.
_MAX_WARNINGS = 20


def _check_pairing(dataset: Dataset) -> Iterator[Finding]:
    cases_by_part = index_cases_by_part(case.source for case in dataset.cases if case.source)
    unlabelled = [
        c.source.path.name if len(c.source.paths) == 1 else f"case {c.name}"
        for c in dataset.cases
        if c.source and not c.labels and c.name not in dataset.files
    ]
    if unlabelled:
        yield Finding(f"{dataset.directory}: there are no labels for {format_names(unlabelled)}")
    for case in dataset.cases:
        if case.labels and not case.source:
            message = describe_missing_source(dataset.get_label_path(case), case.name, cases_by_part)
            yield Finding(f"{message}; the case is left out", case=case.name)
        elif case.source and case.labels and (error_message := dataset.probes[case.source].error_message):
            yield Finding(f"{error_message}; the case is left out", case=case.name)


def _check_durations(dataset: Dataset, cases: list[Case]) -> Iterator[Finding]:
    for case in cases:
        assert case.source and case.labels
        probe = dataset.probes[case.source]
        assert probe.extent
        duration, file = probe.extent.duration, dataset.get_label_path(case)
        labels_end = max(segments[-1].end for segments in case.labels.values() if segments)
        rows = [segment for segments in case.labels.get_segments_by_level().values() for segment in segments]
        margins = {"first": min(s.start for s in rows), "last": duration - max(s.end for s in rows)}
        if labels_end > duration + _MAX_OVERRUN + probe.period:
            hint = ", that they are not times of day" if margins["first"] >= duration else ""
            yield Finding(
                f"{file}: the labels of case {case.name} run to "
                f"{format_duration(labels_end)}, past the end of "
                f"{case.source.path.name} at {format_duration(duration)}; "
                f"check their unit and rate{hint}, and that no part is absent",
                fatal=True,
                case=case.name,
            )
            continue
        for position, seconds in margins.items():
            if seconds > max(min(_MAX_MARGIN_SECONDS, duration / 3), _MAX_MARGIN_FRACTION * duration):
                yield Finding(
                    f"{file}: the {position} {format_duration(seconds)} of case {case.name} is unlabelled "
                    f"(of {format_duration(duration)})"
                )


def _check_source_kinds(dataset: Dataset, cases: list[Case]) -> Iterator[Finding]:
    """One model takes either recordings, or tables with identical columns."""
    sources = [case.source for case in cases if case.source]
    columns_by_source = {
        source: (columns := dataset.probes[source].columns) and tuple(sorted(columns)) for source in sources
    }
    common_columns = Counter(columns_by_source.values()).most_common(1)[0][0]
    example = next(source for source in sources if columns_by_source[source] == common_columns)
    for source in (source for source in sources if columns_by_source[source] != common_columns):
        cause = (
            "has other columns than"
            if columns_by_source[source] and common_columns
            else "cannot train one model together with"
        )
        yield Finding(f"{source.path}: {cause} {example.path.name}", fatal=True)


def _check_labels(dataset: Dataset, cases: list[Case], splits: dict[str, str]) -> Iterator[Finding]:
    cases_by_level: dict[str, dict[str, set[str]]] = {}  # Case names by level and label.
    for case in cases:
        for level, segments in (case.labels or {}).items():
            for segment in segments:
                cases_by_level.setdefault(level, {}).setdefault(segment.label, set()).add(case.name)
    for level, labels in cases_by_level.items():
        for rare, common in find_similar_spellings(labels):
            location = format_names(sorted(labels[rare]), 2)
            yield Finding(
                f"{level} {rare!r} ({location}) is spelled nearly like {common!r}, yet is another label"
            )
        for label, case_names in labels.items():
            label_splits = {splits[name] for name in case_names}
            if len(case_names) == 1 < len(cases):
                location = f" ({splits[min(case_names)]} split)" if len(set(splits.values())) > 1 else ""
                yield Finding(f"{level} {label!r} is found in only one case, {min(case_names)}{location}")
            elif len(label_splits) == 1 < len(set(splits.values())):
                yield Finding(f"{level} {label!r} is found only in the {min(label_splits)} split")
        labelled_cases = set().union(*labels.values())
        unlabelled_cases = [case.name for case in cases if case.name not in labelled_cases]
        if len(labels) > 1 and unlabelled_cases:
            yield Finding(f"there is no {level} label in {format_names(unlabelled_cases)}")
    for case in cases if dataset.procedure else ():
        try:
            assert dataset.procedure and case.labels
            dataset.procedure.require_labels(case.labels)
        except PhaselineError as error:
            yield Finding(f"{dataset.get_label_path(case)}: {error}", fatal=True)


def _check_duplicates(dataset: Dataset, cases: list[Case]) -> Iterator[Finding]:
    cases_by_name = {case.name: case for case in cases}
    sources = [case.source for case in dataset.cases if case.source]
    for first, *others in find_duplicates(sources, dataset.probes):
        labelled = [cases_by_name[source.case] for source in (first, *others) if source.case in cases_by_name]
        is_leak = len({get_patient(case) or (case.name,) for case in labelled}) > 1
        advice = "; remove the copy, or give both one patient in cases.csv" if is_leak else ""
        copies = format_names([source.path.name for source in others])
        yield Finding(f"{first.path}: is the same recording as {copies}{advice}", fatal=is_leak)


def _check_splits(cases: list[Case], splits: dict[str, str]) -> Iterator[Finding]:
    """Also fills in `splits`. A patient in two splits is a warning here; `train` and `compare` handle it."""
    errors = []
    for case in cases:
        try:
            splits[case.name] = get_split(case)
        except PhaselineError as error:
            splits[case.name] = TRAIN
            errors.append(Finding(str(error), fatal=True))
    yield from errors
    if not errors:
        for column in ("split", "fold"):
            yield from map(Finding, describe_separated_patients(cases, column))
        blank = [case.name for case in cases if case.info and not case.info.get("split")]
        if TEST in splits.values() and blank:
            yield Finding(f"cases.csv: gives no split for {format_names(blank)}, which counts as train")


def check_dataset(dataset: Dataset) -> list[Finding]:
    """Return all findings, fatal ones first. This opens each source."""
    sources = [case.source for case in dataset.cases if case.source]
    with track_progress("Checking sources", len(sources)) as advance:
        readable = set()
        for source in sources:
            readable |= {source.case} if dataset.probes[source].extent else set()
            advance(1)
    labelled = [case for case in dataset.cases if case.labels and any(case.labels.values())]
    usable = [case for case in labelled if case.name in readable]
    splits: dict[str, str] = {}
    findings = [*dataset.findings, *_check_pairing(dataset), *_check_splits(labelled, splits)]
    findings += _check_labels(dataset, labelled, splits)
    if usable:
        for check_cases in (_check_source_kinds, _check_durations, _check_duplicates):
            findings += check_cases(dataset, usable)
    elif not any(finding.fatal for finding in findings):
        causes = [
            finding.message.removesuffix("; the case is left out") for finding in findings if finding.case
        ]
        message = f"{causes[0]}; no" if causes else f"{dataset.directory}: no"
        findings.append(Finding(f"{message} case has both labels and a readable source", fatal=True))
    return sorted(findings, key=lambda finding: (not finding.fatal, not finding.case))


class CheckResult(NamedTuple):
    """The result of `check`.

    Attributes:
        cases: The data directory's cases, in natural order.
        findings: The errors and warnings, fatal ones first.
    """

    cases: list[Case]
    findings: list[Finding]

    @property
    def errors(self) -> list[str]:
        """The messages of the fatal findings, which stop `train`."""
        return [finding.message for finding in self.findings if finding.fatal]

    @property
    def left_out(self) -> list[str]:
        """The names of the cases that cannot be used."""
        return [finding.case for finding in self.findings if finding.case]


def check(
    data: str | PathLike[str], *, procedure: ProcedureLike = None, options: LabelOptions = LabelOptions()
) -> CheckResult:
    """Validate a data directory before training.

    Args:
        data: The directory of recordings or tables, label files and an optional cases.csv.
        procedure: A procedure, its name or its file. By default the directory's procedure.toml, if any.
        options: How to read label files that state no unit, rate or column roles.

    Returns:
        The cases and the findings. Errors in labels and sources are returned, not raised.

    Raises:
        PhaselineError: An argument is invalid, `data` is not a directory, two sources have the same case
            name, or cases.csv or the procedure cannot be read.
    """
    require_path("data", data)
    require_type("options", options, LabelOptions, "a LabelOptions")
    dataset = scan_dataset(Path(data), options, procedure=procedure)
    return CheckResult(dataset.cases, check_dataset(dataset))


def require_valid_dataset(dataset: Dataset) -> list[str]:
    """Raise `PhaselineError` for a fatal finding, print the others, and return the cases left out.

    Those stay in `dataset.cases` without their source, so that no split selects them.
    """
    result = CheckResult(dataset.cases, findings := check_dataset(dataset))
    if errors := result.errors:
        raise PhaselineError(
            errors[0] + (f" (and {len(errors) - 1} more: see `phaseline check`)" if errors[1:] else "")
        )
    excluded = result.left_out
    warning_count = len(excluded) + _MAX_WARNINGS
    for finding in findings[:warning_count]:
        log_message(f"warning: {finding.message}")
    if findings[warning_count:]:
        log_message(f"warning: {len(findings) - warning_count} more; `phaseline check` lists them")
    names = set(excluded)
    dataset.cases[:] = [replace(case, source=None) if case.name in names else case for case in dataset.cases]
    return excluded
