"""Sampling strategies for the frames and clips of a fine-tuning epoch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_BLOCK_SIZE = 8  # Consecutive samples that are decoded together, after a single seek.


class Annotation(NamedTuple):
    """A labelled segment, or a gap that counts as background (label None), in one case."""

    case_index: int
    start: float
    end: float
    label: str | None


def sample_by_segment(
    annotations: Sequence[Annotation], count: int, rng: np.random.Generator
) -> list[Annotation]:
    """Annotation-segment balanced sampling: every segment `count` times, however long it is."""
    return [annotations[index // count] for index in rng.permutation(len(annotations) * count)]


def sample_by_class(
    annotations: Sequence[Annotation], count: int, rng: np.random.Generator
) -> list[Annotation]:
    """Class-balanced sampling: `count` draws per annotation in total, uniform over each class's time."""
    annotations_by_label: dict[str | None, list[Annotation]] = {}
    for annotation in annotations:
        annotations_by_label.setdefault(annotation.label, []).append(annotation)
    quota, remainder = divmod(len(annotations) * count, len(annotations_by_label))
    samples: list[Annotation] = []
    ranks = rng.permutation(len(annotations_by_label))
    for rank, members in zip(ranks, annotations_by_label.values(), strict=True):
        durations = np.array([member.end - member.start for member in members])
        indices = rng.choice(len(members), quota + (rank < remainder), p=durations / durations.sum())
        samples += [members[index] for index in indices]
    return [samples[index] for index in rng.permutation(len(samples))]


def sample_clip_time(annotation: Annotation, offsets: NDArray[np.float64], rng: np.random.Generator) -> float:
    """Draw a time in `annotation` for a clip whose frames lie at `offsets` from that time.

    The clip lies inside the segment if it fits. Otherwise it overlaps adjacent segments, as at inference.
    """
    earliest, latest = annotation.start - offsets[0], annotation.end - offsets[-1]
    if earliest >= latest:
        earliest, latest = annotation.start, annotation.end
    return rng.uniform(earliest, latest)


def shuffle_in_blocks(count: int, buffer_size: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Return a permutation of `count` time-ordered samples that needs few seeks.

    Blocks of consecutive samples are shuffled, and then the samples within each buffer of `buffer_size`.
    """
    block_indices = (np.arange(count) + rng.integers(_BLOCK_SIZE)) // _BLOCK_SIZE
    order = np.argsort(rng.permutation(block_indices[-1] + 1)[block_indices], kind="stable")
    buffers = np.split(order, range(buffer_size, count, buffer_size))
    return np.concatenate([rng.permutation(buffer) for buffer in buffers])
