"""The state that a temporal network carries from one chunk of time steps to the next."""

import math

import torch
from torch import Tensor


class TemporalState:
    """Reads a flat state vector and builds the next one. Each layer reads and writes its slice in turn.

    A causal network therefore runs the same code on a whole sequence and on one time step. Element 0 is the
    excerpt flag; `complete_flag` is its complement, and gates the features that need a complete recording.
    """

    def __init__(self, vector: Tensor, zero_init: bool = False) -> None:
        """With `zero_init`, `vector` needs only the excerpt flag, and every read returns zeros."""
        self.complete_flag = 1 - vector[:1]
        self._vector, self._zero_init, self._offset = vector, zero_init, 1
        self._written = [vector[:1]]

    def read(self, *shape: int) -> Tensor:
        if self._zero_init:
            return self._vector.new_zeros(shape)
        start, self._offset = self._offset, self._offset + math.prod(shape)
        return self._vector[start : self._offset].reshape(shape)

    def write(self, tensor: Tensor) -> None:
        self._written.append(tensor)

    def accumulate_sum(self, values: Tensor, *shape: int) -> Tensor:
        """The cumulative sum on axis -2, continued from the last chunk. `shape` is that of one time step."""
        sums = values.cumsum(-2) + self.read(*shape)
        self.write(sums[..., -1:, :])
        return sums

    def to_vector(self) -> Tensor:
        """The state vector for the next chunk."""
        return torch.cat([tensor.reshape(-1) for tensor in self._written])
