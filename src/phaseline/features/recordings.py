"""A recording's features at requested times. Only frames that are not in the cache are encoded."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from phaseline.core.errors import PhaselineError
from phaseline.core.progress import track_progress
from phaseline.core.source import Samples, Source
from phaseline.core.spans import Span, is_in_spans, merge_spans
from phaseline.features.cache import FeatureCache, Row
from phaseline.features.clips import extract_clip_features
from phaseline.features.motion import THUMBNAIL_SIZE, compute_thumbnail
from phaseline.runtime.interfaces import EncoderRunner, ImageBatch
from phaseline.runtime.networks import StoredEncoder
from phaseline.storage.files import compute_digest
from phaseline.video import READER_VERSION, View, open_recording

Times = NDArray[np.float64]

_SAVE_INTERVAL = 10.0  # Seconds of work that an interruption can lose.


class FrameAugmentation(NamedTuple):
    """A deterministic transform of every frame, which yields an augmented copy of a recording."""

    name: str
    apply: Callable[[ImageBatch], ImageBatch]


@dataclass(frozen=True)
class EncodingConfig:
    """Everything but the recording that determines a row of features."""

    encoder: StoredEncoder
    runner: EncoderRunner
    causal: bool
    augmentation: FrameAugmentation | None = None

    @property
    def key(self) -> str:
        encoder, arithmetic = self.encoder, self.runner.arithmetic
        weights = encoder.int8.weights if encoder.int8 and arithmetic == "int8" else encoder.tensors
        parameters = (READER_VERSION, arithmetic, self.causal, self.augmentation and self.augmentation.name)
        return compute_digest(weights.digest, encoder.spec.model_dump_json(), repr(parameters))


class RecordingFeatures:
    """Each row is the embedding followed by the frame's thumbnail, which is zero for a clip."""

    def __init__(self, source: Source, encoding: EncodingConfig) -> None:
        self.source, self.encoding = source, encoding
        self._recording = open_recording(source, encoding.causal)
        self.duration, self.key_period = self._recording.duration, self._recording.keyframe_period
        with ThreadPoolExecutor(1) as pool:  # The files are read while the key waits for the encoder to load.
            contents = pool.submit(self._recording.snapshot.compute_digests)
            # The index is part of the key, as a network file system may report a change late.
            timing = repr((source.rate, self.duration, self._recording.missing))
            self._cache = FeatureCache(compute_digest(encoding.key, timing, *contents.result()))
        self._saved_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._recording.__exit__(*exc_info)

    @property
    def missing(self) -> list[Span]:
        return merge_spans([*self._recording.missing, *self._cache.missing])

    def plan_samples(self, times: Times, tolerance: float = 0.0) -> Times:
        """Return the sample times that represent `times`: sorted, unique, and not in missing time."""
        if not self.encoding.encoder.spec.clip:
            times = self._recording.plan(times, 0.0 if self.encoding.encoder.settings.exact else tolerance)
        return np.unique(times[~np.isnan(times) & ~is_in_spans(times, self.missing)])

    def read_samples(self, times: Times) -> Samples:
        encode_uncached([(self, times)])
        decoded_times = [sample_time for sample_time in times.tolist() if sample_time in self._cache.rows]
        if not decoded_times:
            raise PhaselineError(f"{self.source.path}: none of its frames can be decoded")
        rows = np.array([self._cache.rows[sample_time] for sample_time in decoded_times])
        return Samples(np.array(decoded_times), rows, self.duration, tuple(self.missing))

    def iterate_samples(self, times: Times) -> Iterator[tuple[float, Row]]:
        """Yield the decodable samples in constant memory, bypassing the cache."""
        if self.encoding.encoder.spec.clip:
            return self._encode_clips(times)
        return ((sample_time, row) for _, sample_time, row in _encode_frames([(self, times)]))

    def _find_uncached(self, times: Times) -> Times:
        cached_mask = np.array([sample_time in self._cache.rows for sample_time in times.tolist()], bool)
        return times[~cached_mask & ~is_in_spans(times, self.missing)]

    def _read_images(self, times: Times) -> Iterator[tuple[float, ImageBatch]]:
        size, augmentation = self.encoding.encoder.spec.size, self.encoding.augmentation
        for frame in self._recording.frames(times, View(size, size)):
            yield frame.time, augmentation.apply(frame.image) if augmentation else frame.image

    def _encode_clips(self, times: Times) -> Iterator[tuple[float, Row]]:
        spec, augmentation = self.encoding.encoder.spec, self.encoding.augmentation
        assert spec.clip is not None

        def encode(stack: ImageBatch) -> NDArray[np.float32]:
            if augmentation:
                stack = np.stack([augmentation.apply(image) for image in stack[0]])[None]
            return next(self.encoding.runner.map([stack]))

        rows = extract_clip_features(
            self._recording, times, encode, spec.size, spec.clip, self.encoding.causal
        )
        for sample_time, row in zip(times.tolist(), rows, strict=True):
            yield sample_time, np.append(row, np.zeros(THUMBNAIL_SIZE, np.float32))

    def _add_row(self, sample_time: float, row: Row) -> None:
        self._cache.add(sample_time, row)
        if time.monotonic() - self._saved_at > _SAVE_INTERVAL:
            self._save_cache()

    def _save_cache(self) -> None:
        self._recording.snapshot.verify()
        self._cache.save(self._recording.missing)
        self._saved_at = time.monotonic()


Job = tuple[RecordingFeatures, Times]


def _encode_frames(jobs: Sequence[Job]) -> Iterator[tuple[RecordingFeatures, float, Row]]:
    """All recordings' frames go to the encoder as one stream, so its batches fill across cases."""
    pending: deque[tuple[RecordingFeatures, float, Row]] = deque()

    def generate_inputs() -> Iterator[ImageBatch]:
        for features, times in jobs:
            for sample_time, image in features._read_images(times):
                pending.append((features, sample_time, compute_thumbnail(image)))
                yield image[None]

    for rows in jobs[0][0].encoding.runner.map(generate_inputs()):
        features, sample_time, thumbnail = pending.popleft()
        yield features, sample_time, np.append(rows[0], thumbnail)


def encode_uncached(requests: Iterable[Job]) -> None:
    """Fill the cache at the planned times, for recordings that share one encoding."""
    uncached = ((features, features._find_uncached(times)) for features, times in requests)
    if not (jobs := [(features, times) for features, times in uncached if len(times)]):
        return
    if jobs[0][0].encoding.encoder.spec.clip:
        rows = ((features, *row) for features, times in jobs for row in features._encode_clips(times))
    else:
        rows = (row for row in _encode_frames(jobs))
    title = f"Encoding {jobs[0][0].source.case}" + (f" and {len(jobs) - 1} more" if len(jobs) > 1 else "")
    try:
        with track_progress(title, sum(len(times) for _, times in jobs)) as advance:
            for features, sample_time, row in rows:
                features._add_row(sample_time, row)
                advance(1)
    finally:
        for features, _ in jobs:
            features._save_cache()
