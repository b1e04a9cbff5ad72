"""Builds the packet table of any container by demuxing every packet once, without decoding."""

from array import array
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from phaseline.core.errors import PhaselineError
from phaseline.video.reading.avi import AviTimestampCorrector
from phaseline.video.reading.codec import HEADER_BYTES, CodecInfo
from phaseline.video.reading.container import ByteStream, VideoLocation, demux, get_time_base
from phaseline.video.reading.packets import (
    BoolArray,
    FloatArray,
    IntArray,
    PacketTable,
    dilate_mask,
    estimate_frame_step,
    include_previous_packets,
)
from phaseline.video.reading.truncation import TS_PACKET_SIZES, read_declared_duration

_RAW_FORMATS = ("h264", "hevc", "jpeg_pipe", "mjpeg")  # Elementary streams, without timestamps.
_COLUMN_COUNT = 10


def scan_packets(
    location: VideoLocation,
    byte_stream: ByteStream,
    container: InputContainer,
    stream: VideoStream,
    codec: CodecInfo,
) -> PacketTable:
    format_name = container.format.name
    avi = AviTimestampCorrector(byte_stream, stream) if format_name == "avi" else None
    rows, extradata = _read_packet_rows(container, stream, codec)
    if not len(rows):
        raise PhaselineError(f"{location.path}: its video stream has no frames")
    pts, dts, durations = rows.T[:3]
    offsets, sizes, other_stream_bytes = rows.T[3:6].astype(np.int64, order="C")
    is_keyframe, is_hidden, has_bad_header, has_corrupt_flag = rows.T[6:] > 0
    time_base = get_time_base(stream)
    if format_name in _RAW_FORMATS:
        if (intervals := location.frame_intervals) is None:
            raise PhaselineError(f"{location.path}: does not declare its frame rate")
        frame_duration = float(np.median(intervals))
        steps = np.pad(intervals / frame_duration, (1, len(pts)), constant_values=(0, 1))
        pts = np.cumsum(steps[: len(pts)])
        time_base = 1 / Fraction(1 / frame_duration).limit_denominator(10**4)
    elif format_name in ("asf", "avi") and codec.name in ("h264", "hevc"):
        pts = dts  # These formats store no pts, and FFmpeg's estimates are wrong.
    if np.isnan(pts).all() and np.isnan(dts).all():
        raise PhaselineError(f"{location.path}: its frames have no timestamps")
    pts, is_untimed = _fill_missing_pts(pts, dts, float(np.median(durations)) or 1, codec)
    bytes_before = np.cumsum(sizes) - sizes + other_stream_bytes
    lag = avi.count_lost_frames(offsets, bytes_before, dts) if avi else np.zeros(len(pts))
    pts = pts + lag
    # The demuxer's corrupt flag is up to two packets early. Near a keyframe, with no gap, it is a splice.
    is_near_keyframe = is_keyframe | np.roll(is_keyframe, -1) | np.roll(is_keyframe, -2)
    follows_skip = _find_skipped_bytes(offsets, sizes, other_stream_bytes)
    follows_loss = _find_packets_near_gaps(pts) & (follows_skip | np.roll(has_corrupt_flag, 2))
    follows_loss |= np.diff(lag, prepend=0) > 0
    if format_name == "mpegts":
        follows_loss |= _find_misaligned_packets(offsets)
        has_corrupt_flag &= ~is_near_keyframe
    follows_loss[0] = False
    is_corrupt = include_previous_packets(has_bad_header) | has_corrupt_flag
    is_hidden |= is_untimed
    packets = PacketTable(pts, time_base, offsets, sizes, is_keyframe, is_hidden, is_corrupt, follows_loss)
    packets.extradata = extradata
    packets.declared_duration = location.declared_duration or read_declared_duration(
        byte_stream, container, stream
    )
    if format_name in ("avi", "matroska,webm"):
        # AVI's index holds dts, which B-frames put ahead of pts.
        indexed_timestamps = np.fmin(pts, dts + lag) if avi else pts
        packets.lost_start_ticks = _measure_lost_start(container, stream, indexed_timestamps)
    return packets


