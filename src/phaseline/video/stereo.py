"""Detects frame-packed stereo: two views of one scene, side by side or one above the other.

Blocks of the first half are searched for in the second, within the disparity range of an endoscope. Flat,
striped and tiled images also match there, so a block counts only if it matches nowhere else.
"""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Literal

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from phaseline.video.conversion import Box, get_plane_array

type Layout = Literal["mono", "side-by-side", "top-bottom"]
type Plane = NDArray[np.float32]

# Keyed by AVStereo3DType.
_FLAGGED_LAYOUTS: dict[int, Layout] = {1: "side-by-side", 2: "top-bottom", 5: "side-by-side"}
_EYE_WIDTH, _EYE_HEIGHT = 96, 64  # Each half is compared at this size.
_BLOCK_SIZE = 16
_MAX_DISPARITY, _VERTICAL_OFFSETS = 20, (-1, 0, 1)  # Pixels at that size.
_SELF_OFFSETS = tuple(sign * offset for sign in (-1, 1) for offset in range(8, 33, 4))
_MIN_CONTRAST = 0.5  # RMS of a block's band-passed luma, of 255.
_MIN_CORRELATION = 0.62
_SATURATION = 4.0  # Band-passed luma is compressed to this amplitude.
_MIN_MARGIN = 0.1  # Over the best match in the same eye or a mirror image.
_MIN_BLOCKS = 6
_STEREO_FRACTION, _MONO_FRACTION = 0.45, 0.2  # Of the textured blocks.


def get_flagged_layout(frame: av.VideoFrame) -> Layout | None:
    """The stereo layout that the stream or its container declares, if any."""
    side_data = frame.side_data.get("STEREO3D")
    return _FLAGGED_LAYOUTS.get(struct.unpack_from("i", bytes(side_data))[0]) if side_data else None


def get_first_eye(frame: av.VideoFrame, layout: Layout) -> Box:
    """The left or top half of `frame`, on even pixels as chroma needs; all of it for "mono"."""
    width = frame.width // 4 * 2 if layout == "side-by-side" else frame.width
    height = frame.height // 4 * 2 if layout == "top-bottom" else frame.height
    return Box(0, 0, width, height)


def get_aspect_correction(layout: Layout, aspect: float) -> float:
    """The factor that undoes half-width or half-height packing of an eye whose stored shape is `aspect`.

    Of the corrected and uncorrected aspect ratios, it selects the one nearer to 4:3.
    """
    factor = {"mono": 1.0, "side-by-side": 2.0, "top-bottom": 0.5}[layout]
    return min(1.0, factor, key=lambda candidate: abs(np.log(aspect * candidate * 3 / 4)))


def detect_layout(frame: av.VideoFrame, image_box: Box | None) -> Layout | None:
    """The layout that the pixels show, or None if they are too dark, flat or ambiguous to tell.

    `image_box` is the part inside any black borders, which may surround the pair rather than each eye.
    """
    if min(frame.width, frame.height) < _EYE_HEIGHT:
        return None
    fractions = compute_match_fractions(frame, image_box)
    layouts = [layout for layout, fraction in fractions.items() if fraction >= _STEREO_FRACTION]
    if len(layouts) == 1:
        return layouts[0]
    return "mono" if fractions and max(fractions.values()) <= _MONO_FRACTION else None


def compute_match_fractions(frame: av.VideoFrame, image_box: Box | None) -> dict[Layout, float]:
    """For each stereo layout with enough texture, the fraction of blocks that the other eye repeats."""
    full_box = Box(0, 0, frame.width, frame.height)
    is_planar = frame.format.name.startswith("yuv") and not frame.format.is_big_endian
    luma = get_plane_array(frame, 0) if is_planar else frame.to_ndarray(format="gray", threads=1)
    scale = 2.0 ** (8 - frame.format.components[0].bits) if is_planar else 1.0
    fractions: dict[Layout, float] = {}
    has_borders = (
        image_box and (np.abs(np.subtract(image_box, full_box)) > 0.04 * np.tile(full_box[2:], 2)).any()
    )
    for box in (full_box, image_box) if image_box and has_borders else (full_box,):
        rows = np.linspace(box.top, box.bottom, 4 * _EYE_HEIGHT, endpoint=False).astype(int)
        columns = np.linspace(box.left, box.right, 4 * _EYE_WIDTH, endpoint=False).astype(int)
        samples = luma[rows].take(columns, 1).astype(np.float32) * scale
        samples = samples[::2] + samples[1::2]
        samples = (samples[:, ::2] + samples[:, 1::2]) / 8
        pairs: dict[Layout, list[Plane]] = {
            "side-by-side": np.hsplit(samples[::2] + samples[1::2], 2),
            "top-bottom": np.vsplit(samples[:, ::2] + samples[:, 1::2], 2),
        }
        for layout, eyes in pairs.items():
            if (fraction := _compute_match_fraction(*map(_apply_band_pass, eyes))) is not None:
                fractions[layout] = max(fraction, fractions.get(layout, 0))
    return fractions


