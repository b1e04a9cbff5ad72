"""Exports clips, chapters and subtitles of many cases. One failed case does not stop the others."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple, get_args

from phaseline.core.arguments import require_path, require_type
from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.procedure import Level, infer_procedure
from phaseline.core.progress import log_message
from phaseline.core.source import Source
from phaseline.core.spans import Span, merge_spans
from phaseline.core.timeline import Timeline
from phaseline.dataset import attach_origins
from phaseline.dataset.cases import format_names, resolve_names
from phaseline.dataset.labels import LabelReader
from phaseline.dataset.listing import Listing, create_case_names, list_directory, require_distinct_names
from phaseline.dataset.versions import apply_reviews
from phaseline.export.blanking import DetectorError
from phaseline.export.job import UNBLANKED_CAUSE, ExportJob, ExportSettings
from phaseline.export.marks import MarkedSpan, collect_marks
from phaseline.export.masks import MaskArgument, parse_masks
from phaseline.export.records import ExportIndex, remove_orphan_records
from phaseline.export.videos import ExportedFile
from phaseline.formats import LabelOptions
from phaseline.formats.file_names import make_file_stems
from phaseline.formats.names import CaseNames, fold_name
from phaseline.formats.out_of_body import is_out_of_body_label
from phaseline.storage.outputs import require_replaceable
from phaseline.storage.pseudonyms import Pseudonymizer
from phaseline.video.writing.muxing import ContainerFormat


class ExportResult(NamedTuple):
    """The result of `write_exports`.

    Attributes:
        files: The videos and subtitles that were written.
        failures: The cause, by case.
        exposing_files: Earlier files in the output directory that show what is now hidden, with the cause.
    """

    files: list[ExportedFile]
    failures: dict[str, str]
    exposing_files: dict[Path, str]


def _list_names(argument: str, value: Iterable[str] | str) -> list[str]:
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    for name in names:
        require_type(argument, name, str, "a name or a list of names")
    return names


def _is_out_of_body_level(level: Level) -> bool:
    """Such a level has the fewest labels, but is no source of chapters."""
    return len(level.labels) <= 2 and any(is_out_of_body_label(level.name, label) for label in level.labels)


def _find_clip_levels(
    timelines: Iterable[Timeline], clips: Sequence[str], level: str | None, path: Path
) -> tuple[dict[str, str], list[str]]:
    """Return the level of each label in `clips`, and all labels."""
    levels_by_label: dict[str, dict[str, None]] = {}
    for timeline in timelines:
        for name in (name for name in timeline if level in (None, name)):
            for label in timeline.durations(name):
                levels_by_label.setdefault(label, {})[name] = None
    clip_levels = {}
    for label in resolve_names("label", clips, levels_by_label, path):
        if len(levels := list(levels_by_label[label])) > 1:
            raise PhaselineError(
                f"{path}: {label!r} is a label of {format_names(levels)}; choose with --level"
            )
        clip_levels[label] = levels[0]
    return clip_levels, list(levels_by_label)


def _list_recordings(settings: ExportSettings, options: LabelOptions) -> Listing:
    """List the data directory. Subtitles need it only for the identity and the surgeons of their cases."""
    directory = settings.data_directory
    if not (settings.clip_levels or settings.chapter_level):
        with suppress(PhaselineError, OSError):
            return list_directory(directory, options.fps)
        return Listing()
    if not directory.is_dir():
        raise PhaselineError(f"{directory}: no such directory")
    listing = list_directory(directory, options.fps)
    require_distinct_names(listing.sources)
    if settings.output_directory.resolve() in {source.path.parent.resolve() for source in listing.sources}:
        raise PhaselineError(
            f"{settings.output_directory}: holds the recordings, and exports would pass for cases; "
            "choose another"
        )
    return listing


def _pseudonymize_jobs(jobs: Sequence[ExportJob], listing: Listing, output_directory: Path) -> None:
    pseudonymizer, row_names = Pseudonymizer(output_directory), CaseNames(listing.rows)
    pseudonyms = pseudonymizer.assign_pseudonyms("case", [job.timeline.case for job in jobs])
    for job in jobs:
        row_name = row_names.find(job.timeline.case) or (job.source and row_names.find(job.source.case))
        job.pseudonymize(pseudonymizer, pseudonyms[job.timeline.case], listing.rows.get(row_name or "", {}))
    log_message(f"Pseudonyms are mapped back in {pseudonymizer.table_path}; do not share that file.")


def _select_examples(
    sources: Mapping[str, Source], marks: Mapping[str, Sequence[MarkedSpan]]
) -> list[tuple[Source, Sequence[Span]]]:
    spans = {case: merge_spans(mark[:2] for mark in marks[case] if mark.example_file) for case in marks}
    return [(sources[case], spans[case]) for case in spans if spans[case]]


@contextmanager
def _record_failure(failures: dict[str, str], job: ExportJob) -> Iterator[None]:
    try:
        yield
    except DetectorError:
        raise
    except (PhaselineError, OSError) as error:
        failures[job.timeline.case] = describe_error(error)
        log_message(f"error: {describe_error(error)}", always=True)


def _require_writable_paths(jobs: Iterable[ExportJob]) -> None:
    names: set[str] = set()
    for path in (path for job in jobs for path in job.list_paths()):
        require_replaceable(path)
        if fold_name(path.name) in names:
            raise PhaselineError(
                f"{path}: two exports would get this name; write them to different directories"
            )
        names.add(fold_name(path.name))


def _find_exposing_files(jobs: Sequence[ExportJob], settings: ExportSettings) -> dict[Path, str]:
    index = ExportIndex(settings.output_directory)
    # A recording may have grown and been renamed since, so these are reported whichever case they show.
    causes = {
        path: UNBLANKED_CAUSE
        for path, record in index.records.items()
        if settings.blank_out_of_body
        and path.suffix != ".vtt"
        and record
        and not record.is_out_of_body_blanked
    }
    causes.update(item for job in jobs for item in job.find_exposing_files(index))
    for path, cause in causes.items():
        log_message(
            f"warning: {path}: is from an earlier export and {cause}; delete it before sharing", always=True
        )
    return causes


def _run_jobs(
    jobs: Sequence[ExportJob],
    settings: ExportSettings,
    marks: Mapping[str, Sequence[MarkedSpan]],
    listing: Listing,
) -> ExportResult:
    index, failures, files = ExportIndex(settings.output_directory), dict[str, str](), []
    examples = _select_examples({source.case: source for source in listing.sources}, marks)
    for job in jobs:
        with _record_failure(failures, job):
            job.prepare(marks.get(job.source.case, ()) if job.source else (), examples, index)
    ready_jobs = [job for job in jobs if job.timeline.case not in failures]
    _require_writable_paths(ready_jobs)
    for job in ready_jobs:
        with _record_failure(failures, job):
            for file in job.write():
                files.append(file)
    has_video = settings.clip_levels or settings.chapter_level or jobs[0].name_replacer
    return ExportResult(files, failures, _find_exposing_files(jobs, settings) if has_video else {})


def write_exports(
    timelines: str | PathLike[str],
    out: str | PathLike[str],
    *,
    data: str | PathLike[str] | None = None,
    clips: Iterable[str] | str = (),
    chapters: bool = False,
    subtitles: bool = False,
    cases: Iterable[str] | str = (),
    level: str | None = None,
    container: ContainerFormat | None = None,
    blank: Iterable[str] | str = (),
    masks: Iterable[MaskArgument] | MaskArgument = (),
    keep_out_of_body: bool = False,
    keep_border: bool = False,
    pseudonymize: bool = False,
    options: LabelOptions = LabelOptions(),
) -> ExportResult:
    """Write clips, whole videos with chapters, or WebVTT subtitles.

    Audio and the recorder's metadata are dropped. Detected and marked out-of-body time is black, and so is
    text in the border around the endoscopic image. This is not anonymisation: check each contact sheet.

    Args:
        timelines: A label file, a data directory or a directory of predictions.
        out: The output directory.
        data: The directory of recordings, by default that of `timelines`.
        clips: Labels whose segments are each written as a clip.
        chapters: Write each whole recording with chapters.
        subtitles: Write each level as WebVTT.
        cases: Export only these cases.
        level: Use only this level. By default, chapters use the coarsest.
        container: `mp4` or `mkv`. By default MP4, or MKV for the whole of an MKV or WebM recording.
        blank: Further labels whose time is black.
        masks: Rectangles `(x, y, width, height)` to black out, in pixels of the upright frame.
        keep_out_of_body: Skip the detector, and show out-of-body and unrecognised time.
        keep_border: Do not mask the border.
        pseudonymize: Replace the names of cases and surgeons with stable pseudonyms.
        options: How to read label files.

    Returns:
        The files with what was blanked in each, the failed cases, and earlier files that expose more.

    Raises:
        PhaselineError: An argument is invalid, a mark cannot be read or assigned, the detector cannot run, or
            a file that Phaseline did not write is in the way. Nothing is written then.
    """
    require_path("timelines", timelines)
    require_path("out", out)
    require_path("data", data, type(None))
    require_type("level", level, (str, type(None)), "a name or None")
    require_type("options", options, LabelOptions, "a LabelOptions")
    clips, cases, blank = (
        _list_names("clips", clips),
        _list_names("cases", cases),
        _list_names("blank", blank),
    )
    path, rectangles = Path(timelines), parse_masks(masks)
    data_directory = Path(data) if data else path if path.is_dir() else path.parent
    if not (clips or chapters or subtitles):
        raise PhaselineError("say what to export: --clips LABEL, --chapters or --subtitles")
    if container not in (None, *get_args(ContainerFormat)):
        raise PhaselineError(
            f"--container {container}: the containers are {', '.join(get_args(ContainerFormat))}"
        )

    labels = LabelReader(options, verify_reviews=False).read(path)  # Each job verifies its own case.
    versions = apply_reviews(attach_origins(labels), data_directory)
    all_timelines = [version.timeline for version in versions.values()]
    levels = [
        inferred.name for inferred in sorted(infer_procedure(all_timelines).levels, key=_is_out_of_body_level)
    ]
    level = level and resolve_names("level", level, levels, path)[0]
    clip_levels, label_names = _find_clip_levels(all_timelines, clips, level, path)
    settings = ExportSettings(
        output_directory=Path(out),
        data_directory=data_directory,
        timelines_path=path,
        clip_levels=clip_levels,
        chapter_level=(level or levels[0]) if chapters else None,
        subtitle_levels=([level] if level else levels) if subtitles else [],
        container=container,
        masks=rectangles,
        blank_out_of_body=not keep_out_of_body,
        mask_border=not keep_border,
    )
    listing = _list_recordings(settings, options)
    sources = {source.case: source for source in listing.sources}
    source_names, timeline_names = create_case_names(listing.sources), CaseNames(versions)
    stems, name_stems = make_file_stems(versions), make_file_stems([*label_names, *levels])
    jobs = [
        ExportJob(
            settings,
            versions[case].timeline,
            sources.get(source_names.find(case) or ""),
            stems[case],
            name_stems,
            labels.files.get(case, path),
        )
        for case in resolve_names(
            "case", [timeline_names.find(text) or text for text in cases], versions, path
        )
        or versions
    ]
    marks = {}
    if (clips or chapters) and (blank or not keep_out_of_body):
        exported = {job.source.case: versions[job.timeline.case] for job in jobs if job.source}
        marks = collect_marks(data_directory, listing, path, exported, options, blank, not keep_out_of_body)
    if pseudonymize:
        _pseudonymize_jobs(jobs, listing, settings.output_directory)
    result = _run_jobs(jobs, settings, marks, listing)
    if pseudonymize:
        remove_orphan_records(settings.output_directory)
    if not (result.files or result.failures):
        raise PhaselineError(f"{path}: the chosen cases have nothing of that kind to export")
    return result
