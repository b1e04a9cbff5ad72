"""The baseline pipeline: ffmpeg writes a JPEG each second, and float32 PyTorch runs ResNet-50 over them.

    python benchmarks/baseline.py VIDEO

It needs the `ffmpeg` command, which Phaseline itself does not. It runs no temporal model and saves nothing.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import timm
import torch
from PIL import Image
from torchvision import transforms

BATCH_SIZE = 16


def main(video: str, frame_directory: Path) -> None:
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", video, "-r", "1", "-q:v", "2", frame_directory / "%06d.jpg"],
        check=True,
    )
    frame_paths, device = sorted(frame_directory.iterdir()), "cuda" if torch.cuda.is_available() else "cpu"
    network = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval().to(device)
    normalise = transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    preprocess = transforms.Compose([transforms.Resize((224, 224)), transforms.ToTensor(), normalise])
    for start in range(0, len(frame_paths), BATCH_SIZE):
        images = torch.stack(
            [preprocess(Image.open(path)) for path in frame_paths[start : start + BATCH_SIZE]]
        )
        network(images.to(device)).cpu()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory, torch.inference_mode():
        main(sys.argv[1], Path(temporary_directory))
