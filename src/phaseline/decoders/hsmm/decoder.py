"""A hidden semi-Markov model, decoded for the highest expected accuracy."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Literal, NamedTuple

import numpy as np

from phaseline.core.grid import encode_runs
from phaseline.core.scores import Scores
from phaseline.core.settings.base import Settings
from phaseline.decoders.base import Constraints, DecodedLevels, Decoder, StreamingDecoder
from phaseline.decoders.hsmm.chain import Chain
from phaseline.decoders.hsmm.kernels import (
    compute_filtered,
    compute_forward,
    compute_posterior,
    find_best_path,
)
from phaseline.decoders.hsmm.lattice import Floats, Lattice
from phaseline.decoders.hsmm.streaming import StreamingChainDecoder, split_path_by_level

_MIN_RELATIVE_POSTERIOR = 0.02  # Of the most probable state's. No time step gets a state below this.
# Most recordings are whole. That hypothesis has this weight at even odds, and none at `_EXCERPT_LOG_ODDS`.
_WHOLE_WEIGHT = 0.75
_EXCERPT_LOG_ODDS = -2.0
_EDGE_LOG_ODDS = 1.5  # Above this, an excerpt is assumed to contain the operation's start, or its end.
_FULL_LENGTH_LOG_ODDS = 2.0  # For a recording that is as long as the mean training case.
_LOG_LENGTH_STD = 0.45


class HsmmParameters(Settings):
    kind: Literal["hsmm"] = "hsmm"
    chains: tuple[Chain, ...]
    causal: bool
    score_weight: float  # The exponent of each time step's scores.
    switch_penalty: float  # The factor on `Lattice.switch_costs`.


class DecodingHypothesis(NamedTuple):
    scores: Scores
    has_start: bool = True  # Whether the recording contains the operation's start.
    has_end: bool = True
    probability: float = 1.0


def _have_same_order(first: DecodedLevels, second: DecodedLevels) -> bool:
    return all(
        np.array_equal(encode_runs(first[name].classes)[2], encode_runs(second[name].classes)[2])
        for name in first
    )


class HsmmDecoder(Decoder):
    supports_streaming = supports_excerpts = True
    parameters: HsmmParameters

    @cached_property
    def lattices(self) -> list[Lattice]:
        return [Lattice(chain) for chain in self.parameters.chains]

    def decode(self, scores: Scores) -> DecodedLevels:
        if self.parameters.causal:
            return self.create_stream()(scores)
        return self.decode_hypotheses(DecodingHypothesis(scores))

    def decode_constrained(
        self, scores: Scores, excerpt_scores: Scores | None, constraints: Constraints
    ) -> tuple[DecodedLevels, bool | None]:
        return self._select_and_decode(scores, excerpt_scores, constraints)[:2]

    def compute_probabilities(
        self, scores: Scores, excerpt_scores: Scores | None, constraints: Constraints
    ) -> Scores:
        """Return each class's posterior: given all time steps or, if causal, those up to each one."""
        hypotheses, probabilities = self._select_and_decode(scores, excerpt_scores, constraints)[2], {}
        for lattice in self.lattices:
            if self.parameters.causal:
                emissions = lattice.compute_emissions(scores, self.parameters.score_weight)
                posterior = compute_filtered(emissions, lattice.get_initial(True), *lattice.tables)
            else:
                posterior = self._average_posteriors(lattice, hypotheses)
            for level, column in zip(lattice.chain.levels, lattice.classes.T, strict=True):
                marginals = posterior.clip(0) @ np.eye(scores[level].shape[1])[column]
                probabilities[level] = marginals.astype(np.float32)
        return probabilities

    def _select_and_decode(
        self, scores: Scores, excerpt_scores: Scores | None, constraints: Constraints
    ) -> tuple[DecodedLevels, bool | None, list[DecodingHypothesis]]:
        """Return the result of `decode_constrained`, and the hypotheses that it was decoded under."""
        if excerpt_scores is None or constraints.whole:
            return *super().decode_constrained(scores, None, constraints), [DecodingHypothesis(scores)]
        unconstrained = DecodingHypothesis(excerpt_scores, has_start=False, has_end=False)
        if constraints.whole is False:
            return self.decode_hypotheses(unconstrained), True, [unconstrained]
        start_odds, end_odds = self.compute_edge_log_odds(excerpt_scores)
        # Length decides where operations have no typical start or end, or the scores do not show them.
        length = min(1.0, len(next(iter(scores.values()))) / self.parameters.chains[0].mean_case_steps)
        odds = min(start_odds, end_odds) + _FULL_LENGTH_LOG_ODDS
        odds -= (math.log(length) / _LOG_LENGTH_STD) ** 2 / 2
        if odds > 0:
            return self.decode(scores), False, [DecodingHypothesis(scores)]
        probability = _WHOLE_WEIGHT * max(0.0, 1 - odds / _EXCERPT_LOG_ODDS)
        has_start, has_end = start_odds > _EDGE_LOG_ODDS, end_odds > _EDGE_LOG_ODDS
        hypotheses = [DecodingHypothesis(excerpt_scores, has_start, has_end, 1 - probability)]
        hypotheses += [DecodingHypothesis(scores, probability=probability)] if probability else []
        decoded = self.decode_hypotheses(*hypotheses)
        if probability < 0.5 and (probability or has_start or has_end):
            # The odds show which phase an excerpt starts in, but not how late in it. So the assumptions may
            # add, drop or change a segment, but must not merely shift boundaries.
            alternative = self.decode_hypotheses(unconstrained)
            if _have_same_order(decoded, alternative):
                decoded, hypotheses = alternative, [unconstrained]
        return decoded, None if probability else True, hypotheses

    def decode_hypotheses(self, *hypotheses: DecodingHypothesis) -> DecodedLevels:
        """Decode the posterior averaged over `hypotheses`, whose probabilities must sum to one."""
        result = {}
        whole = sum(h.probability for h in hypotheses if h.has_start and h.has_end) > 0.5
        for lattice in self.lattices:
            posterior = self._average_posteriors(lattice, hypotheses)
            # The threshold keeps out one-step segments that would only make a rare transition cheaper.
            costs = self.parameters.switch_penalty * lattice.switch_costs
            path = find_best_path(posterior, costs, _MIN_RELATIVE_POSTERIOR)
            for level, decoded in split_path_by_level(lattice, path, posterior).items():
                indices = np.arange(len(path)), decoded.classes
                support = np.sum([h.probability * h.scores[level][indices] for h in hypotheses], 0)
                result[level] = decoded._replace(support=support, whole=whole)
        return result

    def compute_edge_log_odds(self, scores: Scores) -> tuple[float, float]:
        """The log-odds that `scores` start as an operation does, and that they end as one does."""
        lattice = self.lattices[0]
        emissions = lattice.compute_emissions(scores, self.parameters.score_weight)
        (free_ages, free_scale), (start_ages, start_scale) = (
            compute_forward(emissions, lattice.get_initial(has_start), *lattice.tables)
            for has_start in (False, True)
        )
        free_end = lattice.get_final(False)
        return (
            start_scale - free_scale + math.log((start_ages @ free_end) / (free_ages @ free_end)),
            math.log((free_ages @ lattice.get_final(True)) / (free_ages @ free_end)),
        )

    def _average_posteriors(self, lattice: Lattice, hypotheses: Sequence[DecodingHypothesis]) -> Floats:
        return reduce(np.add, (h.probability * self._compute_posterior(lattice, h) for h in hypotheses))

    def _compute_posterior(self, lattice: Lattice, hypothesis: DecodingHypothesis) -> Floats:
        emissions = lattice.compute_emissions(hypothesis.scores, self.parameters.score_weight)
        initial, final = lattice.get_initial(hypothesis.has_start), lattice.get_final(hypothesis.has_end)
        return compute_posterior(emissions, initial, final, *lattice.tables)

    def create_stream(self, delay_steps: int = 0) -> StreamingDecoder:
        weight, penalty = self.parameters.score_weight, self.parameters.switch_penalty
        chains = [StreamingChainDecoder(lattice, weight, penalty, delay_steps) for lattice in self.lattices]
        return lambda scores, last=False: {
            level: decoded for chain in chains for level, decoded in chain(scores, last).items()
        }

    def describe(self) -> str:
        state_count = sum(len(chain.states) for chain in self.parameters.chains)
        return f"duration-aware (HSMM), {state_count} states, score weight {self.parameters.score_weight:g}"
