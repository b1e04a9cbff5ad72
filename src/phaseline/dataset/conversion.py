"""Converts timelines to other tools' formats, with links to their videos where those exist."""

from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from phaseline.core.arguments import require_path
from phaseline.core.errors import PhaselineError
from phaseline.core.timeline import Timeline
from phaseline.dataset.labels import read_labels
from phaseline.dataset.listing import list_directory
from phaseline.formats import LabelOptions, format_timeline_csv
from phaseline.formats.file_names import make_file_stems
from phaseline.formats.tools.elan import format_elan_xml
from phaseline.formats.tools.label_studio_tasks import DEFAULT_RATE, format_interface, format_tasks
from phaseline.storage.outputs import write_outputs


class Conversion(NamedTuple):
    """The result of `convert`.

    Attributes:
        files: The paths that were written.
        timelines: The timelines that were read, by case name.
    """

    files: list[Path]
    timelines: dict[str, Timeline]


def _find_videos(directory: Path) -> dict[str, Path]:
    with suppress(PhaselineError):
        sources = list_directory(directory, None, depth=1).sources
        return {s.case: s.path for s in sources if s.kind == "video" and len(s.paths) == 1}
    return {}


def _format_files(
    timelines: list[Timeline], output_path: Path, input_path: Path, fps: float | None
) -> dict[Path, str]:
    """Return each output file's text, in the format that the suffix of `output_path` selects."""
    suffix = output_path.suffix.lower()
    if suffix == ".csv":
        return {output_path: format_timeline_csv(timelines)}
    directory = input_path if input_path.is_dir() else input_path.parent
    if suffix == ".json":
        video_names = {
            case: path.relative_to(directory).as_posix()
            for case, path in _find_videos(directory).items()
            if path.is_relative_to(directory)
        }
        rate = fps or DEFAULT_RATE
        return {
            output_path: format_tasks(timelines, rate, video_names),
            output_path.with_suffix(".xml"): format_interface(timelines, rate),
        }
    if suffix != ".eaf":
        raise PhaselineError(
            f"{output_path}: must end in .csv (timeline), .json (Label Studio) or .eaf (ELAN)"
        )
    videos = _find_videos(directory)
    if len(timelines) == 1:
        return {output_path: format_elan_xml(timelines[0], videos.get(timelines[0].case))}
    stems = make_file_stems(timeline.case for timeline in timelines)
    return {
        output_path.with_suffix("") / f"{stems[t.case]}.eaf": format_elan_xml(t, videos.get(t.case))
        for t in timelines
    }


def convert(
    labels: str | PathLike[str], out: str | PathLike[str], *, options: LabelOptions = LabelOptions()
) -> Conversion:
    """Write a label file, a data directory or a directory of predictions in another format.

    Args:
        labels: The label file or directory to read.
        out: The output path: .csv for the timeline CSV, .json for Label Studio, or .eaf for ELAN.
        options: How to read files that state no unit, rate or column roles. `options.fps` is also the
            frame rate of the Label Studio project.

    Returns:
        The paths that were written, and the timelines by case.

    Raises:
        PhaselineError: The labels are invalid or ambiguous, or `out` has another suffix or is not writable.
    """
    require_path("labels", labels)
    require_path("out", out)
    timelines = read_labels(labels, options=options)
    files = _format_files(list(timelines.values()), Path(out), Path(labels), options.fps)
    write_outputs(files)
    return Conversion(list(files), timelines)
