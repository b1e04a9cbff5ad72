"""The frames that a clip network takes as input."""

import numpy as np
from numpy.typing import NDArray

from phaseline.core.settings.base import Settings

_CLIPS_PER_CHUNK = 5  # Encoded together when `share` is on. More would cost memory and save little time.


class ClipSpec(Settings):
    frames: int
    interval: float  # Seconds between frames.
    hop: int  # Frames between the overlapping clips of an input longer than `frames`.
    share: bool  # Whether prediction encodes overlapping clips together, sharing their computation.

    def get_input_frame_count(self, causal: bool) -> int:
        """Return the number of frames per network input during prediction.

        A causal model never shares computation, since interpolating between two clips uses future frames.
        """
        return self.frames * (_CLIPS_PER_CHUNK if self.share and not causal else 1)

    def get_frame_offsets(self, causal: bool) -> NDArray[np.float64]:
        """Return each frame's offset in seconds from the clip's midpoint or, if `causal`, its last frame."""
        anchor_index = self.frames - 1 if causal else self.frames // 2
        return np.arange(-anchor_index, self.frames - anchor_index, dtype=np.float64) * self.interval
