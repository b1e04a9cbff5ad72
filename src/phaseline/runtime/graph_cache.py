"""Caches converted and quantized graphs, which take far longer to build than to read."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
import openvino as ov
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from phaseline.core.version import __version__
from phaseline.runtime.graph import serialize_graph
from phaseline.runtime.networks import Graph
from phaseline.storage.files import Blob, compute_digest, get_cache_path, write_cache


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Hide converters' log messages and user warnings, which users cannot act on. Deprecations still show."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    finally:
        logging.disable(previous_level)


def get_cached_graph(key: str, build_model: Callable[[], ov.Model]) -> Graph:
    """The graph cached under `key`. On a cache miss or a corrupt entry, `build_model` is called."""
    name = f"{compute_digest(key, ov.__version__, __version__)}.safetensors"
    with suppress(OSError, SafetensorError):
        arrays = safetensors.load_file(get_cache_path("graphs", name))
        blobs = {role: Blob(array.data) for role, array in arrays.items()}
        graph = Graph(blobs["structure"], blobs["weights"])
        if graph.digest.encode() == blobs["digest"].data:
            return graph
    with suppress_warnings():
        graph = serialize_graph(build_model())
    contents = {
        "structure": graph.structure.data,
        "weights": graph.weights.data,
        "digest": graph.digest.encode(),
    }
    arrays = {role: np.frombuffer(data, np.uint8) for role, data in contents.items()}
    write_cache("graphs", name, safetensors.save(arrays))
    return graph
