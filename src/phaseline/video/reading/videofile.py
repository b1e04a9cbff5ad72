"""Reads the frames of one video file by index."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, groupby, product, starmap
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from phaseline.core.errors import PhaselineError
from phaseline.core.limits import MAX_SECONDS
from phaseline.core.spans import Span
from phaseline.video.colorspace import normalize_colorspace
from phaseline.video.conversion import DecodedFrame, get_orientation
from phaseline.video.reading import dicom, mp4
from phaseline.video.reading.bitstream import correct_packets
from phaseline.video.reading.codec import CodecInfo
from phaseline.video.reading.container import (
    MAX_PIXELS_OPTION,
    MPEG_FORMATS,
    VideoLocation,
    demux,
    get_video_stream,
    open_byte_stream,
    open_video,
    translate_read_errors,
)
from phaseline.video.reading.decoding import GopDecoder, create_packet
from phaseline.video.reading.index import SeekIndex
from phaseline.video.reading.packets import IntArray, PacketTable
from phaseline.video.reading.parallel import chain_in_parallel
from phaseline.video.reading.reader import DemuxingReader, DirectReader, PacketReader
from phaseline.video.reading.scan import scan_packets
from phaseline.video.reading.splices import has_byte_gap
from phaseline.video.reading.timestamps import repair_timestamps
from phaseline.video.stereo import get_flagged_layout

# A GOP within both limits is read into memory and decoded on a worker thread.
_PREFETCH_BYTES, _PREFETCH_FRAMES = 16 * 2**20, 32
_PREVIEW_PREFETCH_BYTES, _PREVIEW_PREFETCH_FRAMES = 64 * 2**20, 600
_MIN_UNFILTERED_PIXELS = 1280 * 720  # Block edges are invisible in a preview of a frame this large.


class VideoFile:
    """An indexed video stream. `start_time` is the first frame's pts in seconds."""

    def __init__(self, location: VideoLocation, container: InputContainer) -> None:
        """Index the stream that `location` selects. This consumes its newly opened `container`."""
        self.location, self.path = location, location.path
        stream, format_name = get_video_stream(container, location), container.format.name
        is_mp4, is_mpeg_stream = format_name.startswith("mov"), format_name in MPEG_FORMATS
        self.codec = codec = CodecInfo(stream)
        self.size, self.pixel_aspect = (stream.cctx.width, stream.cctx.height), stream.sample_aspect_ratio
        with open_byte_stream(location) as byte_stream:
            reader: PacketReader
            if is_mp4 and (packets := mp4.read_sample_table(byte_stream, stream, codec)):
                reader = DirectReader(location, packets)
            else:
                _validate_duration(location, container)
                packets = scan_packets(location, byte_stream, container, stream, codec)
                reader = DemuxingReader(location, packets)
        self.has_byte_gap = is_mpeg_stream and has_byte_gap(packets, byte_stream.size)
        with closing(reader):
            packets, reader = correct_packets(packets, reader, codec)
            self.reader = dicom.RgbJpegReader(reader) if location.is_rgb else reader
            frame = self._decode_first_frame(stream, packets)
        codec.has_field_packets |= codec.name == "h264" and frame.interlaced_frame
        self.orientation, self.stereo_layout = get_orientation(frame), get_flagged_layout(frame)
        repair_timestamps(packets, codec.has_b_frames, is_mpeg_stream)
        self._header_rate = float(stream.guessed_rate or 1)
        self._build_index(packets)
        self.start_time = float(packets.pts[self.index.packet_indices[0]]) * packets.time_base

    def _build_index(self, packets: PacketTable) -> None:
        self.index = SeekIndex(packets, self.codec, self._header_rate)
        self.frame_table = self.index.frame_table

    def extend_missing_end(self, seconds: float) -> None:
        """Append `seconds` of missing time."""
        self._build_index(replace(self.index.packets, declared_duration=self.frame_table.duration + seconds))

    def close(self) -> None:
        self.reader.close()

    def _decode_first_frame(self, stream: VideoStream, packets: PacketTable) -> av.VideoFrame:
        """Decode a keyframe with the container's own decoder, the only one that reports the rotation."""
        keyframes = np.flatnonzero(packets.is_keyframe & ~packets.is_corrupt & ~packets.is_hidden.all())
        decoder = stream.cctx
        decoder.thread_count = 1
        decoder.options = {**MAX_PIXELS_OPTION, "flags2": "showall", "skip_loop_filter": "all"}
        # A frame needs two packets if each holds one field.
        for packet_index, packet_count in product(keyframes[:: len(keyframes) // 16 + 1].tolist(), (1, 2)):
            with suppress(av.FFmpegError):
                payloads = self.reader.read(packet_index, min(packet_index + packet_count, len(packets)))
                for frame in chain.from_iterable(map(decoder.decode, [*map(create_packet, payloads), None])):
                    return frame
            decoder.flush_buffers()
        raise PhaselineError(f"{self.path}: has no frame that can be decoded")

    def read_frames[T](
        self,
        frame_indices: IntArray,
        convert: Callable[[int, DecodedFrame], T],
        on_missing: Callable[[list[Span]], None],
        preview: bool = False,
    ) -> Iterator[T]:
        """Yield `convert` of each of the ascending `frame_indices`. Corrupt ones go to `on_missing`.

        Both callbacks may run on worker threads. `preview` declares that `convert` downscales the frames,
        so more are buffered, and HD is not deblocked.
        """
        index = self.index
        max_frames = _PREVIEW_PREFETCH_FRAMES if preview else _PREFETCH_FRAMES
        max_bytes = _PREVIEW_PREFETCH_BYTES if preview else _PREFETCH_BYTES
        is_exact = not preview or math.prod(self.size) < _MIN_UNFILTERED_PIXELS

        def create_job(keyframe: int, group: Iterable[int]) -> tuple[Iterator[T], bool]:
            frame_by_packet = {int(index.packet_indices[frame_index]): frame_index for frame_index in group}
            gop = GopDecoder(self.codec, index, keyframe, list(frame_by_packet), is_exact)
            byte_count = int(index.packets.sizes[keyframe : gop.stop].sum())
            can_prefetch = len(frame_by_packet) <= max_frames and byte_count < max_bytes
            packets = self.reader.read(keyframe, gop.stop)
            frames = self._decode_gop(gop, list(packets) if can_prefetch else packets, on_missing)
            return (convert(frame_by_packet[packet], decoded) for packet, decoded in frames), can_prefetch

        groups = groupby(
            frame_indices.tolist(), lambda frame: int(index.gop_starts[index.packet_indices[frame]])
        )
        with translate_read_errors(self.path):
            yield from chain_in_parallel(starmap(create_job, groups))

    def _decode_gop(
        self,
        gop: GopDecoder,
        packets: Iterable[bytes],
        on_missing: Callable[[list[Span]], None],
        retry: bool = True,
    ) -> Iterator[tuple[int, DecodedFrame]]:
        index, reported = self.index, math.inf
        for position, (packet, frame) in enumerate(gop.decode_frames(packets)):
            if frame is not None:
                has_stream_size = (frame.width, frame.height) == self.size
                aspect = (has_stream_size and self.pixel_aspect) or gop.decoder.sample_aspect_ratio or 1
                frame = normalize_colorspace(frame, self.path)
                yield packet, DecodedFrame(frame, float(aspect), self.orientation)
            elif retry and packet < gop.first_corrupt and gop.keyframe > index.keyframes[0]:
                # No frame and no error: the stream uses intra refresh, so start one GOP earlier.
                start = int(index.gop_starts[gop.keyframe - 1])
                gop = GopDecoder(self.codec, index, start, gop.requested[position:], gop.is_exact)
                yield from self._decode_gop(gop, self.reader.read(start, gop.stop), on_missing, retry=False)
                return
            elif (cause := max(min(packet, gop.first_corrupt), index.gop_starts[packet])) < reported:
                on_missing(index.get_affected_spans(int(cause)))
                reported = cause


def create_duration_error(path: Path) -> PhaselineError:
    return PhaselineError(f"{path}: is longer than the limit of {MAX_SECONDS / 3600:.0f} hours")


def _validate_duration(location: VideoLocation, container: InputContainer) -> None:
    """Reject a file above the duration limit without scanning it, if a late packet confirms its header."""
    if (container.duration or 0) / 1e6 <= MAX_SECONDS:
        return
    with open_video(location) as (probe, stream), suppress(av.FFmpegError, StopIteration):
        probe.seek((probe.start_time or 0) + (probe.duration or 0))
        last_packet = next(demux(probe, stream))
        if ((last_packet.pts or 0) - (stream.start_time or 0)) * last_packet.time_base > MAX_SECONDS:
            raise create_duration_error(location.path)
