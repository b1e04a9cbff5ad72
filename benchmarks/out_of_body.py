"""Measure the out-of-body detector with default settings.

    python benchmarks/out_of_body.py DATA WORK cholec6
    python benchmarks/out_of_body.py DATA WORK false-alarms
    python benchmarks/out_of_body.py DATA WORK photographs --photographs DIRECTORY
    python benchmarks/out_of_body.py DATA WORK speed [--seconds 3600]

DATA holds cholec6, cholec5-sparse, clips and extra-labels. WORK receives the recordings and the cache.
`photographs` edits each image of DIRECTORY into the two clips, so its footage is simulated.
"""

import argparse
import csv
import itertools
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps
from recordings import RATE, RECORDING_SPECS, make_recording

from phaseline.core.source import IMAGE_SUFFIXES, Source
from phaseline.core.spans import Span, is_in_spans, merge_spans
from phaseline.postprocessing.out_of_body import detect_out_of_body
from phaseline.postprocessing.out_of_body.scan import CACHE_NAMESPACE
from phaseline.storage.files import get_cache_path
from phaseline.video import write_video
from phaseline.video.reading.previews import PreviewReader

FRAME_SIZE = (640, 360)
FOOTAGE_FRAMES = 4 * RATE  # Between two photographs.
INSERT_FRAMES = (10, 10, 25, 10, 75)
TRANSITION_FRAMES = {"cut": 0, "dissolve": 12, "iris": 8}
STYLES = ("full", "letterboxed", "red, circular", "red, close-up")


def create_source(path: Path) -> Source:
    return Source(path.stem, "video", (path,))


def find_blanked_frames(path: Path, examples: Sequence = ()) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's time, and whether it is displayed during any part of a detected span."""
    spans = detect_out_of_body(create_source(path), examples=examples).spans
    with PreviewReader(create_source(path)) as reader:
        starts, ends = reader.edges[:-1], reader.edges[1:]
    blanked = np.zeros(len(starts), bool)
    for start, end in spans:
        blanked |= (starts < end - 1e-3) & (ends > start + 1e-3)
    return starts, blanked


def measure_cholec6(data: Path) -> None:
    with (data / "extra-labels/cholec6-out-of-body.csv").open() as file:
        rows = list(csv.DictReader(file))

    def get_spans(path: Path, label: str) -> list[Span]:
        matching = (row for row in rows if (row["case"], row["label"]) == (path.stem, label))
        return merge_spans((float(row["start"]), float(row["end"])) for row in matching)

    paths = sorted((data / "cholec6").glob("*.mp4"))
    for title, learns in (("no labels", False), ("labels of the other five cases", True)):
        counts = np.zeros(4, int)
        for path in paths:
            others = [other for other in paths if learns and other != path]
            examples = [(create_source(other), get_spans(other, "out_of_body")) for other in others]
            times, blanked = find_blanked_frames(path, examples)
            outside = is_in_spans(times + 1e-3, get_spans(path, "out_of_body"))
            inside = ~outside & ~is_in_spans(times + 1e-3, get_spans(path, "unsure"))
            counts += [mask.sum() for mask in (outside & ~blanked, outside, inside & blanked, inside)]
        print(
            f"{title}: {counts[0]} of {counts[1]} out-of-body frames visible; "
            f"{counts[2]} of {counts[3]} inside frames blanked ({counts[2] / counts[3]:.1%})",
            flush=True,
        )


def measure_false_alarms(data: Path) -> None:
    for path in [*sorted((data / "clips").glob("*.mp4")), *sorted((data / "cholec5-sparse").glob("*.mp4"))]:
        _, blanked = find_blanked_frames(path)
        print(f"{path.name}: {blanked.sum()} of {len(blanked)} frames blanked", flush=True)


def compute_radii() -> np.ndarray:
    """Each pixel's distance from the center, relative to the frame's height."""
    width, height = FRAME_SIZE
    rows, columns = np.ogrid[:height, :width]
    return np.hypot(rows - height / 2, columns - width / 2)[..., None] / height


def render_photograph(path: Path, style: str) -> np.ndarray:
    image = Image.open(path).convert("RGB")
    if style == "letterboxed":
        return np.asarray(ImageOps.pad(image, FRAME_SIZE))
    pixels = np.asarray(ImageOps.fit(image, FRAME_SIZE, bleed=0.2 * (style == "red, close-up")), np.float32)
    if style.startswith("red"):
        pixels = (0.4 * pixels + 0.6 * pixels.mean(2, keepdims=True)) * [1.1, 0.6, 0.55]
    return pixels.clip(0, 255) * (compute_radii() < (0.55 if style == "red, circular" else np.inf))


