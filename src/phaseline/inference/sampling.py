"""Sparse sampling: run a pipeline on a few samples, then add samples near boundaries and uncertainty."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phaseline.core.grid import Mask, TimeGrid
from phaseline.decoders.base import Constraints, DecodedLevels
from phaseline.features.extractors import FeatureExtractor
from phaseline.features.inputs import Times
from phaseline.inference.pipeline import InferenceResult, Pipeline

_MAX_DENSE_STEPS = 30  # Sparse sampling of so few time steps would save little, and be unreliable.
_REFINEMENT_PASSES = 3  # A pass can move a boundary out of the interval that it sampled.
# The fraction of time steps that may be sampled, boundaries aside, by sequence length. Start-up is a third
# of a short recording's run time, so it gets less for the same speed.
_BUDGET_LENGTHS, _BUDGET_FRACTIONS = (150, 400), (0.46, 0.57)
_MIN_UNCERTAINTY = 0.002  # Low, because the decoder is overconfident between sparse samples.


def _get_stride(pipeline: Pipeline, grid: TimeGrid) -> int:
    return pipeline.config.stride if grid.duration * grid.rate > _MAX_DENSE_STEPS else 1


def plan_first_pass(pipeline: Pipeline, extractor: FeatureExtractor) -> Times:
    """The sample times that every prediction starts with."""
    grid = extractor.grid
    coarse = TimeGrid(grid.rate / _get_stride(pipeline, grid), grid.duration, grid.causal)
    return extractor.plan_samples(coarse.times, coarse.rate)


def select_refinement_steps(
    decoded: DecodedLevels, excluded_mask: Mask, stride: int, sampled_mask: Mask, remaining_passes: int
) -> tuple[Mask, Mask]:
    """Returns the unsampled time steps within `stride` of a boundary, and the most uncertain others.

    The ends of an excluded interval are boundaries too, but nothing inside it is selected.
    """
    uncertainty = np.where(
        excluded_mask, 0, 1 - np.min([level.confidence for level in decoded.values()], axis=0)
    )
    for level in decoded.values():
        uncertainty[1:][np.diff(np.where(excluded_mask, -1, level.classes)) != 0] = np.inf
    uncertainty = sliding_window_view(np.pad(uncertainty, (stride - 1, stride)), 2 * stride).max(1)
    uncertainty[sampled_mask] = 0
    boundary_mask, uncertain_mask = np.isinf(uncertainty), np.zeros_like(sampled_mask)
    budget = np.interp(len(uncertainty), _BUDGET_LENGTHS, _BUDGET_FRACTIONS) * len(uncertainty)
    count = max(0, int((budget - sampled_mask.sum()) / remaining_passes))
    uncertain_mask[np.argsort(-uncertainty, kind="stable")[:count]] = True
    return boundary_mask, uncertain_mask & ~boundary_mask & (uncertainty > _MIN_UNCERTAINTY)


def run_inference(
    pipeline: Pipeline, extractor: FeatureExtractor, constraints: Constraints
) -> InferenceResult:
    """Run the pipeline's first three stages: once, or repeatedly if the model allows sparse sampling."""

    def run_pass(sample_times: Times | None) -> InferenceResult:
        features = pipeline.extract_features(extractor, sample_times)
        return pipeline.decode_scores(pipeline.compute_scores(features), constraints)

    grid = extractor.grid
    if (stride := _get_stride(pipeline, grid)) == 1:
        return run_pass(None)
    # Other frames cost at least twice as much as keyframes, which only a boundary justifies.
    prefers_keyframes = 1 / grid.rate < extractor.keyframe_period <= stride / grid.rate
    uncertain_rate = 1 / extractor.keyframe_period if prefers_keyframes else grid.rate
    sample_times = plan_first_pass(pipeline, extractor)
    result, sampled_mask = run_pass(sample_times), np.zeros(len(grid), bool)
    for remaining_passes in range(_REFINEMENT_PASSES, 0, -1):
        sampled_mask[grid.times_to_steps(sample_times)] = True
        excluded_mask = result.scores.ood_mask | ~result.scores.valid_mask
        boundary_mask, uncertain_mask = select_refinement_steps(
            result.decoded, excluded_mask, stride, sampled_mask, remaining_passes
        )
        sampled_mask |= boundary_mask | uncertain_mask
        added = np.union1d(
            extractor.plan_samples(grid.times[uncertain_mask], uncertain_rate),
            extractor.plan_samples(grid.times[boundary_mask], grid.rate),
        )
        if len(extended := np.union1d(sample_times, added)) > len(sample_times):
            sample_times, result = extended, run_pass(extended)
    return result
