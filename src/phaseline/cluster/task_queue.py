"""A thread-safe queue of task indices, with retries."""

from collections import Counter, deque
from threading import Condition

MAX_ATTEMPTS = 3
_MAX_BATCH_SIZE = 32


class TaskQueue:
    def __init__(self, task_count: int) -> None:
        self._pending = deque(range(task_count))
        self._crash_counts = Counter[int]()
        self._condition = Condition()
        self.closed = False

    def take_batch(self, batch_size: int, worker_count: int) -> list[int]:
        """Block until tasks are pending, and return at most `batch_size`. Returns an empty list once closed.

        Batches shrink towards the end, so that workers finish together. A task whose worker crashed is
        retried alone, so that it cannot fail other tasks.
        """
        with self._condition:
            self._condition.wait_for(lambda: self._pending or self.closed)
            if self.closed:
                return []
            count = min(batch_size, _MAX_BATCH_SIZE, len(self._pending) // (2 * worker_count))
            count = 1 if self._crash_counts[self._pending[0]] else max(1, count)
            return [self._pending.popleft() for _ in range(count)]

    def requeue_tasks(self, indices: list[int]) -> list[int]:
        """Requeue a crashed worker's tasks. Returns the indices of those that have reached `MAX_ATTEMPTS`."""
        with self._condition:
            self._crash_counts.update(indices)
            self._pending.extendleft(index for index in indices if self._crash_counts[index] < MAX_ATTEMPTS)
            self._condition.notify_all()
            return [index for index in indices if self._crash_counts[index] >= MAX_ATTEMPTS]

    def close(self) -> None:
        with self._condition:
            self.closed = True
            self._condition.notify_all()