def _read_packet_rows(
    container: InputContainer, stream: VideoStream, codec: CodecInfo
) -> tuple[FloatArray, dict[int, bytes]]:
    values, extradata, other_stream_bytes = array("d"), {}, 0
    for packet in demux(container):
        if packet.stream is not stream:
            other_stream_bytes += packet.size
            continue
        if packet.is_keyframe and packet.has_sidedata("new_extradata"):
            extradata[len(values) // _COLUMN_COUNT] = bytes(packet.get_sidedata("new_extradata"))
        pts, dts, offset, size = packet.pts, packet.dts, packet.pos, packet.size
        has_bad_header = codec.is_header_corrupt(bytes(memoryview(packet)[:HEADER_BYTES]), size)
        values.extend((np.nan if pts is None else pts, np.nan if dts is None else dts, packet.duration or 0))
        values.extend((-1 if offset is None else offset, size, other_stream_bytes))
        values.extend((packet.is_keyframe, packet.is_discard, has_bad_header, packet.is_corrupt))
    return np.frombuffer(values).reshape(-1, _COLUMN_COUNT), extradata


def _fill_missing_pts(
    pts: FloatArray, dts: FloatArray, step: float, codec: CodecInfo
) -> tuple[FloatArray, BoolArray]:
    """Return a pts for every packet, and a mask of those too uncertain to be displayed."""
    is_unknown = np.isnan(pts)
    indices = np.arange(len(pts))
    if not is_unknown.all() and (is_unknown.mean() < 0.05 or codec.has_field_packets):
        latest = np.maximum.accumulate(np.where(is_unknown, np.argmin(is_unknown), indices))
        return pts[latest], is_unknown
    # In a program stream most small frames have no timestamp, or a neighbour's. They are counted in
    # decoding order, and the count is corrected only where it is off by more than 2.5 steps.
    shifts = (pts if np.isnan(dts).all() else dts) - step * indices
    shift = shifts[~np.isnan(shifts)][0]
    for index, measured in enumerate(shifts.tolist()):
        shifts[index] = shift = measured if abs(measured - shift) > 2.5 * step else shift
    return shifts + step * indices, np.zeros(len(pts), bool)


def _find_packets_near_gaps(pts: FloatArray) -> BoolArray:
    """Return a mask of the packets near a gap in `pts` of at least one frame."""
    sorted_pts = np.sort(pts)
    is_gap = np.diff(sorted_pts, prepend=sorted_pts[0]) > 1.5 * estimate_frame_step(pts)
    return dilate_mask(is_gap, 4)[np.searchsorted(sorted_pts, pts)]


def _find_skipped_bytes(offsets: IntArray, sizes: IntArray, other_stream_bytes: IntArray) -> BoolArray:
    """Flag the packets that follow bytes that the demuxer skipped: the sign of a loss, not a pause."""
    follows_skip = np.zeros(len(offsets), bool)
    starts = np.flatnonzero(np.diff(np.maximum.accumulate(offsets), prepend=-1) > 0)
    if len(starts) > 1:
        video_bytes = np.diff((np.cumsum(sizes) - sizes)[starts])
        excess_bytes = np.diff(offsets[starts]) - 1.1 * video_bytes - 2 * np.diff(other_stream_bytes[starts])
        alignment = np.gcd.reduce(np.diff(offsets[starts]))  # Some formats pad to packets of one size.
        typical_excess = max(0, np.percentile(excess_bytes, 90, method="lower"))
        follows_skip[starts[1:]] = excess_bytes > 600 + 2 * alignment + 2 * typical_excess
    return follows_skip


def _find_misaligned_packets(offsets: IntArray) -> BoolArray:
    """Flag the packets that are not aligned to the transport packet size, which follow a loss."""
    known = np.flatnonzero(offsets >= 0)
    steps, is_misaligned = np.diff(offsets[known]), np.zeros(len(offsets), bool)
    is_misaligned[known[1:]] = min((steps % size > 0 for size in TS_PACKET_SIZES), key=np.sum)
    return is_misaligned


def _measure_lost_start(container: InputContainer, stream: VideoStream, pts: FloatArray) -> float:
    """Return the ticks from the first keyframe in the container's index to the first demuxed packet."""
    with suppress(av.FFmpegError):
        container.seek(0, stream=stream)  # The first seek loads Matroska's cues.
    if not len(stream.index_entries):
        return 0.0
    lost_ticks = float(pts.min() - stream.index_entries[0].timestamp)
    return lost_ticks if lost_ticks > 2.5 * estimate_frame_step(pts) else 0.0
