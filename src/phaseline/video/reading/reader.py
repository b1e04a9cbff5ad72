"""Reads packets by index. An unreadable packet is returned as empty bytes."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Protocol

import av
import numpy as np

from phaseline.video.reading.container import MPEG_FORMATS, VideoLocation, demux, open_byte_stream, open_video
from phaseline.video.reading.packets import PacketTable

_READ_THROUGH_BYTES = 2**18  # Demuxing this many bytes is as fast as seeking.
_SEEK_MARGINS = (0, 1, 4)  # In keyframes. A demuxer's seek is only approximate.


class PacketReader(Protocol):
    def read(self, start: int, stop: int) -> Iterator[bytes]: ...

    def close(self) -> None: ...


class DirectReader:
    """Reads a file whose table gives each packet's exact byte range. No file stays open between reads."""

    def __init__(self, location: VideoLocation, packets: PacketTable) -> None:
        self._location, self._packets = location, packets

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        with open_byte_stream(self._location) as byte_stream:
            for index in range(start, stop):
                yield byte_stream.read_at(int(self._packets.offsets[index]), int(self._packets.sizes[index]))

    def close(self) -> None:
        pass


class DemuxingReader:
    """Reads through the demuxer. After a seek, a packet's offset and size identify its index."""

    def __init__(self, location: VideoLocation, packets: PacketTable) -> None:
        self._location, self._offsets, self._sizes = location, packets.offsets, packets.sizes
        self._pts = packets.pts.copy()  # As stored, before any repair.
        self._keyframes = np.flatnonzero(packets.is_keyframe)
        self._max_offsets = np.maximum.accumulate(packets.offsets)
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._demuxer: Iterator[av.Packet] | None = None
        self._packet: av.Packet | None = None
        self._packet_index = 0  # Of `_packet`, the last one read.
        self._is_seekable = True

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        for packet_index in range(start, stop):
            with self._lock:
                data = self._read_packet(packet_index)
            yield data

    def close(self) -> None:
        with self._lock:
            self._demuxer = None
            self._resources.close()

    def _read_packet(self, packet_index: int) -> bytes:
        if self._demuxer is None:
            self._rewind()
        distance = self._max_offsets[packet_index] - self._max_offsets[self._packet_index]
        if packet_index < self._packet_index or (self._is_seekable and distance > _READ_THROUGH_BYTES):
            self._is_seekable = self._seek(packet_index)
            if not self._is_seekable:
                self._rewind()
        assert self._demuxer is not None
        while self._packet_index < packet_index:
            self._packet, self._packet_index = next(self._demuxer, None), self._packet_index + 1
        return bytes(self._packet) if self._packet and self._packet.size == self._sizes[packet_index] else b""

    def _rewind(self) -> None:
        self._resources.close()
        self._container, self._stream = self._resources.enter_context(open_video(self._location))
        self._demuxer = demux(self._container, self._stream)
        self._packet, self._packet_index = next(self._demuxer, None), 0

    def _seek(self, packet_index: int) -> bool:
        """Seek to `packet_index` or shortly before it, and return whether that succeeded."""
        for margin in _SEEK_MARGINS:
            gop_index = np.searchsorted(self._keyframes, packet_index, "right") - 1 - margin
            if gop_index <= 0:
                self._rewind()
                return True
            try:
                self._seek_demuxer(self._keyframes[gop_index])
            except av.FFmpegError:
                continue
            self._demuxer = demux(self._container, self._stream)
            for packet in self._demuxer:
                if (packet.pos or 0) > self._max_offsets[packet_index]:
                    break
                if (current_index := self._identify_packet(packet)) is not None:
                    if current_index > packet_index:
                        break
                    self._packet, self._packet_index = packet, current_index
                    return True
        return False

    def _seek_demuxer(self, packet_index: int) -> None:
        if self._container.format.name in MPEG_FORMATS:  # They have no index, and their pts can reset.
            self._container.seek(int(self._max_offsets[packet_index]), unsupported_byte_offset=True)
        else:
            self._container.seek(int(self._pts[packet_index]), stream=self._stream)

    def _identify_packet(self, packet: av.Packet) -> int | None:
        if packet.pos is None:
            return None
        start, stop = np.searchsorted(self._max_offsets, [packet.pos, packet.pos + 1])
        is_match = (self._offsets[start:stop] == packet.pos) & (self._sizes[start:stop] == packet.size)
        return int(start + is_match.argmax()) if is_match.sum() == 1 else None
