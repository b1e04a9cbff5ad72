"""Repairs pts discontinuities. Pauses and variable frame rates are valid, and are left unchanged."""

import numpy as np

from phaseline.video.reading.packets import MAX_REORDER_DEPTH, PacketTable, estimate_frame_step

# A pts jump is a step longer than both of these.
_JUMP_SECONDS = 10
_JUMP_FRAMES = 50
# MPEG streams do not pause: a pts jump in one is a signal dropout or, above this length, a clock reset.
MAX_DROPOUT_SECONDS = 600


def repair_timestamps(packets: PacketTable, has_b_frames: bool, is_mpeg_stream: bool) -> None:
    """Make `packets.pts` continuous across clock resets, and flag the losses that it reveals, in place."""
    step = estimate_frame_step(packets.pts[~packets.is_hidden])
    jump_threshold = max(_JUMP_SECONDS / float(packets.time_base), _JUMP_FRAMES * step)
    _repair_outliers(packets, jump_threshold)
    packet_indices = np.flatnonzero(~packets.is_hidden)
    pts, is_keyframe = packets.pts[packet_indices], packets.is_keyframe[packet_indices]
    depth = MAX_REORDER_DEPTH + 1 if has_b_frames else 1
    steps = np.diff(pts, prepend=pts[:1])
    shifts = np.zeros(len(packets))
    last_reset = 0
    # A reset is a negative step at a keyframe, or a larger one than B-frame reordering explains.
    max_reorder_step = min(jump_threshold, 2 * MAX_REORDER_DEPTH * step)
    is_candidate = (is_keyframe & (steps < 0)) | (steps < -max_reorder_step) | (steps > jump_threshold)
    max_dropout = max(jump_threshold, MAX_DROPOUT_SECONDS / float(packets.time_base))
    for index in np.flatnonzero(is_candidate).tolist():
        recent_pts, packet_index = pts[max(last_reset, index - depth) : index], packet_indices[index]
        delta = pts[index] - recent_pts.max()
        # A keyframe is displayed after all earlier packets; another frame, after at least one of them.
        is_backward = (delta if is_keyframe[index] else pts[index] - recent_pts.min()) < -2 * step
        if is_backward or (is_mpeg_stream and delta > max_dropout):
            if index - last_reset > depth or is_keyframe[index] or not last_reset:
                shifts[packet_index], last_reset = step - delta, index
                packets.follows_loss[max(0, packet_index - 2) : packet_index + 3] = False
                # An open GOP's leading B-frames reference frames from before the reset.
                following = slice(packet_index, packet_index + depth)
                packets.is_hidden[following] |= packets.pts[following] < pts[index]
                packets.is_corrupt[packet_index] |= is_backward and not is_keyframe[index]
        elif is_mpeg_stream and delta > jump_threshold:
            packets.follows_loss[packet_index] = True
    packets.pts += np.cumsum(shifts)


def _repair_outliers(packets: PacketTable, jump_threshold: float) -> None:
    """Flag as corrupt each pts that is far from those on both sides of it: it is no reset or pause."""
    pts, depth = packets.pts, MAX_REORDER_DEPTH + 4
    before, current, after = pts[: -2 * depth], pts[depth:-depth], pts[2 * depth :]
    low, high = np.minimum(before, after), np.maximum(before, after)
    is_outlier = (current > high + jump_threshold) | (current < low - jump_threshold)
    for packet_index in np.flatnonzero(is_outlier & (np.abs(after - before) < jump_threshold)) + depth:
        pts[packet_index] = pts[packet_index - 1]
        packets.is_corrupt[packet_index] = True
