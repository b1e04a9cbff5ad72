"""Detects the image area inside a recorder's black borders, frame by frame."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from operator import itemgetter

import av
import numpy as np
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from phaseline.video.conversion import Box, DecodedFrame, get_plane_array
from phaseline.video.notes import note_once
from phaseline.video.stereo import (
    Layout,
    detect_layout,
    get_aspect_correction,
    get_first_eye,
    get_flagged_layout,
)

_SAMPLES_PER_LINE = 48  # Approximate sample count for each row and column.
_MIN_BRIGHTNESS = 14  # Of 255, above black.
_MIN_BAND_FRACTION = 0.12  # Of the frame. A thinner bright band is a caption or a logo.
_MIN_SIZE_FRACTION = 0.3  # Of each side. A smaller area is a bright object in a dark scene.
_MIN_FILL_FRACTION = 0.6  # Of a box. A round endoscope image fills 0.79 of its bounding box.
_EDGE_TOLERANCE = 0.03  # Of the frame. Detected edges jitter by less than this.
_LAYOUT_INTERVAL = 60.0  # Maximum seconds between checks for stereo, which a recorder may toggle.
_LAYOUT_VOTES = 5


class BorderCropper:
    """Estimates the image area from sample frames, which keeps the crop stable through dark scenes.

    In stereo video the image is the first eye. `flagged_layout` is the layout that the file declares.
    """

    def __init__(self, source_name: object, flagged_layout: Layout | None = None) -> None:
        self._source_name, self._flagged_layout = source_name, flagged_layout
        self._boxes: dict[tuple[int, int, Layout], list[tuple[float, Box]]] = defaultdict(list)
        self._layouts: dict[tuple[int, int], list[tuple[float, Layout]]] = defaultdict(list)
        self._first_detection_time = math.inf
        self._next_border_time = 0.0
        self.next_update_time = 0.0  # When `observe_frame` needs its next frame.

    def add_sample(self, frame: av.VideoFrame, start_time: float = -math.inf) -> bool:
        """Use `frame` as a sample for all times from `start_time`. Return whether it has an image area."""
        boxes: dict[Layout, Box | None] = {"mono": detect_image_box(frame)}
        if (layout := self._learn_layout(frame, start_time)) and layout != "mono":
            boxes[layout] = detect_image_box(frame, layout)
        for layout, box in boxes.items():
            if box:
                self._boxes[frame.width, frame.height, layout].append((start_time, box))
        return any(boxes.values())

    def _learn_layout(self, frame: av.VideoFrame, start_time: float) -> Layout | None:
        if layout := self._classify_frame(frame):
            self._layouts[frame.width, frame.height].append((start_time, layout))
        return layout

    def _classify_frame(self, frame: av.VideoFrame) -> Layout | None:
        return (
            self._flagged_layout or get_flagged_layout(frame) or detect_layout(frame, detect_image_box(frame))
        )

    def observe_frame(self, frame: av.VideoFrame | None, time: float) -> None:
        """Sample causally: `frame` is the first one from `next_update_time`, or None if that is corrupt.

        Samples are frequent until an image area is detected, and then back off exponentially.
        """
        if time < self._next_border_time:
            if frame:
                self._learn_layout(frame, time)
        elif frame and self.add_sample(frame, time):
            self._first_detection_time = min(self._first_detection_time, time)
            self._next_border_time = time + 2 * (1 + time - self._first_detection_time)
        else:
            self._next_border_time = time + max(1, time / 16)
        self.next_update_time = min(self._next_border_time, time + _LAYOUT_INTERVAL)

    def crop(self, decoded: DecodedFrame, time: float) -> tuple[DecodedFrame, Box]:
        """Return `decoded` with the pixel aspect ratio of the image area at `time`, and that area's box."""
        layout = self._get_layout(decoded.frame, time)
        box = self._get_box(decoded.frame, layout, time)
        if layout == "mono":
            return decoded, box
        note_once(f"{self._source_name}: is {layout} stereo; using the first eye")
        aspect = (box.right - box.left) * decoded.pixel_aspect / (box.bottom - box.top)
        pixel_aspect = decoded.pixel_aspect * get_aspect_correction(layout, aspect)
        return decoded._replace(pixel_aspect=pixel_aspect), box

    def _get_layout(self, frame: av.VideoFrame, time: float) -> Layout:
        """Return the latest samples' layout if they agree; else that of `frame`, or the most common."""
        samples = self._layouts[frame.width, frame.height]
        stop = bisect_right(samples, time, key=itemgetter(0))
        votes = Counter(layout for _, layout in samples[max(0, stop - _LAYOUT_VOTES) : stop])
        if len(votes) != 1 and (layout := self._classify_frame(frame)):
            return layout
        return votes.most_common(1)[0][0] if votes else "mono"

    def _get_box(self, frame: av.VideoFrame, layout: Layout, time: float) -> Box:
        """Return the learned box, enlarged if the image area of `frame` extends well beyond it."""
        full_box = get_first_eye(frame, layout)
        boxes = [box for start, box in self._boxes[frame.width, frame.height, layout] if start <= time]
        if not boxes:
            return detect_image_box(frame, layout) or full_box
        # Given enough samples, the largest boxes are discarded: they may be full-screen titles.
        learned_box = _compute_bounding_box(boxes, outlier_count=len(boxes) // 3)
        if learned_box == full_box or not (frame_box := detect_image_box(frame, layout)):
            return learned_box
        union = _compute_bounding_box([learned_box, frame_box])
        growth = np.abs(np.subtract(union, learned_box))
        return union if (growth > _EDGE_TOLERANCE * np.tile(full_box[2:], 2)).any() else learned_box


def _compute_bounding_box(boxes: list[Box], outlier_count: int = 0) -> Box:
    left, top, right, bottom = (sorted(edges) for edges in zip(*boxes, strict=True))
    return Box(left[outlier_count], top[outlier_count], right[-1 - outlier_count], bottom[-1 - outlier_count])


def detect_image_box(frame: av.VideoFrame, layout: Layout = "mono") -> Box | None:
    """Return the bounds of the image in the first eye of `frame`, or None if it is too dark to tell."""
    (pixels, threshold), eye = _get_pixels(frame), get_first_eye(frame, layout)
    pixels = pixels[: eye.bottom, : eye.right]
    if not (rows := _find_extent(_threshold_rows(pixels, threshold).sum(1))):
        return None
    is_bright = _threshold_rows(pixels[rows[0] : rows[1]].swapaxes(0, 1), threshold)
    columns = _find_extent(is_bright.sum(1))
    if not columns or is_bright[columns[0] : columns[1]].mean() < _MIN_FILL_FRACTION:
        return None
    # Measure the rows again within those columns, so that they do not depend on the borders' width.
    rows = _find_extent(_threshold_rows(pixels[:, columns[0] : columns[1]], threshold).sum(1)) or rows
    return Box(columns[0], rows[0], columns[1], rows[1])


def _get_pixels(frame: av.VideoFrame) -> tuple[NDArray, float]:
    """Return a view of the luma plane, or else RGB, and the threshold above which a pixel is not black."""
    name = frame.format.name
    if not name.startswith("yuv") or frame.format.is_big_endian:
        return frame.to_ndarray(format="rgb24", threads=1), _MIN_BRIGHTNESS
    bits = frame.format.components[0].bits
    is_full_range = frame.color_range == ColorRange.JPEG or name.startswith("yuvj")
    threshold = _MIN_BRIGHTNESS if is_full_range else 16 + _MIN_BRIGHTNESS * 219 // 255
    return get_plane_array(frame, 0), threshold << (bits - 8)


def _threshold_rows(pixels: NDArray, threshold: float) -> NDArray[np.bool_]:
    """Return whether evenly spaced samples of each row of `pixels` are brighter than `threshold`."""
    samples = pixels[:, :: max(1, pixels.shape[1] // _SAMPLES_PER_LINE)]
    return (samples @ np.array([0.3, 0.59, 0.11]) if samples.ndim == 3 else samples) > threshold


def _find_extent(counts: NDArray[np.int64]) -> tuple[int, int] | None:
    """Return the range from the first wide band of bright lines to the last, aligned to even pixels."""
    size = len(counts)
    is_bright = counts > counts.max() / 5
    starts, stops = np.flatnonzero(np.diff(is_bright, prepend=False, append=False)).reshape(-1, 2).T
    is_wide = stops - starts >= _MIN_BAND_FRACTION * size
    if not is_wide.any():
        return None
    start, stop = int(starts[is_wide][0]), int(stops[is_wide][-1])
    if stop - start < max(_MIN_SIZE_FRACTION * size, 8):
        return None
    return start + start % 2, stop if stop == size else stop - stop % 2
