"""C3D (Tran et al., 2015), with the state dict keys of the Sports-1M checkpoint."""

from torch import Tensor, nn
from torch.nn.functional import dropout, max_pool3d, pad

from phaseline.encoders.weights import Tensors, load_strictly
from phaseline.encoders.windows import WindowedLayer, WindowedNetwork

_CONV_CHANNELS = {"1": 64, "2": 128, "3a": 256, "3b": 256, "4a": 512, "4b": 512, "5a": 512, "5b": 512}
_INPUT_STD = 64.0  # About the standard deviation of pixels in 0..255.


def _create_conv_layer(convolve: nn.Module) -> WindowedLayer:
    def run(activations: Tensor, *padding: int) -> Tensor:
        return convolve(pad(activations, (0, 0, 0, 0, *padding))).relu_()

    return WindowedLayer(run, 3, 1, 1, 1)


def _create_pool_layer(depth: int) -> WindowedLayer:
    return WindowedLayer(lambda activations, *_: max_pool3d(activations, (depth, 2, 2)), depth, depth)


class C3D(WindowedNetwork):
    hop = 8
    # The Sports-1M weights come from Caffe: they expect 0..255 minus this mean, in BGR order.
    mean = (101.41 / 255, 97.66 / 255, 90.25 / 255)
    std = (1 / 255, 1 / 255, 1 / 255)

    def __init__(self, frame_count: int, size: int, width_multiplier: float = 1.0) -> None:
        super().__init__(frame_count)
        in_channels = 3
        for name, channel_count in _CONV_CHANNELS.items():
            out_channels = max(2, round(channel_count * width_multiplier))
            self.add_module(f"conv{name}", nn.Conv3d(in_channels, out_channels, 3, padding=(0, 1, 1)))
            in_channels = out_channels
        self.width = max(2, round(4096 * width_multiplier))
        self.fc6 = nn.Linear(in_channels * (frame_count // 16) * (size // 32 + 1) ** 2, self.width)
        self.fc7 = nn.Linear(self.width, self.width)
        # Without batch norm, training from scratch needs variance-preserving initialisation.
        for layer in self.children():
            assert isinstance(layer, nn.Conv3d | nn.Linear) and layer.bias is not None
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.get_parameter("conv1.weight").data /= _INPUT_STD

    def get_layers(self) -> list[WindowedLayer]:
        layers = [WindowedLayer(lambda video, *_: video.flip(1))]  # To BGR.
        for name in _CONV_CHANNELS:
            layers.append(_create_conv_layer(self.get_submodule(f"conv{name}")))
            if name in ("1", "2", "3b", "4b"):
                layers.append(_create_pool_layer(1 if name == "1" else 2))
        return layers

    def pool_features(self, activations: Tensor) -> Tensor:
        activations = max_pool3d(pad(activations, (1, 1, 1, 1)), 2)
        return self.fc7(dropout(self.fc6(activations.flatten(1)).relu(), 0.5, self.training)).relu()

    def load_weights(self, tensors: Tensors, origin: str) -> None:
        load_strictly(self, tensors, origin, ignore=("fc8.",))