def _compute_match_fraction(first: Plane, second: Plane) -> float | None:
    blocks = _get_windows(first)[::_BLOCK_SIZE, ::_BLOCK_SIZE].reshape(
        _EYE_HEIGHT // _BLOCK_SIZE, -1, _BLOCK_SIZE**2
    )
    norms = np.linalg.norm(blocks, axis=2, keepdims=True)
    is_textured = norms[..., 0] >= _MIN_CONTRAST * _BLOCK_SIZE
    if is_textured.sum() < _MIN_BLOCKS:
        return None
    blocks /= np.maximum(norms, 1e-6)
    distances = np.abs(
        np.arange(_EYE_WIDTH - _BLOCK_SIZE + 1) - np.arange(0, _EYE_WIDTH, _BLOCK_SIZE)[:, None]
    )
    best = _correlate_blocks(blocks, second, _VERTICAL_OFFSETS, distances <= _MAX_DISPARITY)
    is_matched = is_textured & (best >= _MIN_CORRELATION)
    if is_matched.sum() >= _MIN_BLOCKS:
        mirrored = (second[:, ::-1], second[::-1])
        other_matches = [
            _correlate_blocks(blocks, first, (0,), distances >= _BLOCK_SIZE // 2),
            _correlate_blocks(blocks, first, _SELF_OFFSETS, distances >= 0),
            *(_correlate_blocks(blocks, plane, (-1, 0, 1), distances <= 1) for plane in mirrored),
        ]
        is_repeated = np.max(other_matches, axis=0) > np.maximum(best, _MIN_CORRELATION) - _MIN_MARGIN
        is_textured &= ~is_repeated
        is_matched &= ~is_repeated
    if (block_count := int(is_textured.sum())) < _MIN_BLOCKS:
        return None
    return int(is_matched.sum()) / max(block_count, 2 * _MIN_BLOCKS)


def _get_windows(plane: Plane) -> Plane:
    return sliding_window_view(plane, (_BLOCK_SIZE, _BLOCK_SIZE))


def _correlate_blocks(
    blocks: Plane, plane: Plane, offsets: Sequence[int], allowed: NDArray[np.bool_]
) -> Plane:
    """Each unit block's best correlation with `plane`, at these vertical `offsets` and `allowed` columns."""
    margin = max(map(abs, offsets))
    tops = np.arange(0, _EYE_HEIGHT, _BLOCK_SIZE)[:, None] + margin + offsets
    windows = _get_windows(np.pad(plane, ((margin, margin), (0, 0))))[tops]
    windows = windows.reshape(*windows.shape[:3], -1)
    norms = np.sqrt(np.einsum("...i,...i", windows, windows))[:, :, None] + 1e-6
    return (blocks[:, None] @ windows.swapaxes(2, 3) / norms * allowed).max(axis=(1, 3))


def _apply_band_pass(plane: Plane) -> Plane:
    """Remove lighting and noise, and compress highlights, which differ between the eyes."""
    fine, coarse = (
        _get_blur(_EYE_HEIGHT, sigma) @ plane @ _get_blur(_EYE_WIDTH, sigma).T for sigma in (0.7, 2)
    )
    return _SATURATION * np.tanh((fine - coarse) / _SATURATION)


@cache
def _get_blur(size: int, sigma: float) -> Plane:
    """A Gaussian filter as a matrix."""
    distances = np.arange(size) - np.arange(size)[:, None]
    weights = np.exp(-0.5 * (distances / sigma) ** 2) * (np.abs(distances) <= 3 * sigma)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