def edit_footage(clip: Path, photographs: list[Path], inserts: list[tuple[str, range]]) -> Iterator:
    """Yield the edited frames, and append to `inserts` those that show a quarter or more of a photograph."""
    with av.open(str(clip)) as container:
        frames = itertools.islice(container.decode(video=0), 660)  # The 480p clip then turns black.
        images = [frame.reformat(*FRAME_SIZE, "rgb24").to_ndarray() for frame in frames]
    footage, radii, frame_count = itertools.cycle(images + images[::-1]), compute_radii(), 0
    variants = (itertools.cycle(values) for values in (STYLES, TRANSITION_FRAMES, INSERT_FRAMES))
    for path, style, transition, length in zip(photographs, *variants, strict=False):
        photograph = render_photograph(path, style)
        ramp = np.linspace(0, 1, TRANSITION_FRAMES[transition] + 2)[1:-1]
        weights = np.concatenate([np.zeros(FOOTAGE_FRAMES), ramp, np.ones(length), ramp[::-1]])
        visible = frame_count + np.flatnonzero(weights >= 0.25)
        inserts.append((f"{path.name} ({style}, {transition})", range(visible[0], visible[-1] + 1)))
        frame_count += len(weights)
        for weight, image in zip(weights, footage, strict=False):
            alpha = radii < weight * radii.max() + 1e-6 if transition == "iris" else weight
            yield (alpha * photograph + (1 - alpha) * image).astype(np.uint8) if weight else image


def measure_photographs(data: Path, work_directory: Path, directory: Path) -> None:
    photographs = sorted(path for path in directory.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)
    for clip in sorted((data / "clips").glob("*.mp4")):
        path, inserts = work_directory / f"edited-{clip.name}", list[tuple[str, range]]()
        write_video(path, edit_footage(clip, photographs, inserts), RATE)
        _, blanked = find_blanked_frames(path)
        visible = {name: count for name, frames in inserts if (count := int((~blanked[frames]).sum()))}
        total = sum(len(frames) for _, frames in inserts)
        print(
            f"{clip.name}: {sum(visible.values())} of {total} frames of {len(inserts)} photographs visible "
            f"{visible or ''}; {(blanked.sum() - total) / RATE / len(inserts):.1f} s more blanked for each",
            flush=True,
        )
        photographs = photographs[1:] + photographs[:1]  # Each gets another style in the next clip.


def time_detection(path: Path) -> None:
    start = time.perf_counter()
    detection = detect_out_of_body(create_source(path))
    elapsed, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    print(
        f"{elapsed:.1f} s, {detection.duration / elapsed:.1f} times real time, "
        f"{usage.ru_utime + usage.ru_stime:.1f} CPU seconds, {usage.ru_maxrss / 1e6:.2f} GB; "
        f"{detection.sample_count} frames classified, "
        f"{sum(end - start for start, end in detection.spans):.1f} s blanked; "
        f"conversion {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.2f} GB"
    )


def measure_speed(data: Path, work_directory: Path, seconds: int) -> None:
    if not (path := work_directory / f"1080p-{seconds}.mp4").exists():
        make_recording(data / "clips", RECORDING_SPECS["1080p"], path, seconds)
    shutil.rmtree(get_cache_path(CACHE_NAMESPACE), ignore_errors=True)
    code = "import sys, pathlib, out_of_body; out_of_body.time_detection(pathlib.Path(sys.argv[1]))"
    for title in ("first run", "second run"):
        print(f"{title}: ", end="", flush=True)
        subprocess.run([sys.executable, "-c", code, path], cwd=Path(__file__).parent, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("part", choices=["cholec6", "false-alarms", "photographs", "speed"])
    parser.add_argument("--photographs", type=Path, help="the directory of images to insert")
    parser.add_argument("--seconds", type=int, default=3600, help="the length of the timed recording")
    arguments = parser.parse_args()
    data, work_directory = arguments.data, arguments.work_directory.absolute()
    work_directory.mkdir(parents=True, exist_ok=True)
    os.environ["PHASELINE_CACHE"] = str(work_directory / "cache")
    match arguments.part:
        case "cholec6":
            measure_cholec6(data)
        case "false-alarms":
            measure_false_alarms(data)
        case "photographs":
            directory = arguments.photographs or parser.error("photographs needs --photographs DIRECTORY")
            measure_photographs(data, work_directory, directory)
        case "speed":
            measure_speed(data, work_directory, arguments.seconds)


if __name__ == "__main__":
    main()
