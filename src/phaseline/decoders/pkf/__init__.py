"""Prior-knowledge filtering (Zhang et al., IJCARS 2021): windows, order, minimum time and incidence."""

from phaseline.decoders.pkf.decoder import PkfDecoder, PkfParameters
from phaseline.decoders.pkf.fitting import PkfEstimator

__all__ = ["PkfDecoder", "PkfEstimator", "PkfParameters"]
