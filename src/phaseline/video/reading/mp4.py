"""Reads the packet table of an unfragmented MP4 or MOV file from its moov box."""

from collections.abc import Iterator
from itertools import chain
from operator import attrgetter

import numpy as np
from av.video.stream import VideoStream

from phaseline.video.reading.codec import HEADER_BYTES, CodecInfo
from phaseline.video.reading.container import ByteStream, get_time_base
from phaseline.video.reading.packets import (
    BoolArray,
    IntArray,
    PacketTable,
    dilate_mask,
    include_previous_packets,
)

BoxRange = tuple[int, int]  # The start and end offset of its payload.

_KEYFRAME_FLAG, _DISCARD_FLAG = 1, 2
_CHECK_INTERVAL = 8


def read_sample_table(byte_stream: ByteStream, stream: VideoStream, codec: CodecInfo) -> PacketTable | None:
    """Return None if the sample table is incomplete: with fragments, edits, or changing extradata."""
    movie = next(_find_boxes(byte_stream, (0, byte_stream.size), b"moov"), (0, 0))
    tracks = list(_find_boxes(byte_stream, movie, b"trak"))
    if any(_find_boxes(byte_stream, movie, b"mvex")) or stream.index >= len(tracks):
        return None
    sample_table = tracks[stream.index]
    for name in (b"mdia", b"minf", b"stbl"):
        sample_table = next(_find_boxes(byte_stream, sample_table, name), (0, 0))
    entries = stream.index_entries
    description_count = _read_int32_fields(byte_stream, sample_table, b"stsd", 1)
    if description_count.tolist() != [1] or not len(entries) == stream.frames > 0:
        return None
    # FFmpeg's index has everything but the composition offsets, pts - dts.
    rows = map(attrgetter("timestamp", "pos", "size", "flags"), entries)
    table = np.fromiter(chain.from_iterable(rows), np.int64, 4 * len(entries))
    pts, offsets, sizes, flags = table.reshape(-1, 4).T
    if (np.diff(offsets) <= 0).any():
        return None
    if len(ctts := _read_int32_fields(byte_stream, sample_table, b"ctts", 1 + 2 * len(pts))[1:]):
        run_lengths, composition_offsets = ctts[::2], ctts[1::2]
        if len(ctts) % 2 or run_lengths.min() < 0 or run_lengths.sum() != len(pts):
            return None
        pts = pts + np.repeat(composition_offsets, run_lengths)
    is_keyframe = flags & _KEYFRAME_FLAG > 0
    return PacketTable(
        pts.astype(np.float64),
        get_time_base(stream),
        offsets.copy(),
        sizes.copy(),
        is_keyframe,
        is_hidden=(flags & _DISCARD_FLAG > 0) | (sizes == 0),
        is_corrupt=_find_corrupt_packets(byte_stream, codec, offsets, sizes, is_keyframe),
        follows_loss=np.zeros(len(pts), bool),
    )


def _find_boxes(byte_stream: ByteStream, parent: BoxRange, name: bytes) -> Iterator[BoxRange]:
    offset, end = parent
    while offset + 8 <= end:
        header = byte_stream.read_at(offset, 16)
        size, payload_start = int.from_bytes(header[:4]) or end - offset, offset + 8
        if size == 1:
            size, payload_start = int.from_bytes(header[8:]), offset + 16
        if size < 8:
            return
        if header[4:8] == name:
            yield payload_start, min(offset + size, end)
        offset += size


def _read_int32_fields(byte_stream: ByteStream, parent: BoxRange, name: bytes, max_count: int) -> IntArray:
    """Return up to `max_count` 32-bit integers that follow the version field of the box `name`."""
    start, end = next(_find_boxes(byte_stream, parent, name), (0, 0))
    data = byte_stream.read_at(start + 4, min(end - start - 4, 4 * max_count))
    return np.frombuffer(data, ">i4", len(data) // 4).astype(np.int64)


def _find_corrupt_packets(
    byte_stream: ByteStream, codec: CodecInfo, offsets: IntArray, sizes: IntArray, is_keyframe: BoolArray
) -> BoolArray:
    """Check the headers of a sample of packets, and extend the check to both ends of any corruption."""
    is_truncated = offsets + sizes > byte_stream.size
    is_corrupt = np.zeros(len(is_keyframe), bool)
    is_selected = is_keyframe.copy()
    is_selected[::_CHECK_INTERVAL] = True
    is_unchecked = ~is_truncated & (sizes > 0)
    while len(indices := np.flatnonzero(is_selected & is_unchecked)):
        is_unchecked[indices] = False
        is_corrupt[indices] = [
            codec.is_header_corrupt(byte_stream.read_at(offset, HEADER_BYTES), size)
            for offset, size in zip(offsets[indices].tolist(), sizes[indices].tolist(), strict=True)
        ]
        is_selected = dilate_mask(is_corrupt, _CHECK_INTERVAL)
    return is_truncated | include_previous_packets(is_corrupt)
