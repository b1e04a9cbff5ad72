"""Settings of the decoders, which convert class scores to segments."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Discriminator, Field, Tag

from phaseline.core.settings.base import Settings
from phaseline.core.settings.pkf import PkfSettings


class PlainDecoderSettings(Settings):
    """`[decoder]`, for a decoder without options. Subclass it to declare a new decoder's options."""

    kind: str = "argmax"
    """`argmax`, or another key of `decoders.DECODERS`. `hsmm` and `pkf` have further settings."""


class UnvalidatedDecoderSettings(PlainDecoderSettings):
    """For any decoder that this module does not list. Its estimator validates the options."""

    model_config = ConfigDict(extra="allow")


class HsmmSettings(Settings):
    """`[decoder]`, for the hidden semi-Markov model."""

    kind: Literal["hsmm"] = "hsmm"
    """Selects this decoder."""
    weight: float | None = Field(None, gt=0, le=10)
    """The exponent of the scores, which weights them against the order and duration priors. At most 10. By
    default, selected by validation."""
    joint: bool = True
    """Decode all levels together, so that each step lies in one of its parent phases."""


def _get_settings_tag(value: Any) -> str | None:
    kind = value.get("kind") if isinstance(value, dict) else getattr(value, "kind", None)
    return kind if kind in (None, "argmax", "hsmm", "pkf") else "other"


DecoderSettings = Annotated[
    Annotated[PlainDecoderSettings, Tag("argmax")]
    | Annotated[UnvalidatedDecoderSettings, Tag("other")]
    | Annotated[HsmmSettings, Tag("hsmm")]
    | Annotated[PkfSettings, Tag("pkf")],
    Discriminator(_get_settings_tag),
]
