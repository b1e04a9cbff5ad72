"""Corrects AVI timestamps, which count the packets read and therefore lag after a packet loss."""

import re

import numpy as np
from av.video.stream import VideoStream

from phaseline.video.reading.container import ByteStream
from phaseline.video.reading.packets import FloatArray, IntArray

_CHUNK_HEADER_SIZE = 8
_UNSET_SIZE = b"\xff" * 4
_INDEX_ENTRY = re.compile(rb"\d\d(db|dc|wb)")


class AviTimestampCorrector:
    """Construct it before demuxing any packet, because demuxing adds entries to FFmpeg's index."""

    def __init__(self, byte_stream: ByteStream, stream: VideoStream) -> None:
        self._indexed_dts = {entry.pos: entry.timestamp for entry in stream.index_entries}
        self._frame_count = stream.frames
        self._ends_with_index = bool(_INDEX_ENTRY.match(byte_stream.read_at(byte_stream.size - 16, 4)))
        self._is_truncated = read_riff_size(byte_stream) > byte_stream.size

    def count_lost_frames(self, offsets: IntArray, bytes_before: IntArray, dts: FloatArray) -> FloatArray:
        """Return the frames lost before each packet. `bytes_before` sums the packets of all streams."""
        if self._is_truncated and self._ends_with_index and len(offsets) > 1:
            # Bytes dropped from the middle displace the index. The loss is at the largest gap in `offsets`.
            gap_index = np.argmax(np.diff(offsets - bytes_before) - _CHUNK_HEADER_SIZE * np.diff(dts)) + 1
            return (np.arange(len(offsets)) >= gap_index) * max(0, self._frame_count - 1 - dts[-1])
        if not self._indexed_dts:
            return np.zeros(len(offsets))
        # FFmpeg aligns the index on the first packet that it finds, which is wrong if the start is lost.
        match_count = sum(offset - _CHUNK_HEADER_SIZE in self._indexed_dts for offset in offsets[:9].tolist())
        shift = _CHUNK_HEADER_SIZE if match_count > 4 else offsets[-1] - max(self._indexed_dts)
        true_dts = np.array([self._indexed_dts.get(offset, np.nan) for offset in (offsets - shift).tolist()])
        return np.maximum.accumulate(np.nan_to_num(true_dts - dts).clip(0))


def read_riff_size(byte_stream: ByteStream) -> int:
    """Return the file size that the RIFF headers declare. A muxer that cannot seek leaves it unset."""
    end = 0
    while (header := byte_stream.read_at(end, 8)).startswith(b"RIFF") and header[4:] != _UNSET_SIZE:
        end += 8 + int.from_bytes(header[4:], "little")
    return end
