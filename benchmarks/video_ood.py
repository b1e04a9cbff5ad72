"""OOD detection by cholec6 models, on foreign video and on held-out operations.

    python benchmarks/video_ood.py DATA [--live]

Each model is trained without one operation. That one is also tested with a simulated camera shift (ffmpeg).
"""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from trust import get_unrecognised_fraction, iterate_held_out

import phaseline
from phaseline.video import write_video

# Zoomed in past the scope's rim, mirrored, warmer, brighter and sharpened.
CAMERA_FILTER = (
    "crop=iw*.7:ih*.7,hflip,colorbalance=rm=.1:bm=-.12,eq=gamma=1.25:saturation=1.2,unsharp,scale=250:250"
)


def create_ood_videos(data: Path, work_directory: Path) -> dict[str, list[Path]]:
    bars = np.array([[[191 * (n >> bit & 1) for bit in (1, 2, 0)] for n in range(7, 0, -1)]], np.uint8)
    for name, image in {"colour bars": bars.repeat(240, 0).repeat(46, 1), "black": 0 * bars}.items():
        write_video(work_directory / f"{name}.mp4", [np.resize(image, (240, 322, 3))] * 60, 1)
    groups = {path.stem: [path] for path in sorted([*work_directory.iterdir(), *(data / "clips").iterdir()])}
    return groups | {"suturing": sorted((data / "suturing").glob("*.mp4"))}


def run_ffmpeg(source: Path, *options: str | Path) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, *options], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--live", action="store_true")
    arguments = parser.parse_args()
    data, fractions, accuracies = arguments.data, defaultdict(list), []
    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory)
        groups = create_ood_videos(data, work_directory)
        for model, case in iterate_held_out(
            data, "cholec6", "default:causal=true" if arguments.live else "default"
        ):
            shifted_path = work_directory / f"{case.name}.mp4"
            run_ffmpeg(
                case.source.path, "-vf", CAMERA_FILTER, "-pix_fmt", "yuv420p", "-crf", "20", shifted_path
            )
            # Three frames per clip, lossless.
            segment_options = (
                "-g",
                "3",
                "-qp",
                "0",
                "-f",
                "segment",
                "-segment_time",
                "12",
                "-reset_timestamps",
                "1",
            )
            run_ffmpeg(case.source.path, *segment_options, work_directory / f"{case.name}-%04d.mp4")
            held_out_groups = {"held-out operation": [case.source.path]}
            held_out_groups["its clips of 12 s"] = sorted(work_directory.glob(f"{case.name}-*.mp4"))
            for name, paths in (groups | held_out_groups).items():
                fractions[name] += [get_unrecognised_fraction(model.predict(path)) for path in paths]
            timeline = model.predict(shifted_path)
            fractions["the operation through another camera"].append(get_unrecognised_fraction(timeline))
            accuracies.append(phaseline.evaluate([timeline], [case.labels]).summary("phase")["accuracy"])
    for name, values in fractions.items():
        print(f"{name}: {np.mean(values):.1%} unrecognised ({min(values):.1%} to {max(values):.1%})")
    print(f"accuracy through the other camera: {np.mean(accuracies):.1f}")


if __name__ == "__main__":
    main()
