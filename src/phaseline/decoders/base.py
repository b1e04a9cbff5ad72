"""The interface of a fitted decoder."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from phaseline.core.errors import PhaselineError
from phaseline.core.procedure import Level
from phaseline.core.scores import DecodedSequence, Scores

type DecodedLevels = dict[str, DecodedSequence]


class Constraints(NamedTuple):
    """What the caller knows about a recording."""

    whole: bool | None = None  # Whether it holds a whole operation. None: unknown.


class StreamingDecoder(Protocol):
    def __call__(self, scores: Scores, last: bool = False) -> DecodedLevels:
        """Consume further time steps. Returns those that are now decided; with `last`, all that remain."""


class Decoder(Protocol):
    """Subclass this, and implement `decode` and `describe`. The other methods have defaults."""

    supports_streaming: ClassVar[bool] = False
    supports_excerpts: ClassVar[bool] = False
    parameters: Any
    levels: Sequence[Level]
    rate: float

    def __init__(self, parameters: Any, levels: Sequence[Level], rate: float) -> None:
        self.parameters, self.levels, self.rate = parameters, levels, rate

    def decode(self, scores: Scores) -> DecodedLevels:
        """Decode a whole operation."""

    def describe(self) -> str:
        """One line for the training plan."""

    def decode_constrained(
        self, scores: Scores, excerpt_scores: Scores | None, constraints: Constraints
    ) -> tuple[DecodedLevels, bool | None]:
        """Also returns whether the recording is an excerpt, or None if that is unknown.

        `excerpt_scores` are computed without whole-operation assumptions, where the model supports that.
        """
        return self.decode(scores), None if constraints.whole is None else not constraints.whole

    def compute_probabilities(
        self, scores: Scores, excerpt_scores: Scores | None, constraints: Constraints
    ) -> Scores:
        """Return the class probabilities behind `decode_constrained`. The default is the scores."""
        return scores

    def create_stream(self, delay_steps: int = 0) -> StreamingDecoder:
        """The one-step form of `decode`. The default suits a decoder that has no state."""
        if delay_steps:
            raise PhaselineError(
                "a delay gains nothing with this model; train it with decoder=hsmm in the recipe"
            )
        return lambda scores, last=False: self.decode(scores)
