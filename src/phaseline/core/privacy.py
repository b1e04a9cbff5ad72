"""Disables the telemetry that some dependencies send by default."""

import os
import sys


def disable_telemetry() -> None:
    """Called on package import, so that it precedes those dependencies' imports, also in worker processes."""
    # OpenVINO and NNCF report only if they can import this module.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if hub_constants := sys.modules.get("huggingface_hub.constants"):
        hub_constants.HF_HUB_DISABLE_TELEMETRY = True  # type: ignore[attr-defined]
