"""Selects thumbnails from the frames of an export, as they are written."""

from typing import Literal, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from phaseline.video.conversion import get_plane_array
from phaseline.video.reading.packets import FloatArray

type FrameKind = Literal["sample", "boundary", "blanked"]

THUMBNAIL_SIZE = 240  # Pixels on the longer side.
_INTERVAL_SECONDS, _MIN_INTERVALS, _MAX_INTERVALS = 2, 16, 80
_MAX_BOUNDARY_FRAMES = 160


class Thumbnail(NamedTuple):
    """`time` is in the exported file. A `boundary` frame directly precedes or follows a blanked one."""

    time: float
    image: NDArray[np.uint8]
    kind: FrameKind


def _compute_redness(frame: av.VideoFrame) -> float:
    return float(get_plane_array(frame, 2)[::8, ::8].mean())


class ThumbnailCollector:
    """Keeps the frames next to blanked ones, and the least red frame of each interval: tissue is red.

    Args:
        times: The start of each frame in the exported file.
        visible: Whether each frame is shown, as opposed to blanked.

    Attributes:
        masked_frame_count: The frames whose border was masked.
    """

    def __init__(self, times: FloatArray, visible: NDArray[np.bool_]) -> None:
        self.masked_frame_count = 0
        self._times, self._visible = times, visible
        interval_count = np.clip(int(times[-1] / _INTERVAL_SECONDS), _MIN_INTERVALS, _MAX_INTERVALS)
        self._intervals = np.arange(len(times)) * interval_count // len(times)
        changes = np.flatnonzero(visible[1:] != visible[:-1])
        changes = changes[:: len(changes) // (_MAX_BOUNDARY_FRAMES + 1) + 1]
        # Both frames at a change are kept, but only the first one of a blanked run.
        self._required = {*(changes + 1).tolist(), *changes[visible[changes]].tolist()}
        self._required |= set() if visible[0] else {0}
        self._thumbnails: dict[int, Thumbnail] = {}
        self._candidate: tuple[float, int, av.VideoFrame] | None = None

    def add_frame(self, index: int, frame: av.VideoFrame) -> None:
        """Consider the yuv420p `frame` at `index`. Indices must ascend, and may skip frames."""
        if self._candidate and self._intervals[self._candidate[1]] != self._intervals[index]:
            self._keep_candidate()
        if index in self._required:
            self._keep_frame(index, frame, "boundary" if self._visible[index] else "blanked")
        elif self._visible[index]:
            redness = _compute_redness(frame)
            if not self._candidate or redness < self._candidate[0]:
                self._candidate = redness, index, frame

    def get_thumbnails(self) -> list[Thumbnail]:
        """Return the selected frames in time order."""
        self._keep_candidate()
        return [self._thumbnails[index] for index in sorted(self._thumbnails)]

    def _keep_candidate(self) -> None:
        if self._candidate:
            self._keep_frame(*self._candidate[1:], "sample")
        self._candidate = None

    def _keep_frame(self, index: int, frame: av.VideoFrame, kind: FrameKind) -> None:
        scale = THUMBNAIL_SIZE / max(frame.width, frame.height)
        width, height = max(2, round(frame.width * scale)), max(2, round(frame.height * scale))
        image = np.asarray(frame.reformat(width, height, "rgb24", threads=1).to_ndarray(), np.uint8)
        self._thumbnails[index] = Thumbnail(float(self._times[index]), image, kind)
