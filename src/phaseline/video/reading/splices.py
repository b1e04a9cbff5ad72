"""Splits an MPEG transport or program stream where its video moves to another PID or stream ID.

Recorders do that after a restart, and so do concatenated files. FFmpeg reports each ID as a separate stream.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, starmap

import numpy as np

from phaseline.video.reading.container import ByteStream, VideoLocation, open_byte_stream
from phaseline.video.reading.packets import PacketTable

_VIDEO_PES_START = re.compile(rb"\x00\x00\x01[\xe0-\xef]")
_PAT_START = b"\x47\x40\x00"
_PACK_START = b"\x00\x00\x01\xba"
_TS_PACKET_BYTES = 188
_M2TS_PREFIX_BYTES = 4
_CHUNK_BYTES = 2**22
_INTERLEAVE_PACKETS = 64  # Concurrent streams alternate within this many PES packets.
_MIN_PART_PACKETS = 3  # A shorter run of one ID is a still or a corrupt header.


def has_byte_gap(packets: PacketTable, file_size: int) -> bool:
    """Return whether a byte range without any of `packets` could hold another stream's frames."""
    known = np.flatnonzero(packets.offsets >= 0)
    if not len(known):
        return False
    steps = np.diff(packets.offsets[known], append=file_size)
    gaps = steps - 1.1 * np.add.reduceat(packets.sizes, known)
    return bool(max(gaps.max(), packets.offsets[known[0]]) > 8 * np.median(steps))


def split_at_splices(location: VideoLocation, is_transport_stream: bool) -> list[tuple[VideoLocation, int]]:
    """Return each consecutive part of `location`, with its number of video PES packets."""
    with open_byte_stream(location) as byte_stream:
        rows = np.fromiter(_find_video_packets(byte_stream, is_transport_stream), np.dtype((np.int64, 2)))
        offsets, ids = np.array(rows, np.int64).T
        first_packets, starts = [0], [0]
        for index in (np.flatnonzero(np.diff(ids)) + 1).tolist():
            before = ids[max(first_packets[-1], index - _INTERLEAVE_PACKETS) : index].tolist()
            after = ids[index : index + _INTERLEAVE_PACKETS].tolist()
            if min(len(before), len(after)) >= _MIN_PART_PACKETS and set(before).isdisjoint(after):
                first_packets.append(index)
                previous, first = offsets[index - 1 : index + 1].tolist()
                starts.append(_find_part_start(byte_stream, previous, first, is_transport_stream))
        ranges = starmap(byte_stream.get_byte_ranges, pairwise([*starts, byte_stream.size]))
        parts = [replace(location, byte_ranges=byte_ranges, stream_index=None) for byte_ranges in ranges]
        return list(zip(parts, np.diff(first_packets, append=len(ids)).tolist(), strict=True))


def _find_video_packets(byte_stream: ByteStream, is_transport_stream: bool) -> Iterator[tuple[int, int]]:
    """Yield each video PES packet's offset and ID, without assuming alignment, which a loss breaks."""
    for chunk_start in range(0, byte_stream.size, _CHUNK_BYTES):
        base = max(0, chunk_start - _TS_PACKET_BYTES)
        data = byte_stream.read_at(base, chunk_start - base + _CHUNK_BYTES + 3)
        for match in _VIDEO_PES_START.finditer(data, chunk_start - base):
            if not is_transport_stream:
                yield base + match.start(), match[0][3]
            elif (header := _find_transport_header(data, match.start())) >= 0:
                yield base + header, int.from_bytes(data[header + 1 : header + 3]) & 0x1FFF


def _find_transport_header(data: bytes, payload: int) -> int:
    """Return the offset of the transport packet that starts a unit at offset `payload`, or -1."""
    header = max(0, payload - 3)
    while (header := data.rfind(b"\x47", max(0, payload - _TS_PACKET_BYTES), header)) >= 0:
        adaptation_bytes = 1 + data[header + 4] if data[header + 3] & 0x20 else 0
        if data[header + 1] & 0xC0 == 0x40 and header + 4 + adaptation_bytes == payload:
            break
    return header


def _find_part_start(byte_stream: ByteStream, previous: int, first: int, is_transport_stream: bool) -> int:
    """Return the offset of the headers between the packets at offsets `previous` and `first`."""
    base = max(previous + 1, first - _CHUNK_BYTES)
    offset = byte_stream.read_at(base, first - base).rfind(_PAT_START if is_transport_stream else _PACK_START)
    start = base + offset if offset >= 0 else first
    stride = _TS_PACKET_BYTES + _M2TS_PREFIX_BYTES
    is_m2ts = is_transport_stream and byte_stream.read_at(start, 3 * stride)[::stride] == b"\x47" * 3
    return start - _M2TS_PREFIX_BYTES * is_m2ts
