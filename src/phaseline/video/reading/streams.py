"""Selects the main video stream of a container that has several."""

from collections.abc import Sequence

from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from phaseline.video.reading.container import demux

_MIN_DURATION_RATIO = 0.5  # Of the longest stream. A shorter one is a still, a title or a preview.


def select_stream(streams: Sequence[VideoStream]) -> VideoStream:
    """Return the stream flagged as default; among equals, the largest, then the first."""
    return max(
        streams,
        key=lambda stream: (
            Disposition.default in stream.disposition,
            stream.cctx.width * stream.cctx.height,
        ),
    )


def select_file_stream(container: InputContainer, streams: Sequence[VideoStream]) -> VideoStream:
    """As `select_stream`, among the `streams` that span most of the file. This consumes `container`."""
    if container.format.name.startswith("mov") and all(stream.duration for stream in streams):
        extents = [(stream.frames, (stream.duration or 0) * float(stream.time_base)) for stream in streams]
    else:  # Other headers give no duration per stream, or the container's.
        timestamps: dict[int, list[int]] = {stream.index: [] for stream in streams}
        for packet in demux(container, *streams):
            timestamps[packet.stream_index].append(packet.dts or packet.pts or 0)
        extents = [
            (len(values), (max(values, default=0) - min(values, default=0)) * float(stream.time_base))
            for stream, values in zip(streams, timestamps.values(), strict=True)
        ]
    # A still can be given the duration of the whole file.
    durations = [0 if frame_count == 1 else duration for frame_count, duration in extents]
    min_duration = _MIN_DURATION_RATIO * max(durations)
    return select_stream([streams[index] for index, value in enumerate(durations) if value >= min_duration])
