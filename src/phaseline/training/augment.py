"""The papers' frame augmentations, on uint8 RGB images."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from torchvision.transforms.v2 import InterpolationMode, functional

from phaseline.core.settings.finetune import FinetuneSettings
from phaseline.features.clips import crop_square

type Image = NDArray[np.uint8]


def _apply_transform(transform: Callable[..., object], image: Image, **parameters: object) -> Image:
    """Use torchvision's Pillow kernels. Its tensor kernels round differently from the cached features."""
    return np.asarray(transform(functional.to_pil_image(image), **parameters))


flip_image = partial(_apply_transform, functional.horizontal_flip)
saturate_image = partial(_apply_transform, functional.adjust_saturation)
rotate_image = partial(_apply_transform, functional.rotate, interpolation=InterpolationMode.BILINEAR)

# The deterministic augmentations of `temporal.copies`. Each adds one training sequence per case.
FRAME_AUGMENTATIONS: dict[str, Callable[[Image], Image]] = {
    "flip": flip_image,
    "saturation": partial(saturate_image, saturation_factor=1.5),
    "rotation": partial(rotate_image, angle=10.0),
}


def augment_clip(
    images: Sequence[Image], size: int, settings: FinetuneSettings, rng: np.random.Generator | None
) -> Image:
    """Apply one random augmentation to all `images` of a clip. Return [T, size, size, 3].

    If `rng` is None or `settings.augment` is false, take the centre crop, as at inference.
    """
    crop_position = (0.5, 0.5)
    if rng is not None and settings.augment:
        crop_position = (rng.random(), rng.random())
        if rng.random() < settings.rotation:
            angle = rng.uniform(-settings.degrees, settings.degrees)
            images = [rotate_image(image, angle=angle) for image in images]
        if rng.random() < settings.saturation:
            factor = rng.uniform(0.5, 1.5)
            images = [saturate_image(image, saturation_factor=factor) for image in images]
        if rng.random() < settings.flip:
            images = [flip_image(image) for image in images]
    return np.stack([crop_square(image, size, crop_position) for image in images])
