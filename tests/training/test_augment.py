import numpy as np
import pytest

from phaseline.core.settings.finetune import FinetuneSettings
from phaseline.training.augment import FRAME_AUGMENTATIONS, augment_clip, rotate_image

IMAGE = np.random.default_rng(0).integers(256, size=(16, 24, 3), dtype=np.uint8)
ALL_AUGMENTATIONS = FinetuneSettings(flip=1, rotation=1, saturation=1)


def test_deterministic_augmentations_match_known_values():
    assert np.array_equal(FRAME_AUGMENTATIONS["flip"](IMAGE), IMAGE[:, ::-1])
    # The luma of (150, 100, 100) is 115, and each channel's distance from it is scaled by 1.5.
    saturated = FRAME_AUGMENTATIONS["saturation"](np.array([[[150, 100, 100]]], np.uint8))
    assert saturated[0, 0] == pytest.approx([167.5, 92.5, 92.5], abs=0.5)
    assert np.array_equal(rotate_image(IMAGE[:, :16], angle=90), np.rot90(IMAGE[:, :16]))
    impulse = np.zeros((101, 101, 3), np.uint8)
    impulse[50, 90] = 255
    rotated = FRAME_AUGMENTATIONS["rotation"](impulse)[..., 0]
    assert np.unravel_index(rotated.argmax(), rotated.shape) == (
        43,
        89,
    )  # 40 sin 10° = 6.9; 40 cos 10° = 39.4.


def test_all_frames_of_a_clip_get_the_same_augmentation():
    clip = augment_clip([IMAGE] * 3, 14, ALL_AUGMENTATIONS, np.random.default_rng(0))
    assert clip.shape == (3, 14, 14, 3)
    assert (clip == clip[0]).all()
    assert not np.array_equal(
        clip, augment_clip([IMAGE] * 3, 14, ALL_AUGMENTATIONS, np.random.default_rng(1))
    )


def test_disabled_augmentation_takes_the_centre_crop():
    disabled = ALL_AUGMENTATIONS.model_copy(update={"augment": False})
    for settings, rng in [(disabled, np.random.default_rng(0)), (ALL_AUGMENTATIONS, None)]:
        assert np.array_equal(augment_clip([IMAGE], 14, settings, rng)[0], IMAGE[1:15, 5:19])


@pytest.mark.parametrize("augmentation", ["flip", "rotation", "saturation"])
def test_augmentation_is_applied_with_its_probability(augmentation):
    rng, square, settings = np.random.default_rng(0), IMAGE[:, :16], FinetuneSettings(**{augmentation: 0.1})
    changed = [not np.array_equal(augment_clip([square], 16, settings, rng)[0], square) for _ in range(1000)]
    assert np.mean(changed) == pytest.approx(0.1, abs=0.03)


def test_random_crops_cover_every_offset():
    rng = np.random.default_rng(0)
    columns = np.broadcast_to(np.arange(24, dtype=np.uint8)[:, None], (16, 24, 3))
    assert {augment_clip([columns], 14, FinetuneSettings(), rng)[0, 0, 0, 0] for _ in range(300)} == set(
        range(11)
    )
