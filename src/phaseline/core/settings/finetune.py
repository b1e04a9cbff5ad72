"""Settings for fine-tuning the encoder."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from phaseline.core.limits import MAX_RATE
from phaseline.core.settings.optimizer import OptimizerSettings

Probability = Annotated[float, Field(ge=0, le=1)]


class FinetuneSettings(OptimizerSettings):
    """`[finetune]`: how the encoder is trained on the user's video."""

    batch: int = Field(32, ge=1)
    """The batch size per process."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The dropout probability before the classifier."""

    sampler: Literal["frames", "segments", "classes"] = "frames"
    """`frames` takes `rate` samples per second. `segments` draws `per_segment` samples from each segment and
    background gap in every epoch. `classes` draws the same total, equally from each class."""
    rate: float = Field(1.0, gt=0, le=MAX_RATE)
    """Samples per second for the `frames` sampler."""
    per_segment: int = Field(5, ge=1)
    """Samples per segment for the `segments` and `classes` samplers."""
    speeds: tuple[PositiveFloat, ...] = Field((1.0,), min_length=1)
    """Factors on the encoder's frame interval. One is drawn for each training clip."""

    alpha: float = Field(1.0, gt=0)
    """The focal loss's weight. With 1, and `gamma` 0, the loss is cross-entropy."""
    gamma: float = Field(0.0, ge=0)
    """The focal loss's exponent."""
    class_weights: Literal["none", "median"] | dict[str, NonNegativeFloat] = "none"
    """`none`, `median` for median frequency balancing, or a table of weights by label, such as
    `{Bougie=3,background=0.5}`. Unlisted classes have weight 1."""

    augment: bool = True
    """Enables random cropping of clips, and `flip`, `saturation` and `rotation`."""
    flip: Probability = 0.0
    """The probability of a horizontal flip."""
    saturation: Probability = 0.0
    """The probability of a change in saturation."""
    rotation: Probability = 0.0
    """The probability of a rotation."""
    degrees: float = Field(20.0, ge=0, le=180)
    """The maximum rotation angle."""
