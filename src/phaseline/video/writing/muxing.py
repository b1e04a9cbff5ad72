"""Opens an MP4 or Matroska muxer, with chapters and no other metadata."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Literal

import av
from av.container import OutputContainer

from phaseline.core.timeline import Segment

ContainerFormat = Literal["mp4", "mkv"]

TIMESCALE = 90_000  # Ticks per second. The common frame rates, including 29.97, divide it.
TIME_BASE = Fraction(1, TIMESCALE)


def open_output(path: Path, container: ContainerFormat, chapters: Sequence[Segment]) -> OutputContainer:
    # The explicit protocol keeps `path` from being parsed as a URL. faststart puts the moov box first.
    muxer, options = ("mp4", {"movflags": "faststart"}) if container == "mp4" else ("matroska", {})
    output = av.open(f"file:{path.absolute()}", "w", muxer, container_options=options)
    output.set_chapters(
        [
            {
                "id": index,
                "start": round(chapter.start * 1000),
                "end": round(chapter.end * 1000),
                "time_base": Fraction(1, 1000),
                "metadata": {"title": chapter.label},
            }
            for index, chapter in enumerate(chapters, 1)
        ]
    )
    return output
