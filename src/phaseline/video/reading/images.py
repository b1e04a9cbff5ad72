"""Reads a directory of images as a sequence of frames."""

import math
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.core.spans import Span
from phaseline.video.conversion import DecodedFrame
from phaseline.video.reading.container import validate_frame_size
from phaseline.video.reading.frame_table import FrameTable
from phaseline.video.reading.packets import IntArray
from phaseline.video.reading.parallel import chain_in_parallel

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")  # Pillow passes some other formats to external programs.
_DECODE_ERRORS = (OSError, SyntaxError, ValueError)
_EXIF_ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, struct.error)


class ImageSequence:
    def __init__(self, source: Source) -> None:
        if not source.rate or not 0 < source.rate < math.inf:
            raise PhaselineError(
                f"{source.path}: a directory of frames needs its rate; give --fps N, or fps in cases.csv"
            )
        self.path, self.stereo_layout = source.path, None
        self._paths, count = source.paths, len(source.paths)
        if all(_read_image(path) is None for path in self._paths[:: count // 16 + 1]):
            raise PhaselineError(f"{source.path}: its images cannot be read")
        is_valid = np.array([path.is_file() and path.stat().st_size > 0 for path in self._paths])
        times, decode_costs = np.arange(count) / source.rate, np.zeros(count, np.int64)
        self.frame_table = FrameTable(times, decode_costs, is_valid, count / source.rate, 1 / source.rate)

    def close(self) -> None:
        pass

    def read_frames[T](
        self,
        frame_indices: IntArray,
        convert: Callable[[int, DecodedFrame], T],
        on_missing: Callable[[list[Span]], None],
        preview: bool = False,
    ) -> Iterator[T]:
        """Yield `convert` of each of the ascending `frame_indices`. Corrupt ones go to `on_missing`."""

        def decode_image(frame_index: int) -> Iterator[T]:
            if (frame := _read_image(self._paths[frame_index])) is None:
                on_missing(self.frame_table.get_spans(np.array([frame_index])))
            else:
                yield convert(frame_index, DecodedFrame(frame))

        return chain_in_parallel((decode_image(frame_index), True) for frame_index in frame_indices.tolist())


def _read_image(path: Path) -> av.VideoFrame | None:
    if not path.is_file():
        return None
    try:
        with Image.open(path, formats=_FORMATS) as image:
            validate_frame_size(path, *image.size)
            image.load()
            # After transposing, Pillow serialises the EXIF tags again, which fails on malformed ones.
            with suppress(*_DECODE_ERRORS, *_EXIF_ERRORS):
                ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I;16"):  # Pillow would clip these to white.
                return av.VideoFrame.from_ndarray((np.asarray(image) >> 8).astype(np.uint8), "gray")
            return av.VideoFrame.from_ndarray(np.asarray(image.convert("RGB")), "rgb24")
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise PhaselineError(f"{path}: the image size is above the limit of 8K") from error
    except _DECODE_ERRORS:
        return None
