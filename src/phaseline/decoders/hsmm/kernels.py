"""The inner loops of the semi-Markov model. `compiling` decides whether NumPy or Numba runs them.

A hidden state is a pair: the current segment's state and its age in steps. All states' ages lie in one flat
array, state s at `offsets[s]:offsets[s + 1]`. `hazard` is the probability of leaving at each age; the last
age represents all older ones, so no duration is impossible.
"""

import numpy as np
from numpy.typing import NDArray

from phaseline.decoders.hsmm.compiling import compile_lazily, register_helper

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_MIN_PROBABILITY = 1e-200  # Keeps improbable ages out of the subnormal range, where arithmetic is slow.


@register_helper
def _apply_emissions(ages: Floats, offsets: Ints, emissions: Floats, belief: Floats) -> float:
    """Weight `ages` by one step's emissions and normalise. Fills `belief` by state; returns the scale."""
    for state in range(len(belief)):
        belief[state] = ages[offsets[state] : offsets[state + 1]].sum() * emissions[state]
    total = belief.sum()
    belief /= total
    for state in range(len(belief)):
        state_ages = ages[offsets[state] : offsets[state + 1]]
        state_ages *= emissions[state] / total
    ages += _MIN_PROBABILITY
    return total


@register_helper
def _apply_transitions(
    ages: Floats, offsets: Ints, hazard: Floats, transitions: Floats, next_ages: Floats, outflow: Floats
) -> Floats:
    """Advance `ages` one step into `next_ages`. Fills `outflow` by state; returns the inflow."""
    np.multiply(ages, hazard, next_ages)
    for state in range(len(outflow)):
        outflow[state] = next_ages[offsets[state] : offsets[state + 1]].sum()
    np.subtract(ages, next_ages, ages)
    np.positive(ages[:-1], next_ages[1:])
    inflow = outflow @ transitions
    for state in range(len(outflow)):
        last_index = offsets[state + 1] - 1
        next_ages[offsets[state]] = inflow[state]
        next_ages[last_index] += ages[last_index]
    return inflow


@compile_lazily
def compute_posterior(
    emissions: Floats, initial: Floats, final: Floats, offsets: Ints, hazard: Floats, transitions: Floats
) -> Floats:
    """Each step's probability of each state given all steps.

    Memory is steps x states: occupancy is rebuilt backwards from the probabilities of starts and ends.
    """
    step_count, state_count = emissions.shape
    outflow, inflow = np.zeros((step_count, state_count)), np.zeros((step_count, state_count))
    scale, belief = np.empty(step_count), np.empty(state_count)
    ages, buffer = initial.copy(), np.empty_like(initial)
    for step in range(step_count):
        if step:
            entering = _apply_transitions(ages, offsets, hazard, transitions, buffer, outflow[step - 1])
            np.positive(entering, inflow[step])
            ages, buffer = buffer, ages
        scale[step] = _apply_emissions(ages, offsets, emissions[step], belief)

    end_probability = (ages * final).sum()
    backward = final / end_probability
    posterior, entry_backward = np.empty((step_count, state_count)), np.empty(state_count)
    ages *= backward
    for state in range(state_count):
        posterior[-1, state] = ages[offsets[state] : offsets[state + 1]].sum()
    for step in range(step_count - 1, 0, -1):
        for state in range(state_count):
            state_ages = backward[offsets[state] : offsets[state + 1]]
            state_ages *= emissions[step, state] / scale[step]
            entry_backward[state] = state_ages[0]
        exit_backward = transitions @ entry_backward
        # Each age either increments or exits: stay + hazard * (leave - stay).
        np.positive(backward[1:], buffer[:-1])
        for state in range(state_count):
            start, stop = offsets[state], offsets[state + 1]
            buffer[stop - 1] = backward[stop - 1]
            np.subtract(exit_backward[state], buffer[start:stop], backward[start:stop])
        backward *= hazard
        backward += buffer
        difference = outflow[step - 1] * exit_backward - inflow[step] * entry_backward
        np.add(posterior[step], difference, posterior[step - 1])
    return posterior


@compile_lazily
def compute_forward(
    emissions: Floats, initial: Floats, offsets: Ints, hazard: Floats, transitions: Floats
) -> tuple[Floats, float]:
    """The distribution over states and ages at the last step, and the log-likelihood of all steps."""
    belief, outflow = np.empty(emissions.shape[1]), np.empty(emissions.shape[1])
    ages, buffer, log_likelihood = initial.copy(), np.empty_like(initial), 0.0
    for step in range(len(emissions)):
        if step:
            _apply_transitions(ages, offsets, hazard, transitions, buffer, outflow)
            ages, buffer = buffer, ages
        log_likelihood += np.log(_apply_emissions(ages, offsets, emissions[step], belief))
    return ages, log_likelihood


@compile_lazily
def find_best_path(gain: Floats, cost: Floats, threshold: float) -> Ints:
    """The path of states with the greatest total `gain[step, state]` less `cost[from, to]`.

    A state is skipped where its gain is below `threshold` times the step's highest. Usually few remain.
    """
    step_count, state_count = gain.shape
    backpointers = np.empty((step_count, state_count), np.int32)
    active = np.flatnonzero(gain[0] >= threshold * gain[0].max())
    totals = gain[0][active]
    for step in range(1, step_count):
        candidates = np.flatnonzero(gain[step] >= threshold * gain[step].max())
        new_totals = gain[step][candidates]
        for index, state in enumerate(candidates):
            best_total = -np.inf
            for previous_index, previous in enumerate(active):
                total = totals[previous_index] - (0.0 if previous == state else cost[previous, state])
                if total > best_total or (total == best_total and previous == state):
                    best_total, backpointers[step, state] = total, previous
            new_totals[index] += best_total
        active, totals = candidates, new_totals
    path = np.empty(step_count, np.int64)
    path[-1] = active[totals.argmax()]
    for step in range(step_count - 1, 0, -1):
        path[step - 1] = backpointers[step, path[step]]
    return path


@compile_lazily
def compute_filtered(
    emissions: Floats, ages: Floats, offsets: Ints, hazard: Floats, transitions: Floats
) -> Floats:
    """Each step's probability of each state given the steps up to it. Advances `ages` to the next step."""
    step_count, state_count = emissions.shape
    beliefs, outflow = np.empty((step_count, state_count)), np.empty(state_count)
    current_ages, buffer = ages.copy(), np.empty_like(ages)
    for step in range(step_count):
        _apply_emissions(current_ages, offsets, emissions[step], beliefs[step])
        _apply_transitions(current_ages, offsets, hazard, transitions, buffer, outflow)
        current_ages, buffer = buffer, current_ages
    np.positive(current_ages, ages)
    return beliefs


@compile_lazily
def find_causal_path(beliefs: Floats, cost: Floats, current: int, lead: Floats) -> Ints:
    """Switch to a state once its running `lead` over the current one exceeds the cost."""
    path = np.empty(len(beliefs), np.int64)
    for step in range(len(beliefs)):
        next_state = current
        for state in range(len(lead)):
            lead[state] = max(0.0, lead[state] + beliefs[step, state] - beliefs[step, current])
            if lead[state] > cost[current, state] and beliefs[step, state] > beliefs[step, next_state]:
                next_state = state
        if next_state != current:
            lead[:] = 0.0
        path[step] = current = next_state
    return path
