"""The streaming form of `Pipeline.build_timeline`. Its memory grows with segments, not time steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phaseline.core.procedure import Level
from phaseline.core.spans import Span, merge_spans, subtract_spans
from phaseline.core.timeline import MISSING, STATUS, UNRECOGNISED, Segment, Timeline
from phaseline.inference.pipeline import Pipeline
from phaseline.inference.status import build_status_segments
from phaseline.postprocessing.segments import build_run_features


@dataclass(slots=True)
class _Run:
    class_index: int
    start: int
    step_count: int = 0
    total_uncertainty: float = 0.0


class StreamingTimelineBuilder:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._rate, self._step_count = pipeline, pipeline.config.rate, 0
        self._runs: dict[str, list[_Run]] = {level.name: [] for level in pipeline.levels}
        self._status_spans: dict[str, list[Span]] = {MISSING: [], UNRECOGNISED: []}

    @property
    def end(self) -> float:
        return self._step_count / self._rate

    def append(self, predictions: dict[str, tuple[int, float]], status: str | None) -> None:
        """Takes one time step's class and confidence by level."""
        for name, (class_index, confidence) in predictions.items():
            runs = self._runs[name]
            if not runs or runs[-1].class_index != class_index:
                runs.append(_Run(class_index, self._step_count))
            runs[-1].step_count += 1
            runs[-1].total_uncertainty += 1 - confidence
        start = self.end
        self._step_count += 1
        if status:
            spans = self._status_spans[status]
            spans[-1:] = merge_spans([*spans[-1:], (start, self.end)])

    def _clip_span(self, span: Span, end: float) -> Span:
        """The last time step lasts until `end`, which may lie slightly before or after its own end."""
        return round(span[0], 3), round(end if span[1] >= self.end else min(span[1], end), 3)

    def _build_segments(self, level: Level, end: float) -> list[Segment]:
        runs = [run for run in self._runs[level.name] if run.class_index != level.background_class]
        uncertainty = np.array([run.total_uncertainty for run in runs])
        lengths, rate = np.array([run.step_count for run in runs], np.int64), self._rate
        features = build_run_features(uncertainty, uncertainty, lengths, np.zeros(len(runs)))
        confidences = self._pipeline.get_calibration(level).compute_confidence(features).round(3).tolist()
        spans = (
            self._clip_span((run.start / rate, (run.start + run.step_count) / rate), end) for run in runs
        )
        return [
            Segment(level.labels[run.class_index], start, stop, confidence)
            for run, (start, stop), confidence in zip(runs, spans, confidences, strict=True)
            if start < stop
        ]

    def build_timeline(self, case: str, end: float, source_missing: Sequence[Span]) -> Timeline:
        """`source_missing` is the missing time that a file states, which need not align with time steps."""
        rate, spans = self._rate, self._status_spans
        aligned = merge_spans(
            (math.ceil(a * rate - 1e-9) / rate, math.ceil(b * rate - 1e-9) / rate) for a, b in source_missing
        )
        missing = [
            self._clip_span(part, end) for span in spans[MISSING] for part in subtract_spans(span, aligned)
        ]
        missing += [(start, min(stop, end)) for start, stop in source_missing if start < end]
        status = build_status_segments(missing, [self._clip_span(span, end) for span in spans[UNRECOGNISED]])
        levels = {level.name: self._build_segments(level, end) for level in self._pipeline.levels}
        return Timeline(case, levels | {STATUS: status}, round(end, 3))
