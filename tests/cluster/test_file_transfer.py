"""File transfer to a worker, without a cluster."""

import errno
import io
import os
from pathlib import Path
from unittest.mock import patch

from support.archive import TextReader

from phaseline.cluster.serialization import deserialize, serialize
from phaseline.cluster.worker import FileVersion, Worker, iterate_chunk_batches
from phaseline.core.executor import Failure, SourceTask
from phaseline.core.source import Source
from phaseline.core.version import __version__


class FailingStream(io.BytesIO):
    def read(self, count):
        if self.tell():
            raise OSError(errno.EIO, "Input/output error")
        return super().read(2)


def test_read_error_fails_only_that_task(tmp_path):
    paths = [tmp_path / name for name in ("first", "bad", "last")]
    for path in paths:
        path.write_text(path.name)
    files, original_open = {path: FileVersion.from_path(path) for path in paths}, Path.open
    with patch.object(
        Path, "open", lambda p, mode: FailingStream(b"bad") if p == paths[1] else original_open(p, mode)
    ):
        messages = list(iterate_chunk_batches(list(files.values())))
    with patch.dict(os.environ):
        (worker := Worker()).start(__version__, serialize(TextReader()), 1, 0)
        for chunks in messages:
            worker.receive_chunks(chunks)
        tasks = [SourceTask([Source("", "table", (path,))]) for path in paths]
        first, bad, last = deserialize(worker.run_batch(tasks, files))
        worker.stop()
    assert (first[0], last[0]) == ("first", "last")
    assert bad == Failure(f"{paths[1]}: cannot be read (Input/output error)")
