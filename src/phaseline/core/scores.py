"""The outputs of temporal models and of decoders."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phaseline.core.grid import IGNORE_INDEX, Classes, Targets
from phaseline.core.procedure import Level

Scores = dict[str, NDArray[np.float32]]  # By level: [time steps, classes] probabilities.


class OutOfFoldScores(NamedTuple):
    """One entry per validation case, scored by weights that were fitted without the case's fold."""

    scores: Sequence[Scores]
    targets: Sequence[Targets]
    fold_indices: Sequence[int]


class DecodedSequence(NamedTuple):
    """One level's class for each time step, and the probability that it is correct."""

    classes: Classes
    confidence: NDArray[np.float32]
    # The raw score of that class, from a decoder whose confidence also depends on the label order.
    support: NDArray[np.float32] | None = None
    whole: bool = False  # Whether the sequence was decoded as a whole operation.

    def take(self, indices: Classes) -> DecodedSequence:
        support = None if self.support is None else self.support[indices]
        return DecodedSequence(self.classes[indices], self.confidence[indices], support, self.whole)

    def pad(self, before: int, after: int) -> DecodedSequence:
        """Add time steps of the class IGNORE, with confidence 1, at both ends."""
        widths = (before, after)
        return self._replace(
            classes=np.pad(self.classes, widths, constant_values=IGNORE_INDEX),
            confidence=np.pad(self.confidence, widths, constant_values=1),
            support=None if self.support is None else np.pad(self.support, widths, constant_values=1),
        )


def split_levels(table: NDArray[np.float32], levels: Sequence[Level]) -> Scores:
    """Split a table whose columns are all the levels' classes."""
    parts = np.split(table, np.cumsum([level.class_count for level in levels])[:-1], axis=1)
    return {level.name: part for level, part in zip(levels, parts, strict=True)}
