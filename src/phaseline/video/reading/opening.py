"""Opens a path as one or more consecutive `VideoFile`s."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from phaseline.core.errors import PhaselineError
from phaseline.video.notes import note_once
from phaseline.video.reading import dicom
from phaseline.video.reading.container import (
    MPEG_FORMATS,
    VideoLocation,
    list_video_streams,
    open_container,
    translate_read_errors,
)
from phaseline.video.reading.splices import split_at_splices
from phaseline.video.reading.streams import select_file_stream
from phaseline.video.reading.timestamps import MAX_DROPOUT_SECONDS
from phaseline.video.reading.videofile import VideoFile


def open_video_files(path: Path) -> list[VideoFile]:
    """Open the main video stream of `path`: one file, or one for each part of a spliced MPEG stream."""
    with translate_read_errors(path):
        location = _locate_video(path)
        with open_container(location) as container:
            format_name = container.format.name
            if len(list_video_streams(container, path)) == 1:
                file = VideoFile(location, container)
                if not (format_name in MPEG_FORMATS and file.has_byte_gap):
                    return [file]
            else:
                file = None
        parts = split_at_splices(location, format_name == "mpegts") if format_name in MPEG_FORMATS else []
        return _open_parts(parts) if len(parts) > 1 else [file or _open_main_stream(location)]


def _locate_video(path: Path) -> VideoLocation:
    if path.is_dir():
        raise PhaselineError(f"{path}: is a directory in which no recording or table was found")
    if not path.is_file():
        raise PhaselineError(f"{path}: {'is not a file' if path.exists() else 'no such file'}")
    if not (size := path.stat().st_size):
        raise PhaselineError(f"{path}: is empty")
    return dicom.locate_video(path) if dicom.is_dicom(path) else VideoLocation(path, [(0, size)])


def _open_main_stream(location: VideoLocation) -> VideoFile:
    with open_container(location) as container:
        if len(streams := list_video_streams(container, location.path)) > 1:
            stream = select_file_stream(container, streams)
            location = replace(location, stream_index=stream.index)
            note_once(
                f"{location.path}: has {len(streams)} video streams; reading stream {stream.index}"
                f" ({stream.cctx.width}x{stream.cctx.height}) and ignoring the others"
            )
    with open_container(location) as container:
        return VideoFile(location, container)


def _open_parts(parts: list[tuple[VideoLocation, int]]) -> list[VideoFile]:
    """Open `parts`. A pts gap between them, or a part that cannot be decoded, becomes missing time."""
    files: list[VideoFile] = []
    for location, packet_count in parts:
        file = None
        with suppress(PhaselineError):
            file = _open_main_stream(location)
        if files:
            previous = files[-1]
            duration, frame_duration = previous.frame_table.duration, previous.frame_table.frame_duration
            gap = file.start_time - previous.start_time - duration if file else packet_count * frame_duration
            if 1.5 * frame_duration < gap and (not file or gap <= MAX_DROPOUT_SECONDS):
                previous.extend_missing_end(gap)
        if file:
            files.append(file)
    if not files:
        raise PhaselineError(f"{parts[0][0].path}: has no frame that can be decoded")
    return files
