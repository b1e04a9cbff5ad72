"""The reliability of the default recipe's timelines, on held-out real cases.

    python benchmarks/trust.py DATA [SET ...]

For each set, under the protocol of accuracy.py: calibration, boundary intervals, what a person gains by
correcting the least confident time, excerpts, and OOD false positives.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from accuracy import PROTOCOLS

from phaseline import Model, Timeline
from phaseline.core.grid import IGNORE_INDEX, TimeGrid, get_classes_at
from phaseline.core.recipe import load_recipe
from phaseline.core.spans import is_in_spans
from phaseline.dataset import Case, load_dataset, make_folds
from phaseline.decoders.base import Constraints
from phaseline.training.examples import Example, read_examples
from phaseline.training.fit import choose_procedure, fit_model

TIME_STEP = 0.1  # Seconds between the times at which timelines are compared.
# Excerpts, as fractions of a case.
EXCERPTS = {"first third": (0, 1 / 3), "middle third": (1 / 3, 2 / 3), "last third": (2 / 3, 1)}
EXCERPTS |= {"less the first 15%": (0.15, 1), "less the last 15%": (0, 0.85), "less both": (0.15, 0.85)}


def iterate_held_out(data: Path, name: str, recipe: str = "default") -> Iterator[tuple[Model, Case]]:
    directory, group = PROTOCOLS[name]
    dataset = load_dataset(data / directory)
    procedure = choose_procedure(dataset, dataset.cases)
    for training, test in make_folds(dataset.cases, group=group):
        model = fit_model(training, procedure, load_recipe(recipe))
        yield from ((model, case) for case in test)


def evaluate_segments(
    model: Model, predicted: Timeline, truth: Timeline
) -> Iterator[tuple[float, float, float]]:
    """Each predicted segment's confidence, labelled seconds and correct seconds."""
    level = model.procedure.levels[0]
    for segment in predicted[level.name]:
        targets = get_classes_at(
            np.arange(segment.start + TIME_STEP / 2, segment.end, TIME_STEP), truth, model.procedure, level
        )
        if labelled_count := (targets != IGNORE_INDEX).sum():
            yield (
                segment.confidence,
                TIME_STEP * labelled_count,
                TIME_STEP * (targets == level.labels.index(segment.label)).sum(),
            )


def compute_calibration_error(results: np.ndarray) -> float:
    """The expected calibration error of segment confidence against segment accuracy, in ten bins."""
    confidence, residuals = results[:, 0], results[:, 0] - results[:, 2] / results[:, 1]
    return np.abs(np.bincount((10 * confidence).astype(int).clip(max=9), residuals)).sum() / len(results)


def compute_chance_error(results: np.ndarray) -> float:
    """The mean calibration error of this many segments when each residual has a random sign."""
    confidence, residuals = results[:, 0], results[:, 0] - results[:, 2] / results[:, 1]
    draws = np.random.default_rng(0).choice([-1, 1], (1000, len(residuals))) * residuals
    ones = np.ones(len(residuals))
    return np.mean(
        [compute_calibration_error(np.column_stack([confidence, ones, confidence - d])) for d in draws]
    )


def compute_review_gain(results: np.ndarray) -> float:
    """The errors in the least confident fifth of all time, over those in a random fifth."""
    _, seconds, correct = results[np.argsort(results[:, 0], kind="stable")].T
    errors = np.append(0, np.cumsum(seconds - correct))
    return np.interp(0.2 * seconds.sum(), np.append(0, np.cumsum(seconds)), errors) / (0.2 * errors[-1])


def count_unsure_errors(model: Model, predicted: Timeline, truth: Timeline) -> tuple[int, int]:
    """Return the error count inside `predicted.unsure`, and the total error count."""
    level, times = model.procedure.levels[0], np.arange(TIME_STEP / 2, predicted.end, TIME_STEP)
    actual, expected = (get_classes_at(times, t, model.procedure, level) for t in (predicted, truth))
    errors = (actual != expected) & (expected != IGNORE_INDEX)
    return errors[is_in_spans(times, predicted.unsure[level.name])].sum(), errors.sum()


