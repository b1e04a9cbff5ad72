"""The PyTorch back end: CUDA in half precision where there is a GPU, otherwise float32 on the CPU."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import batched

import numpy as np
import torch
from safetensors.torch import load
from torch import nn

from phaseline.runtime.interfaces import Float32Array, ImageBatch
from phaseline.runtime.networks import StoredEncoder, StoredTemporal
from phaseline.temporal.ensemble import TemporalEnsemble


def has_gpu() -> bool:
    return torch.cuda.is_available()


def get_device() -> torch.device:
    """This process's device, with an explicit index: a bare "cuda" means GPU 0 in every new thread."""
    if not has_gpu():
        return torch.device("cpu")
    if (local_rank := int(os.environ.get("LOCAL_RANK", -1))) >= 0:
        return torch.device("cuda", local_rank % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())


class TorchEncoderRunner:
    def __init__(self, encoder: StoredEncoder) -> None:
        self._encoder = encoder
        self._device = get_device()
        self._use_float16 = has_gpu() and encoder.settings.precision != "float32"
        self._batch_size = 1 if encoder.spec.clip else 128 if has_gpu() else 8
        self.arithmetic = f"{'float16' if self._use_float16 else 'float32'} in PyTorch"

    @cached_property
    def _network(self) -> nn.Module:
        from phaseline.encoders.factory import build_encoder

        network = build_encoder(self._encoder.settings)
        network.load_state_dict(load(bytes(self._encoder.tensors.data)))
        return network.to(self._device)

    def _encode(self, batch: Sequence[ImageBatch]) -> list[Float32Array]:
        network, images = self._network, torch.from_numpy(np.concatenate(batch)).to(self._device)
        with torch.no_grad():
            with torch.autocast(self._device.type, enabled=self._use_float16):
                features = network(images)
            if not features.isfinite().all():  # Some weights overflow float16.
                features = network(images)
        return np.split(features.float().cpu().numpy(), len(batch))

    def map(self, inputs: Iterable[ImageBatch]) -> Iterator[Float32Array]:
        with ThreadPoolExecutor(1) as pool:
            for features in pool.map(
                self._encode, batched(inputs, self._batch_size, strict=False), buffersize=2
            ):
                yield from features


class TorchTemporalRunner:
    """Temporal networks are small, so they stay on the CPU and give the same scores on every machine."""

    def __init__(self, temporal: StoredTemporal) -> None:
        self._network = TemporalEnsemble(temporal.spec).eval()
        self._network.load_state_dict(load(bytes(temporal.tensors.data)))

    def create_initial_state(self, excerpt: bool = False) -> Float32Array:
        return np.pad(np.array([excerpt], np.float32), (0, len(self._network.create_initial_state()) - 1))

    def __call__(self, features: Float32Array, state: Float32Array) -> tuple[Float32Array, Float32Array]:
        with torch.no_grad():
            scores, next_state = self._network(torch.tensor(features), torch.tensor(state))
        return scores.numpy(), next_state.numpy()
