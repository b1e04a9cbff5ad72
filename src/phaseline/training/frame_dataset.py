"""Labelled recordings as a dataset of fine-tuning samples, and the per-epoch sampler."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from phaseline.core.grid import IGNORE_INDEX, TimeGrid, get_classes_at
from phaseline.core.procedure import Level, Procedure
from phaseline.core.settings.finetune import FinetuneSettings
from phaseline.core.spans import is_in_spans, subtract_spans
from phaseline.core.timeline import Timeline
from phaseline.features.clips import get_frame_times
from phaseline.training.loader import Sample
from phaseline.training.samplers import (
    Annotation,
    sample_by_class,
    sample_by_segment,
    sample_clip_time,
    shuffle_in_blocks,
)
from phaseline.video import Recording


class FrameDataset:
    """`offsets` are the times of a sample's frames relative to the sample's time: [0] for one frame."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        labels: Sequence[Timeline],
        procedure: Procedure,
        levels: Sequence[Level],
        settings: FinetuneSettings,
        offsets: NDArray[np.float64],
    ) -> None:
        self._recordings, self._procedure, self._levels = recordings, procedure, levels
        self._settings, self._offsets = settings, offsets
        self._labels = [
            Timeline(timeline.case, timeline.get_segments_by_level(), recording.duration)
            for timeline, recording in zip(labels, recordings, strict=True)
        ]

    def list_annotations(self, case_indices: range) -> list[Annotation]:
        """The readable segments of the finest level that each case is labelled in."""
        annotations = []
        for case_index in case_indices:
            recording, labels = self._recordings[case_index], self._labels[case_index]
            level = max(self._levels, key=lambda level: (bool(labels.get(level.name)), level.class_count))
            annotations += [
                Annotation(case_index, start, end, span.label)
                for span in self._procedure.get_labelled_spans(labels, level)
                if span.start < recording.duration
                for start, end in subtract_spans(
                    (span.start, min(span.end, recording.duration)), recording.missing
                )
            ]
        return annotations

    def sample_uniformly(self, case_indices: range) -> list[Sample]:
        """Return labelled samples at `settings.rate`, in time order. Single frames snap to keyframes."""
        samples = []
        for case_index in case_indices:
            recording, rate = self._recordings[case_index], self._settings.rate
            times = TimeGrid(rate, recording.duration).times
            if len(self._offsets) == 1:
                times = np.unique(recording.plan(times, 0.5 / rate))
            times = times[~np.isnan(times) & ~is_in_spans(times, recording.missing)]
            samples += self._create_samples(case_index, times, np.ones(len(times)))
        return [sample for sample in samples if max(sample.classes) != IGNORE_INDEX]

    def sample_randomly(
        self, annotations: Sequence[Annotation], speeds: Sequence[float], rng: np.random.Generator
    ) -> list[Sample]:
        """Return one sample per annotation, in order, each at a random time and playback speed."""
        sample_speeds = rng.choice(speeds, len(annotations))
        pairs = zip(annotations, sample_speeds, strict=True)
        times = np.array([sample_clip_time(span, self._offsets * speed, rng) for span, speed in pairs])
        case_indices, samples_by_case = np.array([annotation.case_index for annotation in annotations]), {}
        for index in np.unique(case_indices).tolist():
            mask = case_indices == index
            samples_by_case[index] = iter(self._create_samples(index, times[mask], sample_speeds[mask]))
        return [next(samples_by_case[annotation.case_index]) for annotation in annotations]

    def _create_samples(
        self, case_index: int, times: NDArray[np.float64], speeds: NDArray[np.float64]
    ) -> list[Sample]:
        timeline, recording = self._labels[case_index], self._recordings[case_index]
        classes = [get_classes_at(times, timeline, self._procedure, level).tolist() for level in self._levels]
        frame_times = get_frame_times(recording, times[:, None] + speeds[:, None] * self._offsets)
        return [
            Sample(case_index, row, tuple(row_classes), None)
            for row, *row_classes in zip(frame_times, *classes, strict=True)
        ]


class EpochSampler:
    """Draws each epoch's samples from `case_indices`, as `settings.sampler` specifies."""

    def __init__(self, dataset: FrameDataset, case_indices: range, settings: FinetuneSettings) -> None:
        self._dataset, self._settings = dataset, settings
        self._annotations = dataset.list_annotations(case_indices)
        self._is_uniform = settings.sampler == "frames"
        self._uniform_samples = dataset.sample_uniformly(case_indices) if self._is_uniform else []
        draw_count = len(self._annotations) * settings.per_segment
        self.sample_count = len(self._uniform_samples) if self._is_uniform else draw_count

    def sample_epoch(self, rng: np.random.Generator, buffer_size: int) -> list[Sample]:
        """Return shuffled samples with augmentation seeds. `buffer_size` samples are decoded together."""
        if self._is_uniform:
            order = shuffle_in_blocks(self.sample_count, buffer_size, rng)
            samples = [self._uniform_samples[index] for index in order]
        else:
            strategy = sample_by_segment if self._settings.sampler == "segments" else sample_by_class
            annotations = strategy(self._annotations, self._settings.per_segment, rng)
            samples = self._dataset.sample_randomly(annotations, self._settings.speeds, rng)
        seeds = rng.integers(2**63, size=len(samples)).tolist()
        return [sample._replace(seed=seed) for sample, seed in zip(samples, seeds, strict=True)]

    def get_validation_samples(self) -> list[Sample]:
        """Return deterministic samples, which are the same for the `segments` and `classes` samplers."""
        if self._is_uniform:
            return self._uniform_samples
        annotations = sorted(self._annotations * self._settings.per_segment)
        return self._dataset.sample_randomly(annotations, (1.0,), np.random.default_rng(0))
