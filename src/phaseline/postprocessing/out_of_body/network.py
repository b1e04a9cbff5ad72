"""SigLIP's image encoder on OpenVINO. Only the one-time conversion, in a child process, uses PyTorch."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from phaseline.core.errors import PhaselineError
from phaseline.core.hardware import get_thread_limit
from phaseline.storage.files import compute_digest, get_cache_path, get_work_directory

if TYPE_CHECKING:
    import openvino as ov

type Embeddings = NDArray[np.float32]

REPOSITORY = "google/siglip-base-patch16-224"
WEIGHTS_VARIABLE = "PHASELINE_OUT_OF_BODY_WEIGHTS"
PROMPT_EMBEDDINGS_PATH = Path(__file__).with_name("prompts.safetensors")
INPUT_SIZE = 128
EMBEDDING_SIZE = 768
_MIN_TEST_CARD_SIMILARITY = 0.999
_GRAPH_FILE = "graph.xml"
_MAX_WORKERS = 4


@cache
def load_prompt_embeddings() -> dict[str, Embeddings]:
    """Return the unit-length embeddings of the `inside` and `outside` prompts, and of the `test_card`."""
    return {name: value.astype(np.float32) for name, value in load_file(PROMPT_EMBEDDINGS_PATH).items()}


def get_worker_count() -> int:
    """Return the number of threads that may call `embed_image` without waiting for one another."""
    return min(get_thread_limit() or _MAX_WORKERS, os.process_cpu_count() or 1, _MAX_WORKERS)


class ImageEmbedder:
    """Embeds images from any thread. The network is loaded on first use; `key` identifies it before that.

    Raises:
        PhaselineError: `PHASELINE_OUT_OF_BODY_WEIGHTS` is set and does not name a file.
    """

    def __init__(self) -> None:
        self._weights, version = f"hf-hub:{REPOSITORY}", ""
        if name := os.environ.get(WEIGHTS_VARIABLE):
            if not (path := Path(name).expanduser().absolute()).is_file():
                raise PhaselineError(f"{WEIGHTS_VARIABLE}: {name} is not a file")
            self._weights, version = str(path), repr((path.stat().st_size, path.stat().st_mtime_ns))
        self.key = compute_digest(self._weights, version, load_prompt_embeddings()["test_card"].data)
        self._lock, self._thread_state = threading.Lock(), threading.local()

    def embed_image(self, image: NDArray[np.uint8]) -> Embeddings:
        """Return the unit-length embedding of an RGB `image` of `INPUT_SIZE` pixels a side.

        Raises:
            PhaselineError: The weights cannot be fetched, or are not those of `REPOSITORY`.
        """
        if not hasattr(self._thread_state, "request"):
            with self._lock:
                self._thread_state.request = _load_network(self._weights, self.key).create_infer_request()
        return self._thread_state.request.infer([image[None]])[0][0]


@cache
def _load_network(weights: str, key: str) -> ov.CompiledModel:
    """The graph is cached as files that OpenVINO maps: an in-memory `Graph` takes over 2 GB of copies."""
    import openvino as ov

    name = compute_digest(key, ov.__version__)
    with suppress(RuntimeError):
        if compiled := _compile_network(get_cache_path("graphs", name)):
            return compiled
    directory = get_work_directory("graphs") / name
    with tempfile.TemporaryDirectory(dir=directory.parent) as temporary:
        converted = Path(temporary, name)
        graph_path = str(converted / _GRAPH_FILE)
        command = [sys.executable, "-P", "-m", f"{__package__}.conversion", weights, graph_path]
        child = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace")
        if child.returncode:
            cause = child.stdout.strip() or f"{weights}: conversion exited with status {child.returncode}"
            raise PhaselineError(cause)
        shutil.rmtree(directory, ignore_errors=True)
        with suppress(OSError):  # Another process has just stored the same graph.
            converted.rename(directory)
    if compiled := _compile_network(directory):
        return compiled
    shutil.rmtree(directory, ignore_errors=True)
    raise PhaselineError(f"{weights}: does not hold the weights of {REPOSITORY}")


def _compile_network(directory: Path) -> ov.CompiledModel | None:
    """Return None if the graph fails on the test card. Wrong weights would match the prompts at random."""
    import openvino as ov

    from phaseline.runtime.cpu import create_test_card

    options = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": get_thread_limit(),
        "NUM_STREAMS": get_worker_count(),
        "ENABLE_CPU_PINNING": False,
    }
    compiled = ov.Core().compile_model(directory / _GRAPH_FILE, "CPU", options)
    similarity = compiled(create_test_card(INPUT_SIZE))[0][0] @ load_prompt_embeddings()["test_card"]
    return compiled if similarity >= _MIN_TEST_CARD_SIMILARITY else None
