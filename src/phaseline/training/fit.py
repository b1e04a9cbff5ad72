"""The training entry points: from a data directory to a model."""

import os
from collections.abc import Iterable, Sequence
from os import PathLike

from phaseline.core.arguments import require_path, require_type
from phaseline.core.errors import PhaselineError
from phaseline.core.executor import IN_PROCESS_EXECUTOR, Executor
from phaseline.core.procedure import Level, Procedure, ProcedureLike, infer_procedure
from phaseline.core.progress import is_main_process, log_message
from phaseline.core.recipe import Recipe, load_recipe
from phaseline.core.settings.base import validate_settings
from phaseline.core.timeline import Timeline
from phaseline.dataset import Case, Dataset, load_dataset, require_valid_dataset, select_training_cases
from phaseline.dataset.cases import format_names, resolve_names
from phaseline.dataset.splits import TEST, get_split
from phaseline.decoders import DECODERS
from phaseline.formats import LabelOptions, read_table
from phaseline.inference.bundle import NAMED_FILES, Bundle, require_model_output
from phaseline.inference.model import Model
from phaseline.inference.status import merge_timelines
from phaseline.storage.destination import open_output_directory
from phaseline.storage.identity import compute_identity
from phaseline.storage.urls import PathOrUrl, is_same_location, open_input_directory, resolve_location
from phaseline.training.card import anonymize_groups, compute_validation_rows, render_model_card


def apply_recipe_overrides(
    recipe: Recipe, encoder: str | None = None, rate: float | None = None, live: bool = False
) -> Recipe:
    """Apply `--encoder`, `--rate` and `--live`."""
    values = recipe.model_dump()
    if encoder is not None:
        values["encoder"]["name"] = encoder
    values |= {"causal": recipe.causal or live} | ({} if rate is None else {"rate": rate})
    return validate_settings(Recipe, values, recipe.name)


def choose_procedure(dataset: Dataset, cases: Sequence[Case]) -> Procedure:
    """Return the declared procedure without levels that no case has, or else infer one from `cases`."""
    labels, declared = [case.labels for case in cases if case.labels], dataset.procedure
    if declared is None:
        return infer_procedure(labels)
    for timeline in labels:
        declared.require_labels(timeline)
    levels = [level for level in declared.levels if any(timeline.get(level.name) for timeline in labels)]
    if not levels:
        names = ", ".join(level.name for level in declared.levels)
        raise PhaselineError(
            f"{dataset.directory}: no case is labelled at a level of {declared.name!r} ({names})"
        )
    if len(levels) < len(declared.levels):
        levels = [level.model_copy(update={"parents": {}}) for level in levels]
    return declared.model_copy(update={"levels": tuple(levels)})


def _group_levels(procedure: Procedure, recipe: Recipe) -> list[Sequence[Level]]:
    return [procedure.levels] if recipe.levels == "joint" else [[level] for level in procedure.levels]


def require_trainable(cases: Sequence[Case], procedure: Procedure, recipe: Recipe) -> None:
    """Raise `PhaselineError`, before any slow work, if `recipe` cannot be trained on `cases`."""
    from phaseline.temporal.ensemble import TEMPORAL_NETWORKS
    from phaseline.training.export import require_exportable
    from phaseline.training.linear import find_score_columns

    encoder = None
    source, kind = next(case.source for case in cases if case.source), recipe.temporal.kind
    for key, value, names in (
        ("temporal", kind, ["auto", *TEMPORAL_NETWORKS]),
        ("decoder", recipe.decoder.kind, DECODERS),
    ):
        if value not in names:
            raise PhaselineError(
                f"{recipe.name}: {key}.kind should be one of {', '.join(names)}; got {value!r}"
            )
    DECODERS[recipe.decoder.kind].estimator.validate_settings(recipe.decoder)
    if recipe.causal and not DECODERS[recipe.decoder.kind].decoder.supports_streaming:
        raise PhaselineError(
            f"{recipe.name}: the decoder {recipe.decoder.kind} needs future frames, so it cannot be --live"
        )
    if kind == "head" and (source.kind == "table" or not recipe.finetune):
        cause = f"{source.path} is a table" if recipe.finetune else "it has no [finetune]"
        raise PhaselineError(f"{recipe.name}: classifies frames with a fine-tuned encoder, but {cause}")
    if kind == "scores":
        if source.kind != "table" or not find_score_columns(read_table(source).columns, procedure.levels):
            raise PhaselineError(
                f"{source.path}: {recipe.name} needs a table with a column named for each label"
            )
    elif source.kind != "table":
        from phaseline.encoders.factory import build_encoder

        encoder = build_encoder(recipe.encoder)
    require_exportable(recipe, encoder)


