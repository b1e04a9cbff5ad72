"""Encodes frames as upright H.264 with square pixels."""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace
from av.video.stream import VideoStream
from numpy.typing import NDArray

from phaseline.core.hardware import get_thread_limit
from phaseline.video.conversion import Box, DecodedFrame, FrameConverter, Orientation, View
from phaseline.video.reading.packets import FloatArray
from phaseline.video.writing.hdr import convert_to_bt709
from phaseline.video.writing.muxing import TIME_BASE, TIMESCALE

Size = tuple[int, int]

_GOP_SECONDS = 2
_BT709 = 1  # FFmpeg's value for this colour space, its primaries and its transfer characteristic.


class Rectangle(NamedTuple):
    """An area of the upright image in square pixels, from its top left corner."""

    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        return ",".join(map(str, self))


def _round_to_even(length: float) -> int:
    return max(2, 2 * round(length / 2))


def convert_to_yuv(image: NDArray[np.uint8], size: Size | None = None) -> av.VideoFrame:
    """Convert an RGB `image` to limited-range BT.709 yuv420p, scaled to `size` if that is given."""
    width, height = size or (None, None)
    return av.VideoFrame.from_ndarray(image, "rgb24").reformat(
        width, height, "yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG, threads=1
    )


def add_h264_stream(output: OutputContainer, rate: float, options: dict[str, str]) -> VideoStream:
    stream = output.add_stream("libx264", Fraction(rate).limit_denominator(1001) or 1, options)
    stream.cctx.thread_count = get_thread_limit()
    stream.cctx.colorspace, stream.cctx.color_range = Colorspace.ITU709, ColorRange.MPEG
    return stream


def get_display_size(decoded: DecodedFrame) -> Size:
    """Return the upright width and height in square pixels, without downscaling either side."""
    frame, aspect = decoded.frame, min(max(decoded.pixel_aspect, 1 / 4), 4)
    size = _round_to_even(frame.width * max(aspect, 1)), _round_to_even(frame.height / min(aspect, 1))
    return (size[1], size[0]) if decoded.orientation.is_transposed else size


class Canvas:
    """Scales frames of any size and orientation to `size`, padding with black to keep the aspect ratio."""

    def __init__(self, size: Size) -> None:
        self.size = size
        self._converters: dict[Size, FrameConverter] = {}

    def create_black_frame(self) -> av.VideoFrame:
        return convert_to_yuv(np.zeros((self.size[1], self.size[0], 3), np.uint8))

    def build_mask(self, image_size: Size, rectangles: Sequence[Rectangle]) -> NDArray[np.bool_]:
        """Return the canvas pixels that `rectangles` cover in an image of `image_size`."""
        width, height = self._fit_size(image_size)
        x_scale, y_scale = width / image_size[0], height / image_size[1]
        mask = np.zeros(self.size[::-1], bool)
        image = mask[(self.size[1] - height) // 2 :, (self.size[0] - width) // 2 :]
        for x, y, mask_width, mask_height in rectangles:
            frame_indices = slice(int(y * y_scale), math.ceil((y + mask_height) * y_scale))
            image[frame_indices, int(x * x_scale) : math.ceil((x + mask_width) * x_scale)] = True
        return mask

    def _fit_size(self, image_size: Size) -> Size:
        scale = min(self.size[0] / image_size[0], self.size[1] / image_size[1])
        return _round_to_even(image_size[0] * scale), _round_to_even(image_size[1] * scale)

    def fit_frame(self, decoded: DecodedFrame) -> av.VideoFrame:
        decoded = decoded._replace(frame=convert_to_bt709(decoded.frame))
        if self._matches_output_format(decoded):
            decoded.frame.pict_type = PictureType.NONE  # Do not force the source's frame type.
            return decoded.frame
        width, height = self._fit_size(get_display_size(decoded))
        if (width, height) not in self._converters:
            self._converters[width, height] = FrameConverter(View(width, height))
        full_box = Box(0, 0, decoded.frame.width, decoded.frame.height)
        image = self._converters[width, height].convert_frame(decoded, full_box)
        if (width, height) != self.size:
            x_padding, y_padding = (self.size[0] - width) // 2, (self.size[1] - height) // 2
            image = np.pad(image, ((y_padding, y_padding), (x_padding, x_padding), (0, 0)))
        return convert_to_yuv(image)

    def _matches_output_format(self, decoded: DecodedFrame) -> bool:
        """Return whether conversion, which costs as much as encoding, can be skipped, as for most HD."""
        frame = decoded.frame
        frame_format = (frame.width, frame.height), frame.format.name, frame.colorspace
        needs_filter = frame.interlaced_frame or frame.color_range == ColorRange.JPEG
        needs_transform = (decoded.pixel_aspect, decoded.orientation) != (1, Orientation())
        return frame_format == (self.size, "yuv420p", _BT709) and not (needs_filter or needs_transform)


def encode_frames(
    output: OutputContainer,
    canvas: Canvas,
    frames: Iterable[av.VideoFrame],
    edges: FloatArray,
    rate: float,
    on_progress: Callable[[float], None],
) -> None:
    """Encode frame i to last from `edges[i]` to `edges[i + 1]`. `on_progress` gets each one's seconds."""
    # Without B-frames, MP4 preserves every frame's duration at a variable frame rate.
    # Closed captions are side data of decoded frames, and would otherwise be written again.
    options = {"preset": "veryfast", "crf": "20", "bf": "0", "a53cc": "0"}
    stream = add_h264_stream(output, rate, options)
    stream.time_base = stream.cctx.time_base = TIME_BASE
    stream.cctx.width, stream.cctx.height = canvas.size
    stream.cctx.gop_size = max(1, round(rate * _GOP_SECONDS))
    stream.cctx.thread_type = "FRAME"
    stream.cctx.color_primaries = stream.cctx.color_trc = _BT709
    pts = np.round(edges * TIMESCALE).astype(np.int64)
    durations = iter(np.diff(pts).tolist())

    def encode_frame(frame: av.VideoFrame | None) -> None:
        for packet in stream.encode(frame):
            packet.duration = duration = next(durations)
            output.mux(packet)
            on_progress(duration / TIMESCALE)

    for frame_pts, frame in zip(pts[:-1].tolist(), frames, strict=True):
        frame.pts, frame.time_base = frame_pts, TIME_BASE
        encode_frame(frame)
    encode_frame(None)
