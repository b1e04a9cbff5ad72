"""Labels an operation in real time."""

from phaseline.live.stream import Stream
from phaseline.live.update import Next, Remaining, Update

__all__ = ["Next", "Remaining", "Stream", "Update"]
