"""Builds a frame encoder from any timm model."""

import inspect
from typing import Any

import timm
import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.settings.encoder import EncoderSettings, EncoderSpec
from phaseline.encoders.encoder import Encoder
from phaseline.encoders.weights import read_weights


class _ClassTokens(nn.Module):
    """Concatenates the class tokens of blocks -3 and -1. The earlier one is less task-specific."""

    def __init__(self, model: VisionTransformer) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        blocks: Any = self.model.forward_intermediates(
            images,
            [-3, -1],
            return_prefix_tokens=True,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return torch.cat([prefix[:, 0] for _, prefix in blocks], 1)


def _read_pretrained_weights(settings: EncoderSettings) -> dict[str, Tensor]:
    if settings.weights:
        return read_weights(settings.weights)
    config = timm.models.get_pretrained_cfg(settings.name)
    if config is None or not config.hf_hub_id:
        raise PhaselineError(f"{settings.name}: timm has no weights for it; set encoder.weights=FILE")
    return read_weights(f"hf-hub:{config.hf_hub_id}")


def build_frame_encoder(settings: EncoderSettings) -> Encoder:
    name, size = settings.name.removeprefix("timm/"), settings.size
    if not timm.is_model(name):
        raise PhaselineError(f"{name}: timm has no model of this name; check encoder.name")
    try:
        settings = settings.model_copy(update={"name": name})
        options: dict[str, Any] = {"num_classes": 0}
        if settings.weights != "none":
            options |= {
                "pretrained": True,
                "pretrained_cfg_overlay": {"state_dict": _read_pretrained_weights(settings)},
            }
        with torch.device("meta"):
            accepts_img_size = (
                "img_size" in inspect.signature(type(timm.create_model(name)).__init__).parameters
            )
        options |= {"img_size": size} if accepts_img_size else {}
        model: Any = timm.create_model(name, **options)
        use_class_tokens = (
            isinstance(model, VisionTransformer) and model.has_class_token and len(model.blocks) >= 3
        )
        network = (_ClassTokens(model) if use_class_tokens else model).eval()
        with torch.no_grad():
            width = network(torch.zeros(1, 3, size, size)).shape[1]
    except (RuntimeError, AssertionError, ValueError, KeyError) as error:
        origin = settings.weights if settings.weights not in (None, "none") else name
        cause = describe_error(error)[:200]
        raise PhaselineError(f"{origin}: cannot be built as {name} at {size} pixels ({cause})") from error
    config = model.pretrained_cfg
    return Encoder(network, EncoderSpec(name=name, size=size, mean=config["mean"], std=config["std"]), width)
