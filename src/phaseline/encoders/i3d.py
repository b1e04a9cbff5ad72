"""Inception-v1 I3D (Carreira and Zisserman, 2017), with the state dict keys of the Kinetics checkpoint."""

import re

import torch
from torch import Tensor, nn
from torch.nn import functional

from phaseline.encoders.weights import Tensors, load_strictly
from phaseline.encoders.windows import WindowedLayer, WindowedNetwork

# The channels of b0, b1a, b1b, b2a, b2b and b3b.
_BLOCK_CHANNELS = {
    "3b": (64, 96, 128, 16, 32, 32),
    "3c": (128, 128, 192, 32, 96, 64),
    "4b": (192, 96, 208, 16, 48, 64),
    "4c": (160, 112, 224, 24, 64, 64),
    "4d": (128, 128, 256, 24, 64, 64),
    "4e": (112, 144, 288, 32, 64, 64),
    "4f": (256, 160, 320, 32, 128, 128),
    "5b": (256, 160, 320, 32, 128, 128),
    "5c": (384, 192, 384, 48, 128, 128),
}

# Maps the keys of torchvision's GoogLeNet, which is Inception-v1, to those of I3D.
_GOOGLENET_KEY_PATTERNS = {
    r"^conv1": "Conv3d_1a_7x7",
    r"^conv2": "Conv3d_2b_1x1",
    r"^conv3": "Conv3d_2c_3x3",
    r"^inception": "Mixed_",
    r"branch1": "b0",
    r"branch2\.0": "b1a",
    r"branch2\.1": "b1b",
    r"branch3\.0": "b2a",
    r"branch3\.1": "b2b",
    r"branch4\.1": "b3b",
    r"\.conv\.": ".conv3d.",
}


def _pad_same(activations: Tensor, pad_before: int, pad_after: int, kernel: int, stride: int) -> Tensor:
    """Zero-pad time as given, and height and width as TensorFlow's SAME does: any odd pixel goes last."""
    padding = [pad_before, pad_after]
    for size in activations.shape[3:]:
        total = max(kernel - 1 - (int(size) - 1) % stride, 0)
        padding = [total // 2, total - total // 2, *padding]
    return functional.pad(activations, padding)


def _create_pool_layer(depth: int, kernel: int, depth_stride: int, stride: int) -> WindowedLayer:
    def run(activations: Tensor, pad_before: int, pad_after: int) -> Tensor:
        padded = _pad_same(activations, pad_before, pad_after, kernel, stride)
        return functional.max_pool3d(padded, (depth, kernel, kernel), (depth_stride, stride, stride))

    return WindowedLayer(run, depth, depth_stride, 0, depth - depth_stride)


class _ConvBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride
        self.conv3d = nn.Conv3d(in_channels, out_channels, kernel, stride, bias=False)
        self.bn = nn.BatchNorm3d(out_channels, eps=1e-3)

    def forward(self, activations: Tensor, pad_before: int = 0, pad_after: int = 0) -> Tensor:
        if self.kernel > 1:
            activations = _pad_same(activations, pad_before, pad_after, self.kernel, self.stride)
        return self.bn(self.conv3d(activations)).relu_()


class _InceptionBlock(nn.Module):
    def __init__(self, in_channels: int, channels: list[int]) -> None:
        super().__init__()
        b0, b1a, b1b, b2a, b2b, b3b = channels
        self.b0 = _ConvBlock(in_channels, b0)
        self.b1a, self.b1b = _ConvBlock(in_channels, b1a), _ConvBlock(b1a, b1b, 3)
        self.b2a, self.b2b = _ConvBlock(in_channels, b2a), _ConvBlock(b2a, b2b, 3)
        self.b3b = _ConvBlock(in_channels, b3b)
        self.out_channels = b0 + b1b + b2b + b3b

    def forward(self, activations: Tensor, pad_before: int, pad_after: int) -> Tensor:
        branches = [
            self.b0(activations[:, :, 1 - pad_before : int(activations.shape[2]) - 1 + pad_after]),
            self.b1b(self.b1a(activations), pad_before, pad_after),
            self.b2b(self.b2a(activations), pad_before, pad_after),
            self.b3b(_create_pool_layer(3, 3, 1, 1).run(activations, pad_before, pad_after)),
        ]
        return torch.cat(branches, 1)


class I3D(WindowedNetwork):
    hop = 8
    mean = std = (0.5, 0.5, 0.5)

    def __init__(self, frame_count: int, width_multiplier: float = 1.0) -> None:
        super().__init__(frame_count)

        def scale(channel_count: int) -> int:
            return max(2, round(channel_count * width_multiplier))

        self.Conv3d_1a_7x7 = _ConvBlock(3, scale(64), 7, 2)
        self.Conv3d_2b_1x1 = _ConvBlock(scale(64), scale(64))
        self.Conv3d_2c_3x3 = _ConvBlock(scale(64), scale(192), 3)
        self.width = scale(192)
        for name, channel_counts in _BLOCK_CHANNELS.items():
            block = _InceptionBlock(self.width, [scale(channel_count) for channel_count in channel_counts])
            self.add_module(f"Mixed_{name}", block)
            self.width = block.out_channels

    def get_layers(self) -> list[WindowedLayer]:
        def get_stage_layers(stage: str) -> list[WindowedLayer]:
            return [
                WindowedLayer(self.get_submodule(f"Mixed_{name}"), 3, 1, 1, 1)
                for name in _BLOCK_CHANNELS
                if stage in name
            ]

        return [
            WindowedLayer(self.Conv3d_1a_7x7, 7, 2, 2, 3),
            _create_pool_layer(1, 3, 1, 2),
            WindowedLayer(self.Conv3d_2b_1x1),
            WindowedLayer(self.Conv3d_2c_3x3, 3, 1, 1, 1),
            _create_pool_layer(1, 3, 1, 2),
            *get_stage_layers("3"),
            _create_pool_layer(3, 3, 2, 2),
            *get_stage_layers("4"),
            _create_pool_layer(2, 2, 2, 2),
            *get_stage_layers("5"),
        ]

    def pool_features(self, activations: Tensor) -> Tensor:
        spatial_means = activations.mean((3, 4))
        # The published head is linear, so it commutes with the temporal mean.
        return (spatial_means[..., 1:] + spatial_means[..., :-1]).mean(2) / 2

    def load_weights(self, tensors: Tensors, origin: str) -> None:
        """Load Kinetics weights, or inflate those of a 2D Inception-v1."""
        if "inception3a.branch1.conv.weight" in tensors:
            tensors = dict(_inflate_tensor(name, tensor) for name, tensor in tensors.items())
        load_strictly(self, tensors, origin, ignore=("logits.", "fc.", "aux1.", "aux2."))


def _inflate_tensor(name: str, tensor: Tensor) -> tuple[str, Tensor]:
    """Repeat a 2D filter over time and rescale it, so that a static video gives the 2D activations."""
    for pattern, replacement in _GOOGLENET_KEY_PATTERNS.items():
        name = re.sub(pattern, replacement, name)
    # torchvision starts each stage at block a, where the original gives that letter to the pooling layer.
    name = re.sub(r"(?<=^Mixed_\d)[a-e]", lambda letter: chr(ord(letter[0]) + 1), name)
    if tensor.ndim == 4:
        depth = tensor.shape[-1]
        tensor = tensor[:, :, None].repeat(1, 1, depth, 1, 1) / depth
    return name, tensor
