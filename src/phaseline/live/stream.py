"""`Stream`: takes samples from a feed, a file or the caller, and produces updates."""

import math
import time as time_module
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from numbers import Real
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from phaseline.core.arguments import require_path, require_type
from phaseline.core.errors import PhaselineError
from phaseline.core.grid import TimeGrid
from phaseline.core.limits import MAX_SECONDS
from phaseline.core.progress import format_duration, log_message
from phaseline.core.source import Source, escape_undecodable
from phaseline.core.timeline import Timeline
from phaseline.inference.bundle import get_digests
from phaseline.inference.model import Model, load, resolve_source
from phaseline.live.adapters import FrameInputAdapter, RowInputAdapter, validate_row
from phaseline.live.case import TIME_EPSILON, LiveCase
from phaseline.live.journal import Journal, SourceKind, find_interrupted_case
from phaseline.live.replay import FileReplay
from phaseline.live.update import Update
from phaseline.storage.files import FileSnapshot, compute_digest
from phaseline.video.streaming.address import is_feed, parse_address
from phaseline.video.streaming.feed import Feed
from phaseline.video.streaming.preprocessing import copy_to_frame

_MAX_DELAY = 600.0


class Stream:
    """Labels one operation in real time.

    Iterate over a stream that has a source to get its updates. Call `push` on one that has none. Use it as a
    context manager, or call `close`.

    Args:
        model: A model that was trained with `live=True`, or its directory.
        source: A feed's address, a recording or a table. None if samples are pushed.
        out: A directory for the timeline so far, `<case>.csv`, and for a journal that a restart resumes.
        case: The case's name. By default the file's case name, or `live-` and the start time.
        delay: Seconds of later input that each label may wait for, from 0 to 600.
        realtime: Play a file at its recorded speed, and not as fast as possible.
        fps: The sample rate of an image directory or an array.
        patience: The timeout in seconds without a sample, after which time is marked as missing.
        wait: The timeout in seconds for a feed's first frame.

    Attributes:
        case: The case's name.
        rate: The model's time steps per second.

    Raises:
        PhaselineError: An argument is invalid, the model is not causal, the source cannot be read, or `out`
            has a timeline of this case that must not be replaced. Iteration raises it if a feed does not
            start.
    """

    def __init__(
        self,
        model: Model | str | PathLike[str],
        source: str | PathLike[str] | Source | None = None,
        *,
        out: str | PathLike[str] | None = None,
        case: str | None = None,
        delay: float = 0.0,
        realtime: bool = False,
        fps: float | None = None,
        patience: float = 3.0,
        wait: float = 10.0,
    ) -> None:
        require_path("model", model, Model)
        require_path("source", source, Source, type(None))
        require_path("out", out, type(None))
        require_type("case", case, (str, type(None)), "a str or None")
        for name, seconds in {"delay": delay, "patience": patience, "wait": wait}.items():
            require_type(name, seconds, Real, "a number of seconds")
        case = case and escape_undecodable(case)
        model = model if isinstance(model, Model) else load(model)
        if not model.causal:
            raise PhaselineError(
                "this model uses future frames, so it cannot run live; "
                "train one that does not with: phaseline train DATA --out MODEL --live"
            )
        if not 0 <= delay <= _MAX_DELAY:
            raise PhaselineError(f"delay must be from 0 to {_MAX_DELAY:g} seconds; got {delay}")
        if not (0 < patience <= MAX_SECONDS and wait > 0):
            raise PhaselineError(f"patience and wait must be seconds above zero; got {patience} and {wait}")
        self._realtime, self._sample_timeout, self._connect_timeout = realtime, patience, wait
        self._spec = model.pipelines[0].config.input
        text = "" if source is None or isinstance(source, Source) else fspath(source)
        self._address = parse_address(text) if is_feed(text) else None
        if self._address and self._spec.kind == "table":
            raise PhaselineError(f"{self._address.name}: is video, but the model works on tables")
        file = None if source is None or self._address else resolve_source(source, fps)

        # Taken before the files are opened, so that the journal's key describes the content that is read.
        self._snapshot = FileSnapshot(file.paths if file else ())
        self._live_case = LiveCase(model, delay)
        self.rate = max(stream.rate for stream in self._live_case.streams)
        self._origin: float | None = None  # The monotonic clock's value at the case's time zero.
        self._has_input, self._is_closed = False, False
        self._last_time, self._period = -math.inf, 0.0
        self._arrival_time: float | None = None
        self._duration: float | None = None
        with ExitStack() as stack:
            self._replays = (
                [FileReplay(pipeline, file, stack) for pipeline in model.pipelines] if file else []
            )
            self._adapters: list[Any] = self._replays or [
                FrameInputAdapter(pipeline) if pipeline.encoder else RowInputAdapter()
                for pipeline in model.pipelines
            ]
            if self._replays:
                self._duration = self._replays[0].duration
                self._live_case.step_limits = [replay.step_count for replay in self._replays]
            self.case = case or (file.case if file else time_module.strftime("live-%Y%m%d-%H%M%S"))
            if out is not None:
                self._open_journal(
                    Path(out),
                    compute_digest(get_digests(model.bundle).journal, repr(delay)),
                    file,
                    bool(case),
                    stack,
                )
            self._updates = stack.enter_context(closing(self._iterate_updates()))
            self._resources = stack.pop_all()

    def _open_journal(
        self, output_directory: Path, model_digest: str, file: Source | None, is_named: bool, stack: ExitStack
    ) -> None:
        kind: SourceKind = "file" if file else "feed" if self._address else "pushed"
        file_keys = [repr(file.rate), *self._snapshot.compute_digests()] if file else []
        key = compute_digest(model_digest, self._address.target if self._address else "", *file_keys)
        if self._address and not is_named:
            self.case = find_interrupted_case(output_directory, key) or self.case
        widths = [stream.width for stream in self._live_case.streams]
        journal = Journal(output_directory, self.case, kind, key, widths, stack, file)
        open_time = time_module.monotonic()
        self._live_case.attach_journal(journal)
        last_time = max((stream.step_count - 1) / stream.rate for stream in self._live_case.streams)
        if last_time >= 0:
            log_message(f"{journal.path}: resuming from {format_duration(last_time)}", always=True)
            self._last_time, self._origin = last_time, open_time - last_time - (journal.idle_seconds or 0.0)

    @property
    def path(self) -> Path | None:
        """The path of the timeline CSV, or None without `out`."""
        return self._live_case.journal.path if self._live_case.journal else None

    @property
    def timeline(self) -> Timeline:
        """The timeline so far."""
        missing = [span for replay in self._replays for span in replay.missing]
        return self._live_case.build_timeline(self.case, self._duration, missing)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Update]:
        if not (self._replays or self._address):
            raise PhaselineError("this stream has no source, so push samples into it")
        return self._updates

    def push(self, sample: ArrayLike | None, time: float | None = None) -> list[Update]:
        """Add a sample, which is valid until the next one.

        Args:
            sample: An RGB frame as a uint8 array of shape (height, width, 3), or a table's row. None marks
                the input as missing from `time` on.
            time: Seconds from the start of the case, increasing. By default the wall clock is used, and a
                pause longer than `patience` is missing time.

        Returns:
            The updates that have become due, often none.

        Raises:
            PhaselineError: The stream is closed or has a source, or `sample` or `time` is invalid. The
                stream's state is then unchanged.
        """
        if self._is_closed or self._replays or self._address:
            raise PhaselineError("samples can be pushed only into an open stream that has no source")
        require_type("time", time, (Real, type(None)), "a number of seconds or None")
        converted: Any = None
        if sample is not None:
            values = np.asarray(sample)
            converted = (
                copy_to_frame(values)
                if self._spec.kind == "video"
                else validate_row(values, self._spec.width)
            )
        if is_wall_clock := time is None:
            now = time_module.monotonic()
            self._origin = now if self._origin is None else self._origin
            time = max(now - self._origin, self._last_time + TIME_EPSILON)
        assert time is not None
        if not (time > self._last_time and 0 <= time <= MAX_SECONDS):
            raise PhaselineError(
                f"time must be increasing seconds from the start, up to {MAX_SECONDS / 3600:g} hours;"
                f" got {time:g}" + (f" after {self._last_time:g}" if self._last_time >= 0 else "")
            )
        if self._has_input and not (is_wall_clock and self._is_timed_out(time)):
            self._period = time - self._last_time
        return list(self._process_sample(converted, time, time + 2 * TIME_EPSILON, is_wall_clock))

    def close(self) -> list[Update]:
        """Stop the stream and save the timeline. Further calls do nothing.

        Returns:
            The pending updates, such as those that `delay` held back.

        Raises:
            PhaselineError: The timeline's file was edited, or may belong to another recording.
            OSError: The timeline cannot be written.
        """
        if self._is_closed:
            return []
        self._is_closed, live_case = True, self._live_case
        with self._resources:
            updates: list[Update] = []
            # The last pushed sample lasts as long as the one before, like a table's last row.
            if self._period:
                self._duration = self._last_time + min(self._period, MAX_SECONDS - self._last_time)
                live_case.step_limits = [len(TimeGrid(s.rate, self._duration)) for s in live_case.streams]
                updates += self._advance_until(math.inf)
            updates += live_case.finish()
            if live_case.journal:
                if (timeline := self.timeline).duration:
                    live_case.journal.save(lambda: timeline, is_final=True)
                if not timeline.duration or (self._replays and live_case.next_time == math.inf):
                    live_case.journal.delete()
        return updates

    def _iterate_updates(self) -> Generator[Update]:
        if self._address:
            start = None if self._origin is None else time_module.monotonic() - self._origin
            feed = Feed(self._address, self._sample_timeout, self._connect_timeout, start)
            with closing(iter(feed)) as arrivals:
                for arrival in arrivals:
                    if arrival.time > MAX_SECONDS:
                        raise PhaselineError(
                            f"{self._address.name}: a case ends at {MAX_SECONDS / 3600:g} hours"
                        )
                    yield from self._process_sample(
                        arrival.decoded, arrival.time, arrival.end_time, True, arrival.receive_time
                    )
            return
        origin = time_module.monotonic() - self._live_case.next_time

        def get_time() -> float:
            return time_module.monotonic() - origin

        for replay, stream in zip(self._replays, self._live_case.streams, strict=True):
            replay.start(stream.next_time, get_time if self._realtime else None, self._sample_timeout)
        self._has_input = True
        while (step_time := self._live_case.next_time) < math.inf:
            if self._realtime:
                time_module.sleep(max(0.0, step_time - get_time()))
            yield from self._advance_until(step_time + 2 * TIME_EPSILON)
        yield from self._live_case.finish()
        self._save_timeline(is_final=True)

    def _is_timed_out(self, time: float) -> bool:
        return time - self._last_time > self._sample_timeout

    def _process_sample(
        self, sample: Any, time: float, end_time: float, is_wall_clock: bool, arrival: float | None = None
    ) -> Iterator[Update]:
        """Time steps before `time` get the earlier input, and those up to `end_time` get `sample`."""
        self._has_input &= not (is_wall_clock and self._is_timed_out(time))
        yield from self._advance_until(time)
        self._last_time, self._has_input, self._arrival_time = time, sample is not None, arrival
        for adapter in self._adapters if self._has_input else ():
            adapter.add(time, sample)
        yield from self._advance_until(end_time)

    def _advance_until(self, end_time: float) -> Iterator[Update]:
        has_advanced = False
        while self._live_case.next_time < end_time - TIME_EPSILON:
            has_advanced = True
            for update in self._live_case.advance(self._adapters, self._has_input):
                arrival = self._arrival_time if self._has_input else None
                yield replace(update, latency=arrival and round(time_module.monotonic() - arrival, 4))
        if has_advanced:
            self._save_timeline()

    def _save_timeline(self, is_final: bool = False) -> None:
        if self._live_case.journal:
            self._live_case.journal.save(lambda: self.timeline, is_final)
