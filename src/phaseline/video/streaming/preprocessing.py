"""Preprocesses frames that arrive one at a time."""

import av
import numpy as np
from numpy.typing import NDArray

from phaseline.core.errors import PhaselineError
from phaseline.core.limits import MAX_PIXELS
from phaseline.video.borders import BorderCropper
from phaseline.video.conversion import DecodedFrame, FrameConverter, View


def copy_to_frame(image: NDArray[np.uint8]) -> DecodedFrame:
    """Return a frame with a copy of the RGB `image`, because capture libraries reuse their buffers."""
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise PhaselineError(
            f"a frame must be RGB, [height, width, 3] of uint8, not {image.dtype} {image.shape}"
        )
    if min(image.shape[:2]) < 8 or image.size > 3 * MAX_PIXELS:
        raise PhaselineError(f"a frame is {image.shape[1]}x{image.shape[0]}; the limits are 8x8 and 8K")
    return DecodedFrame(av.VideoFrame.from_ndarray(image.copy(), "rgb24"))


class FramePreprocessor:
    """Detects borders incrementally, and crops and scales frames as `Recording` does."""

    def __init__(self, view: View) -> None:
        self._cropper, self._converter = BorderCropper("The live source"), FrameConverter(view)

    def preprocess_frame(self, decoded: DecodedFrame, time: float) -> NDArray[np.uint8]:
        if time >= self._cropper.next_update_time:
            self._cropper.observe_frame(decoded.frame, time)
        return self._converter.convert_frame(*self._cropper.crop(decoded, time))
