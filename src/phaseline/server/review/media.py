"""LRU cache of the recordings that are open for playback."""

import threading
from collections import OrderedDict, defaultdict

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.video.writing.playback import Playback

_MAX_OPEN = 4


class PlaybackCache:
    def __init__(self) -> None:
        self._cache: OrderedDict[str, Playback] = OrderedDict()
        self._case_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._lock = threading.Lock()

    def open(self, source: Source | None) -> Playback:
        """Return the playback of `source`. Locks are per case, so indexing one does not block others."""
        if source is None or source.kind == "table":
            raise PhaselineError("this case has no recording")
        with self._lock:
            case_lock = self._case_locks[source.case]
        with case_lock:
            playback = self._cache.get(source.case) or Playback(source)
            with self._lock:
                self._cache[source.case] = playback
                self._cache.move_to_end(source.case)
                evicted = self._cache.popitem(last=False)[1] if len(self._cache) > _MAX_OPEN else None
        if evicted:
            evicted.close()
        return playback
