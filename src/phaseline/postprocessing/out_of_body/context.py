"""Classifies the samples of consecutive frames in the context of one another.

Frames of one operation have similar embeddings, even those that the zero-shot score misjudges. Other pictures
do not, whatever their color. The constants are development choices; docs/figures.md names their data.
"""

from collections.abc import Callable

import numpy as np

from phaseline.postprocessing.out_of_body.network import Embeddings

_MAX_REFERENCE_SCORE = -3.0
_MIN_REFERENCE_DISTANCE_SECONDS = 1.0  # A short misjudged view must not be its own reference.
_NEUTRAL_SIMILARITY, _SIMILARITY_WEIGHT = 0.8, 50.0
_MIN_ADJUSTMENT, _MAX_ADJUSTMENT = -3.0, 6.0
# A detection is checked on the mirrored frame only within both limits.
_MAX_DOUBTFUL_SCORE, _MAX_DOUBTFUL_ADJUSTMENT = 7.0, 4.0
_MIRRORED_SCORE_MARGIN = 1.0

type Prediction = tuple[float, Embeddings]  # The zero-shot score and the embedding of one image.


class ContextClassifier:
    """Adjusts zero-shot scores by the similarity to the references: the samples that are confidently inside.

    A low similarity raises a score. A high one clears a positive score only if the mirrored frame, whose
    errors are largely independent, is cleared too.

    Args:
        predict_mirrored: Takes a frame's index, and runs the network on its mirror image.
    """

    def __init__(self, predict_mirrored: Callable[[int], Prediction]) -> None:
        self._predict_mirrored = predict_mirrored
        self._samples: dict[int, tuple[float, Prediction]] = {}
        self._mirrored: dict[int, Prediction] = {}

    def add_sample(self, index: int, time: float, prediction: Prediction) -> None:
        self._samples[index] = time, prediction

    def compute_score(self, index: int) -> float:
        """Return the log-odds that the sample `index` is out-of-body, given the samples added so far."""
        time, (score, embedding) = self._samples[index]
        references = [
            other_embedding
            for other_time, (other_score, other_embedding) in self._samples.values()
            if other_score < _MAX_REFERENCE_SCORE
            and abs(other_time - time) >= _MIN_REFERENCE_DISTANCE_SECONDS
        ]
        if not references:
            return score
        adjustment = _compute_adjustment(embedding, references)
        adjusted_score = score + max(0, adjustment)
        if adjusted_score < 0 or not (score < _MAX_DOUBTFUL_SCORE and adjustment < _MAX_DOUBTFUL_ADJUSTMENT):
            return adjusted_score
        if index not in self._mirrored:
            self._mirrored[index] = self._predict_mirrored(index)
        mirrored_score, mirrored_embedding = self._mirrored[index]
        return mirrored_score + _compute_adjustment(mirrored_embedding, references) + _MIRRORED_SCORE_MARGIN


def _compute_adjustment(embedding: Embeddings, references: list[Embeddings]) -> float:
    similarity = float(np.max(np.array(references) @ embedding))
    return min(max(_SIMILARITY_WEIGHT * (_NEUTRAL_SIMILARITY - similarity), _MIN_ADJUSTMENT), _MAX_ADJUSTMENT)
