"""Selects the frames that the network must classify, so that every other frame resembles a cleared one.

The distance thresholds are development choices; docs/figures.md names the data that they were chosen on.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import binary_erosion

from phaseline.postprocessing.out_of_body.scoring import BLACK_LEVEL

type Times = NDArray[np.float64]
type Gap = tuple[int, int]  # The indices of two consecutive classified frames.
type Pixels = NDArray[np.float32]  # Thumbnails as [..., pixel_count, 3].

THUMBNAIL_SIZE = 16
_MAX_GAP_SECONDS = 8.0
_OUTSIDE_GAP_SECONDS, _BOUNDARY_SECONDS = 2.0, 0.5
_SPARSE_FRAME_SECONDS = 0.3  # A frame that is displayed for this long is always classified.
_NOVELTY_INTERVAL_SECONDS = 0.16

_CUT_DISTANCE = 0.9
# A smaller change is a cut if it stands out from the changes of the surrounding frames.
_MIN_CUT_DISTANCE, _CUT_RATIO, _CUT_RADIUS = 0.3, 3, 3
_MAX_PALETTE_DISTANCE = 0.125
_MAX_LAYOUT_DISTANCE = 0.7  # 1 minus the correlation.
_EXCURSION_LAG_SECONDS, _MIN_EXCURSION_DISTANCE, _EXCURSION_WEIGHT = (0.6, 1.4), 0.5, 1.0
_MIN_LAYOUT_PIXELS = 32
_LAYOUT_NOISE = 0.01  # In log units. It keeps the noise of a flat frame from being normalized to a layout.
_OPPONENT_AXES = np.array([[1 / 3, 2, 0], [1 / 3, -2, 2], [1 / 3, 0, -2]], np.float32)  # Luminance first.


def classify_frames(
    times: Times, thumbnails: NDArray[np.uint8], classify_frame: Callable[[int], dict[int, bool]]
) -> None:
    """Call `classify_frame` on a subset of consecutive frames that includes the first and the last.

    Args:
        times: Each frame's time in seconds, ascending.
        thumbnails: The frames as RGB, [frame_count, THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3].
        classify_frame: Takes a frame's index and runs the network. Returns whether each frame classified so
            far is out-of-body, by index: a new frame can change the results of earlier ones.
    """
    pixels = thumbnails.reshape(len(times), -1, 3).astype(np.float32)
    is_required = _find_cuts(pixels) | (np.diff(times, append=np.inf) >= _SPARSE_FRAME_SECONDS)
    is_required[0] = True
    for required_index in np.flatnonzero(is_required).tolist():
        is_outside = classify_frame(required_index)
    novelty = _NoveltyIndex(times, pixels)
    candidates: list[int] = []  # A required frame is no reference: it can be part of a transition.
    while True:
        gaps = [(before, after) for before, after in pairwise(sorted(is_outside)) if after - before > 1]
        cleared_gaps = [gap for gap in gaps if not (is_outside[gap[0]] or is_outside[gap[1]])]
        references = [index for index in candidates if not is_outside[index]]
        if (index := novelty.select_frame(cleared_gaps, references)) is not None:
            candidates.append(index)
        elif (index := _select_midpoint(times, gaps, is_outside)) is None:
            return
        is_outside = classify_frame(index)


def _select_midpoint(times: Times, gaps: list[Gap], is_outside: dict[int, bool]) -> int | None:
    """Bisect the gaps next to out-of-body frames, which are blanked whole."""
    for before, after in gaps:
        max_seconds = _OUTSIDE_GAP_SECONDS if is_outside[before] == is_outside[after] else _BOUNDARY_SECONDS
        if (is_outside[before] or is_outside[after]) and times[after] - times[before] > max_seconds:
            return (before + after) // 2
    return None


class _NoveltyIndex:
    """Farthest-point sampling by palette distance and layout distance from the cleared reference frames.

    The most novel frame of a dissolve is the one that is fully dissolved. Sampling in time order would clear
    a faint blend first, and then clear the rest as similar to it.
    """

    def __init__(self, times: Times, pixels: Pixels) -> None:
        self._times = times
        self._indices = np.unique(times // _NOVELTY_INTERVAL_SECONDS, return_index=True)[1]
        self._colors = pixels[self._indices] @ _OPPONENT_AXES
        self._layouts = _compute_layouts(pixels[self._indices])
        self._distances: dict[int, NDArray[np.float64]] = {}
        # A frame whose layout differs from both earlier and later ones needs a closer reference.
        grid_times = times[self._indices]
        lags = np.multiply.outer([-1, 1], _EXCURSION_LAG_SECONDS)[..., None]
        neighbors = np.searchsorted(grid_times, grid_times + lags).clip(max=len(grid_times) - 1)
        excursions = _compute_layout_distance(self._layouts[neighbors], self._layouts).max(1).min(0)
        self._weights = 1 + _EXCURSION_WEIGHT * (excursions - _MIN_EXCURSION_DISTANCE).clip(0)

    def _get_distances(self, reference: int) -> NDArray[np.float64]:
        """Return the layout and the palette distances from `reference`, as multiples of their thresholds."""
        if reference not in self._distances:
            position = np.searchsorted(self._indices, reference)
            palette = np.array([_compute_palette_distance(self._colors[position], c) for c in self._colors])
            layout = _compute_layout_distance(self._layouts, self._layouts[position])
            self._distances[reference] = self._weights * np.stack(
                [layout / _MAX_LAYOUT_DISTANCE, palette / _MAX_PALETTE_DISTANCE]
            )
        return self._distances[reference]

    def select_frame(self, gaps: list[Gap], references: list[int]) -> int | None:
        """Return the next frame to classify within `gaps`, or None if `references` cover all of them."""
        masks = [(self._indices > before) & (self._indices < after) for before, after in gaps]
        if not (is_open := np.any(masks, axis=0)).any():
            return None
        indices = self._indices[is_open]
        if not references:  # Start from the most typical frame.
            return int(indices[(self._layouts[is_open] @ self._layouts.mean(0)).argmax()])
        distances = np.min([self._get_distances(reference) for reference in references], axis=0)
        # Layout comes first: the palette distance can peak at a blend, which has less contrast.
        for open_distances in distances[:, is_open]:
            if open_distances.max() > 1:
                return int(indices[open_distances.argmax()])
        for (before, after), mask in zip(gaps, masks, strict=True):
            if mask.any() and self._times[after] - self._times[before] > _MAX_GAP_SECONDS:
                # The margins keep a slow drift from selecting one neighbor after another.
                offsets = self._times[self._indices[mask]] - self._times[[before, after], None]
                margins = np.abs(offsets).min(0)
                is_inner = margins >= min(_MAX_GAP_SECONDS / 2, margins.max())
                return int(self._indices[mask][np.where(is_inner, distances.max(0)[mask], -1).argmax()])
        return None


def _compute_layouts(pixels: Pixels) -> NDArray[np.float32]:
    """Return a vector for each frame, such that the dot product of two is their spatial correlation.

    Borders and vignetting are removed, because they would correlate any two pictures from one endoscope.
    """
    is_lit = (np.median(pixels.max(2), axis=0) > BLACK_LEVEL).reshape(THUMBNAIL_SIZE, THUMBNAIL_SIZE)
    is_inner = binary_erosion(is_lit, border_value=1)
    rows, columns = np.nonzero(is_inner if is_inner.sum() >= _MIN_LAYOUT_PIXELS else np.ones_like(is_lit))
    squares = [(axis - axis.mean()) ** 2 for axis in (rows, columns)]
    basis = np.linalg.qr(np.stack([np.ones(len(rows)), *squares], axis=1))[0].astype(np.float32)
    colors = np.log(pixels[:, rows * THUMBNAIL_SIZE + columns] + BLACK_LEVEL) @ _OPPONENT_AXES
    colors -= basis @ (basis.T @ colors)
    colors /= np.sqrt(3 * ((colors**2).sum(1, keepdims=True) + len(rows) * _LAYOUT_NOISE**2))
    return colors.reshape(len(pixels), -1)


def _compute_layout_distance(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return 1 minus the correlation of two layouts: about 1 for unrelated pictures, 0 for two flat ones."""
    return np.asarray(((first - second) ** 2).sum(-1) / 2)