def fit_model(
    cases: Sequence[Case], procedure: Procedure, recipe: Recipe, executor: Executor = IN_PROCESS_EXECUTOR
) -> Model:
    """Train on `cases` only. The validation folds are drawn from them."""
    from phaseline.training.pipeline import fit_pipeline

    sources = [case.source for case in cases if case.source]
    if sources[0].kind == "table":
        recipe = recipe.model_copy(update={"finetune": None})
    # Sorted, so that their order does not follow the case names.
    identities = tuple(sorted(set(map(compute_identity, sources)), key=repr))
    plan, pipelines = [], []
    parts_by_case: dict[str, list[Timeline]] = {}

    def log_choice(topic: str, choice: str) -> None:
        plan.append(f"{topic}: {choice}")
        log_message(f"  {plan[-1]}")

    log_message(f"Plan for {recipe.name}:")
    for levels in _group_levels(procedure, recipe):
        labelled = [
            case
            for case in cases
            if case.labels and any(procedure.get_labelled_spans(case.labels, level) for level in levels)
        ]
        if not labelled:
            raise PhaselineError(f"no training case is labelled at the level {levels[0].name!r}")
        log_choice("Levels", ", ".join(f"{level.name} ({len(level.labels)} labels)" for level in levels))
        pipeline, timelines = fit_pipeline(labelled, procedure, levels, recipe, log_choice, executor)
        pipelines.append(pipeline)
        for timeline in timelines:
            parts_by_case.setdefault(timeline.case, []).append(timeline)
    # Pipelines may have held out different cases; only those that all of them held out are scored.
    validated = [case for case in cases if len(parts_by_case.get(case.name, ())) == len(pipelines)]
    predictions = {case.name: merge_timelines(parts_by_case[case.name], procedure) for case in validated}
    validation = compute_validation_rows(validated, predictions, procedure)
    for level, group, _, accuracy, _, edit in validation:
        if group == "all":
            log_message(f"  In validation, {level}: accuracy {accuracy}, edit score {edit}")
    if groups := anonymize_groups(validated):
        log_message(
            f"  In the model card, {', '.join(f'{name} is {value}' for name, (value, _) in groups.items())}"
        )
    card = render_model_card(recipe.public_name, cases, procedure, recipe.causal, plan, validation)
    return Model(Bundle(recipe.public_name, procedure, recipe.causal, tuple(pipelines), card, identities))


def _restrict_cases(dataset: Dataset, requested: Iterable[str]) -> list[str]:
    """Drop the cases not in `requested`, and return its resolved names. Test cases stay for leak checks."""
    names = resolve_names("case", requested, (case.name for case in dataset.cases), dataset.directory)
    if not names:
        raise PhaselineError("cases must name at least one case; got none")
    test_names, selected = {case.name for case in dataset.cases if get_split(case) == TEST}, set(names)
    if overlap := [name for name in names if name in test_names]:
        raise PhaselineError(f"cases must not have split=test; got {format_names(overlap)}")
    selected |= test_names
    dataset.cases[:] = [case for case in dataset.cases if case.name in selected]
    return names


def train_from_directory(
    data: PathOrUrl,
    recipe: Recipe,
    procedure: ProcedureLike,
    options: LabelOptions,
    out: PathOrUrl | None,
    executor: Executor = IN_PROCESS_EXECUTOR,
    case_names: Iterable[str] | None = None,
) -> tuple[Model, list[str]]:
    """Return the model, and the names of the cases that were excluded as unusable."""
    if out is not None and is_same_location(out, data):
        raise PhaselineError(
            f"{out}: is the data directory; a model needs a separate one, so it can be shared"
        )
    if out is not None:
        require_model_output(resolve_location(out))
    with open_output_directory(out, NAMED_FILES) as target, open_input_directory(data) as directory:
        dataset = load_dataset(directory, options, procedure)
        requested = [] if case_names is None else _restrict_cases(dataset, case_names)
        excluded = require_valid_dataset(dataset)
        cases = select_training_cases(dataset.cases)
        if unusable := sorted(set(requested) - {case.name for case in cases}):
            raise PhaselineError(
                "cases must have labels, a readable source and no patient in common with split=test; "
                f"got {format_names(unusable)}"
            )
        if not cases:
            raise PhaselineError(f"{data}: has no case with both a source and labels, outside split=test")
        resolved_procedure = choose_procedure(dataset, cases)
        require_trainable(cases, resolved_procedure, recipe)
        model = fit_model(cases, resolved_procedure, recipe, executor)
        if target is not None and is_main_process():
            model.save(target)
    return model, excluded


def train(
    data: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    cases: Iterable[str] | None = None,
    recipe: str | PathLike[str] = "default",
    encoder: str | None = None,
    rate: float | None = None,
    live: bool = False,
    procedure: ProcedureLike = None,
    options: LabelOptions | None = None,
    executor: Executor = IN_PROCESS_EXECUTOR,
) -> Model:
    """Train on a data directory's labelled cases, and save the model if `out` is given.

    Args:
        data: The data directory, as a path or URL. Cases with `split=test` are not used.
        out: The model directory, as a path or URL. It must hold nothing but a model.
        cases: The names of the cases to train and validate on. By default, all labelled cases.
        recipe: A built-in recipe's name or a TOML file, optionally followed by `:key=value,...`.
        encoder: A timm model name, instead of the recipe's.
        rate: Time steps per second. By default it is chosen from the label durations.
        live: Train a causal model, which `Stream` can run.
        procedure: The declared levels and labels. By default they are inferred from `data`.
        options: How to read the label files.
        executor: A `RayCluster` distributes feature extraction.

    Returns:
        The trained model. Its `card` reports the training plan and the validation scores.

    Raises:
        PhaselineError: The data, the recipe or `out` is unusable, or `cases` names a case that is
            unknown, has `split=test`, shares a patient with such a case, or lacks labels or a source.
    """
    require_path("data", data)
    require_path("out", out, type(None))
    require_path("recipe", recipe)
    if cases is not None:
        cases = list(cases) if isinstance(cases, Iterable) and not isinstance(cases, str) else [cases]
        for name in cases:
            require_type("cases", name, str, "case names")
    config = apply_recipe_overrides(load_recipe(os.fspath(recipe)), encoder, rate, live)
    return train_from_directory(data, config, procedure, options or LabelOptions(), out, executor, cases)[0]
