"""Settings of the encoder, which computes features from frames."""

from typing import Literal

from pydantic import Field

from phaseline.core.settings.base import Settings
from phaseline.core.settings.clip import ClipSpec

# From lowest to highest. A CPU runs "float16" as float32, and a GPU runs the first three as float16.
Precision = Literal["int8", "bfloat16", "float16", "float32"]


class EncoderSettings(Settings):
    """`[encoder]`: the network that computes features from frames."""

    name: str = "vit_small_patch14_dinov2.lvd142m"
    """A timm model, or a clip network: `i3d`, `c3d` or `inception-bilstm`."""
    weights: str | None = None
    """A file, `hf-hub:OWNER/REPOSITORY[/FILE]`, or `none` for random weights. By default, timm's pretrained
    weights."""
    size: int = Field(224, ge=16, le=1024)
    """The input's width and height in pixels, from 16 to 1024."""
    precision: Precision | Literal["auto"] = "auto"
    """The lowest precision to try on a CPU. It is used only if it agrees with float32 on the training frames.
    `auto` is `int8` at one or more time steps per second, and otherwise `bfloat16`."""
    exact: bool = False
    """Decode the exact frame at each sample time, instead of a nearby keyframe."""

    frames: int | None = Field(None, ge=2, le=256)
    """Clip networks only: frames per clip. By default 64 for I3D, 16 for C3D and 20 for the BiLSTM."""
    interval: float = Field(0.2, ge=0.01, le=60)
    """Clip networks only: seconds between a clip's frames."""
    share: bool = True
    """Clip networks only: share computation between overlapping clips, and interpolate their features,
    instead of encoding one clip per time step. Causal models never do."""
    breadth: float = Field(1.0, gt=0, le=1)
    """The width multiplier for I3D's or C3D's channels, at most 1, for training from scratch."""
    backbone: str = "inception_v3.tv_in1k"
    """The timm model that encodes frames for the BiLSTM."""


class EncoderSpec(Settings):
    """The encoder's input preprocessing, as stored in a model directory."""

    name: str
    size: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    clip: ClipSpec | None = None
