"""The interface for distributing per-case tasks, and its in-process implementation."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from phaseline.core.source import Source


class Task(Protocol):
    """A unit of work. `str(task)` identifies it in messages."""

    @property
    def sources(self) -> Sequence[Source]:
        """The local sources that the task reads."""

    def replace_sources(self, sources: Sequence[Source]) -> Task:
        """Return a copy of the task that reads `sources` instead."""


class SourceTask(NamedTuple):
    """A task that consists only of its sources."""

    sources: Sequence[Source]

    def replace_sources(self, sources: Sequence[Source]) -> SourceTask:
        return SourceTask(sources)

    def __str__(self) -> str:
        return str(self.sources[0].path)


T = TypeVar("T", bound=Task)
R = TypeVar("R")


class Failure(NamedTuple):
    """The result of a failed task. The other tasks continue."""

    reason: str


class Executor(Protocol):
    def map(
        self, process_batch: Callable[[Sequence[T]], Iterable[R]], tasks: Sequence[T]
    ) -> Iterator[tuple[int, R | Failure]]:
        """Yield each task's index and result exactly once, in any order.

        `process_batch` takes a batch of tasks and returns their results in order. It is sent to each worker
        once, so it holds whatever is slow to load. Tasks may be retried, so it writes only to the cache.
        """


class InProcessExecutor:
    def map(
        self, process_batch: Callable[[Sequence[T]], Iterable[R]], tasks: Sequence[T]
    ) -> Iterator[tuple[int, R | Failure]]:
        return enumerate(process_batch(tasks))


IN_PROCESS_EXECUTOR = InProcessExecutor()
