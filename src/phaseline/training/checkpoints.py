"""A training run's state, and the checkpoint files from which it resumes."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from phaseline.storage.files import write_atomic
from phaseline.training.curves import EpochMetrics

StateDict = dict[str, Tensor]

_CHECKPOINT_FILE = "checkpoint.safetensors"
_FINAL_WEIGHTS_FILE = "weights.safetensors"


def copy_state_dict(network: nn.Module) -> StateDict:
    return {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in network.state_dict().items()
    }


def _read_tensors(path: Path) -> tuple[StateDict, dict[str, str]] | None:
    """Return the tensors and metadata, or None if `path` is missing or corrupt."""
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
    except FileNotFoundError, SafetensorError:
        return None


def load_final_weights(directory: Path, network: nn.Module) -> bool:
    """Load a completed run's weights into `network`. Return whether they exist."""
    if stored := _read_tensors(directory / _FINAL_WEIGHTS_FILE):
        network.load_state_dict(stored[0])
    return stored is not None


@dataclass
class TrainingState:
    directory: Path
    network: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler | None
    history: list[EpochMetrics] = field(default_factory=list)
    best_weights: StateDict = field(default_factory=dict)

    def save(self) -> None:
        groups = {"network": copy_state_dict(self.network), "best": self.best_weights}
        groups |= {str(index): state for index, state in self.optimizer.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": tensor.contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
            if tensor is not None
        }
        metadata = {"history": self.history, "scaler": self.scaler.state_dict() if self.scaler else None}
        with suppress(OSError):  # A full cache only prevents resuming.
            write_atomic(self.directory / _CHECKPOINT_FILE, save(tensors, {"run": json.dumps(metadata)}))

    def resume(self) -> None:
        if not (stored := _read_tensors(self.directory / _CHECKPOINT_FILE)):
            return
        groups: dict[str, Any] = {}
        for key, tensor in stored[0].items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = tensor
        self.network.load_state_dict(groups.pop("network"))
        self.best_weights = groups.pop("best", {})
        # Fused optimizers iterate in memory order, so a parameter and its state need the same layout.
        parameters = self.optimizer.param_groups[0]["params"]
        state = {
            int(index): {
                name: tensor if name == "step" else torch.empty_like(parameters[int(index)]).copy_(tensor)
                for name, tensor in members.items()
            }
            for index, members in groups.items()
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        metadata = json.loads(stored[1]["run"])
        self.history = [EpochMetrics(*epoch) for epoch in metadata["history"]]
        if self.scaler and metadata["scaler"]:
            self.scaler.load_state_dict(metadata["scaler"])

    def finish(self) -> None:
        """Restore the best weights, and replace the checkpoint with them if the cache has space."""
        if self.best_weights:
            self.network.load_state_dict(self.best_weights)
        with suppress(OSError):
            write_atomic(self.directory / _FINAL_WEIGHTS_FILE, save(copy_state_dict(self.network)))
            (self.directory / _CHECKPOINT_FILE).unlink(missing_ok=True)
