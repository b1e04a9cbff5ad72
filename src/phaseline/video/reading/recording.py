"""Joins a case's video files or images into one timeline."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Self

import av
import numpy as np
from numpy.typing import NDArray

from phaseline.core.limits import MAX_SECONDS
from phaseline.core.source import Source
from phaseline.core.spans import Span, is_in_spans, merge_spans
from phaseline.storage.files import FileSnapshot
from phaseline.video.borders import BorderCropper
from phaseline.video.conversion import DecodedFrame, FrameConverter, View
from phaseline.video.reading.frame_table import FrameTable
from phaseline.video.reading.opening import open_video_files
from phaseline.video.reading.packets import FloatArray, IntArray
from phaseline.video.reading.videofile import VideoFile, create_duration_error

if TYPE_CHECKING:
    from phaseline.video.reading.images import ImageSequence

READER_VERSION = 2  # Part of the feature cache key: increment it when frame times or pixels change.

# Keyframes sampled for border detection: the second count applies if too few of the first were usable.
_BORDER_SAMPLE_COUNTS = (5, 16)
_MIN_BORDER_SAMPLES = 3


class Frame(NamedTuple):
    """A decoded frame.

    Attributes:
        time: Seconds from the first frame of the recording.
        image: RGB pixels, as [height, width, 3].
    """

    time: float
    image: NDArray[np.uint8]


class _Part:
    """One file of a recording, with its start on the timeline and its border detector."""

    def __init__(self, file: VideoFile | ImageSequence, start: float, first_frame_index: int) -> None:
        self.file, self.start, self.first_frame_index = file, start, first_frame_index
        self.cropper = BorderCropper(file.path, file.stereo_layout)
        self._has_sampled = False
        self._lock = threading.Lock()

    def learn_borders(self, causal: bool, last_frame_index: int) -> None:
        """Sample keyframes for border detection. The samples do not depend on the requested frames."""
        with self._lock:
            if causal:
                self._sample_causally(last_frame_index)
            elif not self._has_sampled:
                self._sample_evenly()
                self._has_sampled = True

    def _sample_evenly(self) -> None:
        keyframes = self.file.frame_table.keyframe_indices
        sampled, usable_count = set[int](), 0
        for count in _BORDER_SAMPLE_COUNTS:
            if len(keyframes) and usable_count < _MIN_BORDER_SAMPLES:
                positions = ((np.arange(count) + 0.5) / count * len(keyframes)).astype(int)
                indices = set(keyframes[positions].tolist()) - sampled
                usable_count += sum(map(self.cropper.add_sample, self._decode_samples(sorted(indices))))
                sampled |= indices

    def _sample_causally(self, last_frame_index: int) -> None:
        times, keyframes = self.file.frame_table.times, self.file.frame_table.keyframe_indices
        while True:
            following = np.searchsorted(keyframes, np.searchsorted(times, self.cropper.next_update_time))
            if following == len(keyframes) or (frame_index := keyframes[following]) > last_frame_index:
                return
            self.cropper.observe_frame(next(self._decode_samples([frame_index]), None), times[frame_index])

    def _decode_samples(self, indices: list[int]) -> Iterator[av.VideoFrame]:
        return self.file.read_frames(
            np.array(indices, np.int64), lambda _, decoded: decoded.frame, lambda _: None
        )


class Recording:
    """Random access to frames by time, in seconds from the first frame. Use it as a context manager.

    Attributes:
        duration: The length in seconds.
        rate: The typical number of frames per second.
        missing: The (start, end) spans lost to corruption, truncation or a long pause. It grows as
            decoding finds more.
        keyframe_period: The mean seconds between keyframes. Samples that far apart cost one frame each.
        snapshot: The state of the files before indexing. Take cache keys from it, and verify it before
            storing results.
    """

    def __init__(self, source: Source, causal: bool = False) -> None:
        self.snapshot = FileSnapshot(source.paths)
        self._causal = causal
        self._parts: list[_Part] = []
        self._lock = threading.Lock()
        self.missing: list[Span] = []
        start, first_frame_index = 0.0, 0
        for file in _open_files(source):
            self._parts.append(part := _Part(file, start, first_frame_index))
            self._add_missing(part, file.frame_table.find_missing_spans())
            start += file.frame_table.duration
            first_frame_index += len(file.frame_table.times)
            if start > MAX_SECONDS + 1e-3:
                raise create_duration_error(source.path)
        self._frame_table = FrameTable.concatenate([part.file.frame_table for part in self._parts])
        self._indexed_missing = list(self.missing)  # Plans do not depend on what decoding finds later.
        self.duration = self._frame_table.duration
        self.rate = 1 / self._frame_table.frame_duration
        self.keyframe_period = self.duration / max(1, len(self._frame_table.keyframe_indices))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for part in self._parts:
            part.file.close()

    def plan(self, times: FloatArray, tolerance: float = 0.0) -> FloatArray:
        """Select the frame that represents each of `times`, without decoding it.

        Args:
            times: Seconds from the first frame. Values outside the recording are clipped to it.
            tolerance: With 0, the frame displayed at that time is selected. Otherwise it is the nearest
                keyframe in [time - tolerance, time + tolerance), or else the frame in that interval that is
                cheapest to decode. A causal recording never selects a frame after the time.

        Returns:
            The selected frames' times, in the shape of `times`, with NaN where the time is missing.
        """
        requested = np.clip(np.asarray(times, np.float64), 0, np.nextafter(self.duration, 0))
        sorted_times, inverse = np.unique(requested, return_inverse=True)
        planned = self._frame_table.select_frame_times(sorted_times, tolerance, self._causal)
        for candidates in (sorted_times, planned.copy()):
            planned[is_in_spans(candidates, self._indexed_missing)] = np.nan
        return planned[inverse].reshape(requested.shape)

    def frames(self, frame_times: FloatArray, view: View) -> Iterator[Frame]:
        """Decode frames. A corrupt frame is omitted, and its time span is added to `missing`.

        Args:
            frame_times: Values that `plan` returned, without NaN.
            view: The output size.

        Yields:
            Each distinct frame, upright and without black borders, in ascending order of time.

        Raises:
            ValueError: A value in `frame_times` is not the time of a frame.
            PhaselineError: A file cannot be read, or has an unsupported frame size or colour matrix.
        """
        times = np.unique(frame_times)
        frame_indices = np.searchsorted(self._frame_table.times, times).clip(
            max=len(self._frame_table.times) - 1
        )
        if (self._frame_table.times[frame_indices] != times).any():
            raise ValueError("frame_times must contain only values that plan() returned, without NaN")
        frame_indices = frame_indices[self._frame_table.is_valid[frame_indices]]
        converter = FrameConverter(view)
        for part, local_indices in self._group_by_part(frame_indices):
            part.learn_borders(self._causal, local_indices[-1])
            convert = partial(self._convert_frame, converter, part)
            yield from part.file.read_frames(local_indices, convert, partial(self._add_missing, part))

    def _read_frames[T](
        self, indices: IntArray, convert: Callable[[int, DecodedFrame], T], preview: bool = False
    ) -> Iterator[tuple[int, T]]:
        """Yield each of the ascending `indices` that is decodable, with `convert` of its uncropped frame."""

        def convert_local(first_index: int, local_index: int, decoded: DecodedFrame) -> tuple[int, T]:
            return first_index + local_index, convert(first_index + local_index, decoded)

        for part, local_indices in self._group_by_part(indices):
            convert_part = partial(convert_local, part.first_frame_index)
            yield from part.file.read_frames(
                local_indices, convert_part, partial(self._add_missing, part), preview
            )

    def _group_by_part(self, frame_indices: IntArray) -> Iterator[tuple[_Part, IntArray]]:
        """Yield each part that has some of the ascending `frame_indices`, with its local indices."""
        part_starts = np.searchsorted(frame_indices, [part.first_frame_index for part in self._parts])
        for part, local_indices in zip(self._parts, np.split(frame_indices, part_starts[1:]), strict=True):
            if len(local_indices):
                yield part, local_indices - part.first_frame_index

    def _convert_frame(
        self, converter: FrameConverter, part: _Part, frame_index: int, decoded: DecodedFrame
    ) -> Frame:
        decoded, box = part.cropper.crop(decoded, part.file.frame_table.times[frame_index])
        return Frame(
            float(self._frame_table.times[part.first_frame_index + frame_index]),
            converter.convert_frame(decoded, box),
        )

    def _add_missing(self, part: _Part, spans: list[Span]) -> None:
        shifted = [(part.start + start, part.start + end) for start, end in spans]
        with self._lock:
            self.missing = merge_spans(self.missing + shifted)


def _open_files(source: Source) -> Iterator[VideoFile | ImageSequence]:
    if source.kind == "frames":
        from phaseline.video.reading.images import ImageSequence

        yield ImageSequence(source)
    else:
        for path in source.paths:
            yield from open_video_files(path)


def open_recording(source: Source, causal: bool = False) -> Recording:
    """Index a video or a directory of frames.

    Args:
        source: The case's files, in playback order.
        causal: Whether to guarantee that no output depends on a later frame.

    Returns:
        The recording, for use as a context manager.

    Raises:
        PhaselineError: A file is absent, unreadable or not a supported video; the recording exceeds 48 hours
            or 8K; or a directory of frames has no `source.rate`.
    """
    return Recording(source, causal)
