"""Loads batches of frames or clips from video, with prefetching and a bounded cache."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phaseline.core.hardware import get_thread_limit
from phaseline.features.clips import read_images
from phaseline.training.augment import Image
from phaseline.video import Recording, View

MAX_CACHE_BYTES = 2**30  # Of decoded images, so that a small dataset is decoded only once.
_PREFETCH_BATCHES = 3


class Sample(NamedTuple):
    case_index: int
    times: NDArray[np.float64]  # The timestamps of its frame, or of its clip's frames.
    classes: tuple[int, ...]  # One for each level.
    seed: int | None  # The augmentation seed; None disables augmentation.


Preprocessor = Callable[[list[Image], Sample], Image]
ImagesByTime = dict[float, Image]


class BatchLoader:
    def __init__(self, recordings: Sequence[Recording], view: View, preprocess: Preprocessor) -> None:
        self._recordings, self._view, self._preprocess = recordings, view, preprocess
        self._locks = [threading.Lock() for _ in recordings]
        self._caches: list[ImagesByTime] = [{} for _ in recordings]
        self._cache_bytes = [0] * len(recordings)

    def load_batches(
        self, batches: Sequence[Sequence[Sample]], buffer_batches: int
    ) -> Iterator[tuple[Image, NDArray[np.int64]]]:
        """Yield each batch's images and classes, in order.

        `buffer_batches` batches are decoded together, in one sequential pass over each recording.
        """
        readers = ThreadPoolExecutor(get_thread_limit() or min(16, os.cpu_count() or 1))
        collators = ThreadPoolExecutor(_PREFETCH_BATCHES)

        def submit_reads(start: int) -> dict[int, Future[ImagesByTime]]:
            times_by_case: dict[int, set[float]] = {}
            for batch in batches[start : start + buffer_batches]:
                for sample in batch:
                    times_by_case.setdefault(sample.case_index, set()).update(sample.times.tolist())
            return {
                case_index: readers.submit(self._read_images, case_index, times)
                for case_index, times in times_by_case.items()
            }

        try:
            pending: deque[Future[tuple[Image, NDArray[np.int64]]]] = deque()
            next_reads = submit_reads(0)
            for index, batch in enumerate(batches):
                if index % buffer_batches == 0:
                    current_reads, next_reads = next_reads, submit_reads(index + buffer_batches)
                pending.append(collators.submit(self._collate, batch, current_reads))
                if len(pending) == _PREFETCH_BATCHES:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            readers.shutdown(cancel_futures=True)
            collators.shutdown(cancel_futures=True)

    def _read_images(self, case_index: int, times: set[float]) -> ImagesByTime:
        # Exiting the context closes the recording, so hundreds of cases do not exhaust file descriptors.
        with self._locks[case_index], self._recordings[case_index] as recording:
            cache = self._caches[case_index]
            images_by_time = {time: cache[time] for time in times if time in cache}
            uncached_times = sorted(times - images_by_time.keys())
            images = read_images(recording, np.array(uncached_times), self._view) if uncached_times else ()
            for time, image in zip(uncached_times, images, strict=True):
                images_by_time[time] = image
                if sum(self._cache_bytes) + image.nbytes <= MAX_CACHE_BYTES:
                    cache[time] = image
                    self._cache_bytes[case_index] += image.nbytes
            return images_by_time

    def _collate(
        self, batch: Sequence[Sample], reads: dict[int, Future[ImagesByTime]]
    ) -> tuple[Image, NDArray[np.int64]]:
        inputs = []
        for sample in batch:
            images = reads[sample.case_index].result()
            inputs.append(self._preprocess([images[time] for time in sample.times.tolist()], sample))
        return np.stack(inputs), np.array([sample.classes for sample in batch])
