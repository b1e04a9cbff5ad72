import numpy as np
import pytest
import torch

from phaseline.core.grid import encode_runs
from phaseline.features.motion import THUMBNAIL_SIDE, compute_motion
from phaseline.training.sequence_augmentation import LabelledSequence, SequenceAugmenter, transform_motion


@pytest.mark.parametrize(
    ("affine", "transform"),
    [
        ([[1, 0, 0], [0, 1, 0]], lambda frames: frames),
        ([[-1, 0, 0], [0, 1, 0]], lambda frames: frames[:, :, ::-1]),
        ([[0, -1, 0], [1, 0, 0]], lambda frames: np.rot90(frames, axes=(1, 2))),
    ],
)
def test_transformed_flow_equals_the_flow_of_transformed_frames(affine, transform):
    frames = np.random.default_rng(0).random((5, THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.float32)
    original, expected = (compute_motion(clip.reshape(5, -1)) for clip in (frames, transform(frames)))
    actual = transform_motion(torch.from_numpy(original), torch.tensor(affine, dtype=torch.float32))
    assert actual.numpy() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("motion", "causal"), [(False, False), (True, False), (False, True)])
def test_augmentation_keeps_label_order_and_swaps_only_within_a_fold(motion, causal):
    classes = torch.arange(60)[:, None] // 20
    cases = [
        LabelledSequence(torch.full((60, 147), 10.0 * index) + classes, classes, index // 2)
        for index in range(4)
    ]
    augmenter, rng, source_cases = (
        SequenceAugmenter(cases, 0.0, excerpts=False, causal=causal, motion=motion),
        np.random.default_rng(0),
        set(),
    )
    for _ in range(20):
        (rows, augmented_classes, fold), excerpt = augmenter.augment(2, rng)
        identifiers = rows[:, -1].round().long()  # Motion energy, which an affine transform does not scale.
        assert (fold, excerpt, encode_runs(augmented_classes[:, 0].numpy())[2].tolist()) == (
            1,
            False,
            [0, 1, 2],
        )
        assert torch.equal(identifiers % 10, augmented_classes[:, 0])
        source_cases |= set((identifiers // 10).tolist())
    assert source_cases == ({2, 3} if motion or causal else {2})
