"""Renders synthetic two-level operations: the phase sets the background, and the step the instrument."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from phaseline.core.timeline import Segment, Timeline
from phaseline.video import write_video

FRAME_RATE = 4
_WIDTH, _HEIGHT = 192, 144
_ANGULAR_FREQUENCIES = np.array([0.21, 0.17, 1.1, 0.8])  # The camera's x and y, then the instrument's.

# Each phase's tissue colour and steps. Suction belongs to two phases, and is sometimes skipped.
_PHASES = {
    "Access": ((214, 150, 130), ("Insert port", "Explore")),
    "Dissection": ((170, 60, 60), ("Grasp", "Cut", "Suction")),
    "Resection": ((120, 130, 70), ("Clip", "Cut", "Bag")),
    "Closure": ((205, 180, 110), ("Suction", "Suture")),
}
# Each step's instrument: its colour, and the vertex count of its tip.
_INSTRUMENTS = {
    "Insert port": ((30, 30, 35), 24),
    "Explore": ((0, 0, 0), 0),
    "Grasp": ((200, 205, 215), 3),
    "Cut": ((250, 250, 250), 4),
    "Suction": ((70, 170, 200), 24),
    "Clip": ((250, 200, 30), 4),
    "Bag": ((60, 210, 120), 6),
    "Suture": ((110, 50, 190), 3),
}


def _sample_timeline(case: str, rng: np.random.Generator, step_seconds: float) -> Timeline:
    phases, steps, time = [], [], 0.0
    for phase, (_, step_labels) in _PHASES.items():
        phase_start = time
        for step in step_labels:
            if step != "Suction" or rng.random() < 0.7:
                duration = max(1, round(step_seconds * rng.lognormal(0, 0.35) * FRAME_RATE)) / FRAME_RATE
                steps.append(Segment(step, time, time + duration))
                time += duration
        phases.append(Segment(phase, phase_start, time))
    return Timeline(case, {"phase": phases, "step": steps}, time)


def _render_tissue(colour: NDArray[np.float64], rng: np.random.Generator) -> Image.Image:
    canvas = Image.new("RGB", (2 * _WIDTH, 2 * _HEIGHT), tuple(colour.astype(int).tolist()))
    draw = ImageDraw.Draw(canvas)
    for x, y, radius in rng.uniform((0, 0, 6), (2 * _WIDTH, 2 * _HEIGHT, 36), (80, 3)):
        draw.circle((x, y), radius, tuple((colour * rng.uniform(0.7, 1.2)).clip(0, 255).astype(int).tolist()))
    return canvas.filter(ImageFilter.GaussianBlur(3))


def _render_frames(timeline: Timeline, rng: np.random.Generator) -> Iterator[NDArray[np.uint8]]:
    channel_gains, phase_offsets = rng.uniform(0.9, 1.1, 3), rng.uniform(0, 6, 4)
    for phase in timeline["phase"]:
        tissue = _render_tissue(channel_gains * _PHASES[phase.label][0], rng)
        for step in (step for step in timeline["step"] if phase.start <= step.start < phase.end):
            colour, vertex_count = _INSTRUMENTS[step.label]
            for time in np.arange(step.start, step.end, 1 / FRAME_RATE):
                left, top, tip_x, tip_y = (1 + np.sin(time * _ANGULAR_FREQUENCIES + phase_offsets)) / 2
                x, y = int(left * _WIDTH), int(top * _HEIGHT)
                frame = tissue.crop((x, y, x + _WIDTH, y + _HEIGHT))
                if vertex_count:
                    tip = ((0.3 + 0.4 * tip_x) * _WIDTH, (0.3 + 0.4 * tip_y) * _HEIGHT)
                    draw = ImageDraw.Draw(frame)
                    draw.line([(_WIDTH, _HEIGHT), tip], (90, 90, 100), 12)
                    draw.regular_polygon((*tip, 26), vertex_count, fill=colour)
                if rng.random() < 0.08:  # Simulated smoke occlusion.
                    frame = Image.blend(frame, Image.new("RGB", frame.size, "silver"), rng.uniform(0.6, 0.95))
                yield np.asarray(frame)


def draw_operation(path: Path, case: str, seed: int, step_seconds: float = 9.0) -> Timeline:
    """Write a video to `path`, and return its ground truth. The median step lasts `step_seconds`."""
    rng = np.random.default_rng(seed)
    timeline = _sample_timeline(case, rng, step_seconds)
    write_video(path, _render_frames(timeline, rng), FRAME_RATE)
    return timeline
