"""Opens a video file so that FFmpeg can read that file and nothing else.

FFmpeg gets an unnamed byte stream, so no file name is parsed as a URL or a pattern. It may use only the
demuxers of self-contained formats, and no protocol.
"""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.limits import MAX_PIXELS
from phaseline.video.reading.packets import FloatArray

DEMUXERS = "asf,avi,flv,matroska,mov,mpeg,mpegts,mpegvideo"
MPEG_FORMATS = ("mpeg", "mpegts")
_MAX_CONSECUTIVE_ERRORS = 100
# Decoders include their padding in a frame's pixel count.
MAX_PIXELS_OPTION = {"max_pixels": str(round(MAX_PIXELS * 1.05))}


@dataclass(frozen=True)
class VideoLocation:
    """The location of a video's bytes: a whole file, or byte ranges of a wrapper such as DICOM."""

    path: Path
    byte_ranges: Sequence[tuple[int, int]]  # Offset and length.
    demuxers: str = DEMUXERS
    # The wrapper's seconds between frames, for a stream without timestamps. Padded with the median.
    frame_intervals: FloatArray | None = None
    declared_duration: float | None = None  # Seconds, according to the wrapper, if it is truncated.
    is_rgb: bool = False  # The wrapper declares that its JPEG frames hold RGB.
    stream_index: int | None = None  # None selects the first video stream.


class ByteStream:
    """Presents `byte_ranges` of `file` as one seekable stream."""

    def __init__(self, file: BinaryIO, byte_ranges: Sequence[tuple[int, int]]) -> None:
        self._file, self._byte_ranges = file, byte_ranges
        self._starts = [0, *accumulate(length for _, length in byte_ranges)]
        self._position = 0
        self.size = self._starts[-1]

    def read_at(self, offset: int, size: int) -> bytes:
        chunks = []
        while size > 0 and 0 <= offset < self.size:
            range_index = bisect_right(self._starts, offset) - 1
            self._file.seek(self._byte_ranges[range_index][0] + offset - self._starts[range_index])
            chunk = self._file.read(min(size, self._starts[range_index + 1] - offset))
            if not chunk:
                break
            chunks.append(chunk)
            offset, size = offset + len(chunk), size - len(chunk)
        return b"".join(chunks)

    def get_byte_ranges(self, start: int, stop: int) -> list[tuple[int, int]]:
        """Return the file offsets and lengths of the bytes from `start` to `stop`."""
        return [
            (offset + max(0, start - range_start), min(stop, range_start + length) - max(start, range_start))
            for (offset, length), range_start in zip(self._byte_ranges, self._starts, strict=False)
            if range_start < stop and start < range_start + length
        ]

    def read(self, size: int) -> bytes:
        data = self.read_at(self._position, size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position


@contextmanager
def open_byte_stream(location: VideoLocation) -> Iterator[ByteStream]:
    with location.path.open("rb", buffering=0) as file:
        yield ByteStream(file, location.byte_ranges)


@contextmanager
def open_container(location: VideoLocation) -> Iterator[InputContainer]:
    with open_byte_stream(location) as byte_stream:
        try:
            container = av.open(
                byte_stream,
                "r",
                options=MAX_PIXELS_OPTION,
                container_options={"format_whitelist": location.demuxers, "protocol_whitelist": "none"},
                buffer_size=2**17,
            )
        except av.FFmpegError as error:
            raise PhaselineError(f"{location.path}: {_describe_open_error(byte_stream)}") from error
        with container:
            yield container


@contextmanager
def open_video(location: VideoLocation) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Yield the container and the video stream that `location` selects."""
    with open_container(location) as container:
        yield container, get_video_stream(container, location)


def _describe_open_error(byte_stream: ByteStream) -> str:
    if byte_stream.read_at(4, 4) == b"ftyp":
        return "has no usable index; the recording was probably cut off before it was closed"
    return "is not a video in a supported format, or its header is corrupt"


def list_video_streams(container: InputContainer, path: Path) -> list[VideoStream]:
    """Return the decodable video streams, except cover images. Raises PhaselineError if there is none."""
    streams = [
        stream for stream in container.streams.video if Disposition.attached_pic not in stream.disposition
    ]
    if not streams:
        raise PhaselineError(f"{path}: has no video stream")
    streams = [stream for stream in streams if stream.cctx]
    if not streams:
        raise PhaselineError(f"{path}: no decoder is available for its video codec")
    return streams


def get_video_stream(container: InputContainer, location: VideoLocation) -> VideoStream:
    path = location.path
    streams = list_video_streams(container, path)
    stream = next((stream for stream in streams if stream.index == location.stream_index), streams[0])
    # Exceeding max_pixels leaves the size unset. In an MPEG stream, so does a late first keyframe.
    if not stream.cctx.width and container.format.name not in MPEG_FORMATS:
        raise PhaselineError(f"{path}: its frame size is corrupt, or above the limit of 8K")
    validate_frame_size(path, stream.cctx.width, stream.cctx.height)
    return stream


def demux(container: InputContainer, *streams: VideoStream) -> Iterator[av.Packet]:
    """Yield the remaining non-empty packets, continuing after errors from which the demuxer recovers."""
    error_count = 0
    while error_count < _MAX_CONSECUTIVE_ERRORS:
        try:
            for packet in container.demux(*streams):
                if packet.size:
                    error_count = 0
                    yield packet
            return
        except IndexError:  # PyAV raises it at the end of a file in which a new stream appeared.
            return
        except av.FFmpegError:
            error_count += 1


def get_time_base(stream: VideoStream) -> Fraction:
    """Return the seconds per timestamp unit, or 1 if `stream` declares none."""
    return Fraction(stream.time_base.num, stream.time_base.den) if stream.time_base else Fraction(1)


def validate_frame_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise PhaselineError(f"{path}: its frame size, {width}x{height}, is above the limit of 8K")


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert an FFmpeg or operating system error to a one-line PhaselineError that names `path`."""
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise PhaselineError(f"{path}: cannot be read ({error.strerror or describe_error(error)})") from error