def check_boundary_coverage(model: Model, predicted: Timeline, truth: Timeline) -> Iterator[bool]:
    """For each segment that is partly correct, whether its label truly starts inside its interval."""
    name = model.procedure.levels[0].name
    for segment in predicted[name]:
        same_label = [target for target in truth[name] if target.label == segment.label]
        if segment.start_interval and any(
            target.start < segment.end and segment.start < target.end for target in same_label
        ):
            yield any(
                segment.start_interval[0] <= target.start <= segment.start_interval[1]
                for target in same_label
            )


def evaluate_excerpts(model: Model, case: Case) -> np.ndarray:
    """Accuracy on each of EXCERPTS alone: with `whole` set to None, False and True."""
    (pipeline,) = model.pipelines
    config, level = pipeline.config, pipeline.levels[0].name
    (example,) = read_examples([case.source], config.input, config.rate, False, pipeline.encoding)
    truth = example.grid.compute_targets(case.labels, model.procedure)[level][example.valid_mask]
    table = np.full((len(EXCERPTS), 3), np.nan)
    for row, (start, end) in enumerate(EXCERPTS.values()):
        steps = np.arange(math.ceil(start * len(truth)), math.ceil(end * len(truth)))
        part = Example(example.rows[steps], {}, TimeGrid(config.rate, len(steps) / config.rate), steps >= 0)
        scores = pipeline.compute_scores(pipeline.extract_features(part.create_extractor(config.input)))
        for column, whole in enumerate((None, False, True)):
            predicted = pipeline.decode_scores(scores, Constraints(whole)).decoded[level].classes
            table[row, column] = 100 * (predicted == truth[steps])[truth[steps] != IGNORE_INDEX].mean()
    return table


def get_unrecognised_fraction(timeline: Timeline) -> float:
    return timeline.durations("status").get("unrecognised", 0) / timeline.end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(PROTOCOLS))
    arguments = parser.parse_args()
    pooled = []
    for name in arguments.sets or PROTOCOLS:
        results, errors, is_covered, excerpts, unrecognised, false_excerpts = [], [], [], [], [], []
        for model, case in iterate_held_out(arguments.data, name):
            timeline, excerpt = model.predict_source(case.source)
            results += evaluate_segments(model, timeline, case.labels)
            errors.append(count_unsure_errors(model, timeline, case.labels))
            is_covered += check_boundary_coverage(model, timeline, case.labels)
            excerpts.append(evaluate_excerpts(model, case))
            unrecognised.append(get_unrecognised_fraction(timeline))
            false_excerpts.append(bool(excerpt))
        pooled += results
        unsure_error_count, error_count = np.sum(errors, 0)
        table, unsure_gain = np.array(results), unsure_error_count / (0.2 * error_count)
        print(f"{name}:")
        print(f"  calibration error {compute_calibration_error(table):.3f} over {len(table)} segments")
        print(f"  of which chance alone would give {compute_chance_error(table):.3f}")
        print(f"  boundaries inside their interval {np.mean(is_covered):.0%}")
        print(f"  each case's unsure fifth holds {unsure_gain:.2f}x the errors of a random one")
        print(f"  a fifth of all time, by segments' confidence, holds {compute_review_gain(table):.2f}x")
        print(f"  most of a case unrecognised {max(unrecognised):.1%}")
        print(f"  whole cases taken as excerpts {sum(false_excerpts)} of {len(false_excerpts)}")
        for title, (automatic, unconstrained, as_whole) in zip(
            EXCERPTS, np.nanmean(excerpts, 0), strict=True
        ):
            print(
                f"  {title}: default {automatic:.2f}, as excerpt {unconstrained:.2f}, as whole {as_whole:.1f}"
            )
    print(f"all these sets: calibration error {compute_calibration_error(np.array(pooled)):.3f}")


if __name__ == "__main__":
    main()
