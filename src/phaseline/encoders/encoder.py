"""A network from uint8 images to features, including input normalisation."""

import torch
from torch import Tensor, nn

from phaseline.core.settings.encoder import EncoderSpec


class Encoder(nn.Module):
    """Maps [B, H, W, 3], or [B, T, H, W, 3] for a clip network, to [B, width].

    `network` receives the normalised images in channels-first layout.
    """

    def __init__(self, network: nn.Module, spec: EncoderSpec, width: int) -> None:
        super().__init__()
        self.network, self.spec, self.width = network, spec, width
        self.mean: Tensor
        self.scale: Tensor
        self.register_buffer("mean", 255 * torch.tensor(spec.mean), persistent=False)
        self.register_buffer("scale", 1 / (255 * torch.tensor(spec.std)), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        axis_order = (0, 4, 1, 2, 3) if self.spec.clip else (0, 3, 1, 2)
        return self.network(((images.float() - self.mean) * self.scale).permute(axis_order))
