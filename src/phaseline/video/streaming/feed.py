"""Decodes a live feed into frames timed by the wall clock. A slow consumer skips the late frames."""

import math
import time
from collections.abc import Generator, Iterator
from typing import NamedTuple

import av

from phaseline.core.errors import PhaselineError
from phaseline.core.progress import format_duration, log_message
from phaseline.video.colorspace import normalize_colorspace
from phaseline.video.conversion import DecodedFrame
from phaseline.video.streaming.address import FeedAddress
from phaseline.video.streaming.receiver import MAX_LATENCY, PacketReceiver, ReceivedPacket

_POLL_INTERVAL = 0.05
_MAX_DRIFT = 0.5  # Seconds by which the feed's pts may deviate from the wall clock.


class FeedEvent(NamedTuple):
    """A frame that is displayed from `time` to `end_time` or, without a frame, a span of missing time."""

    time: float
    end_time: float
    decoded: DecodedFrame | None
    receive_time: float  # On the monotonic clock.


class Feed:
    """An endless iterable of events. Time is 0 at the first frame or, if given, `start` at construction.

    The feed counts as lost after `timeout` seconds without a frame. Without `start`, iteration raises
    PhaselineError if no frame arrives within `startup_timeout` seconds.
    """

    def __init__(
        self, address: FeedAddress, timeout: float, startup_timeout: float, start: float | None = None
    ) -> None:
        self._address, self._timeout, self._startup_timeout = address, timeout, startup_timeout
        self._open_time = self._last_frame_time = time.monotonic()
        self._origin = None if start is None else self._open_time - start
        self._offset: float | None = None  # From the feed's pts to the output time, in seconds.
        self._decoder: object = None
        self._is_corrupt = False
        self._time = self._end_time = 0.0
        self._is_lost = start is not None

    def __iter__(self) -> Generator[FeedEvent]:
        receiver = PacketReceiver(self._address, self._timeout)
        last_yield_time = -math.inf
        try:
            while True:
                if received := receiver.get_packet(_POLL_INTERVAL):
                    for event in self._decode_packet(received):
                        # Late frames are decoded only because newer ones reference them.
                        now = time.monotonic()
                        if now - event.receive_time < MAX_LATENCY or now - last_yield_time > 4 * MAX_LATENCY:
                            yield event
                            last_yield_time = time.monotonic()
                yield from self._check_connection(receiver, has_packet=received is not None)
        finally:
            receiver.close()

    def _check_connection(self, receiver: PacketReceiver, has_packet: bool) -> Iterator[FeedEvent]:
        now, name, last_error = time.monotonic(), self._address.name, receiver.last_error
        if self._origin is None:
            if receiver.is_refused or now - self._open_time > self._startup_timeout:
                raise PhaselineError(f"{name}: no frame received ({last_error or 'waiting for a keyframe'})")
        elif self._is_lost or now - self._last_frame_time > self._timeout or (last_error and not has_packet):
            if not self._is_lost:
                cause = last_error or "timed out waiting for a frame"
                log_message(
                    f"{name}: lost at {format_duration(self._end_time)} ({cause}); trying again", always=True
                )
            self._is_lost, self._is_corrupt, self._offset = True, True, None
            self._time = max(self._end_time, now - self._origin)
            yield FeedEvent(self._end_time, self._time, None, now)
            self._end_time = self._time

    def _decode_packet(self, received: ReceivedPacket) -> Iterator[FeedEvent]:
        packet, decoder = received.packet, received.decoder
        if decoder is not self._decoder:
            self._decoder, self._offset = decoder, None
        if received.is_discontinuous:  # Otherwise frames buffered for reordering would appear to be new.
            decoder.flush_buffers()
        # Corruption propagates to every frame until the next keyframe.
        self._is_corrupt |= packet.is_corrupt
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            frames, self._is_corrupt = [], True
        for frame in frames:
            self._is_corrupt = frame.is_corrupt or (self._is_corrupt and not frame.key_frame)
            if self._is_corrupt and (self._origin is None or self._is_lost):
                continue
            start_time = self._compute_frame_time(frame.time, received.receive_time)
            self._end_time = start_time + received.frame_duration
            decoded = None
            if not self._is_corrupt:
                pixel_aspect = float(decoder.sample_aspect_ratio or 1)
                decoded = DecodedFrame(normalize_colorspace(frame, self._address.name), pixel_aspect)
                if self._is_lost:
                    log_message(
                        f"{self._address.name}: is back at {format_duration(start_time)}", always=True
                    )
                self._is_lost, self._last_frame_time = False, time.monotonic()
            yield FeedEvent(start_time, self._end_time, decoded, received.receive_time)

    def _compute_frame_time(self, pts_seconds: float | None, receive_time: float) -> float:
        """Follow the pts, which space frames evenly, but stay within `_MAX_DRIFT` of the wall clock."""
        if self._origin is None:
            self._origin = receive_time
        start_time = wall_time = receive_time - self._origin
        if pts_seconds is not None and self._offset is not None:
            start_time = min(max(pts_seconds + self._offset, wall_time - _MAX_DRIFT), wall_time + _MAX_DRIFT)
        self._time = max(self._time, start_time)
        if pts_seconds is not None:
            self._offset = self._time - pts_seconds
        return self._time
