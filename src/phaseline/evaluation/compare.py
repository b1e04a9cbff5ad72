"""Cross-validation: trains each recipe on each fold, and scores it on the held-out cases."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path

from phaseline.core.arguments import require_path, require_type
from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.executor import IN_PROCESS_EXECUTOR, Executor, Failure
from phaseline.core.procedure import Procedure, ProcedureLike
from phaseline.core.progress import is_main_process, log_message, track_progress
from phaseline.core.recipe import Recipe, load_recipe
from phaseline.core.source import Source
from phaseline.core.timeline import Timeline
from phaseline.dataset import Case, Dataset, check_dataset, load_dataset, make_folds, require_valid_dataset
from phaseline.dataset.splits import Fold
from phaseline.evaluation.comparison_output import INDEX_PAGE, require_writable, write_comparison
from phaseline.formats import LabelOptions
from phaseline.formats.names import fold_name
from phaseline.metrics import Comparison, Convention, score_timelines
from phaseline.metrics.evaluation import validate_scoring_options
from phaseline.rendering.formatting import format_count
from phaseline.report.allowlist import WITHHELD, redact_column
from phaseline.storage.destination import open_output_directory
from phaseline.storage.urls import PathOrUrl, is_inside_directory, open_input_directory
from phaseline.training.fit import apply_recipe_overrides, choose_procedure, fit_model, require_trainable


def _load_recipes(recipes: Sequence[str | Path | Recipe]) -> dict[str, Recipe]:
    recipes_by_name: dict[str, Recipe] = {}
    for choice in recipes:
        require_path("recipes", choice, Recipe)
        recipe = choice if isinstance(choice, Recipe) else load_recipe(str(choice))
        if recipe.name in recipes_by_name:
            raise PhaselineError(f"two recipes are named {recipe.name!r}; each needs a unique name")
        recipes_by_name[recipe.name] = recipe
    if not recipes_by_name:
        raise PhaselineError("a comparison needs at least one recipe")
    return recipes_by_name


def _exclude_invalid_cases(dataset: Dataset) -> dict[str, str]:
    """Return the error by excluded case. Fatal errors in over a quarter of the cases raise instead."""
    findings = check_dataset(dataset)
    fatal_errors = {finding.case: finding.message for finding in findings if finding.case and finding.fatal}
    if 4 * len(fatal_errors) <= len(dataset.cases):
        dataset.cases[:] = [replace(c, labels=None) if c.name in fatal_errors else c for c in dataset.cases]
    require_valid_dataset(dataset)
    return {finding.case: finding.message for finding in findings if finding.case}


@dataclass(frozen=True)
class _FoldTask:
    """One recipe on one fold."""

    title: str
    name: str
    recipe: Recipe
    train: Sequence[Case]
    test: Sequence[Case]

    def __str__(self) -> str:
        return self.title

    @property
    def sources(self) -> list[Source]:
        return [case.source for case in (*self.train, *self.test) if case.source]

    def replace_sources(self, sources: Sequence[Source]) -> _FoldTask:
        cases = [replace(c, source=s) for c, s in zip((*self.train, *self.test), sources, strict=True)]
        return replace(self, train=cases[: len(self.train)], test=cases[len(self.train) :])


def _run_tasks(
    procedure: Procedure, feature_executor: Executor, tasks: Sequence[_FoldTask]
) -> Iterator[dict[str, Timeline | Failure]]:
    for task in tasks:
        log_message(f"{task}: training on {format_count(len(task.train), 'case')}, scoring {len(task.test)}")
        model = fit_model(task.train, procedure, task.recipe, feature_executor)
        results: dict[str, Timeline | Failure] = {}
        for case in task.test:
            assert case.source
            try:
                results[case.name] = model.predict(case.source)
            except (PhaselineError, OSError) as error:
                results[case.name] = Failure(describe_error(error))
        yield results


def _predict_out_of_fold(
    folds: list[Fold],
    column: str | None,
    recipes: dict[str, Recipe],
    procedure: Procedure,
    failures: dict[str, str],
    executor: Executor,
) -> dict[str, dict[str, Timeline]]:
    """Return the timelines by recipe, then case. Folds are the outer loop, so a bad recipe fails early."""
    tasks = [
        _FoldTask(f"Fold {fold_number} of {len(folds)}{held_out}, {name}", name, recipe, train, test)
        for fold_number, (train, test) in enumerate(folds, 1)
        for held_out in [f" ({column} {test[0].info[column]})" if column else ""]
        for name, recipe in recipes.items()
    ]
    # All folds share a frozen encoder's features, so the first fold is fitted in this process and only
    # feature extraction is distributed. Concurrent folds would each encode the same recordings.
    local_tasks = [t for t in tasks[: len(recipes)] if t.sources[0].kind != "table" and not t.recipe.finetune]
    distributed_tasks = [task for task in tasks if not any(task is other for other in local_tasks)]
    predictions: dict[str, dict[str, Timeline]] = {name: {} for name in recipes}
    with track_progress("Comparing", len(tasks)) as advance:
        for batch, fit_executor, feature_executor in (
            (local_tasks, IN_PROCESS_EXECUTOR, executor),
            (distributed_tasks, executor, IN_PROCESS_EXECUTOR),
        ):
            for index, results in fit_executor.map(partial(_run_tasks, procedure, feature_executor), batch):
                if isinstance(results, Failure):
                    raise PhaselineError(results.reason)
                for case, result in results.items():
                    if isinstance(result, Failure):
                        failures.setdefault(case, result.reason)
                    else:
                        predictions[batch[index].name][case] = result
                advance(1)
    return predictions


def _redact_paths(comparison: Comparison, recipes: dict[str, Recipe], directory: Path) -> Comparison:
    """Return the comparison as it is written: no local path in a recipe's name or a failure's cause."""
    names: dict[str, str] = {}
    for name, recipe in recipes.items():
        is_duplicate = recipe.public_name in names.values()
        names[name] = f"{recipe.public_name} ({len(names) + 1})" if is_duplicate else recipe.public_name
    roots = {directory, directory.absolute(), directory.resolve()} - {Path()}
    prefixes = "|".join(re.escape(f"{root}{os.sep}") for root in sorted(roots, key=lambda r: -len(str(r))))
    return replace(
        comparison,
        predictions={names[name]: timelines for name, timelines in comparison.predictions.items()},
        evaluations={names[name]: evaluation for name, evaluation in comparison.evaluations.items()},
        failures={case: re.sub(prefixes, "", cause) for case, cause in comparison.failures.items()},
    )


def compare(
    data: PathOrUrl,
    recipes: str | Sequence[str | Path | Recipe],
    *,
    folds: int | None = None,
    group: str | None = None,
    out: PathOrUrl | None = None,
    encoder: str | None = None,
    rate: float | None = None,
    live: bool = False,
    procedure: ProcedureLike = None,
    convention: Convention = "truth",
    tolerance: float = 0.0,
    options: LabelOptions | None = None,
    executor: Executor = IN_PROCESS_EXECUTOR,
) -> Comparison:
    """Cross-validate recipes on a data directory.

    Args:
        data: The data directory, as a path or a URL.
        recipes: Recipes, their names or their files, with any `:key=value` overrides.
        folds: The number of folds to divide the patients into.
        group: A column of cases.csv, or `case`, of which one value is held out at a time.
        out: A path or a URL for the page, tables and timelines. Without it, nothing is written.
        encoder: The encoder of every recipe.
        rate: Samples per second.
        live: Train models that use no future frame.
        procedure: A procedure, its name or its file. By default the data directory's, or inferred.
        convention: Which labels enter a macro average: "truth", "defined", "present" or "all".
        tolerance: Seconds on each side of a true boundary in which either label is accepted.
        options: How to read label files.
        executor: A `RayCluster` distributes the folds and the features.

    Returns:
        The held-out predictions and scores. A case that cannot be used is named in `failures`, and is left
        out of every recipe's scores.

    Raises:
        PhaselineError: An input is invalid, or `out` holds a user's file that would be replaced.
    """
    require_path("data", data)
    require_path("out", out, type(None))
    require_type("folds", folds, (Integral, type(None)), "an integer")
    require_type("group", group, (str, type(None)), "a column name")
    require_type("options", options, (LabelOptions, type(None)), "a LabelOptions")
    validate_scoring_options(convention, tolerance)
    recipes_by_name = _load_recipes(
        recipes if isinstance(recipes, Iterable) and not isinstance(recipes, str | Recipe) else [recipes]
    )
    recipes_by_name = {
        name: apply_recipe_overrides(recipe, encoder, rate, live) for name, recipe in recipes_by_name.items()
    }
    if out is not None and is_inside_directory(out, data):
        raise PhaselineError(f"{out}: lies in the data directory, where results could be taken for labels")
    with (
        open_output_directory(out, [INDEX_PAGE]) as output_directory,
        open_input_directory(data) as data_directory,
    ):
        if output_directory is not None:
            require_writable(output_directory)
        dataset = load_dataset(data_directory, options or LabelOptions(), procedure)
        failures = _exclude_invalid_cases(dataset)
        splits = make_folds(dataset.cases, folds, group)
        cases_by_name = {case.name: case for fold in splits for split in fold for case in split}
        resolved_procedure = choose_procedure(
            dataset, [cases_by_name[name] for name in sorted(cases_by_name)]
        )
        for recipe in recipes_by_name.values():
            require_trainable(list(cases_by_name.values()), resolved_procedure, recipe)

        column = fold_name(group) if group and fold_name(group) != "case" else None
        predicted = _predict_out_of_fold(
            splits, column, recipes_by_name, resolved_procedure, failures, executor
        )
        scored_folds = [
            names for _, test in splits if (names := [c.name for c in test if c.name not in failures])
        ]
        truth = {
            name: labels for names in scored_folds for name in names if (labels := cases_by_name[name].labels)
        }
        if not truth:
            raise PhaselineError(f"no case could be predicted; {next(iter(failures.values()))}")
        predicted = {name: {case: timelines[case] for case in truth} for name, timelines in predicted.items()}
        evaluations = {
            name: score_timelines(timelines, truth, resolved_procedure, convention, tolerance)
            for name, timelines in predicted.items()
        }
        rows = {name: case.info for name, case in cases_by_name.items()}
        cells = redact_column(rows, column, allow_unique=True) if column else {}
        values = {case: cell for case, cell in cells.items() if cell != WITHHELD}
        comparison = Comparison(
            resolved_procedure, scored_folds, truth, predicted, evaluations, failures, column, values
        )
        if output_directory is not None and is_main_process():
            write_comparison(
                _redact_paths(comparison, recipes_by_name, data_directory),
                output_directory,
                f"Comparison on {data_directory.resolve().name}",
            )
    return comparison
