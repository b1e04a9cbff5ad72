"""Masks the border around the endoscopic image, where recorders draw names, dates and clocks.

Text is not recognised. The image region is segmented instead, and all pixels outside it are masked in each
frame that has strokes there. The region is learned from sample frames, and extended in a frame whose image
reaches beyond it, as after a zoom. All arrays are limited-range luma, point-sampled so that the gaps between
the strokes of text survive.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

type Luma = NDArray[np.uint8]
type Mask = NDArray[np.bool_]

_ANALYSIS_SIZE = 240  # Approximate pixel count of the shorter side after subsampling.
_MIN_BRIGHT_LEVEL = 24  # Black is 16.
_MIN_CHANGE = 8  # Luma difference that exceeds sensor and compression noise.
_MIN_DISTINCT_LEVELS = 4  # A panel that is switched on and off has fewer, in bins of `_MIN_CHANGE`.
_MIN_CHANGE_FRACTION = 0.3  # Of consecutive sample pairs.
_NOISE_STRIDE = 8  # Every such sample is tested for noise.
_MAX_FLAT_RANGE = 1
_MIN_TEXT_CONTRAST = 50  # Strokes of this contrast are no evidence of tissue.
_MIN_STROKE_CONTRAST = 14  # Pure blue on black has 16.
_MAX_STROKE_WIDTH, _RINGING_WIDTH = 9, 5  # Subsampled pixels.
_WINDOW_FRACTION = 0.11  # Of the shorter side. Taller than a line of text.
_MIN_EVIDENCE_DENSITY = 0.6
_MIN_IMAGE_FRACTION = 0.1  # Of the frame's area.
_MIN_MAIN_FRACTION = 0.25  # Of the largest component's area. Smaller components are insets.
_MAX_CORNER_FRACTION = 0.015  # Of the frame's area.
_MARGIN = 1  # Subsampled pixels added around the region.


def _get_step(shape: tuple[int, ...]) -> int:
    return max(1, round(min(shape) / _ANALYSIS_SIZE))


def subsample_luma(luma: Luma) -> Luma:
    """Return a copy of a full-size luma plane at the resolution of the analysis."""
    step = _get_step(luma.shape)
    return luma[::step, ::step].copy()


def _get_window(shape: tuple[int, ...]) -> int:
    return max(3, int(min(shape) * _WINDOW_FRACTION) | 1)


def _compute_range(luma: Luma, size: int | tuple[int, int]) -> Luma:
    return ndimage.maximum_filter(luma, size) - ndimage.minimum_filter(luma, size)


def _find_changes(first: Luma, second: Luma) -> Mask:
    return np.maximum(first, second) - np.minimum(first, second) >= _MIN_CHANGE


def _find_shaded(luma: Luma) -> Mask:
    """Return the non-black pixels that are in no constant horizontal or vertical run, unlike a panel's."""
    window, shaded = _get_window(luma.shape), luma >= _MIN_BRIGHT_LEVEL
    for size in ((1, window), (window, 1)):
        shaded &= ndimage.minimum_filter(_compute_range(luma, size), size) > _MAX_FLAT_RANGE
    return shaded


def _find_strokes(luma: Luma, min_contrast: int) -> Mask:
    """Return the edges of thin light or dark structures. The edge of a wide area is none."""
    closed = ndimage.grey_closing(luma, _MAX_STROKE_WIDTH)
    opened = ndimage.grey_opening(luma, _MAX_STROKE_WIDTH)
    return (closed - opened >= min_contrast) & (_compute_range(luma, 3) >= min_contrast)


def _find_text(luma: Luma) -> Mask:
    """Return high-contrast strokes with the compression ringing around them, which resembles shading."""
    return ndimage.maximum_filter(_find_strokes(luma, _MIN_TEXT_CONTRAST), 5)


def _compute_density(mask: Mask) -> NDArray[np.float32]:
    return ndimage.uniform_filter(mask.astype(np.float32), _get_window(mask.shape))


def _find_components(evidence: Mask) -> NDArray[np.int32]:
    """Label the areas where `evidence` is dense, with the nearby evidence that is connected to them."""
    seeds = evidence & (_compute_density(evidence) >= _MIN_EVIDENCE_DENSITY)
    labels, count = ndimage.label(evidence & ndimage.maximum_filter(seeds, _get_window(evidence.shape)))
    is_seeded = np.bincount(labels[seeds], minlength=count + 1) > 0
    return np.where(is_seeded[labels], labels, 0)


