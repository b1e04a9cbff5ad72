"""Splits a state by its predecessor, where that predicts its successor.

Idle time between phases is the typical case: as a single state, it would erase the position in the order.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

StateSequence = list[int]  # A case's states, one for each segment.

_EDGE = -1  # Before the first segment, and after the last.
_MIN_GAIN = 4.0  # In nats.
_MAX_NEW_STATES = 24


def _compute_gain(visits: Sequence[tuple[int, int]]) -> float:
    """The leave-one-out log-likelihood gain in predicting each visit's successor from its predecessor."""
    predecessor_counts, successor_counts = map(Counter, zip(*visits, strict=True))
    gain = 0.0
    for (predecessor, successor), count in Counter(visits).items():
        marginal = (successor_counts[successor] - 1 + 0.1) / len(visits)
        conditional = (count - 1 + 2 * marginal) / (predecessor_counts[predecessor] - 1 + 2)
        gain += count * math.log(conditional / marginal)
    return gain


def split_by_context(orders: Sequence[StateSequence], count: int) -> tuple[list[StateSequence], list[int]]:
    """Return the state sequences over the new states, and each new state's original state."""
    orders, origins = list(orders), list(range(count))
    while True:
        visits: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for order in orders:
            for (predecessor, state), (_, successor) in pairwise(pairwise([_EDGE, *order, _EDGE])):
                visits[state].append((predecessor, successor if successor == _EDGE else origins[successor]))
        gain, split_state = max(
            ((_compute_gain(sequence), state) for state, sequence in visits.items()), default=(0.0, 0)
        )
        # The most frequent predecessor, and those observed only once, keep the old state.
        counts = Counter(predecessor for predecessor, _ in visits[split_state])
        predecessors = [state for state, visit_count in counts.most_common()[1:] if visit_count > 1]
        if gain < _MIN_GAIN or not predecessors or len(origins) + len(predecessors) > count + _MAX_NEW_STATES:
            return orders, origins
        new_states = {(state, split_state): index for index, state in enumerate(predecessors, len(origins))}
        origins += [origins[split_state]] * len(predecessors)
        orders = [[new_states.get(pair, pair[1]) for pair in pairwise([_EDGE, *order])] for order in orders]
