"""Distinguishes a truncated file from one whose header declares a wrong duration.

The declared duration is used only if the file is also smaller than its declared size, or ends in zeros.
"""

import struct

from av.container import InputContainer
from av.video.stream import VideoStream

from phaseline.core.limits import MAX_SECONDS
from phaseline.video.reading.avi import read_riff_size
from phaseline.video.reading.container import ByteStream

TS_PACKET_SIZES = (188, 192, 204)  # Bytes.

_ASF_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MATROSKA_SEGMENT_ID = bytes.fromhex("18538067")
_VIDEO_PES_START = bytes.fromhex("000001e0")


def read_declared_duration(
    byte_stream: ByteStream, container: InputContainer, stream: VideoStream
) -> float | None:
    """Return None for a complete file; for a truncated one, its original seconds, or 0 if unknown."""
    format_name, time_base = container.format.name.split(",")[0], float(stream.time_base or 0)
    duration, is_truncated = 0.0, False
    if format_name == "matroska":
        start = (stream.start_time or 0) * time_base
        duration = (container.duration or 0) / 1e6 - start
        is_truncated = _read_matroska_size(byte_stream) > byte_stream.size
    elif format_name == "avi":
        duration, is_truncated = stream.frames * time_base, read_riff_size(byte_stream) > byte_stream.size
    elif format_name == "asf":
        size, duration = _read_asf_properties(byte_stream)
        is_truncated = size > byte_stream.size
    elif format_name == "mov" and len(entries := stream.index_entries):
        duration = (stream.duration or 0) * time_base
        is_truncated = entries[-1].pos + entries[-1].size > byte_stream.size
    elif format_name == "mpegts":
        is_truncated = all(byte_stream.size // 2 * 2 % packet_size for packet_size in TS_PACKET_SIZES)
    elif format_name == "mpeg":
        tail = byte_stream.read_at(max(0, byte_stream.size - 2**16), 2**16)
        _, start_code, last_packet = tail.rpartition(_VIDEO_PES_START)
        is_truncated = bool(start_code) and 2 + int.from_bytes(last_packet[:2]) > len(last_packet)
    if format_name in ("asf", "avi", "matroska"):
        is_truncated |= byte_stream.read_at(byte_stream.size - 4096, 4096) == bytes(4096)
    return (duration if 0 < duration <= MAX_SECONDS else 0.0) if is_truncated else None


def _read_matroska_size(byte_stream: ByteStream) -> int:
    header = byte_stream.read_at(0, 256)
    offset = header.find(_MATROSKA_SEGMENT_ID) + 4
    if not 4 <= offset < len(header):
        return 0
    width = 9 - header[offset].bit_length()
    unknown_size = 2 ** (7 * width) - 1
    size = int.from_bytes(header[offset : offset + width]) & unknown_size
    return 0 if size == unknown_size else offset + width + size


def _read_asf_properties(byte_stream: ByteStream) -> tuple[int, float]:
    _, _, properties = byte_stream.read_at(0, 2**16).partition(_ASF_PROPERTIES_GUID)
    if len(properties) < 72:
        return 0, 0.0
    size, _, _, play_duration, _, preroll = struct.unpack_from("<6Q", properties, 24)
    return size, play_duration / 1e7 - preroll / 1e3
