"""Specifies what is redacted in exported video, and masks the pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import av
import numpy as np
from numpy.typing import NDArray

from phaseline.core.spans import Span
from phaseline.video.conversion import DecodedFrame, get_plane_array
from phaseline.video.reading.packets import IntArray
from phaseline.video.writing.border_mask import BorderMasker
from phaseline.video.writing.encoding import Canvas, Rectangle, get_display_size

_BLACK_LEVELS = (16, 128, 128)  # Limited-range Y, U and V.


@dataclass(frozen=True)
class Redaction:
    """Frames displayed during `blanks` are black. In the others, `masks` and optionally the border are."""

    blanks: Sequence[Span] = ()
    masks: Sequence[Rectangle] = ()
    mask_border: bool = False


def _apply_mask(frame: av.VideoFrame, mask: NDArray[np.bool_]) -> av.VideoFrame:
    """Return a yuv420p `frame` with black where `mask` is set. It is a copy: the decoder may own `frame`."""
    masked = av.VideoFrame(frame.width, frame.height, "yuv420p")
    masked.colorspace, masked.color_range = frame.colorspace, frame.color_range
    chroma_mask = mask[::2, ::2] | mask[1::2, 1::2]
    for index, level in enumerate(_BLACK_LEVELS):
        plane = get_plane_array(masked, index)
        plane[:] = get_plane_array(frame, index)
        np.copyto(plane, level, where=chroma_mask if index else mask)
    return masked


class FrameRenderer:
    """Converts and masks frames. `maskers` is keyed by the index of a window in `window_starts`."""

    def __init__(
        self,
        canvas: Canvas,
        masks: Sequence[Rectangle],
        window_starts: IntArray,
        maskers: Mapping[int, BorderMasker],
    ) -> None:
        self.canvas, self._window_starts, self._maskers = canvas, window_starts, maskers
        self._build_mask = cache(lambda size: canvas.build_mask(size, masks) if masks else None)

    def find_bordered(self, frame_indices: IntArray) -> NDArray[np.bool_]:
        """Return whether each of `frame_indices` is in a window that has a border."""
        bordered = [window for window, masker in self._maskers.items() if masker.has_border]
        return np.isin(np.searchsorted(self._window_starts, frame_indices, "right") - 1, bordered)

    def render_frame(self, frame_index: int, decoded: DecodedFrame) -> tuple[av.VideoFrame, bool]:
        """Return the frame as it is exported, and whether its border was masked."""
        frame, mask = self.canvas.fit_frame(decoded), self._build_mask(get_display_size(decoded))
        masker = self._maskers.get(int(np.searchsorted(self._window_starts, frame_index, "right")) - 1)
        border = masker.compute_mask(get_plane_array(frame, 0)) if masker else None
        if border is not None:
            mask = border if mask is None else mask | border
        return frame if mask is None else _apply_mask(frame, mask), border is not None
