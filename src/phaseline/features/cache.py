"""The feature cache, by frame time. Each batch is a separate file, so runs can share and resume work."""

import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from phaseline.core.spans import Span
from phaseline.storage.files import compute_digest, get_cache_path, write_cache

Row = NDArray[np.float32]


class FeatureCache:
    """One recording's cached rows for one encoder. `key` must cover everything that determines them."""

    def __init__(self, key: str) -> None:
        self._key = key
        self.rows: dict[float, Row] = {}
        self.missing: list[Span] = []
        self._unsaved_times: list[float] = []
        for path in sorted(get_cache_path("features", key).glob("*.npz")):
            try:
                with np.load(path, allow_pickle=False) as batch:
                    times, rows, missing = batch["times"], batch["rows"], batch["missing"]
            except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
                with suppress(OSError):
                    path.unlink()  # A damaged batch is encoded again.
                continue
            self.rows.update(zip(times.tolist(), rows, strict=True))
            self.missing += [(start, end) for start, end in missing.tolist()]

    def add(self, time: float, row: Row) -> None:
        self.rows[time] = row
        self._unsaved_times.append(time)

    def save(self, missing: Sequence[Span]) -> None:
        """Write the rows added since the last call, and the new intervals of `missing`."""
        new_spans = sorted(set(missing) - set(self.missing))
        if not (self._unsaved_times or new_spans):
            return
        rows = np.array([self.rows[time] for time in self._unsaved_times], np.float32)
        buffer = io.BytesIO()
        np.savez(buffer, times=np.array(self._unsaved_times), rows=rows, missing=np.array(new_spans))
        name = f"{self._key}/{compute_digest(repr((self._unsaved_times, new_spans)))}.npz"
        write_cache("features", name, buffer.getbuffer())
        self._unsaved_times = []
        self.missing += new_spans
