"""Full-size I3D: `phaseline predict` against one 64-frame clip a second in float32 PyTorch.

    python benchmarks/papers_speed.py RECORDING [--clips 10]

`predict` is timed as a whole process with an empty feature cache. The baseline would take most of an hour, so
it is timed on a few clips and extrapolated, without decoding or start-up. Weights do not affect speed, so the
model is trained for one step on coloured squares.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.optim.swa_utils import update_bn

import phaseline
from phaseline.core.settings.encoder import EncoderSettings
from phaseline.core.source import Source
from phaseline.encoders.factory import build_encoder
from phaseline.video import open_recording, write_video


def measure_seconds(function):
    """The CPU seconds, including child processes, and the wall-clock seconds of `function()`."""
    start_times = np.array(os.times())
    function()
    elapsed = np.array(os.times()) - start_times
    return np.array([elapsed[:4].sum(), elapsed[4]])


def train_model(directory):
    """Batch norm statistics are set first: near-constant features would fail the bfloat16 check."""
    (data := directory / "data").mkdir()
    scenes = np.random.default_rng(0).integers(256, size=(4, 4, 4, 3), dtype=np.uint8)
    images = scenes.repeat(64, 0).repeat(16, 1).repeat(16, 2)
    write_video(data / "a.mp4", images, 5)
    (data / "labels.csv").write_text("case,level,label,start,end\na,phase,one,0,25\na,phase,two,25,51\n")
    encoder = build_encoder(EncoderSettings(name="i3d", weights="none"))
    update_bn([torch.from_numpy(images).unflatten(0, (4, 64))], encoder)
    torch.save(encoder.network.state_dict(), directory / "i3d.pt")
    recipe = f"i3d:weights={directory / 'i3d.pt'},epochs=1,per_segment=1,batch=2,lr=1e-6"
    phaseline.train(data, directory / "model", recipe=recipe)
    return directory / "model"


@torch.no_grad()
def measure_baseline_per_clip(clip_count):
    network = build_encoder(EncoderSettings(name="i3d", weights="none")).network
    clip = torch.randn(1, 3, 64, 224, 224)
    network(clip)
    return measure_seconds(lambda: [network(clip) for _ in range(clip_count)]) / clip_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--clips", dest="clip_count", type=int, default=10)
    options = parser.parse_args()
    with open_recording(Source("timed", "video", (options.recording,))) as recording:
        duration = math.ceil(recording.duration)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["PHASELINE_CACHE"] = directory
        model = train_model(Path(directory))
        arguments = ["predict", model, options.recording, "--out", Path(directory, "out")]
        command = [sys.executable, "-m", "phaseline", *arguments]
        predict_seconds = measure_seconds(
            lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        )
    baseline_seconds = measure_baseline_per_clip(options.clip_count) * duration
    clocks = ("CPU", "Wall clock")
    for clock, baseline, predict in zip(clocks, baseline_seconds, predict_seconds, strict=True):
        speedup = baseline / predict
        print(f"{clock}: baseline {baseline:.0f} s (extrapolated), predict {predict:.0f} s, {speedup:.1f}x")
