"""The seek index of a video file: each frame's time, its GOP's keyframe, and whether it is valid."""

import numpy as np

from phaseline.core.spans import Span
from phaseline.video.reading.codec import CodecInfo
from phaseline.video.reading.frame_table import FrameTable
from phaseline.video.reading.packets import MAX_REORDER_DEPTH, BoolArray, PacketTable, estimate_frame_step

_TYPICAL_REORDER_DEPTH = 4


class SeekIndex:
    """`frame_table` lists the frames in presentation order; `packet_indices` gives each one's packet."""

    def __init__(self, packets: PacketTable, codec: CodecInfo, header_rate: float) -> None:
        self.packets = packets
        pts = packets.pts
        # If the pts are really dts, a frame is identified only by its position in the decoder's output.
        self.lacks_pts = codec.can_skip and codec.has_b_frames and bool((np.diff(pts) >= 0).all())
        # Decoding starts at the latest keyframe, or the one before it for a leading B-frame. -1 is none.
        self.keyframes = np.flatnonzero(packets.is_keyframe)
        starts = np.concatenate([[-1, -1], self.keyframes])
        latest_keyframe = np.cumsum(packets.is_keyframe) + 1
        is_leading = (latest_keyframe > 1) & (pts < pts[starts[latest_keyframe]])
        self.gop_starts = starts[latest_keyframe - is_leading]

        displayed = np.flatnonzero(~packets.is_hidden & ~(is_leading & (self.gop_starts < 0)))
        _, first_occurrences = np.unique(pts[displayed], return_index=True)
        self.packet_indices = displayed[first_occurrences]
        self._frame_gop_starts = self.gop_starts[self.packet_indices]
        numerator, denominator = packets.time_base.as_integer_ratio()
        ticks = pts[self.packet_indices] - pts[self.packet_indices[0]]
        times = (packets.lost_start_ticks + ticks) * numerator / denominator
        frame_duration = estimate_frame_step(ticks) * numerator / denominator or 1 / header_rate
        end = float(times[-1]) + frame_duration

        losses = np.flatnonzero(packets.follows_loss)
        if packets.declared_duration is not None and 0 < packets.declared_duration < end + frame_duration / 2:
            # The file lacks bytes but not its end, so its gaps are losses and not pauses.
            losses = np.append(losses, self.packet_indices[1:][np.diff(times) > 1.5 * frame_duration])
        elif packets.declared_duration is not None:
            losses, end = np.append(losses, len(packets)), max(end, packets.declared_duration)
        is_corrupt = packets.is_corrupt.copy()
        for packet_index in losses[losses > 0]:
            # Invalidate the frame that would otherwise be displayed throughout the loss.
            first = max(0, packet_index - MAX_REORDER_DEPTH - 1)
            is_corrupt[first + np.argmax(pts[first:packet_index])] = True
        is_valid = ~self._propagate_corruption(is_corrupt)
        # B-frames that were lost with a frame would have been displayed before it.
        is_valid[:-1] &= is_valid[1:] | (np.diff(times) < 1.5 * frame_duration)
        decode_costs = (np.arange(len(packets)) - self.gop_starts)[self.packet_indices]
        self.frame_table = FrameTable(times, decode_costs, is_valid, end, frame_duration)

    def _propagate_corruption(self, is_corrupt: BoolArray) -> BoolArray:
        """Return a mask of the frames whose decoding passes through a corrupt packet."""
        corrupt_counts = np.concatenate([[0], np.cumsum(is_corrupt)])
        gop_starts = self._frame_gop_starts
        # A frame identified by its output position may come from a slightly later packet.
        lookahead = _TYPICAL_REORDER_DEPTH * (self.lacks_pts & (gop_starts < self.packet_indices))
        last = np.minimum(self.packet_indices + lookahead, len(is_corrupt) - 1)
        return (gop_starts < 0) | (corrupt_counts[last + 1] > corrupt_counts[gop_starts])

    def get_affected_spans(self, packet_index: int) -> list[Span]:
        """Return the time spans that are lost if the packet at `packet_index` is corrupt."""
        is_affected = (self.packet_indices >= packet_index) & (self._frame_gop_starts <= packet_index)
        return self.frame_table.get_spans(np.flatnonzero(is_affected))
