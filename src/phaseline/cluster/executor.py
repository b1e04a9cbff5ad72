"""`RayCluster`: an executor that holds the connection to Ray."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Self

from phaseline.cluster.connection import connect_to_cluster
from phaseline.core.errors import PhaselineError
from phaseline.core.executor import Failure, R, T
from phaseline.storage.urls import reject_credentials


class RayCluster:
    """An executor that distributes cases over Ray. Use it in a `with` block, and pass it as `executor`.

    Args:
        address: `HOST:PORT` or `auto` for a running cluster. With `local`, a private cluster runs on this
            machine from the first task to the end of the block.

    Raises:
        PhaselineError: Ray is not installed, `address` contains credentials, or the process was started by
            `accelerate launch`.
    """

    def __init__(self, address: str = "local") -> None:
        reject_credentials(address)
        if not find_spec("ray"):
            cause = (
                f"has no build for Python 3.{sys.version_info.minor}: use Python 3.14 and"
                if sys.version_info >= (3, 15)
                else "is not installed: run"
            )
            raise PhaselineError(f'--ray needs Ray, which {cause} pip install ".[ray]"')
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise PhaselineError("--ray and `accelerate launch` both distribute the work; use one of them")
        self._address, self._stack = address, ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._stack.close()

    def map(
        self, process_batch: Callable[[Sequence[T]], Iterable[R]], tasks: Sequence[T]
    ) -> Iterator[tuple[int, R | Failure]]:
        """Run tasks on the cluster. `predict`, `train` and `compare` call this.

        Args:
            process_batch: A picklable callable that returns the results of a batch of tasks, in order.
            tasks: The tasks. Their source files are sent to workers that cannot read them.

        Yields:
            Each task's index and its result, or a `Failure` after three worker crashes, in any order.

        Raises:
            PhaselineError: The cluster is unreachable, or a worker cannot start.
        """
        if not tasks:
            return
        self._stack.enter_context(connect_to_cluster(self._address))
        from phaseline.cluster.pool import WorkerPool

        # Workers must stop before Ray does, even if the caller abandons this generator.
        pool = WorkerPool(process_batch, tasks)
        self._stack.callback(pool.shutdown)
        try:
            yield from pool.iterate_results()
        finally:
            pool.shutdown()
