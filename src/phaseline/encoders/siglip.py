"""SigLIP's vision tower (Zhai et al., 2023), loaded from a checkpoint in the Transformers layout."""

import timm
import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn

from phaseline.core.errors import PhaselineError
from phaseline.encoders.weights import Tensors, load_strictly

_PATCH_SIZE, _BLOCK_COUNT, _REGISTER_COUNT = 16, 12, 4
_BLOCK_LAYERS = {
    "norm1": "layer_norm1",
    "norm2": "layer_norm2",
    "attn.proj": "self_attn.out_proj",
    "mlp.fc1": "mlp.fc1",
    "mlp.fc2": "mlp.fc2",
}
_OTHER_LAYERS = {
    "patch_embed.proj": "embeddings.patch_embedding",
    "norm": "post_layernorm",
    "attn_pool.proj": "head.attention.out_proj",
    "attn_pool.norm": "head.layernorm",
    "attn_pool.mlp.fc1": "head.mlp.fc1",
    "attn_pool.mlp.fc2": "head.mlp.fc2",
}


def _convert_checkpoint(checkpoint: Tensors, input_size: int) -> Tensors:
    """Rename the tensors for timm, and interpolate the position embeddings to `input_size`.

    In training, four patch positions became registers, marked by position embeddings of up to ten times the
    usual norm. Interpolation destroys them, and with them the accuracy at small sizes. So they become
    separate tokens, and the grid takes the preceding patch's embedding there.
    """
    tensors = {name.removeprefix("vision_model."): tensor for name, tensor in checkpoint.items()}
    positions = tensors["embeddings.position_embedding.weight"].float()
    registers = positions.norm(dim=1).topk(_REGISTER_COUNT).indices
    grid = positions.index_copy(0, registers, positions[registers - 1])[None]
    grid_size = [input_size // _PATCH_SIZE] * 2
    converted = {
        "pos_embed": resample_abs_pos_embed(grid, grid_size, num_prefix_tokens=0, antialias=False),
        "reg_token": positions[None, registers] + tensors["embeddings.patch_embedding.bias"],
        "attn_pool.latent": tensors["head.probe"],
    }
    for kind in ("weight", "bias"):
        converted |= {f"{new}.{kind}": tensors[f"{old}.{kind}"] for new, old in _OTHER_LAYERS.items()}
        query, key, value = tensors[f"head.attention.in_proj_{kind}"].chunk(3)
        converted |= {f"attn_pool.q.{kind}": query, f"attn_pool.kv.{kind}": torch.cat([key, value])}
        for index in range(_BLOCK_COUNT):
            block, layer = f"blocks.{index}", f"encoder.layers.{index}"
            for new, old in _BLOCK_LAYERS.items():
                converted[f"{block}.{new}.{kind}"] = tensors[f"{layer}.{old}.{kind}"]
            projections = [tensors[f"{layer}.self_attn.{name}_proj.{kind}"] for name in "qkv"]
            converted[f"{block}.attn.qkv.{kind}"] = torch.cat(projections)
    return converted


class SiglipImageEncoder(nn.Module):
    """Maps uint8 RGB images, [batch, input_size, input_size, 3], to unit-length embeddings, [batch, 768].

    Raises PhaselineError, naming `origin`, if `checkpoint` is not a SigLIP base model with 16-pixel patches.
    """

    def __init__(self, checkpoint: Tensors, origin: str, input_size: int) -> None:
        super().__init__()
        self._input_size = input_size
        try:
            tensors = _convert_checkpoint(checkpoint, input_size)
        except KeyError as error:
            raise PhaselineError(f"{origin}: is not a SigLIP checkpoint: it has no tensor {error}") from error
        self.tower = timm.create_model(
            "vit_base_patch16_siglip_224",
            img_size=input_size,
            num_classes=0,
            act_layer="gelu_tanh",
            reg_tokens=_REGISTER_COUNT,
            no_embed_class=True,
            pool_include_prefix=True,
            weight_init="skip",
        )
        load_strictly(self.tower, tensors, origin)
        self.eval()

    def create_example_input(self) -> Tensor:
        return torch.zeros(1, self._input_size, self._input_size, 3, dtype=torch.uint8)

    def forward(self, images: Tensor) -> Tensor:
        return nn.functional.normalize(self.tower(images.permute(0, 3, 1, 2).float() / 127.5 - 1), dim=-1)
