"""Zero-shot classification of one frame.

The constants are development choices; docs/figures.md names the data that they were chosen on.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from phaseline.postprocessing.out_of_body.network import Embeddings, load_prompt_embeddings

BLACK_LEVEL = 20  # Of 255, in the brightest channel.
_LOGIT_SCALE = 117.3  # SigLIP's own inverse temperature.
_BIAS = 4.5
_COLOR_WEIGHT = 5.0


def compute_score(embedding: Embeddings, image: NDArray[np.uint8]) -> float:
    """Return the log-odds that the RGB `image`, which has this `embedding`, is out-of-body.

    Pixels that lack the color of tissue raise the score. No color lowers it.
    """
    prompts = load_prompt_embeddings()
    outside, inside = (logsumexp(_LOGIT_SCALE * prompts[name] @ embedding) for name in ("outside", "inside"))
    red, green, blue = image[image.max(2) > BLACK_LEVEL].T.astype(np.float32)
    tissue_fraction = np.count_nonzero(red > 1.1 * np.maximum(green, blue)) / max(1, len(red))
    return float(outside - inside + _BIAS + _COLOR_WEIGHT * (1 - tissue_fraction))
