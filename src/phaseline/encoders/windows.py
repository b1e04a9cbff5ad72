"""Runs a clip network on overlapping clips, and computes their shared activations once.

Activations at a clip's edges depend on its temporal padding. Those in its interior are identical in every
clip that covers the same frames. Each layer therefore runs once, unpadded, on the whole video, and then on
each clip's two edges, which widen with the receptive field. The result equals per-clip inference.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn


class WindowedLayer(NamedTuple):
    """A layer with its temporal kernel, stride and padding. `run` takes (input, pad_before, pad_after)."""

    run: Callable[[Tensor, int, int], Tensor]
    kernel: int = 1
    stride: int = 1
    pad_before: int = 0
    pad_after: int = 0


def _sum_lengths(tensors: list[Tensor]) -> int:
    return sum(int(tensor.shape[2]) for tensor in tensors)


class _ClipActivations(NamedTuple):
    """Clip i is left[i], then `interior_length` time steps of `shared` from index i * hop, then right[i]."""

    shared: Tensor
    left: list[Tensor]  # One tensor, or none while the edge is empty.
    right: list[Tensor]
    clip_count: int
    hop: int
    interior_length: int

    def slice_interior(self, start: int, stop: int) -> list[Tensor]:
        """Time steps [start, stop) of every clip's interior: one batched tensor, or none if empty."""
        if start >= stop:
            return []
        indices = torch.arange(self.clip_count)[:, None] * self.hop + torch.arange(start, stop)
        selected = self.shared.movedim(1, -1).index_select(1, indices.flatten().to(self.shared.device))
        return [selected.reshape(-1, stop - start, *selected.shape[2:]).movedim(-1, 1)]

    def apply_layer(self, layer: WindowedLayer) -> _ClipActivations | None:
        """The output of `layer`, or None if the clips' interiors would no longer overlap."""
        run, kernel, stride, pad_before, pad_after = layer
        # The interior index of the first stride-aligned window that excludes the left edge.
        offset = -(pad_before + _sum_lengths(self.left)) % stride
        length = (self.interior_length - offset - kernel) // stride + 1
        if self.hop % stride or length <= self.hop // stride or self.clip_count == 1:
            return None

        def run_edge(parts: list[Tensor], *padding: int) -> list[Tensor]:
            return (
                [run(torch.cat(parts, 2), *padding)] if _sum_lengths(parts) + sum(padding) >= kernel else []
            )

        right_start = offset + length * stride
        return _ClipActivations(
            run(self.shared[:, :, offset:], 0, 0),
            run_edge(self.left + self.slice_interior(0, offset + kernel - stride), pad_before, 0),
            run_edge(self.slice_interior(right_start, self.interior_length) + self.right, 0, pad_after),
            self.clip_count,
            self.hop // stride,
            length,
        )


class WindowedNetwork(nn.Module):
    """Maps normalised [B, 3, T, H, W] to one feature vector per clip of `frame_count` frames, `hop` apart."""

    hop: int
    width: int
    mean: tuple[float, float, float]  # Of RGB in 0..1.
    std: tuple[float, float, float]

    def __init__(self, frame_count: int) -> None:
        super().__init__()
        self.frame_count = frame_count

    def get_layers(self) -> list[WindowedLayer]:
        raise NotImplementedError

    def pool_features(self, activations: Tensor) -> Tensor:
        """Reduce the last layer's output for complete clips to [clips, width]."""
        raise NotImplementedError

    def forward(self, video: Tensor) -> Tensor:
        clip_count = (int(video.shape[2]) - self.frame_count) // self.hop + 1
        clips = _ClipActivations(video, [], [], clip_count, self.hop, self.frame_count)
        layers, activations = self.get_layers(), video
        while layers and (output := clips.apply_layer(layers[0])):
            clips, layers = output, layers[1:]
        if clip_count != 1:
            activations = torch.cat(
                clips.left + clips.slice_interior(0, clips.interior_length) + clips.right, 2
            )
        for layer in layers:
            activations = layer.run(activations, layer.pad_before, layer.pad_after)
        return self.pool_features(activations)
