"""Converts decoded frames to the RGB images that an encoder takes."""

import struct
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import starmap
from typing import Literal, NamedTuple

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray

_UNTAGGED = 2  # FFmpeg's AVCOL_SPC_UNSPECIFIED.
# When downscaling, the bilinear filter covers every source pixel. The other two flags keep colours exact.
_SCALER_FLAGS = Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT | Interpolation.ACCURATE_RND


@dataclass(frozen=True)
class View:
    """The size of the images that a recording yields.

    Attributes:
        width: The width in pixels.
        height: The height in pixels.
        fit: "stretch" scales to exactly that size. "cover" keeps the aspect ratio and crops nothing, so
            one side may be larger.
    """

    width: int
    height: int
    fit: Literal["stretch", "cover"] = "stretch"

    def compute_size(self, aspect: float) -> tuple[int, int]:
        """Return the output width and height for an image whose display aspect ratio is `aspect`."""
        if self.fit == "stretch":
            return self.width, self.height
        aspect = min(max(aspect, 1 / 16), 16)  # Bounds the output size if the header is wrong.
        return max(self.width, round(self.height * aspect)), max(self.height, round(self.width / aspect))


class Orientation(NamedTuple):
    """The transform that makes a stored frame upright: transpose, then flip each axis whose step is -1."""

    is_transposed: bool = False
    x_step: int = 1
    y_step: int = 1


def get_orientation(frame: av.VideoFrame) -> Orientation:
    """Parse the display matrix of `frame`, which maps (x, y) to (a x + c y, b x + d y)."""
    if not (matrix := frame.side_data.get("DISPLAYMATRIX")):
        return Orientation()
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    is_transposed = abs(b) > abs(a)
    x_step, y_step = (c, b) if is_transposed else (a, d)
    return Orientation(is_transposed, -1 if x_step < 0 else 1, -1 if y_step < 0 else 1)


class DecodedFrame(NamedTuple):
    frame: av.VideoFrame
    pixel_aspect: float = 1.0
    orientation: Orientation = Orientation()


class Box(NamedTuple):
    """A region of a stored frame, in pixels. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int


def get_plane_array(frame: av.VideoFrame, plane_index: int) -> NDArray:
    """Return a view of one plane of a planar `frame`, without row padding."""
    plane, bits = frame.planes[plane_index], frame.format.components[plane_index].bits
    values = np.asarray(plane).view(np.uint8 if bits == 8 else np.uint16)
    return values.reshape(plane.height, -1)[:, : plane.width]


def build_filter_graph(
    width: int, height: int, pixel_format: str, filters: Sequence[tuple[str, str | None]], thread_count: int
) -> Graph:
    """Chain `filters`, given as (name, arguments). With `thread_count` 0, FFmpeg chooses the count."""
    graph = Graph()
    graph.threads = thread_count
    source = graph.add_buffer(None, width, height, av.VideoFormat(pixel_format), time_base=Fraction(1))
    graph.link_nodes(source, *starmap(graph.add, filters), graph.add("buffersink")).configure()
    return graph


class FrameConverter(threading.local):
    """Crops, deinterlaces, scales and rotates frames. Each thread has a separate scaler."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._reformatter = VideoReformatter()
        self._crop_graph: tuple[object, Graph] | None = None

    def convert_frame(self, decoded: DecodedFrame, box: Box) -> NDArray[np.uint8]:
        """Return the region `box` of a frame as upright RGB."""
        frame, pixel_aspect, orientation = decoded
        aspect = (box.right - box.left) * pixel_aspect / (box.bottom - box.top)
        size = self._view.compute_size(1 / aspect if orientation.is_transposed else aspect)
        width, height = size[::-1] if orientation.is_transposed else size
        # Players assume BT.709 for untagged HD, where FFmpeg would assume BT.601.
        is_untagged_hd = frame.colorspace == _UNTAGGED and (frame.width >= 1280 or frame.height > 576)
        image = self._reformatter.reformat(
            self._crop_frame(frame, box),
            width,
            height,
            "rgb24",
            src_colorspace=Colorspace.ITU709 if is_untagged_hd else None,
            dst_color_range=ColorRange.JPEG,
            interpolation=_SCALER_FLAGS,
            threads=1,
        ).to_ndarray()
        upright = image.swapaxes(0, 1) if orientation.is_transposed else image
        return np.array(upright[:: orientation.y_step, :: orientation.x_step], np.uint8, order="C")

    def _crop_frame(self, frame: av.VideoFrame, box: Box) -> av.VideoFrame:
        """Crop `frame` to `box`, and to one field if it is interlaced, without copying pixels."""
        if box == (0, 0, frame.width, frame.height) and not frame.interlaced_frame:
            return frame
        graph_key = (frame.width, frame.height, frame.format.name, frame.interlaced_frame, box)
        if not self._crop_graph or self._crop_graph[0] != graph_key:
            crop = f"{box.right - box.left}:{box.bottom - box.top}:{box.left}:{box.top}"
            filters = ("crop", crop), ("field" if frame.interlaced_frame else "null", None)
            self._crop_graph = graph_key, build_filter_graph(*graph_key[:3], filters, thread_count=1)
        self._crop_graph[1].vpush(frame)
        return self._crop_graph[1].vpull()
