"""Stereo detection on real mono footage, and on stereo simulated from it.

    python benchmarks/stereo.py DATA [--frames 40]

It samples keyframes from each MP4 under DATA. The simulated second eye has a disparity of up to 14% of the
width that varies over the image, a vertical offset, other colours and noise.
"""

import argparse
from collections import Counter
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from phaseline.video.borders import detect_image_box
from phaseline.video.stereo import Layout, detect_layout

Image = NDArray[np.uint8]


def simulate_second_eye(image: Image, rng: np.random.Generator) -> Image:
    height, width = image.shape[:2]
    rows, columns = np.mgrid[:height, :width]
    depth = np.sin(4 * columns / width + rng.uniform(0, 6)) * np.cos(3 * rows / height + rng.uniform(0, 6))
    columns = columns + (width * (rng.uniform(-0.06, 0.1) + 0.04 * depth)).astype(int)
    rows = rows + round(height * rng.uniform(-0.02, 0.02))
    shifted = image[rows.clip(0, height - 1), columns.clip(0, width - 1)]
    return (shifted * rng.uniform(0.8, 1.15, 3) + rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)


def classify_image(image: Image) -> Layout | None:
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24").reformat(format="yuv444p")
    return detect_layout(frame, detect_image_box(frame))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, default=40, help="maximum frames per video")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    counts = {name: Counter[Layout | None]() for name in ("mono", "side-by-side", "top-bottom, half height")}
    for path in sorted(options.data.rglob("*.mp4")):
        with av.open(str(path)) as file:
            file.streams.video[0].cctx.skip_frame = "NONKEY"
            frames = list(file.decode(video=0))
        for index, frame in enumerate(frames[:: len(frames) // options.frames + 1]):
            image = frame.to_ndarray(format="rgb24")
            counts["mono"][classify_image(image)] += 1
            if index % 5 == 2:
                pair = [image, simulate_second_eye(image, rng)]
                counts["side-by-side"][classify_image(np.hstack(pair))] += 1
                counts["top-bottom, half height"][classify_image(np.vstack(pair)[::2])] += 1
    for name, layouts in counts.items():
        print(f"{name}: {layouts.total()} frames, classified as {dict(layouts)}")


if __name__ == "__main__":
    main()
