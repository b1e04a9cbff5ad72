"""The OpenVINO back end."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from queue import SimpleQueue
from threading import Lock

import numpy as np
import openvino as ov

from phaseline.runtime.graph import compile_graph, has_bfloat16
from phaseline.runtime.interfaces import Float32Array, ImageBatch
from phaseline.runtime.networks import StoredEncoder, StoredTemporal

# Without VNNI instructions, int8 accumulators can saturate, which gives a far larger error than this.
_MAX_RELATIVE_ERROR = 0.1


def create_test_card(size: int) -> ImageBatch:
    """A deterministic [1, size, size, 3] image with edges, gradients and saturated colours."""
    row, column, channel = np.ogrid[:size, :size, :3]
    return ((row * (channel + 1) + (column // 16) * 53 * (3 - channel)) % 256).astype(np.uint8)[None]


class CpuEncoderRunner:
    def __init__(self, encoder: StoredEncoder, live: bool = False) -> None:
        self._encoder = encoder
        self._throughput = not (live or encoder.spec.clip)
        self._bfloat16 = encoder.settings.precision in ("int8", "bfloat16") and has_bfloat16()

    @cached_property
    def _int8_model(self) -> ov.CompiledModel | None:
        """The compiled int8 graph, or None if it is absent or this CPU misses its reference output."""
        encoder = self._encoder
        if encoder.int8 is None:
            return None
        compiled = compile_graph(encoder.int8, bfloat16=self._bfloat16, throughput=self._throughput)
        if encoder.int8_reference is None:
            return compiled
        expected = np.frombuffer(encoder.int8_reference.data, np.float32)
        error = np.linalg.norm(compiled(create_test_card(encoder.spec.size))[0][0] - expected)
        return compiled if error <= _MAX_RELATIVE_ERROR * np.linalg.norm(expected) else None

    @cached_property
    def _request_pool(self) -> SimpleQueue[ov.InferRequest]:
        compiled = self._int8_model or compile_graph(
            self._encoder.graph, bfloat16=self._bfloat16, throughput=self._throughput
        )
        requests: SimpleQueue[ov.InferRequest] = SimpleQueue()
        for _ in range(compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")):
            requests.put(compiled.create_infer_request())
        return requests

    @property
    def arithmetic(self) -> str:
        return "int8" if self._int8_model else "bfloat16" if self._bfloat16 else "float32"

    def _encode(self, images: ImageBatch) -> Float32Array:
        request = self._request_pool.get()
        try:
            return request.infer([images])[0]
        finally:
            self._request_pool.put(request)

    def map(self, inputs: Iterable[ImageBatch]) -> Iterator[Float32Array]:
        worker_count = max(1, self._request_pool.qsize())
        with ThreadPoolExecutor(worker_count) as pool:
            yield from pool.map(self._encode, inputs, buffersize=2 * worker_count)


class CpuTemporalRunner:
    def __init__(self, temporal: StoredTemporal) -> None:
        self._compiled = compile_graph(temporal.graph)
        self._request = self._compiled.create_infer_request()
        self._lock = Lock()  # An InferRequest is not thread-safe.

    def create_initial_state(self, excerpt: bool = False) -> Float32Array:
        return np.pad(np.array([excerpt], np.float32), (0, self._compiled.input(1).shape[0] - 1))

    def __call__(self, features: Float32Array, state: Float32Array) -> tuple[Float32Array, Float32Array]:
        with self._lock:
            results = self._request.infer([features, state])
        return results[0], results[1]
