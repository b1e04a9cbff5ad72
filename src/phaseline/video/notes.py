"""Notes about a recording, printed once per process: training opens each recording many times."""

from functools import cache

from phaseline.core.progress import log_message

note_once = cache(log_message)
