"""Demuxes a feed on a background thread, and reconnects whenever the connection is lost."""

import math
import threading
import time
from collections import deque
from typing import NamedTuple

import av
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.video.reading.container import MAX_PIXELS_OPTION
from phaseline.video.reading.streams import select_stream
from phaseline.video.streaming.address import FeedAddress

MAX_LATENCY = 0.25  # Seconds. An older packet shows that the consumer is behind.
_MAX_QUEUE_SECONDS = 4.0  # Older packets are dropped, even if no frame follows until the next keyframe.
_MAX_QUEUE_BYTES = 2**28
_RETRY_DELAY = 0.25
_MIN_OPEN_TIMEOUT = 5.0  # Seconds.
# By default FFmpeg probes a stream for five seconds before it returns a packet.
_FAST_PROBE_OPTIONS = {"analyzeduration": "100000", "fpsprobesize": "0"}


class ReceivedPacket(NamedTuple):
    packet: av.Packet
    receive_time: float  # On the monotonic clock.
    decoder: VideoCodecContext  # One for each connection.
    frame_duration: float  # Seconds, or 0 if the feed declares no frame rate.
    is_discontinuous: bool = False  # It is the first packet after a drop or a connection.


class PacketReceiver:
    """`last_error` is why the last connection ended; `is_refused`, whether a retry will probably fail."""

    def __init__(self, address: FeedAddress, read_timeout: float) -> None:
        self._address, self._read_timeout = address, read_timeout
        self._queue: deque[ReceivedPacket] = deque()
        self._queued_bytes = 0
        self._needs_keyframe = True
        self._not_empty = threading.Condition()
        self._stopped = threading.Event()
        self.last_error: str | None = None
        self.is_refused = False
        self._thread = threading.Thread(target=self._run_receive_loop, name="feed", daemon=True)
        self._thread.start()

    def get_packet(self, timeout: float) -> ReceivedPacket | None:
        with self._not_empty:
            if not self._not_empty.wait_for(lambda: self._queue, timeout):
                return None
            self._queued_bytes -= self._queue[0].packet.size
            return self._queue.popleft()

    def close(self) -> None:
        self._stopped.set()
        self._thread.join(max(self._read_timeout, _MIN_OPEN_TIMEOUT) + 1)

    def _run_receive_loop(self) -> None:
        address, open_timeout = self._address, max(self._read_timeout, _MIN_OPEN_TIMEOUT)
        failure_count = 0
        while not self._stopped.is_set():
            options, failure_count = address.get_options(failure_count), failure_count + 1
            try:
                with (
                    address.open_target(open_timeout) as target,
                    av.open(
                        target,
                        format=address.format,
                        options=MAX_PIXELS_OPTION,
                        container_options={**_FAST_PROBE_OPTIONS, **options},
                        timeout=(open_timeout, self._read_timeout),
                    ) as container,
                ):
                    failure_count -= 1  # These options work, so a reconnection tries them first.
                    self.last_error = self._receive_packets(container)
            except av.ExitError:
                self.last_error = "timed out waiting for data"
            except av.FFmpegError as error:  # Its full text contains the address, including the password.
                self.last_error = error.strerror or "it cannot be read"
                self.is_refused = isinstance(error, av.HTTPClientError | PermissionError)
            except (OSError, PhaselineError) as error:
                self.last_error, self.is_refused = describe_error(error), isinstance(error, PhaselineError)
            except IndexError, ValueError:
                self.last_error = "its streams changed, or its format is unsupported on this system"
            self._stopped.wait(_RETRY_DELAY * (8 if self.is_refused else 1))

    def _receive_packets(self, container: InputContainer) -> str:
        if not (streams := [stream for stream in container.streams.video if stream.cctx]):
            return "it has no decodable video stream"
        stream = select_stream(streams)
        decoder = stream.cctx
        decoder.options, decoder.thread_count = dict(MAX_PIXELS_OPTION), 1  # Threads add latency.
        frame_duration = 1 / rate if 0 < (rate := float(stream.guessed_rate or 0)) <= 240 else 0.0
        self._needs_keyframe, self.is_refused = True, False
        for packet in container.demux(stream):
            if self._stopped.is_set():
                break
            if packet.size:
                self.last_error = None
                self._enqueue_packet(ReceivedPacket(packet, time.monotonic(), decoder, frame_duration))
        return "the sender closed the connection"

    def _enqueue_packet(self, received: ReceivedPacket) -> None:
        """Queue `received`. If the consumer is behind, drop the queue and resume at a keyframe."""
        with self._not_empty:
            is_keyframe = received.packet.is_keyframe
            queue_age = received.receive_time - self._queue[0].receive_time if self._queue else -math.inf
            max_age = MAX_LATENCY if is_keyframe else _MAX_QUEUE_SECONDS
            if queue_age > max_age or self._queued_bytes > _MAX_QUEUE_BYTES:
                self._queue.clear()
                self._queued_bytes, self._needs_keyframe = 0, True
            if is_keyframe or not self._needs_keyframe:
                self._queue.append(received._replace(is_discontinuous=self._needs_keyframe))
                self._queued_bytes, self._needs_keyframe = self._queued_bytes + received.packet.size, False
                self._not_empty.notify()
