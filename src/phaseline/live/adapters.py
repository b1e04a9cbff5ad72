"""Resamples incoming frames or rows to one row per time step, as `Grid.resample` does for a whole case."""

from collections import deque
from typing import NamedTuple, Protocol

import numpy as np

from phaseline.core.errors import PhaselineError
from phaseline.features.cache import Row
from phaseline.features.clips import crop_square, get_clip_view
from phaseline.features.motion import compute_thumbnail
from phaseline.inference.pipeline import Pipeline
from phaseline.runtime.backends import create_encoder_runner
from phaseline.runtime.interfaces import ImageBatch
from phaseline.video import View
from phaseline.video.conversion import DecodedFrame
from phaseline.video.streaming.preprocessing import FramePreprocessor, copy_to_frame


class Sample(NamedTuple):
    time: float
    row: Row


def validate_row(values: np.ndarray, width: int) -> Row:
    if values.shape != (width,) or values.dtype.kind not in "biuf":
        raise PhaselineError(f"the model takes rows of {width} numbers, not {values.dtype} {values.shape}")
    with np.errstate(over="ignore"):
        row = values.astype(np.float32)
    if not np.isfinite(row).all():
        raise PhaselineError("a row holds a value that is not a finite number; push None for missing time")
    return row


class InputAdapter(Protocol):
    def take_sample(self, time: float, has_input: bool) -> Sample | None:
        """Return the input of the time step at `time`, or None if it is missing. Call once per step."""


class RowInputAdapter:
    """A time step gets the mean of the rows since the previous step, or else the latest row."""

    def __init__(self) -> None:
        self.latest: Sample | None = None
        self._sum: np.ndarray | float = 0.0
        self._count = 0

    def add(self, time: float, row: Row) -> None:
        self.latest = Sample(time, row)
        self._sum, self._count = self._sum + row, self._count + 1

    def take_sample(self, time: float, has_input: bool) -> Sample | None:
        total, count, self._sum, self._count = self._sum, self._count, 0.0, 0
        if not (has_input and self.latest):
            return None
        return Sample(self.latest.time, np.asarray(total / count, np.float32)) if count else self.latest


class FrameInputAdapter:
    """A time step gets the latest frame at its start. Frames that no step needs are not processed."""

    def __init__(self, pipeline: Pipeline) -> None:
        assert pipeline.encoder is not None
        self._spec = spec = pipeline.encoder.spec
        self._encoder = create_encoder_runner(pipeline.encoder, live=True)
        self._latest_frame: tuple[float, DecodedFrame] | None = None
        self._encoded: Sample | None = None
        self._images: deque[ImageBatch] = deque(maxlen=spec.clip.frames if spec.clip else 1)
        self._clip_frame_count = 0  # A clip's frames are sampled at its own interval.
        view = get_clip_view(spec.size) if spec.clip else View(spec.size, spec.size)
        self._preprocessor = FramePreprocessor(view)
        # Warm-up: the first call compiles the network, which would delay the first sample.
        black_image = crop_square(
            FramePreprocessor(view).preprocess_frame(copy_to_frame(np.zeros((64, 64, 3), np.uint8)), 0.0),
            spec.size,
        )
        self._encode([black_image])

    def add(self, time: float, frame: DecodedFrame) -> None:
        if self._spec.clip:
            self._extend_clip(time - 2e-6)
        self._latest_frame = time, frame

    def take_sample(self, time: float, has_input: bool) -> Sample | None:
        if not (has_input and self._latest_frame):
            return None
        if not self._encoded or self._encoded.time != self._latest_frame[0]:
            self._extend_clip(time)
            images = list(self._images) or [self._preprocess_frame()]
            self._encoded = Sample(self._latest_frame[0], self._encode(images))
        return self._encoded

    def _preprocess_frame(self) -> ImageBatch:
        assert self._latest_frame is not None
        return crop_square(
            self._preprocessor.preprocess_frame(self._latest_frame[1], self._latest_frame[0]), self._spec.size
        )

    def _extend_clip(self, end_time: float) -> None:
        if (clip := self._spec.clip) and self._latest_frame:
            frame_count = int((end_time + 1e-6) / clip.interval) + 1
            if frame_count > self._clip_frame_count:
                self._images.extend(
                    [self._preprocess_frame()] * min(frame_count - self._clip_frame_count, clip.frames)
                )
                self._clip_frame_count = frame_count

    def _encode(self, images: list[ImageBatch]) -> Row:
        encoder_input = images[0]
        if clip := self._spec.clip:  # At the start of a case, pad the clip with its first image.
            encoder_input = np.stack(images[:1] * (clip.frames - len(images)) + images)
        (rows,) = self._encoder.map([encoder_input[None]])
        return np.append(rows[0], compute_thumbnail(images[-1]))
