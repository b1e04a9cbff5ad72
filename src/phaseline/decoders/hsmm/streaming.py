"""Causal decoding, with an optional fixed lag."""

import numpy as np

from phaseline.core.grid import Classes
from phaseline.core.scores import DecodedSequence, Scores
from phaseline.decoders.base import DecodedLevels
from phaseline.decoders.hsmm.kernels import compute_filtered, compute_posterior, find_causal_path
from phaseline.decoders.hsmm.lattice import Floats, Lattice


def split_path_by_level(lattice: Lattice, path: Classes, posterior: Floats) -> DecodedLevels:
    decoded = {}
    for level, column in zip(lattice.chain.levels, lattice.classes.T, strict=True):
        classes = column[path]
        confidence = (posterior * (column == classes[:, None])).sum(1).clip(0, 1)
        decoded[level] = DecodedSequence(classes, confidence.astype(np.float32))
    return decoded


class StreamingChainDecoder:
    """Decides a time step once `delay_steps` more have arrived. The result is independent of batching."""

    def __init__(self, lattice: Lattice, score_weight: float, penalty: float, delay_steps: int) -> None:
        self._lattice, self._score_weight, self._delay_steps = lattice, score_weight, delay_steps
        self._costs = penalty * lattice.switch_costs
        self._ages = lattice.get_initial(True)  # The prior of the next time step.
        self._leads = np.zeros(len(lattice.classes))
        self._pending = np.zeros((0, len(lattice.classes)))  # The emissions of undecided time steps.
        self._state: int | None = None

    def __call__(self, scores: Scores, last: bool) -> DecodedLevels:
        emissions = self._lattice.compute_emissions(scores, self._score_weight)
        if self._delay_steps:
            posterior = self._smooth(emissions, last)
        else:
            posterior = compute_filtered(emissions, self._ages, *self._lattice.tables)
        if not len(posterior):
            return split_path_by_level(self._lattice, np.zeros(0, np.int64), posterior)
        state = int(posterior[0].argmax()) if self._state is None else self._state
        path = find_causal_path(posterior, self._costs, state, self._leads)
        self._state = int(path[-1])
        return split_path_by_level(self._lattice, path, posterior)

    def _smooth(self, emissions: Floats, last: bool) -> Floats:
        pending, tables = np.vstack([self._pending, emissions]), self._lattice.tables
        posterior = np.empty_like(pending[: None if last else -self._delay_steps])
        for step in range(len(posterior)):
            window = pending[step : step + self._delay_steps + 1]
            posterior[step] = compute_posterior(window, self._ages, np.ones_like(self._ages), *tables)[0]
            compute_filtered(window[:1], self._ages, *tables)
        self._pending = pending[len(posterior) :]
        return posterior
