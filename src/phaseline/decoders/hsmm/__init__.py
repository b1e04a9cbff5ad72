"""The duration-aware decoder."""

from phaseline.decoders.hsmm.chain import fit_chains
from phaseline.decoders.hsmm.decoder import DecodingHypothesis, HsmmDecoder, HsmmParameters
from phaseline.decoders.hsmm.fitting import HsmmEstimator

__all__ = ["DecodingHypothesis", "HsmmDecoder", "HsmmEstimator", "HsmmParameters", "fit_chains"]
