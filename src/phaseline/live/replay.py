"""A file as a stream: the samples that `predict` takes, one time step at a time."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack

import numpy as np

from phaseline.core.source import Source
from phaseline.core.spans import Span, is_in_spans
from phaseline.features.cache import Row
from phaseline.inference.pipeline import Pipeline
from phaseline.inference.sampling import plan_first_pass
from phaseline.live.adapters import RowInputAdapter, Sample


class FileReplay:
    """One pipeline's samples of a file."""

    def __init__(self, pipeline: Pipeline, source: Source, resources: ExitStack) -> None:
        self._rate, self._resources, self._adapter = pipeline.config.rate, resources, RowInputAdapter()
        self._extractor = extractor = resources.enter_context(pipeline.open_source(source))
        self._times, self.duration = plan_first_pass(pipeline, extractor), extractor.grid.duration
        self.step_count = len(extractor.grid)
        self._last_dropped_time = -math.inf  # The time of the last frame that was dropped.
        self._drops_frames = pipeline.encoder is not None

    @property
    def missing(self) -> Sequence[Span]:
        return self._extractor.missing

    def start(self, time: float, get_time: Callable[[], float] | None, timeout: float) -> None:
        """Begin with the time step at `time`. With `get_time`, a frame is dropped if the next is overdue."""
        first_index = max(0, int(np.searchsorted(self._times, time - (1 - 1e-6) / self._rate, "right")) - 1)
        self._iterator, self._timeout = self._iterate_samples(first_index, get_time), timeout
        self._resources.callback(self._iterator.close)
        self._next_sample = next(self._iterator, None)
        if time:
            self.take_sample(time - 1 / self._rate, True)

    def _iterate_samples(
        self, first_index: int, get_time: Callable[[], float] | None
    ) -> Generator[tuple[float, Row]]:
        if not (get_time and self._drops_frames):
            yield from self._extractor.iterate_samples(self._times[first_index:])
            return
        for index in range(first_index, len(self._times)):
            if index + 1 < len(self._times) and self._times[index + 1] < get_time():
                self._last_dropped_time = self._times[index]
            else:
                yield from self._extractor.iterate_samples(self._times[index : index + 1])

    def take_sample(self, time: float, has_input: bool) -> Sample | None:
        # Decoding runs one sample ahead, since damage before a step may show only on the way to the next.
        while self._next_sample and self._next_sample[0] <= time + 1e-6 / self._rate:
            self._adapter.add(*self._next_sample)
            self._next_sample = next(self._iterator, None)
        if is_in_spans(np.array([time]), self.missing)[0]:
            return self._adapter.take_sample(time, False)
        sample = self._adapter.take_sample(time, has_input)
        if not sample:  # Time steps before the first sample take that sample.
            return Sample(*self._next_sample) if self._next_sample else None
        return (
            None if sample.time < self._last_dropped_time and time - sample.time > self._timeout else sample
        )
