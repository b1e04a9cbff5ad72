"""Decodes a GOP from its keyframe to the last requested frame, and detects corrupt packets."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import av

from phaseline.video.reading.codec import CodecInfo
from phaseline.video.reading.index import SeekIndex
from phaseline.video.reading.packets import MAX_REORDER_DEPTH


def create_packet(data: bytes) -> av.Packet:
    packet = av.Packet(len(data))  # A padded copy, because decoders read past the end.
    packet.update(data)
    return packet


class GopDecoder:
    """Decodes the packet indices `requested`, given in presentation order, starting at packet `keyframe`.

    After `decode_frames`, `first_corrupt` is the index of the first corrupt packet, or infinity. Unless
    `is_exact`, the decoder skips its deblocking filter.
    """

    def __init__(
        self,
        codec: CodecInfo,
        index: SeekIndex,
        keyframe: int,
        requested: Sequence[int],
        is_exact: bool = True,
    ) -> None:
        self.keyframe, self.requested, self.is_exact = keyframe, requested, is_exact
        self.first_corrupt = math.inf
        self._codec, self._pts = codec, index.packets.pts
        self._lacks_pts = index.lacks_pts and max(requested) > keyframe
        lookahead = MAX_REORDER_DEPTH + 1 if self._lacks_pts else int(codec.has_field_packets)
        self.stop = min(max(requested) + 1 + lookahead, len(index.packets))
        changes = [packet_index for packet_index in index.packets.extradata if packet_index <= keyframe]
        extradata = index.packets.extradata[changes[-1]] if changes else codec.extradata
        self.decoder = codec.create_decoder(extradata)
        if not is_exact:
            self.decoder.options["skip_loop_filter"] = "all"

    def decode_frames(self, packets: Iterable[bytes]) -> Iterator[tuple[int, av.VideoFrame | None]]:
        """Yield each requested packet index with its frame, or with None if it has no valid frame."""
        pending = deque(self.requested)
        previous = None
        for packet_index, frame in self._validate_frames(packets):
            # A packet with no output (a second field, an unchanged frame) repeats the previous frame.
            while pending and self._pts[pending[0]] < self._pts[packet_index]:
                yield (skipped := pending.popleft()), self._get_substitute(skipped, previous)
            if pending and pending[0] == packet_index:
                yield pending.popleft(), frame
            if not pending:
                return
            previous = frame
        for packet_index in pending:
            yield packet_index, self._get_substitute(packet_index, previous)

    def _get_substitute(self, packet_index: int, previous: av.VideoFrame | None) -> av.VideoFrame | None:
        return None if self._codec.can_skip or packet_index >= self.first_corrupt else previous

    def _validate_frames(self, packets: Iterable[bytes]) -> Iterator[tuple[int, av.VideoFrame | None]]:
        """Delay each frame until its possible references are output, since corruption shows only then."""
        undelivered: set[int] = set()
        buffered: deque[tuple[int, int, av.VideoFrame]] = deque()
        output_index = self.keyframe
        for frame in self._decode_packets(packets, undelivered):
            source_index = frame.pts
            if source_index is None or self._is_leading(source_index):
                continue
            if self._lacks_pts:
                if output_index == self.keyframe != source_index:
                    continue
                oldest = source_index - 2 * MAX_REORDER_DEPTH
                undelivered -= {other for other in undelivered if other == source_index or other < oldest}
            else:
                undelivered -= {other for other in undelivered if self._pts[other] <= self._pts[source_index]}
            if frame.is_corrupt:
                self.first_corrupt = min(self.first_corrupt, source_index)
            buffered.append((output_index if self._lacks_pts else source_index, source_index, frame))
            output_index += 1
            while buffered and buffered[0][1] < min(undelivered, default=math.inf):
                packet_index, source_index, frame = buffered.popleft()
                yield packet_index, frame if source_index < self.first_corrupt else None
        for packet_index, source_index, frame in buffered:
            yield packet_index, frame if source_index < self.first_corrupt else None

    def _decode_packets(self, packets: Iterable[bytes], undelivered: set[int]) -> Iterator[av.VideoFrame]:
        """Yield the decoder's output. Each frame's `pts` is the index of the packet that it came from."""
        requested = set(self.requested)
        for packet_index, data in enumerate(packets, self.keyframe):
            if packet_index > self.first_corrupt:
                break
            if self._codec.can_skip and not self._lacks_pts:
                if self._codec.name != "h264":
                    self.decoder.skip_frame = "DEFAULT" if packet_index in requested else "NONREF"
                elif packet_index not in requested and self._codec.is_disposable(data):
                    continue
            undelivered.add(packet_index)
            frames = self._send_packet(packet_index, data)
            if frames is None and not self._is_leading(packet_index):
                self.first_corrupt = min(self.first_corrupt, packet_index)
            yield from frames or ()
        if not (self._lacks_pts and self.first_corrupt < math.inf):  # Flushing would miscount frames.
            try:
                yield from self.decoder.decode(None)
            except av.FFmpegError:
                self.first_corrupt = min(self.first_corrupt, min(undelivered, default=math.inf))

    def _send_packet(self, packet_index: int, data: bytes) -> list[av.VideoFrame] | None:
        if not data or self._codec.has_zero_run(data):
            return None
        packet = create_packet(data)
        packet.pts, packet.is_keyframe = packet_index, packet_index == self.keyframe
        try:
            return self.decoder.decode(packet)
        except av.FFmpegError:
            return None

    def _is_leading(self, packet_index: int) -> bool:
        """Return whether a packet is an open GOP's leading B-frame, which references the previous GOP."""
        return self._pts[packet_index] < self._pts[self.keyframe]
