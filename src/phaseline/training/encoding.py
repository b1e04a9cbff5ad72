"""Builds, optionally fine-tunes and exports a pipeline's encoder, and selects its precision."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import nn

from phaseline.core.procedure import Level, Procedure
from phaseline.core.recipe import Recipe
from phaseline.dataset import Case
from phaseline.encoders.factory import build_encoder
from phaseline.features.recordings import EncodingConfig
from phaseline.runtime.backends import create_encoder_runner
from phaseline.training.export import store_encoder
from phaseline.training.finetune import finetune_encoder
from phaseline.training.precision import choose_precision


class FittedEncoder(NamedTuple):
    encoding: EncodingConfig
    width: int
    head: nn.Linear | None  # Its classifier, if it was fine-tuned.
    description: str


def fit_encoder(
    cases: Sequence[Case],
    validation_indices: Sequence[int],
    procedure: Procedure,
    levels: Sequence[Level],
    recipe: Recipe,
    rate: float,
) -> FittedEncoder:
    settings = recipe.encoder
    if settings.precision == "auto":
        settings = settings.model_copy(update={"precision": "int8" if rate >= 1 else "bfloat16"})
    encoder, head = build_encoder(settings, recipe.seed), None
    if recipe.finetune:
        training = [case for index, case in enumerate(cases) if index not in validation_indices]
        validation = [cases[index] for index in validation_indices]
        head = finetune_encoder(
            encoder, training, validation, procedure, levels, recipe.finetune, recipe.seed, recipe.causal
        )
    stored = store_encoder(encoder, settings, recipe.causal)
    sources = [case.source for case in cases if case.source]
    stored, precision_summary = choose_precision(stored, sources, recipe.causal)
    state = "frozen" if head is None else "fine-tuned"
    description = f"{encoder.spec.name} at {encoder.spec.size} pixels, {state}, {precision_summary}"
    return FittedEncoder(
        EncodingConfig(stored, create_encoder_runner(stored), recipe.causal), encoder.width, head, description
    )
