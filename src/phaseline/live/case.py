"""Runs all of a model's pipelines on one live case, in lockstep."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from phaseline.core.spans import Span
from phaseline.core.timeline import MISSING, UNRECOGNISED, Timeline
from phaseline.inference.model import Model
from phaseline.inference.status import merge_timelines
from phaseline.live.adapters import InputAdapter
from phaseline.live.journal import Journal
from phaseline.live.pipeline import StreamingPipeline
from phaseline.live.update import Update

TIME_EPSILON = 1e-6  # Seconds. Times that differ by less are equal.


class LiveCase:
    """If the pipelines differ in rate, each time step of any pipeline gives an update."""

    def __init__(self, model: Model, delay: float) -> None:
        self._procedure, self._levels = model.procedure, model.procedure.levels
        self.streams = [StreamingPipeline(pipeline, delay) for pipeline in model.pipelines]
        self.journal: Journal | None = None
        self.step_limits = [math.inf] * len(self.streams)  # Step counts, once the end is known.
        self._latest: dict[int, Update] = {}
        self._lock = threading.Lock()  # The timeline may be read from any thread.
        for pipeline in model.pipelines:  # The first call compiles; do that before the first sample.
            warmup = StreamingPipeline(pipeline, delay)
            warmup.process(np.zeros((1, warmup.width), np.float32), np.zeros(1))
            warmup.flush()

    def attach_journal(self, journal: Journal) -> None:
        """Process the time steps that `journal` holds, and append all later ones to it."""
        self.journal = journal
        for index, stream in enumerate(self.streams):
            for records in journal.read_batches(index):
                stream.process(records["row"], records["sampled"])
                if stream.updates:
                    self._latest[index] = stream.updates[-1]
                    stream.updates.clear()

    def _list_unfinished(self) -> list[tuple[int, StreamingPipeline]]:
        return [
            (n, stream) for n, stream in enumerate(self.streams) if stream.step_count < self.step_limits[n]
        ]

    @property
    def next_time(self) -> float:
        """The time of the next time step."""
        return min((stream.next_time for _, stream in self._list_unfinished()), default=math.inf)

    def advance(self, adapters: Sequence[InputAdapter], has_input: bool = True) -> Iterator[Update]:
        """Process the time steps at `next_time`, and return the updates that are complete."""
        time = self.next_time
        for index, stream in self._list_unfinished():
            if stream.next_time < time + TIME_EPSILON:
                sample = adapters[index].take_sample(stream.next_time, has_input)
                sample_time, row = sample or (math.nan, np.zeros(stream.width, np.float32))
                with self._lock:
                    stream.process(row[None, : stream.width], np.array([sample_time]))
                if self.journal:
                    self.journal.append(index, sample_time, row[: stream.width])
        return self._drain_updates(min(stream.builder.end for stream in self.streams))

    def finish(self) -> Iterator[Update]:
        with self._lock:
            for stream in self.streams:
                stream.flush()
        return self._drain_updates(math.inf)

    def _drain_updates(self, decoded_until: float) -> Iterator[Update]:
        while (
            time := min((s.updates[0].time for s in self.streams if s.updates), default=decoded_until)
        ) < decoded_until - TIME_EPSILON:
            for index, stream in enumerate(self.streams):
                if stream.updates and stream.updates[0].time < time + TIME_EPSILON:
                    self._latest[index] = stream.updates.popleft()
            yield self._merge_updates(time, [self._latest[index] for index in range(len(self.streams))])

    def _merge_updates(self, time: float, parts: list[Update]) -> Update:
        """As in a timeline, one pipeline's status holds for all levels."""
        status = next(
            (label for label in (MISSING, UNRECOGNISED) if any(p.status == label for p in parts)),
            None,
        )
        fields: dict[str, Any] = {}
        for field in ("labels", "confidence", "elapsed", "next"):
            values = {level: value for part in parts for level, value in getattr(part, field).items()}
            fields[field] = {level.name: None if status else values[level.name] for level in self._levels}
        for part in () if status else parts:
            for level, seconds in part.elapsed.items():
                fields["elapsed"][level] = round((seconds or 0.0) + time - part.time, 3)
        sample_time = None if status == MISSING else max(part.sampled or 0.0 for part in parts)
        remaining = None if status else parts[0].remaining
        return replace(parts[0], **fields, time=time, status=status, sampled=sample_time, remaining=remaining)

    def build_timeline(self, case: str, duration: float | None, missing: Sequence[Span]) -> Timeline:
        """Return the timeline decoded so far. `duration` and `missing` are known only for some sources."""
        with self._lock:
            end = min(stream.builder.end for stream in self.streams)
            if duration is not None:
                is_complete = not self._list_unfinished() and all(
                    s.builder.end == s.next_time for s in self.streams
                )
                end = duration if is_complete else min(end, duration)
            parts = [stream.builder.build_timeline(case, end, missing) for stream in self.streams]
        return merge_timelines(parts, self._procedure)
