"""Handles the colour matrices that FFmpeg's scaler rejects. Values are H.273's MatrixCoefficients."""

import av
import numpy as np
from av.video.reformatter import ColorRange

from phaseline.core.errors import PhaselineError

_UNSPECIFIED, _YCGCO, _BT2020, _BT2020_CONSTANT_LUMINANCE = 2, 8, 9, 10
_SUPPORTED = {0, 1, 2, 4, 5, 6, 7, 9}
_UNSUPPORTED = {11: "SMPTE 2085", 12: "chromaticity-derived", 13: "chromaticity-derived", 14: "ICtCp"}
_UNSUPPORTED |= {15: "IPT-C2", 16: "YCgCo-Re", 17: "YCgCo-Ro"}


def normalize_colorspace(frame: av.VideoFrame, source_name: object) -> av.VideoFrame:
    """Return `frame` in a colour space that can be scaled, or raise PhaselineError naming `source_name`."""
    if (matrix := frame.colorspace) in _SUPPORTED:
        return frame
    if matrix in _UNSUPPORTED:
        raise PhaselineError(
            f"{source_name}: its colour matrix, {_UNSUPPORTED[matrix]}, is unsupported; convert it to BT.709"
        )
    # The two BT.2020 matrices differ only in saturated colours. A reserved value counts as no tag.
    frame.colorspace = _BT2020 if matrix == _BT2020_CONSTANT_LUMINANCE else _UNSPECIFIED
    if matrix != _YCGCO:
        return frame
    luma, green, orange = frame.to_ndarray(format="yuv444p", threads=1).astype(np.float32)
    green, orange = green - 128, orange - 128
    rgb = np.dstack([luma - green + orange, luma + green, luma - green - orange])
    if frame.color_range != ColorRange.JPEG:
        rgb = (rgb - 16) * (255 / 219)
    return av.VideoFrame.from_ndarray(rgb.round().clip(0, 255).astype(np.uint8), "rgb24")
