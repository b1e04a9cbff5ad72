"""Features of a recording from a pretrained encoder, without a trained model."""

import os
from typing import TYPE_CHECKING

import numpy as np

from phaseline.core.arguments import require_path
from phaseline.core.errors import PhaselineError
from phaseline.core.recipe import load_recipe
from phaseline.core.source import Source
from phaseline.features.extractors import open_extractor
from phaseline.features.inputs import InputSpec
from phaseline.features.recordings import EncodingConfig
from phaseline.inference.model import resolve_source
from phaseline.runtime.backends import create_encoder_runner
from phaseline.training.fit import apply_recipe_overrides

if TYPE_CHECKING:
    import pandas as pd


def extract_features(
    source: str | os.PathLike[str] | Source,
    *,
    rate: float = 1.0,
    encoder: str | None = None,
    recipe: str | os.PathLike[str] = "default",
    fps: float | None = None,
) -> pd.DataFrame:
    """Encode a recording with a frozen encoder. Frames that are in the feature cache are not encoded again.

    Args:
        source: A video or a directory of frames.
        rate: Time steps per second.
        encoder: A timm model name, instead of the recipe's.
        recipe: As for `train`; only its `[encoder]` table and `causal` apply. The precision `auto` is
            float32 here, so that the features of all recordings are comparable.
        fps: The frame rate of a directory of frames.

    Returns:
        One row per time step, indexed by its start in seconds (`time`), with the columns `feature_0`,
        `feature_1` and so on. Rows in missing time are NaN. Saved with `to_csv`, it is a feature table.

    Raises:
        PhaselineError: `source` is not a readable recording, or another argument is invalid.
    """
    require_path("recipe", recipe)
    config, recording = (
        apply_recipe_overrides(load_recipe(os.fspath(recipe)), encoder, rate),
        resolve_source(source, fps),
    )
    if recording.kind == "table":
        raise PhaselineError(f"{recording.path}: is already a feature table; source must be a recording")

    import pandas as pd

    from phaseline.encoders.factory import build_encoder
    from phaseline.training.export import store_encoder
    from phaseline.training.precision import choose_precision

    settings, rate = config.encoder, config.rate or 1.0
    if settings.precision == "auto":
        settings = settings.model_copy(update={"precision": "float32"})
    network = build_encoder(settings, config.seed)
    stored, _ = choose_precision(store_encoder(network, settings, config.causal), [recording], config.causal)
    spec = InputSpec(kind="video", width=network.width)
    encoding = EncodingConfig(stored, create_encoder_runner(stored), config.causal)
    with open_extractor(recording, spec, rate, config.causal, encoding) as extractor:
        features = extractor.extract(extractor.plan_samples(extractor.grid.times, rate))
    values = np.full((len(features.times), spec.width), np.nan, np.float32)
    values[features.valid_mask] = features.embeddings
    columns = [f"feature_{index}" for index in range(spec.width)]
    return pd.DataFrame(values, pd.Index(extractor.grid.edges[:-1], name="time"), columns)
