"""What a model takes as input, and the features that it computes on."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phaseline.core.errors import PhaselineError
from phaseline.core.grid import Mask
from phaseline.core.settings.base import Settings
from phaseline.core.source import Source
from phaseline.features.motion import THUMBNAIL_SIZE, Rows, compute_motion

Times = NDArray[np.float64]


class InputSpec(Settings):
    kind: Literal["video", "table"]
    width: int  # Of the encoder's embeddings, or of the table.
    columns: tuple[str, ...] = ()
    motion: bool = False  # Whether the temporal model also takes optical flow.

    def require_kind(self, source: Source) -> None:
        if (source.kind == "table") != (self.kind == "table"):
            actual, expected = ("a table", "video") if self.kind == "video" else ("not a table", "tables")
            raise PhaselineError(f"{source.path}: is {actual}, but the model works on {expected}")

    @property
    def sample_width(self) -> int:
        """The columns that are used of a sample: its embedding, then its thumbnail if motion is needed."""
        return self.width + THUMBNAIL_SIZE * self.motion


class FeatureSequence(NamedTuple):
    """`embeddings` and `motion` have rows only for the valid time steps, so missing time takes no memory."""

    times: Times
    embeddings: Rows
    motion: Rows | None
    valid_mask: Mask

    def concatenate(self) -> Rows:
        """The temporal model's input."""
        return self.embeddings if self.motion is None else np.hstack([self.embeddings, self.motion])


class FeatureAssembler:
    """Turns one sample per valid time step into features. The result is independent of batching."""

    def __init__(self, spec: InputSpec) -> None:
        self._spec = spec
        self._previous_thumbnail: Rows | None = None

    def __call__(self, times: Times, samples: Rows, valid_mask: Mask) -> FeatureSequence:
        flow = None
        if self._spec.motion and len(samples):
            flow = compute_motion(samples[:, -THUMBNAIL_SIZE:], self._previous_thumbnail)
            self._previous_thumbnail = samples[-1:, -THUMBNAIL_SIZE:].copy()
        return FeatureSequence(times, np.ascontiguousarray(samples[:, : self._spec.width]), flow, valid_mask)
