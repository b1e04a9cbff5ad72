"""The accuracy cost of the fast path, against exact float32 inference on every sample.

    python benchmarks/fast_path.py DATA WORK [SET ...]

DATA holds `cholec6` and `suturing`. WORK caches a copy of `suturing` with one keyframe per second.
"""

import argparse
import shutil
from pathlib import Path

import av
import numpy as np

import phaseline
from phaseline.core.grid import get_classes_at
from phaseline.metrics import Comparison

RECIPES = {"fast": "default", "exact float32": "default:precision=float32,exact=true,sparse=false"}
SETS = ("cholec6", "suturing", "suturing-keyed")


def transcode_with_keyframes(directory: Path, output_directory: Path) -> Path:
    output_directory.mkdir(parents=True, exist_ok=True)
    for path in directory.iterdir():
        if (output_directory / path.name).exists():
            continue
        if path.suffix != ".mp4":
            shutil.copyfile(path, output_directory / path.name)
            continue
        with (
            av.open(path) as source,
            av.open(temporary_path := output_directory / ".temporary.mp4", "w") as output,
        ):
            video = source.streams.video[0]
            options = {"g": str(round(video.average_rate)), "preset": "veryfast", "crf": "20"}
            stream = output.add_stream(
                "libx264", video.average_rate, options, width=video.cctx.width, height=video.cctx.height
            )
            for frame in source.decode(video):
                frame.pict_type = 0
                output.mux(stream.encode(frame))
            output.mux(stream.encode())
        temporary_path.replace(output_directory / path.name)
    return output_directory


def compute_short_segment_recall(comparison: Comparison, recipe: str) -> float:
    """Return the percentage of the shortest quartile of true segments that are over half correct."""
    procedure, level = comparison.procedure, comparison.procedure.levels[0]
    segments = [(case, segment) for case, truth in comparison.truth.items() for segment in truth[level.name]]
    detected = []
    for case, segment in sorted(segments, key=lambda pair: pair[1].duration)[: len(segments) // 4]:
        predicted = get_classes_at(
            np.linspace(segment.start, segment.end, 50),
            comparison.predictions[recipe][case],
            procedure,
            level,
        )
        detected.append(np.mean(predicted == level.labels.index(segment.label)) > 0.5)
    return 100 * np.mean(detected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(SETS))
    arguments = parser.parse_args()
    print("| Set | Path | Accuracy | Jaccard | Edit | Boundary error (s) | Short segments found |")
    for name in arguments.sets or SETS:
        directory, recipes = arguments.data / name, dict(RECIPES)
        if name == "suturing-keyed":
            directory = transcode_with_keyframes(arguments.data / "suturing", arguments.work / name)
        if name == "cholec6":  # Only phases are predicted from coarse to fine.
            recipes["fast, every sample"] = "default:sparse=false"
        comparison = phaseline.compare(
            directory, list(recipes.values()), group="case" if name == "cholec6" else None
        )
        for title, recipe in recipes.items():
            means = comparison.evaluations[recipe].summary(comparison.procedure.levels[0].name)
            values = [means[key] for key in ("accuracy", "jaccard", "edit", "boundary_error")]
            cells = " | ".join(
                f"{value:.1f}" for value in (*values, compute_short_segment_recall(comparison, recipe))
            )
            print(f"| {name} | {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
