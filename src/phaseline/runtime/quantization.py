"""Post-training int8 quantization. Calibration uses synthetic images, so it depends on no patient or fold."""

import io
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import openvino as ov
from PIL import Image, ImageDraw, ImageFilter

from phaseline.core.progress import log_message
from phaseline.runtime.graph import deserialize_graph
from phaseline.runtime.interfaces import ImageBatch
from phaseline.runtime.networks import Graph

_CALIBRATION_IMAGE_COUNT = 24


def _generate_calibration_image(rng: np.random.Generator, size: int) -> ImageBatch:
    """A dead-leaves image (random overlapping shapes) with uneven illumination and a circular mask."""
    canvas = Image.new("RGB", (size, size))
    draw, base_colour = ImageDraw.Draw(canvas), rng.uniform(40, 200, 3)
    radii = 0.014 * size / rng.uniform(0.01, 1, rng.choice([10, 60, 300])) ** rng.uniform(1, 1.6)
    for radius in np.sort(radii.clip(0, size))[::-1]:
        x, y, *end_point = rng.uniform(0, size, 4)
        colour = tuple(
            (base_colour * rng.uniform(0.2, 1.6) + rng.normal(0, 25, 3)).clip(0, 255).astype(int).tolist()
        )
        if rng.random() < 0.1:
            draw.line([x, y, *end_point], colour, int(min(radius, size / 8)))
        else:
            draw.ellipse([x - radius, y - radius * rng.uniform(0.3, 1), x + radius, y + radius], colour)
    image = np.asarray(canvas.filter(ImageFilter.GaussianBlur(rng.uniform(0, 2))))
    illumination = sum(
        np.asarray(
            Image.fromarray(rng.standard_normal((grid_size, grid_size), np.float32)).resize((size, size))
        )
        / grid_size**0.5
        for grid_size in (3, 7, 20, 60, 150)
    )
    circular_mask = np.hypot(*(np.mgrid[:size, :size] / size - 0.5)) < rng.uniform(0.45, 0.9)
    gain = circular_mask * np.exp(illumination * rng.uniform(0, 0.8))
    return (image * gain[..., None]).clip(0, 255).astype(np.uint8)[None]


def quantize_graph(graph: Graph, size: int, ignored_fraction: float) -> ov.Model:
    """Quantize `graph` for input `size`, except for the first `ignored_fraction` of its layers."""
    log_message("Preparing an int8 encoder (once for these weights)")
    model, rng = deserialize_graph(graph), np.random.default_rng(0)
    op_types = {op.get_friendly_name(): op.get_type_name() for op in model.get_ordered_ops()}
    layers = [
        name for name, op_type in op_types.items() if op_type in ("Convolution", "GroupConvolution", "MatMul")
    ]
    has_attention = not {"ScaledDotProductAttention", "Softmax"}.isdisjoint(op_types.values())
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        import nncf

        return nncf.quantize(
            model,
            nncf.Dataset([_generate_calibration_image(rng, size) for _ in range(_CALIBRATION_IMAGE_COUNT)]),
            subset_size=_CALIBRATION_IMAGE_COUNT,
            preset=nncf.QuantizationPreset.MIXED,
            model_type=nncf.ModelType.TRANSFORMER if has_attention else None,
            ignored_scope=nncf.Scope(layers[: round(ignored_fraction * len(layers))], validate=False),
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                overflow_fix=nncf.OverflowFix.DISABLE,
                smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=0.6),
            ),
        )
