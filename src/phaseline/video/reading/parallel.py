"""Runs independent decoding jobs on a thread pool, in order and in bounded memory."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, groupby
from operator import itemgetter

from phaseline.core.hardware import get_thread_limit

_MAX_THREADS = 8


def chain_in_parallel[T](jobs: Iterable[tuple[Iterator[T], bool]]) -> Iterator[T]:
    """Chain `jobs`, which are pairs of a lazy iterator and `can_prefetch`.

    Iterators with `can_prefetch` are consumed ahead on worker threads; the others stream on this thread.
    """
    thread_count = min(get_thread_limit() or _MAX_THREADS, os.cpu_count() or 1, _MAX_THREADS)
    pool = ThreadPoolExecutor(thread_count, "decode")
    try:
        for can_prefetch, group in groupby(jobs, itemgetter(1)):
            iterators = (iterator for iterator, _ in group)
            yield from chain.from_iterable(
                pool.map(list, iterators, buffersize=thread_count) if can_prefetch else iterators
            )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
