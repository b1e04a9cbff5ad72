"""Compute the out-of-body detector's prompts.safetensors from prompts.toml.

    uv run --with transformers --with sentencepiece python scripts/embed_prompts.py

The file holds SigLIP's text embeddings of the prompts, and the image embedding of a test card as computed by
PyTorch, against which the detector checks its weights and its arithmetic.
"""

import tomllib

import numpy as np
import torch
from safetensors.numpy import save_file
from transformers import AutoTokenizer, SiglipModel

from phaseline.encoders.siglip import SiglipImageEncoder
from phaseline.encoders.weights import read_weights
from phaseline.postprocessing.out_of_body.network import INPUT_SIZE, PROMPT_EMBEDDINGS_PATH, REPOSITORY
from phaseline.runtime.cpu import create_test_card

TOKEN_COUNT = 64  # SigLIP was trained on text padded to this length.


@torch.no_grad()
def main() -> None:
    model = SiglipModel.from_pretrained(REPOSITORY, use_kernels=False)
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    encoder = SiglipImageEncoder(read_weights(f"hf-hub:{REPOSITORY}"), REPOSITORY, INPUT_SIZE)
    embeddings = {"test_card": encoder(torch.from_numpy(create_test_card(INPUT_SIZE)))[0]}
    for name, prompts in tomllib.loads(PROMPT_EMBEDDINGS_PATH.with_suffix(".toml").read_text()).items():
        tokens = tokenizer(prompts, padding="max_length", max_length=TOKEN_COUNT, return_tensors="pt")
        embeddings[name] = model.text_model(tokens["input_ids"]).pooler_output
    normalized = {name: torch.nn.functional.normalize(value, dim=-1) for name, value in embeddings.items()}
    tensors = {name: value.numpy().astype(np.float16) for name, value in normalized.items()}
    save_file(tensors, PROMPT_EMBEDDINGS_PATH)


if __name__ == "__main__":
    main()
