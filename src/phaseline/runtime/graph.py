"""Serializes OpenVINO graphs and compiles them for this CPU. Importing this loads OpenVINO."""

import io
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import openvino as ov

from phaseline.core.errors import PhaselineError
from phaseline.core.hardware import get_thread_limit
from phaseline.runtime.networks import Graph
from phaseline.storage.files import Blob, compute_digest, get_cache_path, get_work_directory, write_cache

_DIGEST_SIZE = 32  # Bytes that prefix a cached compiled graph. OpenVINO does no integrity check.


@cache
def _get_core() -> ov.Core:
    return ov.Core()


def has_bfloat16() -> bool:
    return "BF16" in _get_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def serialize_graph(model: ov.Model) -> Graph:
    with tempfile.TemporaryDirectory(dir=get_work_directory("graphs")) as directory:
        path = Path(directory, "graph.xml")
        ov.save_model(model, path, compress_to_fp16=False)
        return Graph(Blob(path.read_bytes()), Blob(path.with_suffix(".bin").read_bytes()))


def deserialize_graph(graph: Graph) -> ov.Model:
    weights = ov.Tensor(ov.Type.u8, [len(graph.weights.data)])
    weights.data[:] = np.frombuffer(graph.weights.data, np.uint8)
    try:
        return _get_core().read_model(bytes(graph.structure.data).decode(), weights)
    except (RuntimeError, ValueError) as error:
        raise PhaselineError(f"OpenVINO {ov.__version__} cannot read the model's graph") from error


def compile_graph(graph: Graph, *, bfloat16: bool = False, throughput: bool = False) -> ov.CompiledModel:
    """Compile `graph` for this CPU, or load the compiled model from the cache."""
    options = {
        "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
        "PERFORMANCE_HINT": "THROUGHPUT" if throughput else "LATENCY",
        "ENABLE_CPU_PINNING": False,  # Decoding shares the cores.
        "INFERENCE_NUM_THREADS": get_thread_limit(),
    }
    cpu_properties = [
        _get_core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "RANGE_FOR_STREAMS")
    ]
    path = get_cache_path(
        "graphs", compute_digest(graph.digest, repr((options, ov.__version__, cpu_properties)), "compiled")
    )
    with suppress(OSError, RuntimeError), path.open("rb") as file:
        # The compiled model keeps a pointer into this buffer, so OpenVINO must allocate it, not NumPy.
        buffer = ov.Tensor(ov.Type.u8, [max(1, path.stat().st_size - _DIGEST_SIZE)])
        stored_digest, _ = file.read(_DIGEST_SIZE), file.readinto(buffer.data)
        if stored_digest == compute_digest(buffer.data.data).encode():
            return _get_core().import_model(buffer, "CPU", options)
    compiled = _get_core().compile_model(deserialize_graph(graph), "CPU", options)
    stream = io.BytesIO()
    compiled.export_model(stream)
    write_cache("graphs", path.name, compute_digest(stream.getbuffer()).encode() + stream.getbuffer())
    return compiled
