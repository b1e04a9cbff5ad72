"""Identifies a recording or table by sampled content, independently of its name and path.

An identity holds digests of a few blocks of a few files. The block offsets follow from the size that each
file had then, so the same blocks can be read again after the file has grown. The blocks span the whole
payload, so recordings with identical headers and an identical opening still differ.
"""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, BinaryIO

import xxhash
from pydantic import BaseModel, Field

from phaseline.core.source import Source

type FileOpener = Callable[[Path], AbstractContextManager[BinaryIO]]

_BLOCK_COUNT, _BLOCK_BYTES, _DIGEST_LENGTH = 16, 4096, 8
_MAX_FILES = 6
_HEADER_BYTES, _TRAILER_BYTES = 2**16, 2**12  # Excluded for videos: muxers rewrite both on closing.
_MAX_LEADING_BOXES = 16
_UNWRITTEN = "0" * _DIGEST_LENGTH  # A zero-filled video block: some copy programs preallocate the file.


class FileFingerprint(BaseModel, frozen=True):
    """One file of a source: its index in `Source.paths`, its payload size and its block digests."""

    index: Annotated[int, Field(ge=0)]
    size: Annotated[int, Field(ge=0, lt=2**60)]
    digests: Annotated[str, Field(pattern=f"^[0-9a-f]{{{_BLOCK_COUNT * _DIGEST_LENGTH}}}$")]


class SourceIdentity(BaseModel, frozen=True):
    """A hashable, serialisable value with no name or path. Unchanged copies have equal identities."""

    files: Annotated[tuple[FileFingerprint, ...], Field(min_length=1, max_length=_MAX_FILES)]


def _open_local_file(path: Path) -> BinaryIO:
    return path.open("rb", buffering=0)


def _read_range(file: BinaryIO, offset: int, length: int) -> bytes:
    file.seek(offset)
    return file.read(length)


def _find_payload(file: BinaryIO) -> tuple[int, int]:
    """Return the offset and size of the content, less an MP4's index or an .npy header."""
    file_size = file.seek(0, os.SEEK_END)
    header = _read_range(file, 0, 16).ljust(16)
    if header.startswith(b"\x93NUMPY\x01"):
        offset = min(10 + int.from_bytes(header[8:10], "little"), file_size)
        return offset, file_size - offset
    offset = 0
    for _ in range(_MAX_LEADING_BOXES if header[4:8] == b"ftyp" else 0):
        box_size, box_type, large_size = struct.unpack(">I4sQ", _read_range(file, offset, 16).ljust(16))
        header_size, box_size = (16, large_size) if box_size == 1 else (8, box_size)
        start, end = min(offset + header_size, file_size), min(offset + box_size, file_size)
        if box_type == b"mdat":
            has_index = end > start and _read_range(file, end, 8)[4:] == b"moov"
            return start, (end if has_index else file_size) - start
        offset = end
    return 0, file_size


def _digest_blocks(file: BinaryIO, offset: int, size: int, is_video: bool) -> Iterator[str]:
    """Yield the digests of evenly spaced blocks in `size` bytes from `offset`, the last block first."""
    if is_video:
        header_size, trailer_size = min(_HEADER_BYTES, size // 4), min(_TRAILER_BYTES, size // 16)
        offset, size = offset + header_size, size - header_size - trailer_size
    length = min(_BLOCK_BYTES, -(-size // _BLOCK_COUNT))
    for index in reversed(range(_BLOCK_COUNT)):
        block = _read_range(file, offset + (size - length) * index // (_BLOCK_COUNT - 1), length)
        yield _UNWRITTEN if is_video and not any(block) else xxhash.xxh32_hexdigest(block)


def _matches_file(fingerprint: FileFingerprint, file: BinaryIO, kind: str) -> bool:
    offset, size = _find_payload(file)
    if size < fingerprint.size or (size and not fingerprint.size):
        return False
    match_count = mismatch_count = 0
    for index, actual in enumerate(_digest_blocks(file, offset, fingerprint.size, kind == "video")):
        expected = fingerprint.digests[index * _DIGEST_LENGTH :][:_DIGEST_LENGTH]
        if expected == actual:
            match_count += expected != _UNWRITTEN
            continue
        mismatch_count += expected != _UNWRITTEN
        # One block may hold a patched size field, a corrected cell or the end of a preallocated copy.
        # It must not be the last block, which may be all that follows an identical opening.
        if mismatch_count > (1 if kind != "frames" and index else 0):
            return False
    return match_count > 0 or size == fingerprint.size


def compute_identity(source: Source, open_file: FileOpener = _open_local_file) -> SourceIdentity:
    """Return the identity of `source`, reading at most 400 kB.

    Args:
        source: A video in one or more parts, an image directory or a table.
        open_file: Opens one of `source.paths` for seeking and binary reading.

    Raises:
        OSError: A file cannot be read.
    """
    last_index = len(source.paths) - 1
    fingerprints = []
    for index in sorted({last_index * step // (_MAX_FILES - 1) for step in range(_MAX_FILES)}):
        with open_file(source.paths[index]) as file:
            offset, size = _find_payload(file)
            digests = "".join(_digest_blocks(file, offset, size, source.kind == "video"))
        fingerprints.append(FileFingerprint(index=index, size=size, digests=digests))
    return SourceIdentity(files=tuple(fingerprints))


def is_same_recording(
    identity: SourceIdentity, source: Source, open_file: FileOpener = _open_local_file
) -> bool:
    """Return whether `source` still contains all that `identity` was computed from.

    That holds after a move, a rename, growth, a rewritten header or added parts. It does not hold for a
    truncated or re-encoded copy.

    Args:
        identity: An earlier result of `compute_identity`.
        source: The source to test.
        open_file: As for `compute_identity`.

    Raises:
        OSError: A file cannot be read.
    """

    def matches_path(fingerprint: FileFingerprint, path: Path) -> bool:
        with open_file(path) as file:
            return _matches_file(fingerprint, file, source.kind)

    # Added files can only raise a file's index, and by no more than their count.
    added_count = len(source.paths) - 1 - identity.files[-1].index
    return added_count >= 0 and all(
        any(
            matches_path(fingerprint, path)
            for path in source.paths[fingerprint.index : fingerprint.index + added_count + 1]
        )
        for fingerprint in reversed(identity.files)
    )
