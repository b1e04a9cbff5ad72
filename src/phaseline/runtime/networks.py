"""Trained networks as plain data, which either back end can run."""

from dataclasses import dataclass

from phaseline.core.settings.encoder import EncoderSettings, EncoderSpec
from phaseline.core.settings.temporal import TemporalSpec
from phaseline.storage.files import Blob, compute_digest


@dataclass(frozen=True)
class Graph:
    """An OpenVINO graph, exported from the PyTorch network."""

    structure: Blob
    weights: Blob

    @property
    def digest(self) -> str:
        return compute_digest(self.structure.digest, self.weights.digest)


@dataclass(frozen=True)
class StoredEncoder:
    """`settings.precision` is the lowest precision whose output agreed with float32 in training."""

    settings: EncoderSettings
    spec: EncoderSpec
    tensors: Blob
    graph: Graph
    int8: Graph | None = None
    # The int8 graph's output for the test card, on the CPU that validated it.
    int8_reference: Blob | None = None


@dataclass(frozen=True)
class StoredTemporal:
    spec: TemporalSpec
    tensors: Blob
    graph: Graph
