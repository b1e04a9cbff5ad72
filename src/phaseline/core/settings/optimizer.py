"""Optimizer and learning rate settings, shared by `[temporal]` and `[finetune]`."""

from typing import Literal

from pydantic import Field

from phaseline.core.settings.base import Settings


class OptimizerSettings(Settings):
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    """`adam`, `adamw` or `sgd`."""
    lr: float = Field(3e-4, gt=0)
    """The learning rate."""
    weight_decay: float = Field(0.0, ge=0)
    """The optimizer's weight decay."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """The momentum of `sgd`."""
    epochs: int = Field(200, ge=1)
    """The number of epochs."""
    decay: Literal["none", "cosine", "plateau"] = "none"
    """The learning rate schedule: `none`, `cosine` (warm-up, then decay to zero) or `plateau`."""
    plateau_factor: float = Field(0.25, gt=0, lt=1)
    """With `plateau`, the factor by which the learning rate is reduced."""
    plateau_epochs: int = Field(5, ge=1)
    """With `plateau`, the epochs without a better validation score before each reduction."""
    keep: Literal["best", "last"] = "best"
    """Keep the weights of the epoch with the `best` validation accuracy, or of the `last`."""
