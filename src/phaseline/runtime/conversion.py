"""Converts PyTorch networks to OpenVINO models. Importing this loads PyTorch."""

from collections.abc import Sequence

import numpy as np
import openvino as ov
import torch
from openvino import opset15 as opset
from openvino.frontend import ConversionExtension, NodeContext
from torch import Tensor, nn

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.runtime.graph_cache import suppress_warnings


def _convert_lstm(context: NodeContext) -> list[ov.Output]:
    """Translate the operator `phaseline::lstm`. PyTorch orders the gates i, f, c, o; OpenVINO f, i, c, o."""
    features, hidden, cell, *parameters = (context.get_input(index) for index in range(6))
    _, direction_count, unit_count = (axis.get_length() for axis in hidden.get_partial_shape())
    gate_order = np.arange(4 * unit_count).reshape(4, -1)[[1, 0, 2, 3]].ravel()
    return opset.lstm_sequence(
        features,
        hidden,
        cell,
        opset.gather(opset.shape_of(features), [1], 0),
        *(opset.gather(parameter, gate_order, 1) for parameter in parameters),
        unit_count,
        "bidirectional" if direction_count == 2 else "forward",
    ).outputs()


def convert_network(
    network: nn.Module, name: str, inputs: Sequence[Tensor], *, dynamic_length: bool = False
) -> ov.Model:
    """Convert `network` for the shapes of `inputs`. With `dynamic_length`, axis 0 of the first is dynamic.

    Raises:
        PhaselineError: The export or the conversion failed. The message starts with `name`.
    """
    shapes = [list(tensor.shape) for tensor in inputs]
    dynamic_shapes: list[dict[int, object]] = [{} for _ in inputs]
    if dynamic_length:
        shapes[0][0], dynamic_shapes[0][0] = -1, torch.export.Dim.DYNAMIC
    stage = f"PyTorch {torch.__version__} cannot export it"
    try:
        with suppress_warnings(), torch.no_grad():
            program = torch.export.export(network, tuple(inputs), dynamic_shapes=dynamic_shapes)
            stage = f"OpenVINO {ov.__version__.split('-')[0]} cannot convert it"
            extension = ConversionExtension("phaseline.lstm.default", _convert_lstm)
            return ov.convert_model(program, input=shapes, extension=extension)
    except Exception as error:  # Neither library documents its exception types.
        raise PhaselineError(
            f"{name}: {stage} ({type(error).__name__}: {describe_error(error)[:300]})"
        ) from error
