"""Runs tasks on Ray actors, with one driver thread per actor, and replaces actors that crash."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from phaseline.cluster.allocation import WorkerResources, allocate_workers
from phaseline.cluster.serialization import deserialize, serialize
from phaseline.cluster.task_queue import MAX_ATTEMPTS, TaskQueue
from phaseline.cluster.worker import FileVersion, MissingFiles, Worker, iterate_chunk_batches
from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.executor import Failure, Task
from phaseline.core.progress import log_message
from phaseline.core.version import __version__

_TARGET_BATCH_SECONDS = 1.0  # Shorter tasks are batched up to this duration.
_POLL_SECONDS = 10.0  # Between checks for new nodes.


class WorkerPool:
    def __init__(self, process_batch: object, tasks: Sequence[Task]) -> None:
        self._process_batch, self._tasks = ray.put(serialize(process_batch)), tasks
        self._actor_class: Any = ray.remote(Worker)
        self._queue = TaskQueue(len(tasks))
        self._results: SimpleQueue[tuple[int, Any] | Exception] = SimpleQueue()
        self._allocated = Counter[WorkerResources]()
        self._threads: list[Thread] = []
        self._workers: list[Any] = []
        self._ready_workers: set[Any] = set()
        self._lock = Lock()

    def iterate_results(self) -> Iterator[tuple[int, Any]]:
        remaining_count, last_poll_time = len(self._tasks), time.monotonic()
        self._scale_up()
        while remaining_count:
            with suppress(Empty):
                result = self._results.get(timeout=_POLL_SECONDS)
                if isinstance(result, Exception):
                    raise result
                remaining_count -= 1
                yield result
            if time.monotonic() - last_poll_time > _POLL_SECONDS:
                last_poll_time = time.monotonic()
                self._scale_up()
                if not self._ready_workers:
                    log_message("Waiting for Ray to schedule a worker")

    def _scale_up(self) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        for resources in (Counter(allocate_workers(nodes, len(self._tasks))) - self._allocated).elements():
            self._allocated[resources] += 1
            self._threads.append(
                Thread(
                    target=self._supervise_worker,
                    args=(resources, self._create_worker(resources)),
                    daemon=True,
                )
            )
            self._threads[-1].start()

    def _create_worker(self, resources: WorkerResources) -> Any:
        with self._lock:
            if self._queue.closed:
                return None
            self._workers.append(
                self._actor_class.options(num_cpus=resources.cpus, num_gpus=resources.gpus).remote()
            )
            return self._workers[-1]

    def _supervise_worker(self, resources: WorkerResources, worker: Any) -> None:
        failed_start_count = 0
        try:
            while worker is not None:
                try:
                    ray.get(worker.start.remote(__version__, self._process_batch, *resources))
                    failed_start_count = 0
                    self._ready_workers.add(worker)
                    self._dispatch_batches(worker)
                except RayTaskError as error:
                    if not isinstance(error.cause, PhaselineError | OSError):
                        raise
                    raise PhaselineError(describe_error(error.cause)) from None
                except RayError as error:
                    if (failed_start_count := failed_start_count + 1) == MAX_ATTEMPTS:
                        cause = str(error).strip().splitlines()[-1]
                        raise PhaselineError(f"a worker cannot start: {cause}") from None
                self._ready_workers.discard(worker)
                worker = self._create_worker(resources)
        except Exception as error:
            self._results.put(error)

    def _dispatch_batches(self, worker: Any) -> None:
        """Send batches to `worker` until the queue is closed or the worker crashes."""
        batch_size = 1
        while indices := self._queue.take_batch(batch_size, len(self._threads)):
            start_time = time.monotonic()
            try:
                results = self._run_batch(worker, [self._tasks[index] for index in indices])
            except RayTaskError:
                raise
            except RayError:
                if not self._queue.closed:
                    ray.kill(worker)  # It may be unreachable but still running.
                    self._handle_crash(indices)
                return
            for result in zip(indices, results, strict=True):
                self._results.put(result)
            batch_size = int(_TARGET_BATCH_SECONDS * len(indices) / (time.monotonic() - start_time + 1e-6))

    def _run_batch(self, worker: Any, tasks: list[Task]) -> list[Any]:
        paths = (path for task in tasks for source in task.sources for path in source.paths)
        files = {path: FileVersion.from_path(path) for path in paths}
        while isinstance(response := ray.get(worker.run_batch.remote(tasks, files)), MissingFiles):
            for chunks in iterate_chunk_batches(response.files):
                ray.get(worker.receive_chunks.remote(chunks))
        return deserialize(response)

    def _handle_crash(self, indices: list[int]) -> None:
        log_message("A worker died; its tasks are retried on another")
        for index in self._queue.requeue_tasks(indices):
            reason = f"its worker died {MAX_ATTEMPTS} times, from a crash or insufficient memory"
            self._results.put((index, Failure(f"{self._tasks[index]}: {reason}")))

    def shutdown(self) -> None:
        with self._lock:
            if self._queue.closed:
                return
            ready = list(self._ready_workers)
            self._queue.close()
        if ready:  # Idle workers delete their file copies now; a busy one's are removed by a later run.
            ray.wait([worker.stop.remote() for worker in ready], num_returns=len(ready), timeout=2)
        for worker in self._workers:
            ray.kill(worker)
        for thread in self._threads:
            thread.join(timeout=10)
