"""A fake of the out-of-body detector's network. Decoding, sampling, scoring and caching stay real."""

import numpy as np
import pytest

from phaseline.postprocessing.out_of_body.network import ImageEmbedder, load_prompt_embeddings

OUTSIDE_COLOR = (40, 70, 210)


@pytest.fixture
def fake_out_of_body_network(monkeypatch):
    """Classify a mostly blue frame as out-of-body, and any other as inside. Returns the embedded images."""
    images = []

    def initialize(self):
        self.key = "fake"

    def embed_image(self, image):
        images.append(image)
        red, green, blue = image.mean((0, 1))
        embedding = load_prompt_embeddings()["outside" if blue > max(red, green) + 40 else "inside"][0]
        return embedding / np.linalg.norm(embedding)

    monkeypatch.setattr(ImageEmbedder, "__init__", initialize)
    monkeypatch.setattr(ImageEmbedder, "embed_image", embed_image)
    return images
