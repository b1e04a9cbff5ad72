"""A chain's counts as the smoothed probabilities that the kernels use. None of them is zero."""

import math

import numpy as np
from numpy.typing import NDArray

from phaseline.core.scores import Scores
from phaseline.decoders.hsmm.chain import Chain, State

Floats = NDArray[np.float64]

_PSEUDO_COUNT = 0.3  # Of each state, spread over its possible successors.
_ARBITRARY_EDGE_PROBABILITY = 0.02  # That even a whole recording starts, or ends, at an arbitrary time.
_TAIL_WEIGHT = 0.05  # The fraction of durations that come from a much wider distribution.
_MAX_AGE = 1024  # Time steps. Past this age, a segment's probability of ending is constant.
_MIN_SCORE = 1e-4

_erfc = np.vectorize(math.erfc, otypes=[float])


def _compute_hazard(state: State) -> Floats:
    max_age = int(
        np.clip(math.exp(min(state.log_duration_mean + 2 * state.log_duration_std, 20)), 4, _MAX_AGE)
    )
    distance = (np.log(np.arange(max_age) + 1.5) - state.log_duration_mean) / math.sqrt(2)
    main_survival = _erfc(distance / state.log_duration_std)
    tail_survival = _erfc(distance / (2 * state.log_duration_std + 0.5))
    survival = np.append(1, ((1 - _TAIL_WEIGHT) * main_survival + _TAIL_WEIGHT * tail_survival) / 2)
    hazard = (1 - survival[1:] / survival[:-1]).clip(1e-7, 0.95)
    # The last age represents all older ones, which is most of a very long state's duration.
    hazard[-1] = max(hazard[-1], min(0.95, 0.25 * math.exp(-state.log_duration_mean)))
    return hazard


def _compute_transition_prior(classes: NDArray[np.int64], counts: Floats) -> Floats:
    """The prior of each joint transition, from the marginal transition counts of each level."""
    weights = np.ones_like(counts)
    for column in classes.T if classes.shape[1] > 1 else ():
        one_hot = np.eye(column.max() + 1)[column]
        level_counts = one_hot.T @ counts @ one_hot + _PSEUDO_COUNT
        weights *= np.sqrt(level_counts / level_counts.sum(1, keepdims=True))[np.ix_(column, column)]
    return weights / weights.sum(1, keepdims=True)


class Lattice:
    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        states, state_count = chain.states, len(chain.states)
        self.classes = np.array([state.classes for state in states])
        hazards = [_compute_hazard(state) for state in states]
        sizes = [len(hazard) for hazard in hazards]
        self.hazard = np.concatenate(hazards)
        self.offsets = np.cumsum([0, *sizes])

        counts = np.zeros((state_count, state_count))
        for index, state in enumerate(states):
            counts[index, list(state.successor_counts)] = list(state.successor_counts.values())
        counts += _PSEUDO_COUNT * _compute_transition_prior(self.classes, counts)
        # States that share their classes, as a state does with itself, never follow one another.
        same_classes = (self.classes[:, None] == self.classes).all(2)
        counts[same_classes] = same_classes.all()
        successor_probabilities = counts / counts.sum(1, keepdims=True)
        end_counts = np.array([state.end_count for state in states]) + _PSEUDO_COUNT / state_count
        end_probabilities = end_counts / (end_counts + counts.sum(1))
        transitions = successor_probabilities * np.maximum(1 - end_probabilities, 0.05)[:, None]
        self.tables = self.offsets, self.hazard, transitions  # The kernels' last arguments.
        self.switch_costs = chain.median_segment_steps * (
            0.3 - np.log(transitions + same_classes).clip(max=0)
        )

        step_counts = np.array([state.step_count + 1.0 for state in states])
        stationary = []
        for fraction, hazard in zip(step_counts / step_counts.sum(), hazards, strict=True):
            survival = np.cumprod(np.append(1, 1 - hazard[:-1]))
            survival[-1] /= hazard[-1]
            stationary.append(fraction * survival / survival.sum())
        self._stationary = np.concatenate(stationary)
        start_counts = np.array([state.start_count for state in states], float)
        self._start = np.zeros_like(self.hazard)
        self._start[self.offsets[:-1]] = start_counts / max(start_counts.sum(), 1)
        self._end = np.repeat(end_probabilities, sizes) * self.hazard

    def get_initial(self, whole: bool) -> Floats:
        """The probability of each state and age in the first time step."""
        arbitrary_weight = _ARBITRARY_EDGE_PROBABILITY if whole else 1.0
        return (1 - arbitrary_weight) * self._start + arbitrary_weight * self._stationary

    def get_final(self, whole: bool) -> Floats:
        """The probability, for each state and age, that the recording ends there."""
        arbitrary_weight = _ARBITRARY_EDGE_PROBABILITY if whole else 1.0
        return (1 - arbitrary_weight) * self._end + arbitrary_weight / self.chain.mean_case_steps

    def compute_emissions(self, scores: Scores, weight: float) -> Floats:
        """[time steps, states]: the product of the levels' scores, raised to `weight`."""
        logs = sum(
            np.log(np.maximum(scores[level], _MIN_SCORE), dtype=np.float64)[:, column]
            for level, column in zip(self.chain.levels, self.classes.T, strict=True)
        )
        return np.ascontiguousarray(np.exp(weight * (logs - np.max(logs, axis=1, keepdims=True))))
