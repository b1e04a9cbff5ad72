"""Phaseline turns surgical video into a timeline of phases and steps."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from phaseline.core.privacy import disable_telemetry
from phaseline.core.progress import configure_logger
from phaseline.core.version import __version__

if TYPE_CHECKING:
    from phaseline.batch.predict import predict
    from phaseline.cluster import RayCluster
    from phaseline.core.errors import PhaselineError
    from phaseline.core.recipe import recipes
    from phaseline.core.timeline import Segment, Timeline
    from phaseline.dataset.checks import check
    from phaseline.dataset.conversion import convert
    from phaseline.dataset.labels import read_labels
    from phaseline.evaluation.compare import compare
    from phaseline.evaluation.evaluate import evaluate
    from phaseline.export.run import write_exports
    from phaseline.formats import LabelOptions
    from phaseline.inference.model import Model, load
    from phaseline.live import Stream, Update
    from phaseline.report.run import write_report
    from phaseline.training.feature_extraction import extract_features
    from phaseline.training.fit import train

disable_telemetry()
configure_logger()

# Names load on first use, so that `phaseline --help` and prediction never wait for PyTorch.
_HOMES = {
    "LabelOptions": "formats",
    "Model": "inference.model",
    "PhaselineError": "core.errors",
    "RayCluster": "cluster",
    "Segment": "core.timeline",
    "Stream": "live",
    "Timeline": "core.timeline",
    "Update": "live",
    "check": "dataset.checks",
    "compare": "evaluation.compare",
    "convert": "dataset.conversion",
    "evaluate": "evaluation.evaluate",
    "extract_features": "training.feature_extraction",
    "load": "inference.model",
    "predict": "batch.predict",
    "read_labels": "dataset.labels",
    "recipes": "core.recipe",
    "train": "training.fit",
    "write_exports": "export.run",
    "write_report": "report.run",
}

__all__ = [
    "LabelOptions",
    "Model",
    "PhaselineError",
    "RayCluster",
    "Segment",
    "Stream",
    "Timeline",
    "Update",
    "__version__",
    "check",
    "compare",
    "convert",
    "evaluate",
    "extract_features",
    "load",
    "predict",
    "read_labels",
    "recipes",
    "train",
    "write_exports",
    "write_report",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'phaseline' has no attribute {name!r}")
    return getattr(import_module(f"phaseline.{_HOMES[name]}"), name)
