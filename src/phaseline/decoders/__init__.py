"""Decoders turn scores into one class per time step. To add one, write its module and register it here."""

from typing import NamedTuple

from phaseline.core.settings.base import Settings
from phaseline.decoders.argmax import ArgmaxDecoder, ArgmaxEstimator, ArgmaxParameters
from phaseline.decoders.base import Decoder
from phaseline.decoders.estimator import DecoderEstimator
from phaseline.decoders.hsmm import HsmmDecoder, HsmmEstimator, HsmmParameters
from phaseline.decoders.pkf import PkfDecoder, PkfEstimator, PkfParameters


class DecoderType(NamedTuple):
    parameters: type[Settings]  # The stored form. Its field `kind` holds the registry key.
    decoder: type[Decoder]
    estimator: type[DecoderEstimator]


DECODERS = {
    "argmax": DecoderType(ArgmaxParameters, ArgmaxDecoder, ArgmaxEstimator),
    "hsmm": DecoderType(HsmmParameters, HsmmDecoder, HsmmEstimator),
    "pkf": DecoderType(PkfParameters, PkfDecoder, PkfEstimator),
}
