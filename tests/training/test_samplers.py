from collections import Counter

import numpy as np
import pytest

from phaseline.training.samplers import (
    Annotation,
    sample_by_class,
    sample_by_segment,
    sample_clip_time,
    shuffle_in_blocks,
)

SEGMENTS = [
    Annotation(0, 0, 900, None),
    Annotation(0, 900, 903, "bougie"),
    Annotation(0, 903, 1003, None),
    Annotation(1, 0, 500, "transection"),
]
OFFSETS = (np.arange(64) - 32) * 0.2


def test_every_segment_is_drawn_equally_often_whatever_its_length():
    assert Counter(sample_by_segment(SEGMENTS, 5, np.random.default_rng(0))) == dict.fromkeys(SEGMENTS, 5)


def test_class_balanced_sampling_is_uniform_over_classes_and_time():
    label_counts = Counter(sample.label for sample in sample_by_class(SEGMENTS, 5, np.random.default_rng(0)))
    assert sorted(label_counts.values()) == [6, 7, 7]
    segment_counts = Counter(sample_by_class(SEGMENTS, 3000, np.random.default_rng(0)))
    assert segment_counts[SEGMENTS[0]] / 4000 == pytest.approx(0.9, abs=0.02)


def test_a_clip_lies_anywhere_inside_a_long_segment():
    rng = np.random.default_rng(0)
    frames = np.array(
        [sample_clip_time(Annotation(0, 10, 30, "a"), OFFSETS, rng) + OFFSETS for _ in range(300)]
    )
    assert 10 <= frames.min() < 10.2
    assert 29.8 < frames.max() < 30


def test_clip_time_lies_inside_a_segment_shorter_than_the_clip():
    rng = np.random.default_rng(0)
    times = [sample_clip_time(SEGMENTS[1], OFFSETS, rng) for _ in range(300)]
    assert 900 <= min(times) < 900.2
    assert 902.8 < max(times) < 903


@pytest.mark.parametrize("count", [1, 7, 1000])
def test_block_shuffle_is_a_permutation(count):
    assert sorted(shuffle_in_blocks(count, 64, np.random.default_rng(0))) == list(range(count))


def test_a_shuffle_buffer_needs_few_seeks_and_is_well_mixed():
    buffer = shuffle_in_blocks(10_000, 400, np.random.default_rng(0))[:400]
    assert (np.diff(np.sort(buffer)) > 1).sum() <= 400 / 8 + 1
    assert (np.abs(np.diff(buffer)) < 8).mean() < 0.05
    assert np.ptp(buffer) > 8000
