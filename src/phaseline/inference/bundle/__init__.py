"""The model directory."""

from phaseline.inference.bundle.directory import NAMED_FILES, read_bundle, require_model_output, write_bundle
from phaseline.inference.bundle.parts import Bundle, PipelineParts, get_digests, get_model_digest
from phaseline.inference.bundle.schema import PipelineConfig

__all__ = [
    "NAMED_FILES",
    "Bundle",
    "PipelineConfig",
    "PipelineParts",
    "get_digests",
    "get_model_digest",
    "read_bundle",
    "require_model_output",
    "write_bundle",
]
