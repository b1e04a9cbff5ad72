"""The streaming form of a pipeline, which processes time steps as they arrive."""

from collections import deque
from typing import NamedTuple

import numpy as np

from phaseline.core.errors import PhaselineError
from phaseline.core.scores import Scores
from phaseline.core.timeline import MISSING, UNRECOGNISED
from phaseline.decoders.hsmm.remaining_time import RemainingTimeEstimator
from phaseline.features.inputs import FeatureAssembler, Times
from phaseline.inference.pipeline import Pipeline
from phaseline.live.timeline_builder import StreamingTimelineBuilder
from phaseline.live.update import Next, Remaining, Update
from phaseline.runtime.interfaces import Float32Array


class _PendingStep(NamedTuple):
    """What is known of a time step before it is decoded."""

    status: str | None
    sample_time: float
    remaining_seconds: list[float] | None


class StreamingPipeline:
    """Processes one case into `updates`. The result is independent of how time steps are batched."""

    def __init__(self, pipeline: Pipeline, delay: float = 0.0) -> None:
        self.pipeline, config = pipeline, pipeline.config
        self.rate, self.width = config.rate, config.input.sample_width
        self.step_count = 0
        self.updates: deque[Update] = deque()
        delay_steps = int(delay * self.rate + 1e-6)
        if delay and not delay_steps:
            raise PhaselineError(
                f"delay={delay:g} is shorter than the model's time step of {1 / self.rate:g} s"
            )
        self._assemble_features = FeatureAssembler(config.input)
        self._state = pipeline.create_state()
        self._decode_scores = pipeline.decoder.create_stream(delay_steps)
        self.builder = StreamingTimelineBuilder(pipeline)
        self._estimator = config.remaining_time and RemainingTimeEstimator(config.remaining_time)
        self._pending: deque[_PendingStep] = deque()
        self._current: dict[str, tuple[int, float]] = {}  # By level: the class, and its start time.
        self._last_label: dict[str, str] = {}

    @property
    def next_time(self) -> float:
        return self.step_count / self.rate

    def process(self, samples: Float32Array, sample_times: Times) -> None:
        """Takes one row per time step, and the time of its newest sample, which is NaN for missing time."""
        valid_mask, times = ~np.isnan(sample_times), (self.step_count + np.arange(len(samples))) / self.rate
        features = self._assemble_features(times, samples[valid_mask], valid_mask)
        scores, _, _, ood_mask = self.pipeline.compute_scores(features, self._state)
        remaining = (
            (self._estimator.predict(scores) / self.rate).round(1).tolist() if self._estimator else None
        )
        for step, sample_time in enumerate(sample_times.tolist()):
            status = UNRECOGNISED if ood_mask[step] else None if valid_mask[step] else MISSING
            self._pending.append(_PendingStep(status, sample_time, remaining[step] if remaining else None))
        self.step_count += len(samples)
        self._decode(scores, is_final=False)

    def flush(self) -> None:
        """Decode the time steps that a delay still holds back."""
        if self._pending:
            levels = self.pipeline.levels
            self._decode(
                {level.name: np.zeros((0, level.class_count), np.float32) for level in levels}, is_final=True
            )

    def _decode(self, scores: Scores, is_final: bool) -> None:
        decoded = self._decode_scores(scores, is_final)
        for step in range(len(next(iter(decoded.values())).classes)):
            predictions = {
                name: (int(level.classes[step]), float(level.confidence[step]))
                for name, level in decoded.items()
            }
            pending = self._pending.popleft()
            self.updates.append(self._build_update(self.builder.end, predictions, pending))
            self.builder.append(predictions, pending.status)

    def _build_update(
        self, time: float, predictions: dict[str, tuple[int, float]], step: _PendingStep
    ) -> Update:
        levels, parameters = self.pipeline.levels, self.pipeline.config.remaining_time
        names = [level.name for level in levels]
        low, median, high = step.remaining_seconds or (0, 0, 0)
        update = Update(
            time=round(time, 6),
            labels=dict.fromkeys(names),
            confidence=dict.fromkeys(names),
            elapsed=dict.fromkeys(names),
            next=dict.fromkeys(names),
            remaining=Remaining(median, low, high) if step.remaining_seconds and not step.status else None,
            status=step.status,
            sampled=None if step.status == MISSING else round(step.sample_time, 3),
        )
        for level in () if step.status else levels:
            name, (class_index, confidence) = level.name, predictions[level.name]
            if self._current.get(name, (None,))[0] != class_index:
                self._current[name] = class_index, time
            if class_index != level.background_class:
                update.labels[name] = self._last_label[name] = level.labels[class_index]
            update.confidence[name] = round(confidence, 3)
            update.elapsed[name] = round(time - self._current[name][1], 3)
            next_labels = parameters.next_labels.get(name, {}) if parameters else {}
            if successor := next_labels.get(self._last_label.get(name, "")):
                update.next[name] = Next(*successor)
        return update
