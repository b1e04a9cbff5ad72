"""Transition and duration statistics of the training labels, for levels that are decoded jointly."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from phaseline.core.grid import IGNORE_INDEX, Classes, Targets, encode_runs
from phaseline.core.procedure import Level
from phaseline.core.settings.base import Settings
from phaseline.decoders.hsmm.context import split_by_context

Combination = tuple[int, ...]  # One class of each level.

_MAX_JOINT_STATES = 600  # Work grows with the square of this, so beyond it levels are decoded separately.


class State(Settings):
    """Durations are in time steps."""

    classes: Combination
    log_duration_mean: float
    log_duration_std: float
    step_count: int = 0
    start_count: int = 0
    end_count: int = 0
    median_steps_after: float = 0.0  # From the end of this state to the end of the case.
    successor_counts: dict[int, int]


class Chain(Settings):
    levels: tuple[str, ...]
    states: tuple[State, ...]
    median_segment_steps: float
    mean_case_steps: float


def fit_chains(levels: Sequence[Level], cases: Sequence[Targets], joint: bool) -> tuple[Chain, ...]:
    """One chain for the hierarchy, where its levels were labelled together, and one for each other level."""
    hierarchy = [level for level in levels if not level.overlay]
    groups = [[level] for level in levels]
    if joint and len(hierarchy) > 1 and 0 < len(_find_combinations(hierarchy, cases)) <= _MAX_JOINT_STATES:
        groups = [hierarchy] + [[level] for level in levels if level.overlay]
    return tuple(_fit_chain(group, cases) for group in groups)


def _find_segments(levels: Sequence[Level], case: Targets) -> list[tuple[Combination, int]]:
    """Each run of one combination, and its length."""
    table = np.stack([case[level.name] for level in levels], 1)
    starts, stops, _ = encode_runs(np.diff(table, axis=0, prepend=table[:1]).any(1).cumsum())
    return list(zip(map(tuple, table[starts].tolist()), (stops - starts).tolist(), strict=True))


def _find_combinations(levels: Sequence[Level], cases: Sequence[Targets]) -> list[Combination]:
    """The combinations that were observed or declared, such that every observed class has one."""
    step_counts: Counter[Combination] = Counter()
    max_lengths: Counter[Combination] = Counter()
    totals: Counter[tuple[int, int]] = Counter()
    for combination, length in (segment for case in cases for segment in _find_segments(levels, case)):
        totals.update({part: length for part in enumerate(combination) if part[1] != IGNORE_INDEX})
        if IGNORE_INDEX not in combination:
            step_counts[combination] += length
            max_lengths[combination] = max(max_lengths[combination], length)
    # A brief combination between two levels' slightly misaligned boundaries is annotation noise.
    combinations = {
        combination
        for combination, count in step_counts.items()
        if max_lengths[combination] > 2 or count > 0.2 * min(totals[part] for part in enumerate(combination))
    }
    declared = _list_declared_combinations(levels)
    combinations |= {combination for combination in declared if totals.keys() >= set(enumerate(combination))}
    for level_index, class_index in totals:
        if all(combination[level_index] != class_index for combination in combinations):
            combinations |= {
                (*other[:level_index], class_index, *other[level_index + 1 :]) for other in combinations
            }
    return sorted(combinations)


def _list_declared_combinations(levels: Sequence[Level]) -> list[Combination]:
    combinations: list[Combination] = [(position,) for position in range(len(levels[0].labels))]
    for parent_level, level in pairwise(levels):
        combinations = [
            (*combination, level.labels.index(label))
            for combination, (label, parents) in product(combinations, level.parents.items())
            if parent_level.labels[combination[-1]] in parents
        ]
    return combinations


def _build_state_path(levels: Sequence[Level], case: Targets, index: dict[Combination, int]) -> Classes:
    kept = [(index[key], length) for key, length in _find_segments(levels, case) if key in index]
    return np.repeat(*np.array(kept, np.int64).reshape(-1, 2).T)


def _fit_chain(levels: Sequence[Level], cases: Sequence[Targets]) -> Chain:
    combinations = _find_combinations(levels, cases) or [
        (position,) for position in range(levels[0].class_count)
    ]
    index = {combination: position for position, combination in enumerate(combinations)}
    paths = [path for case in cases if len(path := _build_state_path(levels, case, index))]
    segments = [encode_runs(path) for path in paths]
    orders, origins = split_by_context([states.tolist() for _, _, states in segments], len(index))
    paths = [
        np.repeat(order, stops - starts) for order, (starts, stops, _) in zip(orders, segments, strict=True)
    ]
    lengths: list[list[int]] = [[] for _ in origins]
    steps_after: list[list[float]] = [[] for _ in origins]
    successor_counts: list[Counter[int]] = [Counter() for _ in origins]
    for path in paths:
        starts, stops, states = (part.tolist() for part in encode_runs(path))
        for start, stop, state in zip(starts, stops, states, strict=True):
            lengths[state].append(stop - start)
            steps_after[state].append(len(path) - stop)
            if stop < len(path):
                successor_counts[state][int(path[stop])] += 1

    log_durations = [np.log(values) for values in lengths]
    all_log_durations = np.concatenate(log_durations) if paths else np.zeros(1)
    squares = [len(values) * values.var() if len(values) else 0.0 for values in log_durations]
    degrees_of_freedom = [max(len(values) - 1, 0) for values in log_durations]
    pooled_variance = (sum(squares) + 0.5) / (sum(degrees_of_freedom) + 1)
    mean_case_steps = float(np.mean([len(path) for path in paths] or [1]))
    fitted_states = []
    for state, values in enumerate(log_durations):
        # Shrink towards the pooled variance, and add the uncertainty of the mean.
        variance = (squares[state] + 3 * pooled_variance) / (degrees_of_freedom[state] + 3)
        variance *= 1 + 1 / (len(values) + 1)
        fitted_states.append(
            State(
                classes=combinations[origins[state]],
                log_duration_mean=(values.sum() + 0.2 * all_log_durations.mean()) / (len(values) + 0.2),
                log_duration_std=max(variance**0.5, 0.25),
                step_count=sum(lengths[state]),
                start_count=sum(path[0] == state for path in paths),
                end_count=sum(path[-1] == state for path in paths),
                median_steps_after=np.median(steps_after[state] or [mean_case_steps / 2]),
                successor_counts=successor_counts[state],
            )
        )
    return Chain(
        levels=tuple(level.name for level in levels),
        states=tuple(fitted_states),
        median_segment_steps=np.exp(np.median(all_log_durations)),
        mean_case_steps=mean_case_steps,
    )
