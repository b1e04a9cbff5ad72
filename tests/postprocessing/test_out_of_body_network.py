"""The real network. The first run downloads its weights."""

import subprocess
import sys
import tomllib

import numpy as np
import pytest
from PIL import Image, ImageDraw
from safetensors.numpy import save_file

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.postprocessing.out_of_body import detect_out_of_body
from phaseline.postprocessing.out_of_body.network import (
    INPUT_SIZE,
    PROMPT_EMBEDDINGS_PATH,
    WEIGHTS_VARIABLE,
    ImageEmbedder,
    load_prompt_embeddings,
)

PROMPTS = tomllib.loads(PROMPT_EMBEDDINGS_PATH.with_suffix(".toml").read_text())


def draw_page(color="white"):
    page = Image.new("RGB", (INPUT_SIZE, INPUT_SIZE), color)
    text = "Patient: A. Example\nBorn: 1 May 1970\nWard 4, bed 12\nAllergies: none\nConsent form\nSigned:"
    ImageDraw.Draw(page).multiline_text((6, 10), text, "black", font_size=13)
    return page


@pytest.fixture
def page_source(tmp_path):
    draw_page((200, 90, 80)).save(tmp_path / "0.png")
    return Source("case", "frames", (tmp_path / "0.png",), 1)


def test_there_is_one_embedding_for_each_prompt():
    for name, prompts in PROMPTS.items():
        assert len(load_prompt_embeddings()[name]) == len(prompts)


def test_a_tissue_colored_page_is_detected_and_a_later_run_needs_no_pytorch(page_source):
    assert detect_out_of_body(page_source).spans == ((0, 1),)
    similarities = load_prompt_embeddings()["outside"] @ ImageEmbedder().embed_image(np.asarray(draw_page()))
    assert PROMPTS["outside"][similarities.argmax()] == "a medical form with a patient's name"
    code = f"""
import sys, numpy
sys.modules["torch"] = None
from phaseline.postprocessing.out_of_body import network
network.subprocess = None
network.ImageEmbedder().embed_image(numpy.zeros(({INPUT_SIZE}, {INPUT_SIZE}, 3), "uint8"))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_unusable_weights_are_refused_by_name(page_source, tmp_path, monkeypatch):
    monkeypatch.setenv(WEIGHTS_VARIABLE, str(path := tmp_path / "other.safetensors"))
    with pytest.raises(PhaselineError, match=f"{WEIGHTS_VARIABLE}: .*other.safetensors is not a file"):
        detect_out_of_body(page_source)
    save_file({"weight": np.zeros(1, np.float32)}, path)
    with pytest.raises(PhaselineError, match=r"other\.safetensors: is not a SigLIP checkpoint"):
        detect_out_of_body(page_source)
