"""One interface to the features of a video, a table, or arrays in memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

import numpy as np

from phaseline.core.errors import PhaselineError
from phaseline.core.grid import Classes, TimeGrid
from phaseline.core.source import Samples, Source
from phaseline.core.spans import Span, is_in_spans
from phaseline.features.in_memory import InMemorySource
from phaseline.features.inputs import FeatureAssembler, FeatureSequence, InputSpec, Times
from phaseline.features.motion import Rows
from phaseline.features.recordings import EncodingConfig, RecordingFeatures, encode_uncached
from phaseline.formats import find_names, read_table


class FeatureExtractor(Protocol):
    """The features of one case, on `grid`."""

    grid: TimeGrid
    keyframe_period: float = 0.0  # Seconds between samples that are cheaper than others, if there are any.

    @property
    def missing(self) -> Sequence[Span]:
        """The time with no data. Extraction may find more."""

    def plan_samples(self, times: Times, rate: float) -> Times:
        """The sorted times of the samples that represent `times`, which are `rate` a second."""

    def extract(self, sample_times: Times, interpolate: bool = False) -> FeatureSequence:
        """A time step with no sample repeats the last one or, with `interpolate`, lies between two."""


class SourceExtractor(FeatureExtractor, Protocol):
    def iterate_samples(self, sample_times: Times) -> Iterator[tuple[float, Rows]]:
        """Each sample's time and row, in constant memory."""


def interpolate_rows(rows: Rows, steps: Classes, sampled_steps: Classes) -> Rows:
    """`rows` belong to the sorted `steps`. Recompute them all from those at `sampled_steps`."""
    sampled_indices = np.flatnonzero(np.isin(steps, sampled_steps))
    if not len(sampled_indices):
        return rows
    positions = np.interp(steps, steps[sampled_indices], np.arange(len(sampled_indices)))
    before, after = (
        rows[sampled_indices[rounding(positions).astype(np.int64)]] for rounding in (np.floor, np.ceil)
    )
    return before + (after - before) * (positions % 1).astype(np.float32)[:, None]


def _resample(
    samples: Samples, spec: InputSpec, grid: TimeGrid, interpolate: bool = False
) -> FeatureSequence:
    valid_mask = ~is_in_spans(grid.times, samples.missing)
    steps = np.flatnonzero(valid_mask)
    rows = grid.resample(replace(samples, values=samples.values[:, : spec.sample_width]), steps)
    if interpolate:
        rows = interpolate_rows(rows, steps, grid.times_to_steps(samples.times))
    return FeatureAssembler(spec)(grid.times, rows, valid_mask)


class TableExtractor(SourceExtractor):
    """Every row is used, in the model's column order."""

    def __init__(self, source: Source, spec: InputSpec, rate: float, causal: bool) -> None:
        table = source.table if isinstance(source, InMemorySource) else read_table(source)
        if spec.columns and table.columns and spec.columns != table.columns:
            order = find_names(spec.columns, table.columns)
            if None in order:
                raise PhaselineError(f"{source.path}: lacks the column {spec.columns[order.index(None)]!r}")
            table = replace(table, values=table.values[:, np.array(order)], columns=spec.columns)
        if (width := table.values.shape[1]) != spec.width:
            raise PhaselineError(
                f"{source.path}: has {width} columns of values, but {spec.width} are expected"
            )
        self._table, self._spec, self.grid = table, spec, TimeGrid(rate, table.duration, causal)

    @property
    def missing(self) -> Sequence[Span]:
        return self._table.missing

    def plan_samples(self, times: Times, rate: float) -> Times:
        return self._table.times

    def extract(self, sample_times: Times, interpolate: bool = False) -> FeatureSequence:
        return _resample(self._table, self._spec, self.grid)

    def iterate_samples(self, sample_times: Times) -> Iterator[tuple[float, Rows]]:
        indices = np.searchsorted(self._table.times, sample_times)
        return ((float(self._table.times[index]), self._table.values[index]) for index in indices)


class VideoExtractor(SourceExtractor):
    def __init__(self, recording: RecordingFeatures, spec: InputSpec, rate: float) -> None:
        self.recording, self._spec, self.keyframe_period = recording, spec, recording.key_period
        self.grid = TimeGrid(rate, recording.duration, recording.encoding.causal)

    @property
    def missing(self) -> Sequence[Span]:
        return self.recording.missing

    def plan_samples(self, times: Times, rate: float) -> Times:
        # Optical flow needs even intervals, so it cannot use a nearby keyframe.
        return self.recording.plan_samples(times, 0.0 if self._spec.motion else 0.5 / rate)

    def extract(self, sample_times: Times, interpolate: bool = False) -> FeatureSequence:
        return _resample(self.recording.read_samples(sample_times), self._spec, self.grid, interpolate)

    def iterate_samples(self, sample_times: Times) -> Iterator[tuple[float, Rows]]:
        return self.recording.iterate_samples(sample_times)


class ArrayExtractor(FeatureExtractor):
    """Serves features that were extracted for every time step, as validation has them."""

    def __init__(self, features: FeatureSequence, grid: TimeGrid) -> None:
        self._features, self.grid = features, grid

    @property
    def missing(self) -> Sequence[Span]:
        return self.grid.mask_to_spans(~self._features.valid_mask)

    def plan_samples(self, times: Times, rate: float) -> Times:
        steps = np.unique(self.grid.times_to_steps(times))
        return self.grid.times[steps[self._features.valid_mask[steps]]]

    def extract(self, sample_times: Times, interpolate: bool = False) -> FeatureSequence:
        embeddings, steps = self._features.embeddings, np.flatnonzero(self._features.valid_mask)
        if interpolate:
            embeddings = interpolate_rows(embeddings, steps, self.grid.times_to_steps(sample_times))
        return self._features._replace(embeddings=embeddings)


def prefetch_samples(jobs: Sequence[tuple[FeatureExtractor, Times]]) -> None:
    """Encode several videos' samples into the cache together, which fills the encoder's batches."""
    encode_uncached((video.recording, times) for video, times in jobs if isinstance(video, VideoExtractor))


@contextmanager
def open_extractor(
    source: Source, spec: InputSpec, rate: float, causal: bool, encoding: EncodingConfig | None
) -> Iterator[SourceExtractor]:
    """`encoding` is None for a model of tables."""
    spec.require_kind(source)
    if encoding is None:
        yield TableExtractor(source, spec, rate, causal)
    else:
        with RecordingFeatures(source, encoding) as recording:
            yield VideoExtractor(recording, spec, rate)
