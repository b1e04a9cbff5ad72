"""Runs a kernel as plain NumPy until there is enough work to amortise Numba's import (half a second).

A short recording therefore never loads it, and neither does a live stream, which must not pause.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

MIN_WORK_TO_COMPILE = 60_000  # Steps times states, summed over calls.
_MIN_COUNTED_STEPS = 32  # A call with fewer steps is fast either way, and is not counted.

_helpers: list[Callable[..., Any]] = []
_uncacheable: set[Callable[..., Any]] = set()
_total_work = 0


def register_helper[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Marks a function that kernels call."""
    _helpers.append(function)
    return function


@cache
def _compile_kernel[**P, R](function: Callable[P, R], use_disk_cache: bool) -> Callable[P, R]:
    import numba

    while _helpers:
        numba.extending.register_jitable(fastmath=True)(_helpers.pop())
    return numba.njit(cache=use_disk_cache, fastmath=True, nogil=True)(function)


def compile_lazily[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Marks a function whose first argument is a [steps, states] array."""

    @wraps(function)
    def dispatch(*arguments: P.args, **keywords: P.kwargs) -> R:
        global _total_work
        table: Any = arguments[0]
        _total_work += table.size if len(table) >= _MIN_COUNTED_STEPS else 0
        if _total_work < MIN_WORK_TO_COMPILE:
            return function(*arguments, **keywords)
        if function not in _uncacheable:
            try:
                return _compile_kernel(function, True)(*arguments, **keywords)
            except OSError, RuntimeError:  # Numba's cache is read-only or full; the kernel has not run.
                _uncacheable.add(function)
        return _compile_kernel(function, False)(*arguments, **keywords)

    return dispatch
