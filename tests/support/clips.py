"""Small encoded videos whose pixels determine their labels or frame indices."""

import numpy as np

from phaseline.core.source import Source
from phaseline.core.timeline import Segment, Timeline
from phaseline.dataset import Case
from phaseline.video import write_video

FPS = 5


def write_source(path, images):
    write_video(path, images, FPS)
    return Source(path.stem, "video", (path,))


def write_indexed_video(path, frame_count=40):
    """A video whose brightness encodes each frame's index, which `decode_frame_indices` recovers."""
    return write_source(path, (np.full((32, 48, 3), 8 + 6 * index, np.uint8) for index in range(frame_count)))


def decode_frame_indices(images):
    return np.rint((np.asarray(images).mean((-3, -2, -1)) - 8) / 6).astype(int)


def _create_case(directory, name, images, levels, segment_seconds):
    segments = {
        level: [
            Segment(label, index * segment_seconds, (index + 1) * segment_seconds)
            for index, label in enumerate(labels)
        ]
        for level, labels in levels.items()
    }
    return Case(name, write_source(directory / f"{name}.mp4", images), Timeline(name, segments))


def create_colour_case(directory, name, segment_seconds=4):
    """Two phases that differ in hue, each with two steps that differ in brightness."""
    colours = [(110, 30, 30), (230, 120, 120), (30, 30, 110), (120, 120, 230)]
    rng = np.random.default_rng(list(name.encode()))
    images = (
        (colour + rng.integers(-20, 20, (32, 48, 3))).astype(np.uint8)
        for colour in colours
        for _ in range(segment_seconds * FPS)
    )
    levels = {"phase": ["red", "red", "blue", "blue"], "step": ["dark red", "pink", "navy", "sky"]}
    return _create_case(directory, name, images, levels, segment_seconds)


def create_motion_case(directory, name, directions, segment_seconds=8):
    """Stripes that move up or down. Both labels have the same frames, in opposite order."""
    displacements = np.repeat(
        [2 if direction == "down" else -2 for direction in directions], segment_seconds * FPS
    )
    y = np.arange(32)[:, None, None] + np.zeros((32, 32, 3))
    images = (
        (128 + 100 * np.sin((y - shift) * np.pi / 8)).astype(np.uint8) for shift in np.cumsum(displacements)
    )
    return _create_case(directory, name, images, {"motion": directions}, segment_seconds)
