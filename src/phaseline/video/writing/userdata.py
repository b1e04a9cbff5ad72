"""Strips user data from a bitstream: the dates, locations, captions and names that recorders embed."""

import re
from collections.abc import Iterator

from phaseline.video.reading.codec import CodecInfo

_START_CODE = b"\0\0\0\1"
_MPEG_USER_DATA = re.compile(rb"\x00\x00\x01\xb2.*?(?=\x00\x00\x01|\Z)", re.DOTALL)
_SEI_VALUE_END = re.compile(rb"[^\xff]|\Z")
# SEI that playback needs: buffering, timing, recovery point, frame packing, orientation, and three for HDR.
_REQUIRED_SEI_TYPES = {0, 1, 6, 45, 47, 137, 144, 147}
# NAL unit types that the standards leave unspecified. HEVC's 62 and 63 are kept: they carry Dolby Vision.
_UNSPECIFIED_NAL_TYPES = {"h264": {0, *range(24, 32)}, "hevc": set(range(48, 62))}
_AV1_CODECS = ("av1", "libdav1d")
_AV1_METADATA, _AV1_PADDING = 5, 15
_AV1_HDR_TYPES = (b"\1", b"\2")
_AV1C_HEADER_SIZE = 4  # Bytes before the OBUs.
_HVCC_HEADER_SIZE = 22  # Bytes before the NAL unit arrays.


def _read_sei_value(data: bytes, offset: int) -> tuple[int, int]:
    """Return an SEI payload type or size (the sum of bytes up to the first below 255), and its end."""
    match = _SEI_VALUE_END.search(data, offset)
    stop = match.end() if match else offset + 1
    return sum(data[offset:stop]), stop


def _sanitize_nal_unit(unit: bytes, codec: str) -> bytes:
    """Return an H.264 or HEVC NAL unit with only the required SEI messages; empty if nothing remains."""
    unit_type = sum(unit[:1]) & 0x1F if codec == "h264" else sum(unit[:1]) >> 1 & 0x3F
    if unit_type in _UNSPECIFIED_NAL_TYPES[codec]:
        return b""
    if unit_type not in ((6,) if codec == "h264" else (39, 40)):
        return unit
    header_size = 1 if codec == "h264" else 2
    rbsp, kept, offset = unit[header_size:].replace(b"\0\0\3", b"\0\0").rstrip(b"\0"), bytearray(), 0
    while offset < len(rbsp) - 1:
        payload_type, payload_start = _read_sei_value(rbsp, offset)
        size, payload_start = _read_sei_value(rbsp, payload_start)
        kept += rbsp[offset : payload_start + size] if payload_type in _REQUIRED_SEI_TYPES else b""
        offset = payload_start + size
    escaped = re.sub(rb"\x00\x00(?=[\x00-\x03])", b"\0\0\3", kept + b"\x80")
    # Only a malformed unit grows, and its size might then overflow its length field.
    return unit[:header_size] + escaped if kept and header_size + len(escaped) <= len(unit) else b""


def _filter_av1_obus(data: bytes) -> Iterator[bytes]:
    end = 0
    while (start := end) < len(data):
        unit_type, has_extension, has_size = data[start] >> 3 & 15, data[start] >> 2 & 1, data[start] & 2
        offset, size, shift = start + 1 + has_extension, 0 if has_size else len(data), 0
        for byte in data[offset : offset + 8] if has_size else b"":  # LEB128.
            offset, size, shift = offset + 1, size | (byte & 127) << shift, shift + 7
            if byte < 128:
                break
        end = offset + size
        is_user_data = unit_type == _AV1_METADATA and data[offset : offset + 1] not in _AV1_HDR_TYPES
        if unit_type != _AV1_PADDING and not is_user_data:
            yield data[start:end]


def strip_user_data(data: bytes, codec: CodecInfo) -> bytes:
    """Return the packet `data` without user data."""
    if codec.name in ("mpeg2video", "mpeg4"):
        return _MPEG_USER_DATA.sub(b"", data)
    if codec.name in _AV1_CODECS:
        return b"".join(_filter_av1_obus(data))
    if codec.name not in ("h264", "hevc"):
        return data
    units = (_sanitize_nal_unit(data[start:stop], codec.name) for start, stop in codec.find_nal_units(data))
    if size := codec.nal_length_size:
        return b"".join(len(unit).to_bytes(size) + unit for unit in units if unit)
    return b"".join(_START_CODE + unit.rstrip(b"\0") for unit in units if unit)


def sanitize_extradata(codec: CodecInfo) -> bytes:
    """Return the extradata without user data. Of the avcC and hvcC records, only hvcC can hold SEI."""
    extradata = codec.extradata
    if codec.name in _AV1_CODECS and extradata[:1] >= b"\x80":
        return extradata[:_AV1C_HEADER_SIZE] + strip_user_data(extradata[_AV1C_HEADER_SIZE:], codec)
    if not codec.nal_length_size:
        return strip_user_data(extradata, codec)
    if codec.name != "hevc":
        return extradata
    arrays, offset = [], _HVCC_HEADER_SIZE + 1
    for _ in range(sum(extradata[_HVCC_HEADER_SIZE:offset])):
        if offset + 3 > len(extradata):
            break
        start, offset = offset, offset + 3
        for _ in range(int.from_bytes(extradata[start + 1 : start + 3])):
            offset += 2 + int.from_bytes(extradata[offset : offset + 2])
        if extradata[start] & 0x3F not in (39, 40):
            arrays.append(extradata[start:offset])
    return extradata[:_HVCC_HEADER_SIZE] + bytes([len(arrays)]) + b"".join(arrays)
