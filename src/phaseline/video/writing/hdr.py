"""Converts HDR (HLG, PQ) and wide-gamut frames to BT.709."""

import threading
from functools import lru_cache

import av
from av.filter import Graph
from av.video.reformatter import ColorPrimaries, ColorTrc

from phaseline.video.conversion import build_filter_graph

_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_WIDE_PRIMARIES = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432)
# This intent maps HDR reference white (203 cd/m²) to SDR white, and clips what is brighter.
_SCALE_OPTIONS = (
    "out_color_matrix=bt709:out_primaries=bt709:out_transfer=bt709:out_range=tv:"
    "intent=relative_colorimetric:interl=-1"
)
_graph_lock = threading.Lock()


@lru_cache(maxsize=4)
def _build_graph(width: int, height: int, pixel_format: str, *_color_tags: int) -> Graph:
    """Graphs are shared by all threads and clips, because each takes seconds to compute its lookup table."""
    filters = ("scale", _SCALE_OPTIONS), ("format", "yuv420p")
    return build_filter_graph(width, height, pixel_format, filters, thread_count=0)


def convert_to_bt709(frame: av.VideoFrame) -> av.VideoFrame:
    """Return an HDR or wide-gamut `frame` as 8-bit BT.709, and any other frame unchanged."""
    if frame.color_trc not in _HDR_TRANSFERS and frame.color_primaries not in _WIDE_PRIMARIES:
        return frame
    with _graph_lock:
        graph = _build_graph(
            frame.width, frame.height, frame.format.name, frame.color_trc, frame.color_primaries
        )
        graph.vpush(frame)
        return graph.vpull()
