"""Stores trained networks: their tensors, and graphs exported from them for prediction without PyTorch."""

import torch
from safetensors.torch import save
from torch import nn

from phaseline.core.errors import PhaselineError
from phaseline.core.recipe import Recipe
from phaseline.core.settings.encoder import EncoderSettings
from phaseline.core.settings.temporal import MemberSpec, TemporalSpec
from phaseline.encoders.encoder import Encoder
from phaseline.runtime.conversion import convert_network
from phaseline.runtime.cpu import CpuTemporalRunner
from phaseline.runtime.graph import serialize_graph
from phaseline.runtime.graph_cache import get_cached_graph
from phaseline.runtime.networks import StoredEncoder, StoredTemporal
from phaseline.storage.files import Blob, compute_digest
from phaseline.temporal.ensemble import TemporalEnsemble
from phaseline.training.checkpoints import copy_state_dict


def _serialize_tensors(network: nn.Module) -> Blob:
    return Blob(save(copy_state_dict(network)))


def store_encoder(encoder: Encoder, settings: EncoderSettings, causal: bool) -> StoredEncoder:
    spec, tensors = encoder.eval().spec, _serialize_tensors(encoder)
    shape = [1, *([spec.clip.get_input_frame_count(causal)] if spec.clip else []), spec.size, spec.size, 3]
    graph = get_cached_graph(
        compute_digest(tensors.digest, spec.model_dump_json(), repr(shape)),
        lambda: convert_network(encoder, spec.name, [torch.zeros(shape, dtype=torch.uint8)]),
    )
    # The model directory holds the weights themselves, and must hold no path.
    return StoredEncoder(settings.model_copy(update={"weights": "none"}), spec, tensors, graph)


def store_temporal(network: TemporalEnsemble) -> StoredTemporal:
    inputs = [torch.zeros(3, network.spec.inputs), network.eval().create_initial_state()]
    model = convert_network(network, "the temporal model", inputs, dynamic_length=True)
    return StoredTemporal(network.spec, _serialize_tensors(network), serialize_graph(model))


def require_exportable(recipe: Recipe, encoder: Encoder | None) -> None:
    """Export untrained networks of the kinds in `recipe`, to detect library failures before training.

    Raises:
        PhaselineError: A network cannot be exported or converted, or its graph gives other results.
    """
    if encoder and recipe.finetune:  # A frozen encoder is exported before any frame is read.
        store_encoder(encoder, recipe.encoder, recipe.causal)
    settings = recipe.temporal
    kinds = ["linear", "tcn"] if settings.kind == "auto" else [settings.kind]
    shape = {"columns": (0, 4), "components": 3, "centre": 0.5, "layers": 1, "channels": 4}
    shape |= settings.model_dump(include={"position", "totals"})
    members = tuple(MemberSpec.model_validate({"kind": kind, **shape}) for kind in kinds)
    weights = (1.0,) * len(members)
    spec = TemporalSpec(
        inputs=4, classes=(3,), causal=recipe.causal, usual_cells=5, members=members, shares=weights
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        network, features = TemporalEnsemble(spec), torch.randn(5, spec.inputs)
        for tensor in network.state_dict().values():
            tensor.uniform_(-0.5, 0.5)
        runner = CpuTemporalRunner(store_temporal(network))
        expected, _ = network(features, network.create_initial_state())
    actual, _ = runner(features.numpy(), runner.create_initial_state())
    if not torch.allclose(torch.from_numpy(actual), expected, atol=1e-3):
        raise PhaselineError(
            f"the temporal model: its OpenVINO graph and PyTorch {torch.__version__} give different scores; "
            "install the versions in constraints.txt"
        )
