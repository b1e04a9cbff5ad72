"""Loads a data directory: sources, labels and cases.csv, paired by case."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from phaseline.core.errors import PhaselineError
from phaseline.core.procedure import ProcedureLike, resolve_procedure
from phaseline.dataset.case_cells import parse_excerpt
from phaseline.dataset.cases import Case, Dataset, Finding, ProbeCache, format_names
from phaseline.dataset.correction_identity import find_correction_mismatch
from phaseline.dataset.corrections import check_drafts
from phaseline.dataset.labels import read_listed_labels
from phaseline.dataset.listing import Listing, create_case_names, list_directory, require_distinct_names
from phaseline.dataset.nesting import describe_missing_source, describe_nested_videos, index_cases_by_part
from phaseline.dataset.patients import find_patient_ambiguity
from phaseline.dataset.predictions import find_predictions
from phaseline.formats import LabelOptions
from phaseline.storage.outputs import require_replaceable
from phaseline.video import natural_key


def _match_case_rows(
    listing: Listing, case_names: list[str], labelled_cases: Iterable[str], findings: list[Finding]
) -> dict[str, dict[str, str]]:
    """Return each case's row of cases.csv, and append the sheet's errors and warnings to `findings`."""
    lookup = create_case_names(listing.sources, case_names)
    rows: dict[str, dict[str, str]] = {}
    unmatched_names = []
    for row_name, row in listing.rows.items():
        if (case := lookup.find(row_name)) is None:
            unmatched_names.append(row_name)
        elif rows.setdefault(case, row) is not row:
            findings.append(Finding(f"{listing.case_sheet}: has two rows for case {case}", fatal=True))
    if ambiguity := find_patient_ambiguity(list(rows.values())):
        findings.append(Finding(f"{listing.case_sheet}: {ambiguity}", fatal=True))
    for row in rows.values():
        try:
            parse_excerpt(row)
        except PhaselineError as error:
            findings.append(Finding(str(error)))
    unlisted = [case for case in labelled_cases if case not in rows] if listing.case_sheet else []
    defines_splits = any(row.get("split") or row.get("patient") for row in listing.rows.values())
    if unlisted:
        # Fatal with splits or patients: a test case under a misspelt name would be trained on.
        hint = (
            f", but one for {format_names(unmatched_names)}, which is no case here" if unmatched_names else ""
        )
        message = f"{listing.case_sheet}: has no row for {format_names(unlisted)}{hint}"
        findings.append(Finding(message, fatal=defines_splits and bool(unmatched_names)))
    elif unmatched_names:
        message = (
            f"{listing.case_sheet}: lists {format_names(unmatched_names)}, with neither a source nor labels"
        )
        findings.append(Finding(message))
    return rows


def _exclude_unedited_predictions(listing: Listing) -> list[Finding]:
    """Remove unedited outputs of `predict` from the label files, so that no model is trained on them."""
    unedited = []
    for path in find_predictions(listing.label_files):
        with suppress(PhaselineError, ValueError):
            require_replaceable(table := path.with_suffix(".csv"))
            listing.label_files.remove(table)
            listing.label_files.remove(path)
            unedited.append(str(table))
    advice = "predicted and never corrected, so not taken as labels; correct or review it to accept it"
    return [Finding(f"{format_names(unedited)}: {advice}")] if unedited else []


def scan_dataset(
    directory: Path,
    options: LabelOptions = LabelOptions(),
    corrected: bool = True,
    procedure: ProcedureLike = None,
) -> Dataset:
    """Load as much of a data directory as is readable, and record errors as findings.

    Without `corrected`, reviews are ignored and each case has its original labels or prediction. `procedure`
    overrides the directory's procedure.toml.
    """
    directory = Path(directory)
    if not directory.is_dir():
        raise PhaselineError(
            f"{directory}: {'is a file, not a data directory' if directory.exists() else 'no such directory'}"
        )
    listing, probes = list_directory(directory, options.fps), ProbeCache()
    require_distinct_names(listing.sources)
    sources = {source.case: source for source in listing.sources}
    prediction_findings = _exclude_unedited_predictions(listing) if corrected else []
    declared_procedure = resolve_procedure(procedure, directory)
    labels = read_listed_labels(directory, listing, options, probes, declared_procedure, corrected)
    errors, findings = list(labels.errors), [Finding(message) for message in labels.notes]
    for case, message in listing.ambiguous_cases.items():
        if case not in labels.files:  # Labels under the subdirectory's name show that it is one case.
            findings.append(Finding(f"{message}; the videos are left out", case=case))
            del sources[case]
    cases_by_part = index_cases_by_part(listing.sources)
    for case, message in labels.unresolved.items():
        error_message = (
            probes[sources[case]].error_message
            if case in sources
            else describe_missing_source(labels.files[case], case, cases_by_part)
        )
        if error_message:
            findings.append(Finding(f"{error_message}; the case is left out", case=case))
        else:
            errors.append(message)
    findings[:0] = [Finding(message, fatal=True) for message in filter(None, (*errors, labels.empty_reason))]
    mismatches = (find_correction_mismatch(directory, source) for source in sources.values() if corrected)
    findings += [Finding(message, fatal=True) for message in mismatches if message]
    findings += prediction_findings + (check_drafts(directory) if corrected else [])
    if nesting_warning := describe_nested_videos(directory, listing.unused, listing.sources):
        findings.append(Finding(f"{directory}: {nesting_warning}"))
    case_names = sorted({*sources, *labels.files, *labels.timelines}, key=natural_key)
    labelled_cases = [case for case in case_names if case in sources and case in labels.files]
    rows = _match_case_rows(listing, case_names, labelled_cases, findings)
    cases = [
        Case(name, sources.get(name), labels.timelines.get(name), rows.get(name, {})) for name in case_names
    ]
    findings = list(dict.fromkeys(findings))
    return Dataset(directory, cases, declared_procedure, findings, labels.files, probes)


def load_dataset(
    directory: Path, options: LabelOptions = LabelOptions(), procedure: ProcedureLike = None
) -> Dataset:
    """Load a data directory's cases in natural order. Raises `PhaselineError` for a fatal finding."""
    dataset = scan_dataset(directory, options, procedure=procedure)
    for finding in dataset.findings:
        if finding.fatal:
            raise PhaselineError(finding.message)
    return dataset
