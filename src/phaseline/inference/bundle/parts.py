"""A trained model in memory, and its conversion to and from the stored schema."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from safetensors import numpy as safetensors

from phaseline.core.procedure import Procedure
from phaseline.core.version import __version__
from phaseline.inference.bundle.migrations import compute_config_digest
from phaseline.inference.bundle.schema import Digests, ModelConfig, PipelineConfig, StoredPipeline
from phaseline.postprocessing.ood import EmbeddingOodDetector, OodDetector
from phaseline.postprocessing.table_ood import TableOodDetector
from phaseline.runtime.networks import Graph, StoredEncoder, StoredTemporal
from phaseline.storage.files import Blob
from phaseline.storage.identity import SourceIdentity

_OOD_DETECTORS: dict[str, type] = {"embedding": EmbeddingOodDetector, "table": TableOodDetector}


@dataclass(frozen=True)
class PipelineParts:
    config: PipelineConfig
    temporal: StoredTemporal
    encoder: StoredEncoder | None = None
    ood_detector: OodDetector | None = None


@dataclass(frozen=True)
class Bundle:
    recipe: str
    procedure: Procedure
    causal: bool
    pipelines: tuple[PipelineParts, ...]
    card: str
    training_sources: tuple[SourceIdentity, ...] | None
    digests: Digests | None = None  # Set when the bundle is read from a directory.


def _serialize_pipeline(parts: PipelineParts, files: dict[str, Blob]) -> StoredPipeline:
    """Adds the pipeline's data files to `files`."""
    encoder, detector = parts.encoder, parts.ood_detector
    blobs, graphs = {"temporal.safetensors": parts.temporal.tensors}, {"temporal": parts.temporal.graph}
    if encoder:
        blobs["encoder.safetensors"] = encoder.tensors
        graphs |= {"encoder": encoder.graph} | ({"encoder-int8": encoder.int8} if encoder.int8 else {})
    if detector:
        blobs["ood.safetensors"] = Blob(safetensors.save({detector.thresholds.kind: detector.tensor}))
    for name, graph in graphs.items():
        blobs |= {f"{name}.xml": graph.structure, f"{name}.bin": graph.weights}
    names = {role: role.replace(".", f"-{blob.digest}.") for role, blob in blobs.items()}
    files |= {names[role]: blob for role, blob in blobs.items()}
    reference = encoder.int8_reference if encoder else None
    return StoredPipeline(
        config=parts.config,
        temporal=parts.temporal.spec,
        encoder=encoder.settings if encoder else None,
        preprocessing=encoder.spec if encoder else None,
        ood_thresholds=detector.thresholds if detector else None,
        int8_reference=tuple(np.frombuffer(reference.data, np.float32).tolist()) if reference else None,
        files=names,
    )


def serialize_bundle(bundle: Bundle) -> tuple[ModelConfig, dict[str, Blob]]:
    """Returns the content of config.json, and the data files by name."""
    files: dict[str, Blob] = {}
    config = ModelConfig(
        written_by=f"phaseline {__version__}",
        recipe=bundle.recipe,
        causal=bundle.causal,
        procedure=bundle.procedure,
        pipelines=tuple(_serialize_pipeline(parts, files) for parts in bundle.pipelines),
        training_sources=bundle.training_sources,
        digests=bundle.digests,
    )
    if config.digests:
        return config, files
    values = config.model_dump(mode="json", exclude={"written_by"})
    for pipeline in values["pipelines"]:  # Graphs follow from the tensors, but their bytes vary.
        pipeline["files"] = [name for name in pipeline["files"].values() if name.endswith(".safetensors")]
    digest = compute_config_digest(values)
    return config.model_copy(update={"digests": Digests(model=digest, journal=digest)}), files


def deserialize_pipeline(stored: StoredPipeline, blobs: Mapping[str, Blob]) -> PipelineParts:
    """`blobs` holds the data files by role."""

    def get_graph(name: str) -> Graph:
        return Graph(blobs[f"{name}.xml"], blobs[f"{name}.bin"])

    encoder = detector = None
    if stored.encoder and stored.preprocessing:
        tensors = blobs["encoder.safetensors"]
        encoder = StoredEncoder(stored.encoder, stored.preprocessing, tensors, get_graph("encoder"))
        if stored.int8_reference:
            reference = Blob(np.array(stored.int8_reference, np.float32).tobytes())
            encoder = replace(encoder, int8=get_graph("encoder-int8"), int8_reference=reference)
    if stored.ood_thresholds:
        (tensor,) = safetensors.load(bytes(blobs["ood.safetensors"].data)).values()
        detector = _OOD_DETECTORS[stored.ood_thresholds.kind](tensor, stored.ood_thresholds)
    temporal = StoredTemporal(stored.temporal, blobs["temporal.safetensors"], get_graph("temporal"))
    return PipelineParts(stored.config, temporal, encoder, detector)


def get_digests(bundle: Bundle) -> Digests:
    digests = bundle.digests or serialize_bundle(bundle)[0].digests
    assert digests is not None
    return digests


def get_model_digest(bundle: Bundle) -> str:
    """Identifies everything that determines a model's predictions."""
    return get_digests(bundle).model
