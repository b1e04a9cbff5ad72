"""Serves any recording in a format that browsers play, on the recording's timeline.

A file that browsers play with correct times is served unchanged. Any other is transcoded on demand, one
fragment at a time, without caching.
"""

import io
import threading
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from phaseline.core.source import Source
from phaseline.video.conversion import View
from phaseline.video.reading import dicom
from phaseline.video.reading.container import VideoLocation, open_video, translate_read_errors
from phaseline.video.reading.packets import FloatArray
from phaseline.video.reading.recording import Recording, open_recording
from phaseline.video.writing.encoding import add_h264_stream, convert_to_yuv

FRAGMENT_TYPE = 'video/mp4; codecs="avc1.42C01F"'

_PLAYBACK_VIEW, _THUMBNAIL_VIEW = View(540, 540, "cover"), View(144, 144, "cover")
_MAX_RATE = 30  # Frames per second. Frames are dropped above it.
_MIN_RATE = 8  # Frames are repeated below it, because a browser buffers a few before it displays one.
_TIMESCALE = 1000  # Ticks per second.
_BLACK = np.zeros((540, 960, 3), np.uint8)


def _is_browser_playable(source: Source, recording: Recording) -> bool:
    """Return whether `source` is 8-bit 4:2:0 H.264 in one MP4 file whose timestamps needed no repair."""
    if source.kind != "video" or len(source.paths) > 1 or recording.missing or dicom.is_dicom(source.path):
        return False
    location = VideoLocation(source.path, [(0, source.path.stat().st_size)])
    with translate_read_errors(source.path), open_video(location) as (container, stream):
        codec = stream.cctx
        return (
            container.format.name.startswith("mov")
            and len(container.streams.video) == 1
            and (codec.name, codec.pix_fmt) in (("h264", "yuv420p"), ("h264", "yuvj420p"))
            and stream.start_time == container.start_time == 0
            and abs(float((stream.duration or 0) * (stream.time_base or 0)) - recording.duration)
            < 1.5 / recording.rate
        )


def _encode_fragment(images: Iterator[NDArray[np.uint8]], pts: list[int]) -> bytes:
    """Return a fragmented MP4 file in which image i lasts from `pts[i]` to `pts[i + 1]`."""
    buffer, time_base = io.BytesIO(), Fraction(1, _TIMESCALE)
    durations = dict(zip(pts, np.diff(pts).tolist(), strict=False))
    with av.open(buffer, "w", "mp4", container_options={"movflags": "empty_moov+default_base_moof"}) as file:
        options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "21", "profile": "baseline"}
        stream = add_h264_stream(file, _MAX_RATE, options)
        stream.time_base = stream.cctx.time_base = time_base
        for start, image in zip(pts, images, strict=False):
            if start == 0:
                stream.cctx.height, stream.cctx.width = (side // 2 * 2 for side in image.shape[:2])
            frame = convert_to_yuv(image, (stream.cctx.width, stream.cctx.height))
            frame.pts, frame.time_base = start, time_base
            for packet in stream.encode(frame):  # With zerolatency, the encoder buffers no frame.
                packet.duration = durations[start]
                file.mux(packet)
    return buffer.getvalue()


class Playback:
    """Thread-safe access to a recording's fragments and thumbnails.

    Attributes:
        file: The recording's path if browsers can play it directly, else None.
        fragment_seconds: The duration of each fragment.
    """

    def __init__(self, source: Source) -> None:
        self.recording = recording = open_recording(source)
        self.file: Path | None = source.path if _is_browser_playable(source, recording) else None
        # Each fragment is decoded from a keyframe, so short fragments would waste work on long GOPs.
        self.fragment_seconds = min(max(1, round(recording.keyframe_period / 3)), 4)
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            self.recording.__exit__()

    def encode_fragment(self, index: int) -> bytes:
        """Return fragment `index` as a complete MP4 file whose pts start at 0. Missing time is black."""
        start = index * self.fragment_seconds
        duration = min(self.fragment_seconds, self.recording.duration - start)
        end = max(1, round(duration * _TIMESCALE))
        frame_times = np.nan_to_num(self.recording.plan(start + np.arange(end) / _TIMESCALE), nan=-1)
        changes = np.flatnonzero(np.diff(frame_times, prepend=-2))
        if self.recording.rate > 1.05 * _MAX_RATE:
            changes = changes[:: round(self.recording.rate / _MAX_RATE + 0.3)]
        pts: list[int] = []
        for first, last in pairwise([*changes, end]):
            repeat_count = 1 + (last - first) * _MIN_RATE // _TIMESCALE
            pts += np.linspace(first, last, repeat_count, endpoint=False).astype(int).tolist()
        with self._lock:
            return _encode_fragment(self._decode_images(frame_times[pts]), [*pts, end])

    def _decode_images(self, frame_times: FloatArray) -> Iterator[NDArray[np.uint8]]:
        frames = self.recording.frames(frame_times[frame_times >= 0], _PLAYBACK_VIEW)
        frame = next(frames, None)
        black = np.zeros_like(frame.image) if frame else _BLACK
        for time in frame_times:
            while frame and frame.time < time:
                frame = next(frames, None)
            yield frame.image if frame and frame.time == time else black

    def encode_thumbnail(self, time: float, tolerance: float) -> bytes | None:
        """Return a small JPEG of the cheapest frame within `tolerance` of `time`, or None if missing."""
        planned = self.recording.plan(np.array([time]), tolerance)
        with self._lock:
            frames = list(self.recording.frames(planned[~np.isnan(planned)], _THUMBNAIL_VIEW))
        if not frames:
            return None
        Image.fromarray(frames[0].image).save(buffer := io.BytesIO(), "JPEG", quality=80)
        return buffer.getvalue()
