"""Selects the frame that represents each requested time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phaseline.core.spans import Span
from phaseline.video.reading.packets import BoolArray, FloatArray, IntArray

# Matroska and label files round times to the millisecond, which can put them on the wrong side of a frame.
TIME_TOLERANCE = 6e-4
_MAX_PAUSE_SECONDS, _MAX_PAUSE_FRAMES = 3600, 50


@dataclass(frozen=True)
class FrameTable:
    """Frames in presentation order. Each lasts until the next, and the last until `duration`."""

    times: FloatArray
    decode_costs: IntArray  # Other packets that must be read to decode the frame: 0 for a keyframe.
    is_valid: BoolArray
    duration: float
    frame_duration: float

    @staticmethod
    def concatenate(parts: Sequence[FrameTable]) -> FrameTable:
        starts = np.cumsum([0, *(part.duration for part in parts)])
        return FrameTable(
            np.concatenate([start + part.times for start, part in zip(starts, parts, strict=False)]),
            np.concatenate([part.decode_costs for part in parts]),
            np.concatenate([part.is_valid for part in parts]),
            float(starts[-1]),
            max(parts, key=lambda part: part.duration).frame_duration,
        )

    def get_spans(self, indices: IntArray) -> list[Span]:
        """Return the time spans during which the frames at the ascending `indices` are displayed."""
        starts = indices[np.diff(indices, prepend=-2) > 1]
        stops = indices[np.diff(indices, append=len(self.times) + 1) > 1] + 1
        return [
            (float(self.times[start]), float(self.times[stop]) if stop < len(self.times) else self.duration)
            for start, stop in zip(starts, stops, strict=True)
        ]

    def find_missing_spans(self) -> list[Span]:
        """Return a lost start, the invalid frames, and pauses too long for one frame to represent."""
        times, step = self.times, self.frame_duration
        pauses = np.flatnonzero(np.diff(times) > max(_MAX_PAUSE_SECONDS, _MAX_PAUSE_FRAMES * step))
        spans = [(0.0, float(times[0]))] if times[0] else []
        spans += self.get_spans(np.flatnonzero(~self.is_valid))
        return spans + [(float(times[index]) + step, float(times[index + 1])) for index in pauses]

    @cached_property
    def keyframe_indices(self) -> IntArray:
        return np.flatnonzero(self.is_valid & (self.decode_costs == 0))

    @cached_property
    def _keyframe_times(self) -> FloatArray:
        return np.concatenate([[-np.inf], self.times[self.keyframe_indices], [np.inf]])

    @cached_property
    def _sort_keys(self) -> IntArray:
        """Decode cost and index in one integer, so that a minimum is the cheapest, earliest frame."""
        frame_count = len(self.times)
        decode_costs = np.where(self.is_valid, self.decode_costs, self.decode_costs.max() + 1)
        return np.append(decode_costs * frame_count + np.arange(frame_count), 0)

    def select_frame_times(self, times: FloatArray, tolerance: float, causal: bool) -> FloatArray:
        """Return the time of the frame that represents each of the ascending `times`."""
        latest = np.searchsorted(self.times, times + (0 if causal else TIME_TOLERANCE), "right")
        selected = self.times[np.maximum(latest - 1, 0)]
        if tolerance <= 0 or not len(times):
            return selected
        # Both bounds are lowered by an epsilon, so that a frame on a bound is in one window only.
        low = times - tolerance - 1e-9
        high = np.nextafter(times, np.inf) if causal else times + tolerance - 1e-9
        starts, stops = np.searchsorted(self.times, [low, high])
        min_keys = np.minimum.reduceat(self._sort_keys[: stops[-1] + 1], np.stack([starts, stops], 1).ravel())
        cheapest = min_keys[::2] % len(self.times)
        selected = np.where((starts < stops) & self.is_valid[cheapest], self.times[cheapest], selected)

        following = np.searchsorted(self._keyframe_times, times, "right")
        before, after = self._keyframe_times[following - 1], self._keyframe_times[following]
        use_after = (after < high) & (after - times < times - before)
        return np.where(use_after, after, np.where(before >= low, before, selected))
