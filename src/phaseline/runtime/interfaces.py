"""The protocols that each back end implements, and their array types."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

ImageBatch = NDArray[np.uint8]
Float32Array = NDArray[np.float32]


class EncoderRunner(Protocol):
    @property
    def arithmetic(self) -> str:
        """The back end and precision in use, which are part of the feature cache's key."""

    def map(self, inputs: Iterable[ImageBatch]) -> Iterator[Float32Array]:
        """Encode images or clips, each a batch of one, in order. `inputs` is prefetched during inference."""


class TemporalRunner(Protocol):
    def create_initial_state(self, excerpt: bool = False) -> Float32Array:
        """The initial state vector. `excerpt` disables the features that need a complete recording."""

    def __call__(self, features: Float32Array, state: Float32Array) -> tuple[Float32Array, Float32Array]:
        """Return the [time, classes] probabilities of [time, inputs] `features`, and the next state."""