def _fill_convex_hull(mask: Mask) -> Mask:
    rows = np.flatnonzero(mask.any(1))
    lefts, rights = mask[rows].argmax(1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(1)
    points = np.column_stack([np.concatenate([lefts, rights]), np.tile(rows, 2)])
    # The offsets keep the point set two-dimensional, which Qhull requires.
    points = np.concatenate([points + offset for offset in ((0, 0), (0.01, 0), (0, 0.01))])
    image = Image.new("1", mask.shape[::-1])
    ImageDraw.Draw(image).polygon(points[ConvexHull(points).vertices].round().ravel().tolist(), 1)
    return np.asarray(image) | mask


def _find_bright_corners(border: Mask, samples: Luma) -> Mask:
    """Return the small parts of `border` that are mostly bright in some sample: dim corners of the image."""
    labels, count = ndimage.label(border)
    areas = np.bincount(labels.ravel())
    bright_areas = np.max(
        [np.bincount(labels[s >= _MIN_BRIGHT_LEVEL], minlength=count + 1) for s in samples], axis=0
    )
    return ((areas < _MAX_CORNER_FRACTION * border.size) & (bright_areas > 0.75 * areas))[labels]


def _segment_image(samples: Luma, background: Luma) -> Mask:
    """Return the image region: pixels that vary over time, or are shaded like tissue in a still scene."""
    levels = np.sort(samples // _MIN_CHANGE, axis=0)
    is_active = (levels[1:] != levels[:-1]).sum(0) + 1 >= _MIN_DISTINCT_LEVELS
    is_active &= _find_changes(samples[1:], samples[:-1]).sum(0) >= _MIN_CHANGE_FRACTION * (len(samples) - 1)
    # Sensor noise is in every frame of a still, uniform scene, though not in their median.
    is_shaded = _find_shaded(background) | np.all([_find_shaded(s) for s in samples[::_NOISE_STRIDE]], axis=0)
    # Strokes within an area that changes throughout are detail of the image, unlike a clock's digits.
    is_moving = ndimage.grey_opening(is_active, _MAX_STROKE_WIDTH + 2)
    labels = _find_components(is_moving | ((is_active | is_shaded) & ~_find_text(background)))
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    if areas.sum() < _MIN_IMAGE_FRACTION * labels.size:
        return np.ones(labels.shape, bool)
    is_main = areas >= _MIN_MAIN_FRACTION * areas.max()
    region = _fill_convex_hull(is_main[labels])
    for label in np.flatnonzero(~is_main & (areas > 0)):
        region |= _fill_convex_hull(labels == label)
    return region | _find_bright_corners(~region, samples)


def _has_text(luma: Luma, border: Mask) -> bool:
    """Return whether `border` has strokes. Faint ones next to the image are ringing from its edge."""
    contrast = _compute_range(luma, 3)
    edges = ndimage.minimum_filter(border, 3) & (contrast >= _MIN_STROKE_CONTRAST)
    edges &= (contrast >= _MIN_TEXT_CONTRAST) | ndimage.minimum_filter(border, 2 * _RINGING_WIDTH + 1)
    return bool(edges.any() and (edges & _find_strokes(luma, _MIN_STROKE_CONTRAST)).any())


class BorderMasker:
    """Computes border masks for frames with the layout of `samples`, which `subsample_luma` returned.

    Attributes:
        has_border: False if the image fills the frame or was not found. No frame is masked then.
    """

    def __init__(self, samples: Sequence[Luma]) -> None:
        stack = np.stack(samples)
        self._background = np.sort(stack, axis=0)[len(stack) // 2]
        self._region = _segment_image(stack, self._background)
        self._border = ~ndimage.maximum_filter(self._region, 2 * _MARGIN + 1)
        self._rim = self._border & ~ndimage.minimum_filter(self._border, 3)
        self.has_border = bool(self._border.any())

    def compute_mask(self, luma: Luma) -> Mask | None:
        """Return the border of a full-size luma plane, or None if the border has no strokes."""
        if not self.has_border:
            return None
        sample = subsample_luma(luma)
        border = self._find_border(sample)
        if not _has_text(sample, border):
            return None
        step = _get_step(luma.shape)
        return border.repeat(step, 0).repeat(step, 1)[: luma.shape[0], : luma.shape[1]]

    def _find_border(self, sample: Luma) -> Mask:
        """Return the learned border, less the part that this frame's image covers."""
        changed = _find_changes(sample, self._background) & (sample >= _MIN_BRIGHT_LEVEL)
        if not (changed & self._rim).any():
            return self._border
        labels = _find_components((changed & _find_shaded(sample) & ~_find_text(sample)) | ~self._border)
        largest = np.bincount(labels[self._region], minlength=2)[1:].argmax() + 1
        if not (overflow := (labels == largest) & self._border).any():
            return self._border
        region = _fill_convex_hull(overflow | ((labels == largest) & self._region))
        return self._border & ~ndimage.maximum_filter(region, 2 * _MARGIN + 1)
