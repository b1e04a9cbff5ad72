"""Settings of prior-knowledge filtering. The defaults are those of Zhang et al. (IJCARS 2021)."""

from typing import Literal

from pydantic import Field

from phaseline.core.settings.base import Settings

Relabel = Literal["background", "confidence", "neighbours"]


class PkfSettings(Settings):
    """`[decoder]`, for prior-knowledge filtering. T is a label's shortest training segment, in seconds."""

    kind: Literal["pkf"] = "pkf"
    """Selects this decoder."""
    fit: bool = True
    """Fit the constants on validation cases, starting from these values, and drop rules that do not help.
    With false, they apply as given. A disabled rule always stays disabled."""

    window: bool = True
    """Smooth the predictions with a sliding window."""
    joining: bool = True
    """Join segments of one label across short gaps."""
    order: bool = True
    """Of two segments in a forbidden order, relabel the one with less summed probability."""
    minimum_time: bool = True
    """Relabel segments shorter than T."""
    incidence: bool = True
    """Relabel a label's weakest segments until it has no more than in any training case."""
    relabel: Relabel | Literal["auto"] = "auto"
    """What replaces unclaimed time and rejected segments: `background`; `confidence`, the most probable class
    that breaks no rule; or `neighbours`, the adjacent segments. `auto` tries all three, or is `background` if
    `fit` is false."""

    window_min: float = Field(default=10.0, ge=0)
    """The minimum window length in seconds."""
    window_max: float = Field(default=60.0, ge=0)
    """The maximum window length in seconds."""
    eta: float = Field(default=0.2, ge=0)
    """The window length as a fraction of T, before those limits."""
    mu: float = Field(default=0.5, ge=0, lt=1)
    """A label claims a time step if it is predicted in more than this fraction of the window."""
    nu: float = Field(default=0.4, ge=0)
    """The longest gap to join, as a fraction of T."""
    join_max: float = Field(default=180.0, ge=0)
    """The upper limit on that gap, in seconds."""
    time_exceptions: float = Field(default=0.0, ge=0, le=0.5)
    """The fraction of a label's training segments that may be shorter than T, at most 0.5."""
    order_exceptions: float = Field(default=0.0, ge=0, lt=0.5)
    """The fraction of training cases that may break a learnt order rule, below 0.5."""
