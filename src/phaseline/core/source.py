"""A case's input: a video, a directory of frames or a feature table."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from phaseline.core.spans import Span

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".dcm", ".dicom", ".flv", ".m2t", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"}
    | {".mpeg", ".mpg", ".mts", ".ts", ".vob", ".webm", ".wmv"}
    # Unsupported, but listed so that such a recording gets an error and is not skipped silently.
    | {".h264", ".h265", ".hevc", ".mxf", ".ogv"}
)
IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})


def escape_undecodable(name: str) -> str:
    """Return `name` with each byte that is not valid in the file system's encoding written as `%XX`."""
    return re.sub("[\ud800-\udfff]", lambda match: f"%{ord(match[0]) & 0xFF:02X}", name)


@dataclass(frozen=True)
class Source:
    """A recording or a feature table.

    Attributes:
        case: The case name.
        kind: `video`, `frames` (image files) or `table`.
        paths: A video's parts in order, the image files in order, or one table.
        rate: Frames or rows per second, for a source without timestamps.
    """

    case: str
    kind: Literal["video", "frames", "table"]
    paths: tuple[Path, ...]
    rate: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "case", escape_undecodable(self.case))

    @property
    def path(self) -> Path:
        """The file or directory that identifies the source in messages."""
        return self.paths[0].parent if self.kind == "frames" else self.paths[0]


@dataclass(frozen=True)
class Samples:
    """Feature rows at increasing times. Each lasts until the next, and the last until `duration`."""

    times: NDArray[np.float64]
    values: NDArray[np.float32]
    duration: float
    missing: tuple[Span, ...] = ()
    columns: tuple[str, ...] = ()  # A CSV table's column names; empty for arrays and encoded video.

    @property
    def rate(self) -> float:
        """The median number of rows per second."""
        return 1 / float(np.median(np.diff(self.times, append=self.duration)))
