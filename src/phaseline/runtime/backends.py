"""Selects the back end. PyTorch is imported only if it is requested or a CUDA driver is installed."""

import os
from functools import cache

from phaseline.core.errors import PhaselineError
from phaseline.core.hardware import has_cuda_driver
from phaseline.runtime.interfaces import EncoderRunner, TemporalRunner
from phaseline.runtime.networks import StoredEncoder, StoredTemporal


@cache
def _has_gpu() -> bool:
    if not has_cuda_driver():
        return False
    from phaseline.runtime.pytorch import has_gpu

    return has_gpu()


def uses_torch() -> bool:
    backend = os.environ.get("PHASELINE_BACKEND", "")
    if backend not in ("", "openvino", "torch"):
        raise PhaselineError(f"PHASELINE_BACKEND must be 'openvino' or 'torch'; got {backend!r}")
    return backend == "torch" if backend else _has_gpu()


def create_encoder_runner(encoder: StoredEncoder, live: bool = False) -> EncoderRunner:
    """With `live`, the runner is optimized for latency instead of throughput."""
    if uses_torch():
        from phaseline.runtime.pytorch import TorchEncoderRunner

        return TorchEncoderRunner(encoder)
    from phaseline.runtime.cpu import CpuEncoderRunner

    return CpuEncoderRunner(encoder, live)


def create_temporal_runner(temporal: StoredTemporal) -> TemporalRunner:
    if uses_torch():
        from phaseline.runtime.pytorch import TorchTemporalRunner

        return TorchTemporalRunner(temporal)
    from phaseline.runtime.cpu import CpuTemporalRunner

    return CpuTemporalRunner(temporal)
