"""The least confident intervals of a decoded level, for review."""

import numpy as np

from phaseline.core.grid import Mask, encode_runs
from phaseline.core.scores import DecodedSequence
from phaseline.postprocessing.segments import compute_log_odds

_FRACTION = 0.2
_SMOOTHING = 0.05  # Of a mean segment, to each side, which merges isolated time steps into intervals.


def select_least_confident(decoded: DecodedSequence, usable_mask: Mask) -> Mask:
    """At most `_FRACTION` of the usable time steps, and fewer where confidences tie.

    A segment's one confidence cannot say this, since most of a long segment is usually certain.
    """
    selected_mask = np.zeros_like(usable_mask)
    if usable_mask.any():
        features = [
            values[usable_mask] for values in (decoded.confidence, decoded.support) if values is not None
        ]
        uncertainty = -compute_log_odds(np.array(features, np.float64)).sum(0)
        radius = int(_SMOOTHING * len(uncertainty) / len(encode_runs(decoded.classes[usable_mask])[0]))
        sums = np.pad(uncertainty, (radius + 1, radius), "edge").cumsum()
        smoothed = (sums[2 * radius + 1 :] - sums[: len(uncertainty)]).round(4)  # Rounding keeps ties tied.
        selected_mask[usable_mask] = smoothed > np.quantile(smoothed, 1 - _FRACTION, method="higher")
    return selected_mask
