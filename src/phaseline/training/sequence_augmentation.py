"""Sequence augmentation: time stretching, noise, cropping, and affine transforms of optical flow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from phaseline.core.grid import IGNORE_INDEX, encode_runs
from phaseline.features.motion import FLOW_GRID_SIDE

_TIME_STRETCH_STD = 0.25  # The standard deviation of the logarithm of a segment's change in length.
_SWAP_PROBABILITY = 0.5  # The probability of replacing a segment with another of the same labels.
_CROP_PROBABILITY = 0.25  # The probability of cropping a case to an excerpt, if excerpts are enabled.
_CASE_NOISE_RATIO = 0.3  # The per-case constant noise, relative to the per-step noise.
_SKEW_STD, _SHIFT_STD = 0.08, 0.1  # Of the affine transform, in coordinates from -1 to 1.


class LabelledSequence(NamedTuple):
    rows: Tensor  # [steps, width]
    classes: Tensor  # [steps, levels]
    fold: int  # The fold that holds it out, or -1.


def transform_motion(motion: Tensor, affine: Tensor) -> Tensor:
    """Transform rows of optical flow. The matrix `affine` maps new coordinates to old ones."""
    shape = [1, 1, FLOW_GRID_SIDE, FLOW_GRID_SIDE]
    coordinates = functional.affine_grid(affine[None], shape, align_corners=False)
    maps = motion.reshape(1, -1, FLOW_GRID_SIDE, FLOW_GRID_SIDE)
    maps = functional.grid_sample(maps, coordinates, "bicubic", "border", align_corners=False)
    maps = maps.reshape(len(motion), 3, -1)
    return torch.cat([affine[:, :2].inverse() @ maps[:, :2], maps[:, 2:]], 1).flatten(1)


class SequenceAugmenter:
    """Augments training cases, one at a time.

    Features have a per-case bias, so a non-causal network would detect the boundaries of recombined cases
    from the discontinuity. Segments are therefore recombined only for causal networks and motion features. A
    causal network tends to overfit to elapsed time, so its time stretching is doubled.
    """

    def __init__(
        self,
        cases: Sequence[LabelledSequence],
        noise_std: float,
        *,
        excerpts: bool,
        causal: bool,
        motion: bool,
    ) -> None:
        self._excerpts, self._noise_std, self._motion = excerpts, noise_std, motion
        self._recombine = causal or motion
        self._stretch_std = _TIME_STRETCH_STD * (2 if causal and not motion else 1)
        self._segments: list[list[LabelledSequence]] = []
        # Segments are swapped only within a fold, so no replica trains on its validation data.
        self._segments_by_key: dict[tuple[int, ...], list[LabelledSequence]] = {}
        for case in cases:
            segment_indices = case.classes.diff(dim=0, prepend=case.classes[:1]).any(1).cumsum(0).numpy()
            starts, stops, _ = encode_runs(segment_indices)
            segments = [
                LabelledSequence(case.rows[start:stop], case.classes[start:stop], case.fold)
                for start, stop in zip(starts, stops, strict=True)
            ]
            self._segments.append(segments)
            for segment in segments:
                self._segments_by_key.setdefault(self._get_key(segment), []).append(segment)

    @staticmethod
    def _get_key(segment: LabelledSequence) -> tuple[int, ...]:
        return (segment.fold, *segment.classes[0].tolist())

    def augment(self, index: int, rng: np.random.Generator) -> tuple[LabelledSequence, bool]:
        """Return an augmented copy of case `index`, and whether it is an excerpt."""
        log_scale, segments, step_indices, offset = rng.normal(0, self._stretch_std / 2), [], [], 0
        for segment in self._segments[index]:
            key = self._get_key(segment)
            if self._recombine and IGNORE_INDEX not in key[1:] and rng.random() < _SWAP_PROBABILITY:
                segment = self._segments_by_key[key][rng.integers(len(self._segments_by_key[key]))]
            old_length = len(segment.rows)
            new_length = max(1, round(old_length * np.exp(rng.normal(log_scale, self._stretch_std))))
            step_indices.append(
                offset + ((np.arange(new_length) + rng.random()) * old_length / new_length).astype(np.int64)
            )
            segments.append(segment)
            offset += old_length
        order = np.concatenate(step_indices)
        if excerpt := self._excerpts and rng.random() < _CROP_PROBABILITY:
            length = max(1, int(len(order) * rng.uniform(0.15, 0.7)))
            max_start = len(order) - length
            start = int(np.clip(rng.uniform(-0.4, 1.4) * max_start, 0, max_start))
            order = order[start : start + length]
        rows = torch.cat([segment.rows for segment in segments])[order].float()
        if self._motion:
            affine = np.eye(2, 3) + rng.normal(0, (_SKEW_STD, _SKEW_STD, _SHIFT_STD), (2, 3))
            rows = transform_motion(rows, torch.from_numpy(affine).float())
        noise = rng.standard_normal((len(rows) + 1, rows.shape[1]), np.float32)
        rows += self._noise_std * torch.from_numpy(noise[1:] + _CASE_NOISE_RATIO * noise[:1])
        classes = torch.cat([segment.classes for segment in segments])[order]
        return LabelledSequence(rows, classes, segments[0].fold), excerpt
