"""No decoding: each time step takes its best-scoring class."""

from typing import Literal

from phaseline.core.scores import DecodedSequence, OutOfFoldScores, Scores
from phaseline.core.settings.base import Settings
from phaseline.decoders.base import DecodedLevels, Decoder
from phaseline.decoders.estimator import DecoderEstimator, FittedParameters


class ArgmaxParameters(Settings):
    kind: Literal["argmax"] = "argmax"


class ArgmaxDecoder(Decoder):
    supports_streaming = True

    def decode(self, scores: Scores) -> DecodedLevels:
        return {level: DecodedSequence(table.argmax(1), table.max(1)) for level, table in scores.items()}

    def describe(self) -> str:
        return "none (each sample's best score)"


class ArgmaxEstimator(DecoderEstimator):
    def fit(self, out_of_fold: OutOfFoldScores) -> FittedParameters:
        return FittedParameters(ArgmaxParameters(), [ArgmaxParameters()] * len(self.data.folds))
