"""Builders of small label files and data directories."""

import numpy as np

from phaseline.video import write_video

HEADER = "case,level,label,start,end\n"


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def list_segments(timelines):
    """Return every segment as (case, level, label, start, end), rounded to milliseconds."""
    return [
        (case, level, segment.label, round(segment.start, 3), round(segment.end, 3))
        for case, timeline in timelines.items()
        for level, segments in timeline.get_segments_by_level().items()
        for segment in segments
    ]


def generate_frames(seed, frame_count):
    """Yield frames with a white square at seeded random positions on a fixed background."""
    blocks = np.random.default_rng(0).integers(60, 160, (8, 8, 3))
    background = np.kron(blocks, np.ones((8, 8, 1))).astype(np.uint8)
    for x, y in np.random.default_rng(seed + 1).integers(0, 48, (frame_count, 2)):
        frame = background.copy()
        frame[y : y + 16, x : x + 16] = 250
        yield frame


def write_sample_video(path, seconds=10, rate=5, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, generate_frames(seed, round(seconds * rate)), rate)
    return path


def write_sample_table(path, seconds=10, seed=0, columns="x,y"):
    values = np.random.default_rng(seed).integers(0, 1000, (seconds, 2))
    return write_text(
        path, f"time,{columns}\n" + "".join(f"{t},{a},{b}\n" for t, (a, b) in enumerate(values))
    )


def format_two_phases(*cases, end=10):
    return "".join(f"{case},phase,Access,0,4\n{case},phase,Closure,4,{end}\n" for case in cases)


def write_table_dataset(directory, *cases):
    for seed, case in enumerate(cases):
        write_sample_table(directory / f"{case}.csv", seed=seed)
    write_text(directory / "labels.csv", HEADER + format_two_phases(*cases))
    return directory
