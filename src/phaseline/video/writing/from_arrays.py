"""Writes RGB arrays as a video file."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from phaseline.video.writing.encoding import add_h264_stream, convert_to_yuv


def write_video(path: Path, images: Iterable[NDArray[np.uint8]], rate: float) -> None:
    """Write `images`, RGB of one even size, as H.264 in MP4 at `rate` fps, with a one-second GOP."""
    with Path(path).open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = add_h264_stream(container, rate, {"preset": "veryfast", "crf": "20"})
        stream.cctx.gop_size = max(1, round(rate))
        for index, image in enumerate(images):
            frame = convert_to_yuv(image)
            if index == 0:
                stream.cctx.width, stream.cctx.height = frame.width, frame.height
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
