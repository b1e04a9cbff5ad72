"""Coarse optical flow. For short actions it is more informative than embeddings, at almost no cost."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[Any]  # Of float32.

THUMBNAIL_SIDE = 32
THUMBNAIL_SIZE = THUMBNAIL_SIDE * THUMBNAIL_SIDE  # Values in a thumbnail.
FLOW_GRID_SIDE = 7  # Per side. A motion row holds three such maps: x velocity, y velocity and energy.
_CHUNK_STEPS = 2048


def compute_thumbnail(image: NDArray[np.uint8]) -> Rows:
    """Downsample an RGB image to 32 x 32 grayscale values in [0, 1], flattened."""
    height, width = image.shape[:2]
    rows, columns = (np.arange(THUMBNAIL_SIDE + 1) * side // THUMBNAIL_SIDE for side in (height, 3 * width))
    bands = np.add.reduceat(image.reshape(height, -1), rows[:-1], 0, dtype=np.uint16)
    sums = np.add.reduceat(bands, columns[:-1], 1, dtype=np.float32)
    return (sums / (255 * np.outer(np.diff(rows).clip(1), np.diff(columns)))).astype(np.float32).ravel()


def _pool_windows(values: Rows) -> Rows:
    """Means over windows of 8 x 8 that overlap by half."""
    blocks = values.reshape(-1, 8, 4, 8, 4).mean((2, 4))
    blocks = blocks[:, 1:] + blocks[:, :-1]
    return (blocks[:, :, 1:] + blocks[:, :, :-1]).reshape(len(values), -1) / 4


def _compute_flow(thumbnails: Rows) -> Rows:
    """Lucas-Kanade flow from each thumbnail to the next."""
    gray = np.pad(thumbnails.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE), ((0, 0), (1, 1), (1, 1)), "edge")
    gray = gray[:, 2:] + gray[:, 1:-1] + gray[:, :-2]
    gray = (gray[:, :, 2:] + gray[:, :, 1:-1] + gray[:, :, :-2]) / 9
    dt = np.diff(gray, axis=0)
    dy, dx = np.gradient(gray[1:] - dt / 2, axis=(1, 2))
    regularizer = 3e-4  # Gives textureless windows zero flow.
    xx, yy = _pool_windows(dx**2) + regularizer, _pool_windows(dy**2) + regularizer
    xy, xt, yt = _pool_windows(dx * dy), _pool_windows(dx * dt), _pool_windows(dy * dt)
    velocities = np.hstack([xy * yt - yy * xt, xy * xt - xx * yt]) / np.tile(xx * yy - xy**2, 2)
    return np.hstack([np.arcsinh(4 * velocities), np.log(_pool_windows(dt**2) + 1e-5)])


def compute_motion(thumbnails: Rows, previous: Rows | None = None) -> Rows:
    """Return each thumbnail's flow from the previous one. `previous` precedes the first."""
    series = np.vstack([thumbnails[:1] if previous is None else previous, thumbnails])
    starts = range(0, len(thumbnails), _CHUNK_STEPS)
    return np.vstack([_compute_flow(series[start : start + _CHUNK_STEPS + 1]) for start in starts])
