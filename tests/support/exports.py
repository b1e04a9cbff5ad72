"""Writes label files from rows, and decodes exported video."""

import av
import numpy as np
from support.video import read_time_code

from phaseline.formats import format_csv


def write_labels(path, *rows):
    """Each row is case, level, label, start, end and optionally confidence."""
    path.parent.mkdir(parents=True, exist_ok=True)
    header = ("case", "level", "label", "start", "end", "confidence")[: len(rows[0])]
    path.write_text(format_csv([header, *rows]), encoding="utf-8")
    return path


def read_frames_by_time(path):
    with av.open(str(path)) as file:
        return {frame.time: frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)}


def read_drawn_times(path):
    """Return the time drawn in each frame, or None where the frame is black."""
    return [
        None if image.max() < 20 else read_time_code(image) for image in read_frames_by_time(path).values()
    ]


def list_frame_times(start, end, rate=25):
    return (np.arange(round(start * rate), round(end * rate)) / rate).round(2).tolist()


def read_chapters(path):
    with av.open(str(path)) as file:
        return [
            (c["metadata"]["title"], float(c["start"] * c["time_base"]), float(c["end"] * c["time_base"]))
            for c in file.chapters()
        ]
