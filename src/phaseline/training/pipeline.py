"""Fits the pipeline for one group of levels, and validates it by running it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from phaseline.core.errors import PhaselineError
from phaseline.core.executor import Executor
from phaseline.core.grid import IGNORE_INDEX
from phaseline.core.procedure import Level, Procedure
from phaseline.core.recipe import Recipe
from phaseline.core.scores import OutOfFoldScores
from phaseline.core.settings.temporal import TemporalSpec
from phaseline.core.timeline import Timeline
from phaseline.dataset import Case, make_validation_folds, split_holdout
from phaseline.decoders import DECODERS
from phaseline.decoders.base import Constraints
from phaseline.decoders.hsmm.remaining_time import fit_remaining_time
from phaseline.features.inputs import InputSpec
from phaseline.features.recordings import FrameAugmentation
from phaseline.formats import read_table
from phaseline.inference.bundle import PipelineConfig, PipelineParts
from phaseline.inference.pipeline import Pipeline
from phaseline.inference.sampling import run_inference
from phaseline.postprocessing.calibration import fit_calibration
from phaseline.postprocessing.ood import EmbeddingOodDetector, OodDetector
from phaseline.postprocessing.table_ood import TableOodDetector
from phaseline.rendering.formatting import format_count
from phaseline.temporal.ensemble import TemporalEnsemble
from phaseline.training.cross_validation import CrossValidationData, FoldRunner, cross_validate
from phaseline.training.examples import build_examples
from phaseline.training.export import store_temporal
from phaseline.training.rate import choose_rate, choose_stride, get_source_rate
from phaseline.training.selection import combine_scores, fit_candidates, fit_ensemble_weights

type PlanLogger = Callable[[str, str], None]  # Takes a topic of the training plan, and the choice.

_SCORE_FOLDS = 5


def _choose_folds(cases: Sequence[Case], recipe: Recipe) -> list[list[int]]:
    """A fine-tuned encoder has seen all but one fold, so only that fold can validate the later stages."""
    fold_count = _SCORE_FOLDS if recipe.temporal.kind == "scores" else recipe.temporal.folds
    if fold_count > 1 and not recipe.finetune:
        return make_validation_folds(cases, fold_count, recipe.seed) or [[]]
    names = {case.name for case in split_holdout(cases, recipe.seed)[1]}
    return [[index for index, case in enumerate(cases) if case.name in names]]


def _fit_ood_detectors(
    data: CrossValidationData, spec: InputSpec
) -> tuple[OodDetector | None, Sequence[OodDetector | None]]:
    cases = [example.rows[:, : spec.width] for example in data.examples]
    if spec.kind == "video":
        return EmbeddingOodDetector.fit(cases, data.folds, data.causal)
    return TableOodDetector.fit(cases, data.folds)


def _validate(
    fold_pipelines: Sequence[Pipeline], data: CrossValidationData, names: Sequence[str], score_weight: float
) -> tuple[dict[str, object], list[Timeline]]:
    """Predict each validation case as `predict` would, and fit the stages that describe those predictions.

    Returns their fields of `PipelineConfig`, and the timelines.
    """
    results, targets, timelines = [], [], []
    for index, fold in data.fold_by_case.items():
        pipeline, example = fold_pipelines[fold], data.examples[index]
        extractor = example.create_extractor(pipeline.config.input)
        results.append(result := run_inference(pipeline, extractor, Constraints()))
        timelines.append(pipeline.build_timeline(names[index], result, extractor))
        targets.append(example.expand_targets(result.scores.ood_mask))
    calibration = {
        level.name: fit_calibration(
            [result.decoded[level.name] for result in results],
            [case[level.name] for case in targets],
            level.background_class,
        )
        for level in data.levels
    }
    scores = [result.scores.scores for result in results]
    out_of_fold = OutOfFoldScores(scores, targets, list(data.fold_by_case.values()))
    remaining_time = fit_remaining_time(data, out_of_fold, score_weight) if data.causal else None
    return {"calibration": calibration, "remaining_time": remaining_time}, timelines


def fit_pipeline(
    cases: Sequence[Case],
    procedure: Procedure,
    levels: Sequence[Level],
    recipe: Recipe,
    log_choice: PlanLogger,
    executor: Executor,
) -> tuple[PipelineParts, list[Timeline]]:
    """Returns the fitted pipeline, and the validation cases' out-of-fold timelines."""
    sources = [case.source for case in cases if case.source]
    labels = [case.labels for case in cases if case.labels]
    folds, causal, decoder_type = _choose_folds(cases, recipe), recipe.causal, DECODERS[recipe.decoder.kind]
    rate = recipe.rate or (
        get_source_rate(sources)
        if recipe.temporal.kind == "scores"
        else choose_rate(labels, levels, sources, causal)
    )
    log_choice("Rate", f"{rate:.3g} samples a second" if rate > 1 else f"one sample each {1 / rate:.3g} s")
    log_choice(
        "Validation", f"{sum(map(len, folds))} of {len(cases)} cases, in {format_count(len(folds), 'fold')}"
    )

    encoding = head = None
    augmentations: list[FrameAugmentation] = []
    if sources[0].kind == "table":
        table = read_table(sources[0])
        spec = InputSpec(kind="table", width=table.values.shape[1], columns=table.columns)
    else:
        # These import timm and torchvision, which take a second and which tables do not need.
        from phaseline.training.augment import FRAME_AUGMENTATIONS
        from phaseline.training.encoding import fit_encoder

        encoding, width, head, description = fit_encoder(cases, folds[0], procedure, levels, recipe, rate)
        log_choice("Encoder", description)
        motion = recipe.temporal.motion and rate > 1 and not encoding.encoder.spec.clip
        spec = InputSpec(kind="video", width=width, motion=motion)
        augmentations = [
            FrameAugmentation(name, FRAME_AUGMENTATIONS[name]) for name in recipe.temporal.copies
        ]
    examples = build_examples(
        sources, labels, procedure, levels, spec, rate, causal, encoding, augmentations, executor
    )
    targets = [example.targets for example in examples]
    for level in levels:
        if all(np.all(case[level.name] == IGNORE_INDEX) for case in targets):
            raise PhaselineError(f"no sample falls inside a labelled {level.name}; raise --rate")
    excerpts = recipe.excerpts and decoder_type.decoder.supports_excerpts and not causal and any(folds)
    data = CrossValidationData(
        targets, folds, levels, rate, causal, examples, recipe.temporal, excerpts, recipe.seed
    )

    estimator = decoder_type.estimator(recipe.decoder, data)
    candidates, centre = fit_candidates(data, spec, head, estimator)
    if recipe.temporal.centre:
        log_choice("Centring", f"{centre:.0%} of each case's mean")
    member_scores = [cross_validate({model: 1.0}, data, estimator.select_cases()) for model in candidates]
    weights = fit_ensemble_weights(member_scores, estimator)
    ensemble = {model: weight for model, weight in zip(candidates, weights, strict=True) if weight}
    log_choice("Temporal model", " + ".join(f"{model.name} ({ensemble[model]:.0%})" for model in ensemble))
    decoder, fold_decoders = estimator.fit(combine_scores(member_scores, weights))
    log_choice("Decoder", decoder_type.decoder(decoder, levels, rate).describe())
    detector, fold_detectors = (
        _fit_ood_detectors(data, spec) if recipe.novelty else (None, [None] * len(folds))
    )

    members = [model.fit_final() for model in ensemble]
    spec = spec.model_copy(update={"motion": any(member.spec.columns[1] > spec.width for member in members)})
    temporal_spec = TemporalSpec(
        inputs=examples[0].rows.shape[1] if spec.motion else spec.width,
        classes=data.class_counts,
        causal=causal,
        usual_cells=data.median_case_steps,
        members=tuple(member.spec for member in members),
        shares=tuple(ensemble.values()),
    )
    is_sparse = recipe.sparse and encoding and not (recipe.rate or causal or spec.motion)
    config = PipelineConfig(
        levels=tuple(level.name for level in levels),
        rate=rate,
        input=spec,
        decoder=decoder,
        stride=choose_stride(labels, levels, rate) if is_sparse else 1,
        excerpts=excerpts,
    )
    fold_pipelines = [
        Pipeline(
            config.model_copy(update={"decoder": fold_decoders[fold]}),
            levels,
            temporal_spec,
            partial(FoldRunner, ensemble, fold, data.class_counts),
            fold_detectors[fold],
        )
        for fold in range(len(folds))
    ]
    fitted, timelines = _validate(fold_pipelines, data, [case.name for case in cases], estimator.score_weight)
    temporal = store_temporal(TemporalEnsemble(temporal_spec, members))
    encoder = encoding.encoder if encoding else None
    return PipelineParts(config.model_copy(update=fitted), temporal, encoder, detector), timelines
