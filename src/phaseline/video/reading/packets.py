"""The table of a video stream's packets, as its demuxer reports them."""

from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]

MAX_REORDER_DEPTH = 16  # The most frames that can be decoded before a frame and displayed after it.


@dataclass
class PacketTable:
    """One row per packet, in decoding order."""

    pts: FloatArray  # In ticks of `time_base`.
    time_base: Fraction  # Seconds per tick.
    offsets: IntArray  # Byte offset in the file, or -1.
    sizes: IntArray
    is_keyframe: BoolArray
    is_hidden: BoolArray  # Decoded, but not displayed.
    is_corrupt: BoolArray
    follows_loss: BoolArray  # Packets were lost just before this one.
    extradata: dict[int, bytes] = field(default_factory=dict)  # New extradata, by packet index.
    lost_start_ticks: float = 0.0  # Ticks lost before the first packet.
    declared_duration: float | None = None  # Set if truncated: the original seconds, or 0 if unknown.

    def __len__(self) -> int:
        return len(self.pts)


def dilate_mask(mask: BoolArray, radius: int) -> BoolArray:
    """Return `mask` with each True extended by `radius` elements in both directions."""
    return np.convolve(mask, np.ones(2 * radius + 1, bool))[radius:-radius]


def include_previous_packets(is_corrupt: BoolArray) -> BoolArray:
    """Also flag the packet before each corrupt one: corruption seldom starts at a packet boundary."""
    return is_corrupt | np.append(is_corrupt[1:], False)


def estimate_frame_step(pts: FloatArray) -> float:
    """Return the typical pts step, averaging out a coarse time base's rounding; 0 for one frame."""
    steps = np.diff(np.unique(pts))
    if not len(steps):
        return 0.0
    median = np.sort(steps)[(len(steps) - 1) // 2]
    return float(steps[np.abs(steps - median) <= median / 4].mean())
