"""Writes video files from a recording, on the timeline that its labels refer to."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.source import Source
from phaseline.core.spans import Span
from phaseline.core.timeline import Segment
from phaseline.video.conversion import DecodedFrame, get_plane_array
from phaseline.video.reading.frame_table import TIME_TOLERANCE
from phaseline.video.reading.packets import IntArray
from phaseline.video.reading.recording import Recording
from phaseline.video.reading.videofile import VideoFile
from phaseline.video.writing.border_mask import BorderMasker, subsample_luma
from phaseline.video.writing.encoding import Canvas, Size, encode_frames, get_display_size
from phaseline.video.writing.muxing import ContainerFormat, open_output
from phaseline.video.writing.redaction import FrameRenderer, Redaction
from phaseline.video.writing.stream_copy import copy_packets, get_stream_copy_error
from phaseline.video.writing.thumbnails import ThumbnailCollector

ProgressCallback = Callable[[float], None]  # Takes the seconds just written.

_MAX_BATCH_PIXELS = 2**28
_MAX_CODING_ERROR = 2  # Mean luma difference between thumbnails of a frame and of its export.
_WINDOW_SECONDS, _SAMPLE_COUNT = 120, 24  # The border is learned again in each window, from this many frames.


def _select_evenly(indices: IntArray) -> IntArray:
    return np.unique(indices[np.linspace(0, len(indices) - 1, _SAMPLE_COUNT).astype(int)])


class VideoExporter(Recording):
    """Exports only video and chapters: no audio, and none of the recorder's metadata."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._path = source.path
        self._videos = [part.file for part in self._parts if isinstance(part.file, VideoFile)]
        self._edges = np.append(self._frame_table.times, self.duration)

    def get_stream_copy_error(self, container: ContainerFormat) -> str | None:
        """Return the reason why a stream copy into `container` is impossible, or None."""
        if not self._videos:
            return "it is a directory of frames"
        return "it is damaged" if self.missing else get_stream_copy_error(self._videos, container)

    def copy_stream(
        self,
        path: Path,
        container: ContainerFormat,
        chapters: Sequence[Segment],
        on_progress: ProgressCallback,
    ) -> None:
        """Write the whole recording to `path` without re-encoding it."""
        with self._translate_write_errors(), open_output(path, container, chapters) as output:
            copy_packets(output, self._videos, on_progress)

    def get_frame_size(self, span: Span) -> Size | None:
        """Return the upright size of the first decodable frame in `span`, if there is one."""
        indices = self._select_frames(span)
        return self._find_size(indices[self._frame_table.is_valid[indices]])

    def extend_to_frames(self, span: Span) -> Span:
        """Return the time taken by the frames that are displayed during `span`."""
        first, stop = self._find_displayed_frames(span)
        return float(self._edges[first]), float(self._edges[stop])

    def matches_export(self, export: VideoExporter, span: Span | None) -> bool:
        """Return whether the frames of `export` that are not black show this recording's frames in `span`."""
        source_indices, canvas = self._select_frames(span), Canvas((32, 32))
        indices = _select_evenly(np.arange(min(len(source_indices), len(export._frame_table.times))))
        indices = indices[
            self._frame_table.is_valid[source_indices[indices]] & export._frame_table.is_valid[indices]
        ]

        def read_luma(_: int, decoded: DecodedFrame) -> NDArray[np.int16]:
            return get_plane_array(canvas.fit_frame(decoded), 0).astype(np.int16)

        originals = dict(self._read_frames(source_indices[indices], read_luma))
        differences = [
            np.abs(luma - originals[source_indices[index]]).mean()
            for index, luma in export._read_frames(indices, read_luma)
            if np.ptp(luma) > _MAX_CODING_ERROR and source_indices[index] in originals
        ]
        return bool(differences and max(differences) <= _MAX_CODING_ERROR)

    def inspect_copy(self, mask_border: bool, on_progress: ProgressCallback) -> ThumbnailCollector | None:
        """Return the preview of a stream copy, or None if `mask_border` would change any frame."""
        times, visible = self._frame_table.times, self._frame_table.is_valid
        indices = np.flatnonzero(visible)
        renderer = self._create_renderer(indices, visible, Redaction(mask_border=mask_border))
        is_sampled = self._frame_table.decode_costs == 0
        is_sampled[_select_evenly(indices)] |= is_sampled.sum() < _SAMPLE_COUNT
        # Text may appear in a single frame, so every frame that has a border is decoded.
        indices = indices[is_sampled[indices] | renderer.find_bordered(indices)]
        preview, previous_time = ThumbnailCollector(times, visible), 0.0
        for frame_index, (frame, is_masked) in self._render_frames(indices, renderer):
            if is_masked:
                return None
            preview.add_frame(frame_index, frame)
            on_progress(times[frame_index] - previous_time)
            previous_time = times[frame_index]
        return preview

    def encode_video(
        self,
        path: Path,
        container: ContainerFormat,
        chapters: Sequence[Segment],
        on_progress: ProgressCallback,
        redaction: Redaction,
        span: Span | None = None,
    ) -> ThumbnailCollector:
        """Write the frames that start in `span`, or all, with `redaction` applied. Corrupt ones are black."""
        times, indices = self._frame_table.times, self._select_frames(span)
        edges = self._edges[indices[0] : indices[-1] + 2].copy()
        if span:  # Do not hold the last frame throughout a following pause.
            edges[-1] = min(edges[-1], max(span[1], edges[-2] + 1 / self.rate))
            edges -= edges[0]
        elif edges[0]:  # The start was lost. Index -1 matches no frame, so that time is black.
            indices, edges = np.append(-1, indices), np.append(0, edges)
        visible = self._frame_table.is_valid.copy()
        for blank in redaction.blanks:
            visible[slice(*self._find_displayed_frames(blank))] = False
        is_visible = visible[indices] & (indices >= 0)
        if not is_visible.any():
            raise PhaselineError(
                f"{self._path}: every frame from {times[max(indices[0], 0)]:g} s to "
                f"{self._edges[indices[-1] + 1]:g} s is blanked or damaged; "
                "--keep-out-of-body shows out-of-body frames"
            )
        renderer = self._create_renderer(indices[is_visible], visible, redaction)
        preview = ThumbnailCollector(edges[:-1], is_visible)

        def generate_frames() -> Iterator[av.VideoFrame]:
            rendered = self._render_frames(indices[is_visible], renderer)
            pending, black = next(rendered, None), renderer.canvas.create_black_frame()
            for index, frame_index in enumerate(indices.tolist()):
                frame = black
                if pending and pending[0] == frame_index:
                    frame, is_masked = pending[1]
                    preview.masked_frame_count += is_masked
                    pending = next(rendered, None)
                preview.add_frame(index, frame)
                yield frame

        with self._translate_write_errors(), open_output(path, container, chapters) as output:
            encode_frames(output, renderer.canvas, generate_frames(), edges, self.rate, on_progress)
        return preview

    def _select_frames(self, span: Span | None) -> IntArray:
        """Return the frames that start in `span`, or else the one that is displayed during it."""
        first, stop = np.searchsorted(self._frame_table.times, np.array(span or (0, np.inf)) - TIME_TOLERANCE)
        return np.arange(first, stop) if first < stop else np.array([max(first - 1, 0)])

    def _find_displayed_frames(self, span: Span) -> tuple[int, int]:
        """Return the index of the first frame displayed during `span`, and the index after the last."""
        first = max(0, int(np.searchsorted(self._frame_table.times, span[0] + TIME_TOLERANCE, "right")) - 1)
        return first, max(first + 1, int(np.searchsorted(self._frame_table.times, span[1] - TIME_TOLERANCE)))

    def _find_size(self, indices: IntArray) -> Size | None:
        for index in indices:
            for _, decoded in self._read_frames(index[None], lambda _, decoded: decoded):
                return get_display_size(decoded)
        return None

    def _create_renderer(
        self, indices: IntArray, visible: NDArray[np.bool_], redaction: Redaction
    ) -> FrameRenderer:
        """Prepare to render `indices`. Borders are learned from their windows' `visible` frames."""
        if (size := self._find_size(indices)) is None:
            raise PhaselineError(f"{self._path}: has no decodable frame in the time to be exported")
        canvas, starts, maskers = Canvas(size), self._split_into_windows(), {}
        windows = np.searchsorted(starts, indices, "right") - 1
        for window in np.unique(windows).tolist() if redaction.mask_border else ():
            candidates = starts[window] + np.flatnonzero(visible[starts[window] : starts[window + 1]])
            keyframes = candidates[self._frame_table.decode_costs[candidates] == 0]
            sample_indices = _select_evenly(keyframes if len(keyframes) >= _SAMPLE_COUNT // 2 else candidates)
            samples = self._read_frames(
                sample_indices,
                lambda _, decoded: subsample_luma(get_plane_array(canvas.fit_frame(decoded), 0)),
            )
            if lumas := [luma for _, luma in samples]:
                maskers[window] = BorderMasker(lumas)
        return FrameRenderer(canvas, redaction.masks, starts, maskers)

    def _split_into_windows(self) -> IntArray:
        """Return each window's first frame index, then the frame count. No window spans two parts."""
        starts = []
        for part in self._parts:
            duration, frame_count = part.file.frame_table.duration, len(part.file.frame_table.times)
            window_count = max(1, min(round(duration / _WINDOW_SECONDS), frame_count // _SAMPLE_COUNT))
            starts += (
                part.first_frame_index + frame_count * np.arange(window_count) // window_count
            ).tolist()
        return np.array([*starts, len(self._frame_table.times)])

    def _render_frames(
        self, indices: IntArray, renderer: FrameRenderer
    ) -> Iterator[tuple[int, tuple[av.VideoFrame, bool]]]:
        """Render in batches of whole GOPs, which bounds the memory that prefetching threads use."""
        keyframes = np.flatnonzero(self._frame_table.decode_costs[indices] == 0)
        batch_size = max(1, _MAX_BATCH_PIXELS // (renderer.canvas.size[0] * renderer.canvas.size[1]))
        for batch in np.split(indices, keyframes[np.diff(keyframes // batch_size, prepend=0) > 0]):
            yield from self._read_frames(batch, renderer.render_frame)

    @contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            cause = error.strerror or describe_error(error)
            raise PhaselineError(f"{self._path}: its export could not be written ({cause})") from error
