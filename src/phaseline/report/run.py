"""Writes the report of some timelines: a page for the cohort, one for each case, and CSV files."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from phaseline.core.arguments import require_path, require_type
from phaseline.core.errors import PhaselineError
from phaseline.core.procedure import ProcedureLike, resolve_procedure
from phaseline.core.progress import log_message, track_progress
from phaseline.core.timeline import Timeline
from phaseline.dataset.case_cells import parse_excerpt
from phaseline.dataset.case_sheet import CaseRow, find_case_sheet, read_case_sheet
from phaseline.dataset.cases import format_names, resolve_names
from phaseline.dataset.predictions import find_predictions
from phaseline.dataset.versions import read_versions
from phaseline.formats import LabelOptions
from phaseline.formats.file_names import make_file_stems
from phaseline.formats.names import CaseNames, fold_name
from phaseline.rendering.procedures import select_display_procedure
from phaseline.report.cohort.analysis import Cohort
from phaseline.report.cohort.csv_tables import build_csv_tables
from phaseline.report.cohort.groups import ORIGIN_COLUMN
from phaseline.report.cohort.metadata import select_metadata
from phaseline.report.cohort.operations import build_operation
from phaseline.report.cohort.pages import render_case_page, render_cohort_page
from phaseline.report.cohort.pseudonymization import NameReplacer
from phaseline.report.inputs import ReportReader, split_inputs
from phaseline.storage.outputs import require_replaceable
from phaseline.storage.pseudonyms import Pseudonymizer
from phaseline.storage.transaction import replace_outputs
from phaseline.storage.urls import PathOrUrl

_OUTPUT_PATTERNS = ("cases/*.html", "tables/*.csv")


class Report(NamedTuple):
    """The result of `write_report`.

    Attributes:
        page: The cohort's index page.
        cases: Each case's page, by case name.
        tables: The CSV files.
        cohort: The statistics that the pages and tables show.
    """

    page: Path
    cases: dict[str, Path]
    tables: list[Path]
    cohort: Cohort


def _read_prediction_metadata(paths: Sequence[Path]) -> dict[str, dict[str, Any]]:
    """Return the JSON metadata that `predict` wrote beside each timeline, by case-folded name."""
    files = [
        file for p in paths for file in (sorted(p.glob("*.json")) if p.is_dir() else [p.with_suffix(".json")])
    ]
    return {fold_name(record.case): record.details for record in find_predictions(files).values()}


def _select_case_sheet(paths: Iterable[Path]) -> Path | None:
    """Return the first case sheet that is one of `paths` or lies in one of them."""
    sheets = (find_case_sheet(path.iterdir()) if path.is_dir() else path for path in paths)
    return next(filter(None, sheets), None)


def _read_case_rows(sheet: Path | None, cases: Sequence[str]) -> dict[str, CaseRow]:
    names, info = CaseNames(cases), dict[str, CaseRow]()
    for sheet_name, row in read_case_sheet(sheet).items() if sheet else ():
        if (case := names.find(sheet_name)) and info.setdefault(case, row) is not row:
            raise PhaselineError(f"{sheet}: has two rows for case {case}")
    return info


def _resolve_columns(
    requested: Iterable[str] | str, info: Mapping[str, CaseRow], sheet: Path | None
) -> list[str]:
    if sheet is None or not info:
        cause = (
            f"{sheet} has a row for none of these cases"
            if sheet
            else "there is no cases.csv; give it, or its directory, with --data"
        )
        for text in [requested] if isinstance(requested, str) else requested:
            raise PhaselineError(f"--by {text}: {cause}")
        return []
    return resolve_names("column", requested, {name: None for row in info.values() for name in row}, sheet)


def _require_no_user_files(output_directory: Path) -> None:
    """Refuse an edited or copied page or table, which would keep real names beside the pseudonyms."""
    for path in (path for pattern in _OUTPUT_PATTERNS for path in output_directory.glob(pattern)):
        try:
            require_replaceable(path)
        except PhaselineError:
            raise PhaselineError(
                f"{path}: was edited or added, so it cannot be replaced and may hold real names; "
                "move it, or choose another --out for --pseudonymize"
            ) from None


def _write_files(
    cohort: Cohort, output_directory: Path, title: str, notices: Sequence[str], pseudonymize: bool
) -> Report:
    stems = make_file_stems(case.name for case in cohort.operations)
    pages, tables = {case: f"cases/{stem}.html" for case, stem in stems.items()}, build_csv_tables(cohort)
    links = {case: quote(name) for case, name in pages.items()}
    precondition = partial(_require_no_user_files, output_directory) if pseudonymize else None
    with replace_outputs(output_directory, _OUTPUT_PATTERNS, precondition) as transaction:
        # The index is written first, as it stops the tables from being read as a data directory's labels.
        transaction.write("index.html", render_cohort_page(cohort, title, links, notices, [*tables]))
        for name, text in tables.items():
            transaction.write(f"tables/{name}", text)
        with track_progress("Writing pages", len(pages)) as advance:
            for case in cohort.operations:
                transaction.write(pages[case.name], render_case_page(cohort, case))
                advance(1)
    paths = {case: output_directory / name for case, name in pages.items()}
    return Report(
        output_directory / "index.html",
        paths,
        [output_directory / "tables" / name for name in tables],
        cohort,
    )


def write_report(
    timelines: PathOrUrl | Timeline | Mapping[Any, Any] | Iterable[Any],
    out: PathOrUrl,
    *,
    data: PathOrUrl | None = None,
    by: Iterable[str] | str = (),
    procedure: ProcedureLike = None,
    title: str = "Cohort report",
    options: LabelOptions = LabelOptions(),
    pseudonymize: bool = False,
) -> Report:
    """Write a page for the cohort, a page for each case, and CSV tables, replacing an earlier report.

    Args:
        timelines: A label file, a data directory, a directory of predictions, a `Timeline`, a DataFrame in
            any label sheet layout, a mapping from case name to either, or a list of these. A case that is
            given more than once gets agreement statistics.
        out: The output directory.
        data: A data directory with cases.csv, procedure.toml and corrections, or a cases.csv alone.
        by: Columns of cases.csv to publish and compare by. By default, those that are known to be safe.
        procedure: A procedure, its name or its file. By default the data's or the model's, or inferred.
        title: The title of the cohort's page.
        options: How to read label files.
        pseudonymize: Replace the names of cases, surgeons and annotation sources with stable pseudonyms.

    Returns:
        The paths written. `cases` is keyed by the cases' real names, also with `pseudonymize`.

    Raises:
        PhaselineError: An input is invalid, or `out` holds a user's file that would be replaced.
        OSError: Writing failed. An earlier report in `out` stays whole.
    """
    require_path("out", out)
    require_path("data", data, type(None))
    require_type("title", title, str, "text")
    require_type("by", by, Iterable, "a column name or a list of them")
    require_type("options", options, LabelOptions, "a LabelOptions")
    paths, in_memory = split_inputs(timelines)
    out, data_paths = Path(out), [Path(data)] if data else []
    for path in (path for path in (*paths, *data_paths) if not path.exists()):
        raise PhaselineError(f"{path}: no such file or directory")
    directories = list(
        dict.fromkeys(path if path.is_dir() else path.parent for path in (*data_paths, *paths))
    )
    if out.resolve() in (path.resolve() for path in (*paths, *data_paths)):
        raise PhaselineError(f"{out}: is being read, and the report's tables would be read as labels there")
    declared = resolve_procedure(procedure, *directories)
    reader = ReportReader(in_memory, options, declared)
    if not (versions := read_versions([*paths, *reader.annotations], directories, reader)):
        raise PhaselineError("timelines: holds no timeline")
    predictions = _read_prediction_metadata(paths)
    for case, timeline in (pair for cases in reader.annotations.values() for pair in cases.items()):
        if timeline.in_training is not None:
            predictions.setdefault(fold_name(case), {"in_training": timeline.in_training})
    all_timelines = [
        version.timeline for annotations in versions.values() for version in annotations.values()
    ]
    procedure = select_display_procedure(all_timelines, declared, predictions.values())

    sheet = _select_case_sheet([*data_paths, *directories])
    info = _read_case_rows(sheet, [*versions])
    requested_columns = _resolve_columns(by, info, sheet)
    metadata = select_metadata(info, requested_columns)
    if unlisted := [case for case in versions if sheet and case not in info]:
        log_message(f"{sheet} has no row for {format_names(unlisted)}.")
    excerpts = {}
    for case, annotations in versions.items():
        details, is_excerpt = predictions.get(fold_name(case), {}), parse_excerpt(info.get(case, {}))
        excerpts[case] = details.get("excerpt") if is_excerpt is None else is_excerpt
        for timeline, origin in annotations.values():
            timeline.in_training = details.get("in_training") if origin == "predicted" else None

    names = {case: case for case in versions}
    if pseudonymize:
        replacer = NameReplacer(pseudonymizer := Pseudonymizer(out), [*versions], info)
        names, title = replacer.cases, replacer.replace_text(title)
        versions, metadata = replacer.replace_versions(versions), replacer.replace_metadata(metadata)
        procedure = procedure.model_copy(update={"name": replacer.replace_text(procedure.name)})
        log_message(
            f"The names behind the pseudonyms are in {pseudonymizer.table_path}; keep that file private."
        )
    if unlisted:
        unlisted = sorted(names[case] for case in unlisted)
        metadata.notices.append(f"The case sheet has no row for {format_names(unlisted)}.")
    excerpts = {names[case]: is_excerpt for case, is_excerpt in excerpts.items()}
    operations = [
        build_operation(annotations, procedure, excerpts[case]) for case, annotations in versions.items()
    ]
    origins: dict[str, str] = {case.name: case.origin for case in operations}
    if not requested_columns and 1 < len({*origins.values()}) <= len(origins) / 2:
        metadata.columns[ORIGIN_COLUMN] = origins
    report = _write_files(Cohort(operations, procedure, metadata), out, title, metadata.notices, pseudonymize)
    return report._replace(cases={case: report.cases[name] for case, name in names.items()})
