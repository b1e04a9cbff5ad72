"""Hardware queries that import no large library."""

import ctypes
import os
from functools import cache

from phaseline.core.errors import PhaselineError


def get_thread_limit() -> int:
    """Return `PHASELINE_THREADS`, or 0 for no limit, as in FFmpeg and OpenVINO."""
    text = os.environ.get("PHASELINE_THREADS", "").strip() or "0"
    if not text.isdecimal():
        raise PhaselineError(f"PHASELINE_THREADS: {text!r} is not a number of threads")
    return int(text)


@cache
def has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True
