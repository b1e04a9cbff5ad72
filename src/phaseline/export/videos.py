"""Writes one exported video, with its contact sheet and its listing of what was blanked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from phaseline.core.errors import PhaselineError
from phaseline.core.progress import format_duration, log_message, track_progress
from phaseline.core.source import Source
from phaseline.core.timeline import Segment, Timeline
from phaseline.export.blanking import Blank, clip_blanks, merge_blanks
from phaseline.export.contact_sheet import draw_contact_sheet
from phaseline.export.records import get_sidecar_paths
from phaseline.export.text import format_time
from phaseline.storage.outputs import stage_output, write_output
from phaseline.video.writing.exporter import VideoExporter
from phaseline.video.writing.muxing import ContainerFormat
from phaseline.video.writing.redaction import Redaction
from phaseline.video.writing.thumbnails import ThumbnailCollector

_MAX_OVERRUN = 2.0  # Seconds that labels may exceed their recording, as in `check`.


class ExportedFile(NamedTuple):
    """A file that was written. Times are seconds in the recording.

    Attributes:
        path: The file's path.
        case: The case's real name, also in a pseudonymized export.
        start: The start of the exported span.
        end: Its end.
        label: A clip's label.
        blanked: The seconds that are black.
        blanks: Each black span, with its reasons.
        contact_sheet: A video's contact sheet.
        listing: The text file that lists a video's `blanks` and masks.
    """

    path: Path
    case: str
    start: float
    end: float
    label: str | None = None
    blanked: float = 0.0
    blanks: tuple[Blank, ...] = ()
    contact_sheet: Path | None = None
    listing: Path | None = None

    def describe_blanks(self) -> list[str]:
        """Return a line for each black span, with its times in this file and its reasons."""
        return [
            f"{format_time(start - self.start)} to {format_time(end - self.start)}  {', '.join(reasons)}"
            for start, end, reasons in self.blanks
        ]


def _get_container(path: Path) -> ContainerFormat:
    return "mkv" if path.suffix == ".mkv" else "mp4"


@contextmanager
def open_exporter(source: Source, timeline: Timeline) -> Iterator[VideoExporter]:
    """Open `source`, unless its duration shows that `timeline` belongs to another recording."""
    with VideoExporter(source) as exporter:
        excess = timeline.end - exporter.duration
        if (abs(excess) if timeline.duration else excess) > _MAX_OVERRUN + 1 / exporter.rate:
            raise PhaselineError(
                f"{source.path}: lasts {format_duration(exporter.duration)}, "
                f"but the timeline of {timeline.case} lasts "
                f"{format_duration(timeline.end)}, so they do not belong together"
            )
        yield exporter


def write_clip(exporter: VideoExporter, clip: ExportedFile, redaction: Redaction) -> ThumbnailCollector:
    """Encode the span of `clip` to its path."""
    with (
        stage_output(clip.path) as temporary_path,
        track_progress(clip.path.name, clip.end - clip.start) as advance,
    ):
        return exporter.encode_video(
            temporary_path, _get_container(clip.path), (), advance, redaction, (clip.start, clip.end)
        )


def write_chaptered(
    exporter: VideoExporter, path: Path, chapters: Sequence[Segment], redaction: Redaction
) -> ThumbnailCollector:
    """Write the whole recording, by stream copy unless that would show something that must be hidden."""
    container, preview = _get_container(path), None
    if redaction.blanks:
        cause: str | None = "some of it is blanked"
    else:
        cause = "--mask is given" if redaction.masks else exporter.get_stream_copy_error(container)
    if not cause:
        with track_progress(f"Checking {path.name}", exporter.duration) as advance:
            preview = exporter.inspect_copy(redaction.mask_border, advance)
    with stage_output(path) as temporary_path, track_progress(path.name, exporter.duration) as advance:
        # Inspection may have found damage, which a player could decode to frames that were not checked.
        if preview and not (cause := exporter.get_stream_copy_error(container)):
            exporter.copy_stream(temporary_path, container, chapters, advance)
            return preview
        log_message(f"{path.name} is encoded again, which takes longer, as {cause or 'its border is masked'}")
        return exporter.encode_video(temporary_path, container, chapters, advance, redaction)


def write_sidecars(
    video: ExportedFile,
    blanks: Sequence[Blank],
    exporter: VideoExporter,
    preview: ThumbnailCollector,
    redaction: Redaction,
    is_checked: bool,
) -> ExportedFile:
    """Write a video's contact sheet and listing, and return `video` with them and its blanks filled in."""
    damaged = [Blank(start, end, ("damaged",)) for start, end in exporter.missing]
    blanks = merge_blanks(clip_blanks([*blanks, *damaged], (video.start, video.end)))
    contact_sheet, listing = get_sidecar_paths(video.path)
    seconds = float(sum(blank.end - blank.start for blank in blanks))
    video = video._replace(
        blanked=seconds, blanks=tuple(blanks), contact_sheet=contact_sheet, listing=listing
    )
    border = (
        f"masked in {preview.masked_frame_count} frames" if preview.masked_frame_count else "no text found"
    )
    lines = [
        f"File: {video.path.name}",
        f"Time in the recording: {format_time(video.start)} to {format_time(video.end)}",
        f"Out-of-body frames: {'detected and blanked' if is_checked else 'NOT blanked (--keep-out-of-body)'}",
        f"Border: {border if redaction.mask_border else 'NOT masked (--keep-border)'}",
        f"Masks: {' '.join(map(str, redaction.masks)) or 'none'}",
        f"Blanked: {seconds:.2f} s" + ", at these times in the file:" * bool(blanks),
        *(f"  {line}" for line in video.describe_blanks()),
    ]
    write_output(listing, "\n".join(lines) + "\n")
    status = f"{seconds:.1f} s blanked" if is_checked else "out-of-body frames NOT blanked"
    write_output(contact_sheet, draw_contact_sheet(f"{video.path.name}: {status}", preview.get_thumbnails()))
    return video
