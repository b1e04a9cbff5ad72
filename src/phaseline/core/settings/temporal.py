"""Settings of the temporal model, which computes class scores from a feature sequence."""

from typing import Annotated, Literal

from pydantic import Field

from phaseline.core.settings.base import Settings
from phaseline.core.settings.optimizer import OptimizerSettings


class TemporalSettings(OptimizerSettings):
    """`[temporal]`: the temporal model. The defaults are those of MTMS-TCN with one stage."""

    kind: str = "tcn"
    """`tcn`, `lstm`, `linear`, `scores` (a table's columns are the class scores), `head` (the fine-tuned
    encoder's classifier) or another registered network. `auto` tries `linear`, `tcn` and, for a table of
    scores, `scores`, and ensembles those that improve validation."""
    folds: int = Field(1, ge=1, le=20)
    """Cross-validation folds, at most 20. With 1, the validation set is `split=val`, or else 20% of the
    cases."""
    ensemble: int = Field(1, ge=1, le=16)
    """With several folds, the number of networks then trained on all cases. Up to three times as many are
    trained if `epochs` ends before `steps`."""

    stages: int = Field(1, ge=1, le=8)
    """The number of TCN stages, at most 8."""
    layers: Annotated[int, Field(ge=1, le=16)] | Literal["auto"] = 10
    """Layers per stage, at most 16, or `auto`."""
    channels: int = Field(64, ge=1, le=1024)
    """Hidden channels, at most 1024."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """The dropout probability."""
    totals: bool = False
    """Give the TCN cumulative sums of its feature maps, over the past and, unless causal, the future."""

    components: int | None = Field(None, ge=1)
    """Standardise the features and keep this many principal components. By default, all features are used
    unscaled."""
    centre: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = 0.0
    """The fraction of the case's mean feature vector to subtract, at most 1, or `auto`. A causal model uses
    the running mean."""
    position: bool = False
    """Give the network each time step's relative position in the case."""
    motion: bool = False
    """At one or more time steps per second, also try a network on optical flow."""

    class_weights: Literal["none", "median"] = "none"
    """`none`, or `median` for median frequency balancing, as in the released MTMS-TCN code."""
    smoothing: float = Field(0.0, ge=0)
    """The weight of the smoothing loss. The released MTMS-TCN code uses 0.15."""
    copies: tuple[Literal["flip", "saturation", "rotation"], ...] = ()
    """Augmented copies of each video to train on: `flip`, `saturation` or `rotation`."""
    vary: bool = False
    """Augment feature sequences by time warping, noise and cropping. For a causal or motion network, also
    recombine cases, and transform the motion field."""
    steps: int | None = Field(None, ge=1)
    """The maximum number of optimizer steps, of one case each. It caps `epochs` on large data sets."""


class MemberSpec(Settings):
    """The architecture of one trained ensemble member."""

    kind: str
    columns: tuple[int, int]  # The start and stop of the feature columns that it reads.
    components: int | None = None
    centre: float = 0.0
    position: bool = False
    copies: int = 1
    stages: int = 1
    layers: int = 0
    channels: int = 0
    dropout: float = 0.0
    totals: bool = False
    logits: bool = False  # For "scores": the table holds logits or logarithms, not probabilities.


class TemporalSpec(Settings):
    """The ensemble's architecture, as stored in a model directory."""

    inputs: int
    classes: tuple[int, ...]  # The class count of each level.
    causal: bool
    usual_cells: int  # The median case length in time steps, by which a causal network scales elapsed time.
    members: tuple[MemberSpec, ...]
    shares: tuple[float, ...]  # The ensemble weight of each member.
