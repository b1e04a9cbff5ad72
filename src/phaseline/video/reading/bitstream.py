"""Corrects a packet table from the bitstream, where the container's flags cannot be right."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phaseline.video.reading.codec import CodecInfo
from phaseline.video.reading.packets import PacketTable, estimate_frame_step
from phaseline.video.reading.reader import PacketReader

_VOP_START = re.compile(rb"\x00\x00\x01\xb6(.)", re.DOTALL)  # An MPEG-4 picture; its top 2 bits are the type.
_MPEG2_PICTURE_START = re.compile(rb"\x00\x00\x01\x00.(.)", re.DOTALL)
_I_VOP, _B_VOP = 0, 2
_MAX_PLACEHOLDER_BYTES = 19  # FFmpeg's bound on a VOP that codes no picture.
_PROBE_PACKETS = 8


class _CodedPicture(NamedTuple):
    """A byte range of a stored packet."""

    packet_index: int
    start: int
    stop: int
    timestamp: float
    is_keyframe: bool


class _UnpackingReader:
    """Reads one picture per packet from a `reader` whose packets may hold two."""

    def __init__(self, reader: PacketReader, pictures: list[_CodedPicture]) -> None:
        self._reader, self._pictures = reader, pictures

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        for picture in self._pictures[start:stop]:
            (data,) = self._reader.read(picture.packet_index, picture.packet_index + 1)
            yield data[picture.start : picture.stop]

    def close(self) -> None:
        self._reader.close()


def correct_packets(
    packets: PacketTable, reader: PacketReader, codec: CodecInfo
) -> tuple[PacketTable, PacketReader]:
    """Return a table with one coded picture per packet and correct keyframe flags, and its reader."""
    if packets.is_keyframe.all() and codec.name in ("h264", "hevc", "mpeg2video", "mpeg4"):
        # An MP4 without its sync sample table flags every packet, as an intra-only stream does.
        probe = reader.read(0, min(_PROBE_PACKETS, len(packets)))
        if not all(_is_intra(data, codec) for data in probe):
            is_keyframe = [_is_intra(data, codec) for data in reader.read(0, len(packets))]
            packets = replace(packets, is_keyframe=np.array(is_keyframe))
    if codec.name == "mpeg4" and (is_small := packets.sizes <= _MAX_PLACEHOLDER_BYTES).any():
        packets = replace(packets, is_keyframe=packets.is_keyframe & ~is_small)
        if codec.has_b_frames:
            return _unpack_b_frames(packets, reader)
    return packets, reader


def _is_intra(data: bytes, codec: CodecInfo) -> bool:
    if codec.name == "mpeg4":
        return bool((match := _VOP_START.search(data)) and match[1][0] >> 6 == _I_VOP)
    if codec.name == "mpeg2video":
        return bool((match := _MPEG2_PICTURE_START.search(data)) and match[1][0] >> 3 & 7 == 1)
    headers = (data[start : start + 2] for start, stop in codec.find_nal_units(data) if stop - start >= 2)
    if codec.name == "hevc":
        return any(16 <= header[0] >> 1 <= 21 for header in headers)
    # An IDR slice, or a first slice whose Exp-Golomb slice_type is 2 or 7.
    return any(
        first & 0x1F == 5 or (first & 0x1F == 1 and (second >> 4 == 0xB or second == 0x88))
        for first, second in headers
    )


def _unpack_b_frames(packets: PacketTable, reader: PacketReader) -> tuple[PacketTable, PacketReader]:
    """Undo the "packed bitstream" of DivX and Xvid.

    It stores a reference picture and the first B-frame in one packet, and a placeholder at the reference
    picture's presentation time. So the nth stored packet has the pts of the nth displayed picture.
    """
    timestamps, step = np.sort(packets.pts).tolist(), estimate_frame_step(packets.pts)
    pictures: list[_CodedPicture] = []
    reference_index, is_packed = None, False  # The reference picture that awaits its placeholder.
    for index, data in enumerate(reader.read(0, len(packets))):
        vops = list(_VOP_START.finditer(data))
        vop_types = [vop[1][0] >> 6 for vop in vops]
        picture = _CodedPicture(index, 0, len(data), timestamps[index], bool(packets.is_keyframe[index]))
        if len(vops) == 2 and vop_types[0] != _B_VOP == vop_types[1]:
            reference_index, is_packed, split = len(pictures), True, vops[1].start()
            pictures.append(picture._replace(stop=split, timestamp=timestamps[index] + step))
            pictures.append(picture._replace(start=split, is_keyframe=False))
        elif reference_index is not None and vop_types == [_B_VOP]:
            pictures[reference_index] = pictures[reference_index]._replace(timestamp=timestamps[index] + step)
            pictures.append(picture)
        else:
            if reference_index is not None and vops and len(data) <= _MAX_PLACEHOLDER_BYTES:
                pictures[reference_index] = pictures[reference_index]._replace(timestamp=timestamps[index])
            else:
                pictures.append(picture)
            reference_index = None
    if not is_packed:
        return packets, reader
    indices, starts, stops, pts, is_keyframe = map(np.array, zip(*pictures, strict=True))
    unpacked = replace(
        packets,
        pts=pts,
        offsets=packets.offsets[indices],
        sizes=stops - starts,
        is_keyframe=is_keyframe,
        is_hidden=packets.is_hidden[indices],
        is_corrupt=packets.is_corrupt[indices],
        follows_loss=np.diff(np.cumsum(packets.follows_loss)[indices], prepend=0) > 0,
        extradata={int(np.searchsorted(indices, index)): data for index, data in packets.extradata.items()},
    )
    return unpacked, _UnpackingReader(reader, pictures)
