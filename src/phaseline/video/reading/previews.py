"""Low-resolution copies of consecutive frames, for analysis that must cover a whole recording cheaply."""

import math
import threading
from collections.abc import Iterator

import numpy as np
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray

from phaseline.core.source import Source
from phaseline.video.borders import detect_image_box
from phaseline.video.conversion import Box, DecodedFrame, FrameConverter, View
from phaseline.video.reading.packets import IntArray
from phaseline.video.reading.recording import Recording
from phaseline.video.reading.videofile import VideoFile

_PREVIEW_PIXELS = 480 * 270
_HD_PIXELS = 1280 * 720
_UNTAGGED = 2  # FFmpeg's unspecified color space, which for HD means BT.709.
_MAX_SKIPPED_SECONDS = 0.17  # Of consecutive frames.
_MAX_SKIPPED_SIZE = 2  # Relative to the median packet size of frames of the same type.


class _Scalers(threading.local):
    """One scaler per purpose and thread: a scaler is slow to configure, and not thread-safe."""

    def __init__(self) -> None:
        self.preview, self.thumbnail = VideoReformatter(), VideoReformatter()


_scalers = _Scalers()


class Preview:
    """A frame of at most about 480x270 pixels, from which smaller RGB images are rendered on demand."""

    def __init__(self, decoded: DecodedFrame) -> None:
        frame = decoded.frame
        scale = min(1, math.sqrt(_PREVIEW_PIXELS / (frame.width * frame.height)))
        width, height = (max(2, round(side * scale / 2) * 2) for side in (frame.width, frame.height))
        # Point sampling is several times faster on HD, and rendering averages its aliasing away.
        interpolation = Interpolation.POINT if scale < 0.5 else Interpolation.FAST_BILINEAR
        downscaled = _scalers.preview.reformat(
            frame, width, height, "yuv420p", interpolation=interpolation, threads=1
        )
        if frame.colorspace == _UNTAGGED and frame.width * frame.height >= _HD_PIXELS:
            downscaled.colorspace = Colorspace.ITU709
        self._decoded = decoded._replace(frame=downscaled)

    def render_thumbnail(self, size: int) -> NDArray[np.uint8]:
        """Return the whole frame as stored, borders included, as [size, size, 3]."""
        thumbnail = _scalers.thumbnail.reformat(
            self._decoded.frame, size, size, "rgb24", interpolation=Interpolation.AREA, threads=1
        )
        return np.asarray(thumbnail.to_ndarray(), np.uint8)

    def render_image(self, size: int) -> NDArray[np.uint8]:
        """Return the upright image inside this frame's black borders, as [size, size, 3]."""
        frame = self._decoded.frame
        box = detect_image_box(frame) or Box(0, 0, frame.width, frame.height)
        return FrameConverter(View(size, size)).convert_frame(self._decoded, box)


class PreviewReader(Recording):
    """A recording whose frames are addressed by index. Frame i lasts from `edges[i]` to `edges[i + 1]`."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.edges = np.append(self._frame_table.times, self.duration)

    def find_skippable_frames(self) -> NDArray[np.bool_]:
        """Return a mask of the HD frames that an analysis can omit to save decoding time.

        These are B-frames that are decoded after both neighbours, and the last frames of each GOP. They come
        in runs of at most 0.17 s, and their small packets show that they are predicted from their neighbours.
        Other frames rarely reference them.
        """
        skippable = np.zeros(len(self.edges) - 1, bool)
        for part in self._parts:
            if isinstance(file := part.file, VideoFile) and math.prod(file.size) >= _HD_PIXELS:
                edges = self.edges[part.first_frame_index :][: len(file.index.packet_indices) + 1]
                skippable[part.first_frame_index :][: len(edges) - 1] = _find_leaf_frames(file, edges)
        skippable &= self._frame_table.is_valid
        starts, stops = np.flatnonzero(np.diff(skippable, prepend=False, append=False)).reshape(-1, 2).T
        is_too_long = self.edges[stops] - self.edges[starts] > _MAX_SKIPPED_SECONDS
        skippable[skippable] = ~np.repeat(is_too_long, stops - starts)
        return skippable

    def read_previews(self, indices: IntArray) -> Iterator[tuple[int, Preview]]:
        """Yield the index and preview of each frame in the ascending `indices` that can be decoded."""
        valid_indices = indices[self._frame_table.is_valid[indices]]
        return self._read_frames(valid_indices, lambda _, decoded: Preview(decoded), preview=True)


def _find_leaf_frames(file: VideoFile, edges: NDArray[np.float64]) -> NDArray[np.bool_]:
    packet_indices = file.index.packet_indices  # Each frame's position in decoding order.
    sizes = file.index.packets.sizes[packet_indices]
    is_keyframe = file.index.gop_starts[packet_indices] == packet_indices
    is_reordered = packet_indices > np.minimum.accumulate(packet_indices[::-1])[::-1]
    is_leaf = is_reordered & (packet_indices > np.roll(packet_indices, 1))
    is_small = np.zeros_like(is_leaf)
    for is_of_type in (is_leaf, ~is_leaf & ~is_keyframe):
        if is_of_type.any():
            is_small |= is_of_type & (sizes <= _MAX_SKIPPED_SIZE * np.median(sizes[is_of_type]))
    skippable = is_leaf & is_small
    for keyframe in np.flatnonzero(is_keyframe).tolist():
        # Decoding can stop after any frame that is not reordered, since no earlier frame needs a later one.
        start = keyframe - 1
        while start > 0 and is_small[start] and edges[keyframe] - edges[start] <= _MAX_SKIPPED_SECONDS:
            if not is_reordered[start - 1]:
                skippable[start:keyframe] = True
            start -= 1
    return skippable & file.codec.can_skip
