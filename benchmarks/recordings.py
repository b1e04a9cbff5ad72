"""Creates the three ten-minute recordings that speed is measured on, and times the reader on them.

    python benchmarks/recordings.py CLIPS OUT [--time]

Ten to thirty seconds of real footage are encoded once and their packets repeated, so each frame costs a
decoder what it would in a long recording.
"""

import argparse
import itertools
import time
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from phaseline.core.source import Source
from phaseline.video import View, open_recording

RATE = 25


class RecordingSpec(NamedTuple):
    clip: str
    frame_count: int  # A whole number of GOPs.
    x264_options: dict[str, str]


RECORDING_SPECS = {
    "1080p": RecordingSpec("hysterectomy-1080p.mp4", 250, {"preset": "veryfast", "b": "8M", "g": "25"}),
    "480p": RecordingSpec("cholecystectomy-480p.mp4", 720, {"preset": "veryfast", "crf": "23", "g": "24"}),
    "480p-long-gop": RecordingSpec(
        "cholecystectomy-480p.mp4", 750, {"preset": "medium", "crf": "23", "g": "250"}
    ),
}


def make_recording(clip_directory: Path, spec: RecordingSpec, path: Path, seconds: float) -> None:
    temporary_path = path.with_suffix(".part")
    with (
        av.open(str(clip_directory / spec.clip)) as clip,
        av.open(str(temporary_path), "w", format="mp4") as output,
    ):
        stream = output.add_stream("libx264", RATE, {**spec.x264_options, "sc_threshold": "0"})
        source_context = clip.streams.video[0].cctx
        stream.cctx.width, stream.cctx.height = source_context.width, source_context.height
        stream.cctx.thread_type = "FRAME"  # One slice per frame, as the ffmpeg command writes.
        encoded = []
        for index, frame in enumerate(itertools.islice(clip.decode(video=0), spec.frame_count)):
            frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, RATE), 0
            encoded += stream.encode(frame)
        encoded += stream.encode()
        for index in range(round(seconds * RATE)):
            repeat_index, packet_index = divmod(index, len(encoded))
            original, shift = encoded[packet_index], repeat_index * len(encoded)
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base, packet.duration = stream, original.time_base, 1
            packet.pts, packet.dts = original.pts + shift, original.dts + shift
            packet.is_keyframe = original.is_keyframe
            output.mux(packet)
    temporary_path.replace(path)


def make_recordings(clip_directory: Path, output_directory: Path, seconds: float = 600) -> dict[str, Path]:
    """Create the recordings that `output_directory` lacks, and return all their paths by name."""
    output_directory.mkdir(parents=True, exist_ok=True)
    paths = {name: output_directory / f"{name}.mp4" for name in RECORDING_SPECS}
    for name, path in paths.items():
        if not path.exists():
            make_recording(clip_directory, RECORDING_SPECS[name], path, seconds)
    return paths


def measure_reader(path: Path, period: float) -> tuple[float, float]:
    """Return the CPU seconds, over all threads, to open `path` and to read one frame each `period`."""
    start = time.process_time()
    with open_recording(Source(path.stem, "video", (path,))) as recording:
        open_end = time.process_time()
        planned = recording.plan(np.arange(period / 2, recording.duration, period), period / 2)
        for _ in recording.frames(np.unique(planned), View(224, 224)):
            pass
    return open_end - start, time.process_time() - open_end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", type=Path, help="the directory with the two laparoscopic clips")
    parser.add_argument("out", type=Path, help="the output directory")
    parser.add_argument("--time", action="store_true", help="print the reader's CPU time on each")
    arguments = parser.parse_args()
    for path in make_recordings(arguments.clips, arguments.out).values():
        print(path)
        for period in (10, 4, 1) if arguments.time else ():
            open_seconds, read_seconds = measure_reader(path, period)
            print(f"  a sample each {period:2} s: {open_seconds:.2f} s to open, {read_seconds:.2f} s to read")


if __name__ == "__main__":
    main()
