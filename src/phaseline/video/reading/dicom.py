"""Locates the video stream inside a DICOM file."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.limits import MAX_SECONDS
from phaseline.video.reading.container import DEMUXERS, VideoLocation
from phaseline.video.reading.packets import FloatArray
from phaseline.video.reading.reader import PacketReader

if TYPE_CHECKING:
    from pydicom import Dataset

_JPEG_SYNTAX = "1.2.840.10008.1.2.4.50"
_ENCAPSULATED_PIXELS = b"\xe0\x7f\x10\x00OB\x00\x00\xff\xff\xff\xff"
_ITEM_TAG = b"\xfe\xff\x00\xe0"
_SEQUENCE_DELIMITER_TAG = b"\xfe\xff\xdd\xe0"
_FRAME_TIME_VECTOR = 0x00181065
_JPEG_START = b"\xff\xd8"
_ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"  # APP14 with no colour transform.
_MIN_INTERVAL, _MAX_INTERVAL = 1e-4, 1e3  # Seconds between frames.


class _BoundedReader(io.BufferedReader):
    """Clamps reads to the file size. pydicom would allocate whatever length a corrupt element declares."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(str(path)))  # pydicom reopens a str name to read deferred elements.
        self._size = path.stat().st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self._size))


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def locate_video(path: Path) -> VideoLocation:
    """Return the location of the pixel data fragments, which form a video stream, without reading them."""
    import pydicom

    size = path.stat().st_size
    with _BoundedReader(path) as file, warnings.catch_warnings(action="ignore"):
        try:
            header = pydicom.dcmread(file, stop_before_pixels=True, defer_size=2**16)
            pixel_header = file.read(12)
            syntax = header.file_meta.TransferSyntaxUID
            intervals = _read_frame_intervals(header)
            duration = 0 if intervals is None else int(header.get("NumberOfFrames") or 0) * intervals.mean()
            is_rgb = syntax == _JPEG_SYNTAX and header.get("PhotometricInterpretation") == "RGB"
        except Exception as error:  # pydicom raises errors of many types on a corrupt header.
            raise PhaselineError(f"{path}: its DICOM header is corrupt ({describe_error(error)})") from error
        is_jpeg = syntax == _JPEG_SYNTAX
        is_video = syntax in pydicom.uid.MPEGTransferSyntaxes or (is_jpeg and intervals is not None)
        if not is_video or pixel_header.replace(b"OW", b"OB") != _ENCAPSULATED_PIXELS:
            raise PhaselineError(f"{path}: is DICOM, but holds no MPEG-2, H.264, HEVC or JPEG video")
        byte_ranges = []
        while len(item := file.read(8)) == 8 and item.startswith(_ITEM_TAG):
            length = min(int.from_bytes(item[4:], "little"), size - file.tell())
            byte_ranges.append((file.tell(), length))
            file.seek(length, 1)
    demuxers = DEMUXERS + (",mjpeg,jpeg_pipe" if is_jpeg else ",h264,hevc")
    is_truncated = not item.startswith(_SEQUENCE_DELIMITER_TAG)
    declared_duration = float(duration) if is_truncated and 0 < duration <= MAX_SECONDS else None
    # The first item is the Basic Offset Table.
    return VideoLocation(path, byte_ranges[1:], demuxers, intervals, declared_duration, is_rgb=is_rgb)


def _read_frame_intervals(header: Dataset) -> FloatArray | None:
    """Return the seconds between frames (one value for a constant rate), or None if none is plausible."""
    vector = header.get("FrameTimeVector") or []
    if isinstance(vector, bytes):  # Above 64 KiB, an explicit VR is UN, which pydicom does not parse.
        vector = vector.strip(b"\0 ").split(b"\\")
    increments = np.atleast_1d(np.array(vector, np.float64)) / 1000
    if len(increments) and increments[0] == 0:  # The standard gives the first frame an increment of 0.
        increments = increments[1:]
    rates = (float(header.get(name) or 0) for name in ("CineRate", "RecommendedDisplayFrameRate"))
    candidates = [[float(header.get("FrameTime") or 0) / 1000], *([1 / rate] for rate in rates if rate)]
    is_preferred = header.get("FrameIncrementPointer") == _FRAME_TIME_VECTOR
    candidates.insert(0 if is_preferred else 1, increments.tolist())
    for intervals in map(np.array, candidates):
        is_in_range = len(intervals) and intervals.min() >= 0 and intervals.max() <= MAX_SECONDS
        if is_in_range and _MIN_INTERVAL < np.median(intervals) < _MAX_INTERVAL:
            return intervals
    return None


class RgbJpegReader:
    """Marks JPEG frames as RGB, which decoders otherwise assume to be YCbCr."""

    def __init__(self, reader: PacketReader) -> None:
        self._reader = reader

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        for data in self._reader.read(start, stop):
            yield data.replace(_JPEG_START, _JPEG_START + _ADOBE_RGB_MARKER, int(_lacks_color_marker(data)))

    def close(self) -> None:
        self._reader.close()


def _lacks_color_marker(data: bytes) -> bool:
    """Return False if a JFIF or Adobe marker, or chroma subsampling, overrides the header's RGB."""
    from PIL.Image import DecompressionBombError, DecompressionBombWarning
    from PIL.JpegImagePlugin import JpegImageFile

    try:
        image = JpegImageFile(io.BytesIO(data[max(0, data.find(_JPEG_START)) :]))
    except OSError, SyntaxError, ValueError, DecompressionBombError, DecompressionBombWarning:
        return False
    sampling = {component[1:3] for component in image.layer}
    return image.mode == "RGB" and len(sampling) == 1 and not {"jfif", "adobe"} & image.info.keys()