def _find_cuts(pixels: Pixels) -> NDArray[np.bool_]:
    """Return which frames differ abruptly from their predecessor."""
    changes = np.append(0, _compute_pixel_distance(pixels[:-1], pixels[1:]))
    windows = sliding_window_view(np.pad(changes, _CUT_RADIUS), 2 * _CUT_RADIUS + 1)
    surrounding = np.delete(windows, _CUT_RADIUS, axis=1).max(1)
    return changes > np.clip(_CUT_RATIO * surrounding, _MIN_CUT_DISTANCE, _CUT_DISTANCE)


def _compute_pixel_distance(first: Pixels, second: Pixels) -> NDArray[np.float32]:
    """Return the mean absolute difference relative to the contrast: above 1 for unrelated pictures.

    Pixels that are black in both are ignored, so that borders do not dilute the result.
    """
    is_lit = np.maximum(first, second) @ np.ones((3, 1), np.float32) > BLACK_LEVEL
    weights = (is_lit / np.maximum(is_lit.sum(-2, keepdims=True), 1)).astype(np.float32).mT
    contrast = sum(weights @ np.abs(image - weights @ image) for image in (first, second)) / 2
    return (weights @ np.abs(first - second)).sum((-2, -1)) / (np.sum(contrast, (-2, -1)) + 12)


def _compute_palette_distance(first: Pixels, second: Pixels) -> float:
    """Return the Chamfer distance between two frames' opponent colors, relative to their luminance.

    It ignores where the colors are, so camera and instrument motion change it little.
    """
    left, right = (colors[colors[:, 0] > BLACK_LEVEL / 2] for colors in (first, second))
    if not (len(left) and len(right)):
        return float(len(left) != len(right))
    # |l|^2 + |r|^2 - 2 l.r as one matrix product, with no temporary matrices.
    squared = np.column_stack([left, (left**2).sum(1), np.ones_like(left[:, 0])]) @ np.vstack(
        [-2 * right.T, np.ones_like(right[:, 0]), (right**2).sum(1)]
    )
    distance = max(np.sqrt(squared.min(axis).clip(0) / 3).mean() for axis in (0, 1))
    return float(2 * distance / (left[:, 0].mean() + right[:, 0].mean()))
