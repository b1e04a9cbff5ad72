"""Builds the encoder that a recipe or a model directory names."""

import torch

from phaseline.core.settings.encoder import EncoderSettings
from phaseline.encoders.clips import CLIP_NETWORKS
from phaseline.encoders.encoder import Encoder
from phaseline.encoders.frames import build_frame_encoder


def build_encoder(settings: EncoderSettings, seed: int = 0) -> Encoder:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return CLIP_NETWORKS.get(settings.name, build_frame_encoder)(settings).eval()
