"""Reads third-party weight files without executing code from them."""

from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.progress import log_message
from phaseline.encoders.legacy_checkpoint import read_legacy_checkpoint

Tensors = dict[str, Tensor]

# The hub client overflows on the huge HF_HUB_ETAG_TIMEOUT that is set to mean "no timeout" behind a mirror.
_MAX_TIMEOUT_SECONDS = 24 * 3600
_STATE_DICT_KEYS = ("teacher", "state_dict", "model_state_dict", "model")  # In order of preference.


def _download_hub_file(repository: str, filename: str) -> str:
    """The local path of a hub file. The hub is contacted only if the file is not cached."""
    import huggingface_hub as hub
    from huggingface_hub import constants

    with suppress(FileNotFoundError):
        return hub.hf_hub_download(repository, filename, local_files_only=True)
    verbosity, timeout = hub.logging.get_verbosity(), constants.HF_HUB_ETAG_TIMEOUT
    hub.logging.set_verbosity_error()
    constants.HF_HUB_ETAG_TIMEOUT = min(timeout, _MAX_TIMEOUT_SECONDS)
    try:
        # This fails at once with no network, where the download itself would retry.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, filename), timeout=constants.HF_HUB_ETAG_TIMEOUT)
        log_message(f"Downloading the weights {repository}, once")
        return hub.hf_hub_download(repository, filename)
    finally:
        hub.logging.set_verbosity(verbosity)
        constants.HF_HUB_ETAG_TIMEOUT = timeout


def _resolve_weights_path(name: str, offline_hint: str) -> Path:
    """Only a name marked `hf-hub:` is looked up, so that a mistyped path never leaves the machine."""
    if not name.startswith("hf-hub:"):
        if not (path := Path(name).expanduser()).is_file():
            raise PhaselineError(f"{name}: no such file (hub names start with 'hf-hub:')")
        return path
    parts = name.removeprefix("hf-hub:").split("/", 2)
    try:
        return Path(_download_hub_file("/".join(parts[:2]), parts[2] if parts[2:] else "model.safetensors"))
    except Exception as error:  # The hub's client raises many unrelated exception types.
        raise PhaselineError(
            f"{name}: the weights could not be fetched ({describe_error(error)[:120]}); "
            f"without network access, copy the file to this machine and {offline_hint}"
        ) from error


def _read_checkpoint(path: Path) -> object:
    if path.suffix == ".safetensors":
        return load_file(path)
    with path.open("rb") as stream:
        if stream.read(4) != b"PK\x03\x04":
            return read_legacy_checkpoint(path)
    with torch.serialization.safe_globals([Namespace]):  # Training scripts store their arguments.
        return torch.load(path, "cpu", weights_only=True)


def _select_backbone(tensors: Tensors) -> Tensors:
    """Remove the key prefixes that wrapper modules add, and drop the heads beside a wrapped network."""
    for prefix in ("teacher.", "backbone."):
        tensors = {key.removeprefix("module."): tensor for key, tensor in tensors.items()}
        if any(key.startswith(prefix) for key in tensors):
            tensors = {key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)}
    return tensors


def read_weights(
    name: str, offline_hint: str = "add `:encoder.weights=FILE` to the recipe's name"
) -> Tensors:
    """Read a safetensors or PyTorch file, given by path or as `hf-hub:OWNER/REPOSITORY[/FILE]`.

    `offline_hint` ends the error message of a failed download: how to select a local copy.
    """
    path = _resolve_weights_path(name, offline_hint)
    try:
        checkpoint = _read_checkpoint(path)
    except Exception as error:  # Corrupt files raise any type. PyTorch's message advises unsafe loading.
        raise PhaselineError(f"{name}: is corrupt, or contains objects other than tensors") from error
    for key in _STATE_DICT_KEYS:
        if isinstance(checkpoint, Mapping) and isinstance(checkpoint.get(key), Mapping):
            checkpoint = checkpoint[key]
    if not isinstance(checkpoint, Mapping) or not all(
        isinstance(value, Tensor) for value in checkpoint.values()
    ):
        raise PhaselineError(f"{name}: contains no state dict")
    return _select_backbone({str(key): value for key, value in checkpoint.items()})


def load_strictly(network: nn.Module, tensors: Tensors, origin: str, ignore: tuple[str, ...] = ()) -> None:
    """Validate all `tensors`, then load them. Keys with a prefix in `ignore` are skipped."""
    expected = network.state_dict()
    # Files from before PyTorch 0.4.1 lack batch norm's counters, which do not affect results.
    provided = {name: tensor for name, tensor in expected.items() if name.endswith("num_batches_tracked")}
    provided |= {name: tensor for name, tensor in tensors.items() if not name.startswith(ignore)}
    for name in (*expected, *provided):
        if name not in provided:
            cause = f"missing key {name}"
        elif name not in expected:
            cause = f"unexpected key {name}"
        elif provided[name].shape != expected[name].shape:
            cause = f"{name} has shape {list(provided[name].shape)}, expected {list(expected[name].shape)}"
        elif not provided[name].isfinite().all():
            cause = f"{name} is not finite"
        else:
            continue
        raise PhaselineError(f"{origin}: does not match the network: {cause}")
    network.load_state_dict(provided)
