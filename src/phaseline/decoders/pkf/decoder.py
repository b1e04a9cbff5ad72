"""The fitted filter."""

from typing import Literal

import numpy as np

from phaseline.core.errors import PhaselineError
from phaseline.core.grid import encode_runs
from phaseline.core.scores import DecodedSequence, Scores
from phaseline.core.settings.base import Settings
from phaseline.decoders.base import Constraints, DecodedLevels, Decoder
from phaseline.decoders.pkf.correction import RuleCorrector
from phaseline.decoders.pkf.rules import LevelRules
from phaseline.decoders.pkf.smoothing import CumulativeScores, smooth_classes


class PkfParameters(Settings):
    """Rules by level. Each level is filtered independently, over the whole case."""

    kind: Literal["pkf"] = "pkf"
    levels: dict[str, LevelRules]


class PkfDecoder(Decoder):
    parameters: PkfParameters

    def decode(self, scores: Scores) -> DecodedLevels:
        """A time step's confidence is its segment's mean probability (equation 5)."""
        decoded = {}
        for level in self.levels:
            rules = self.parameters.levels.get(level.name)
            if rules is None or len(rules.classes) != level.class_count:
                raise PhaselineError(f"the model's filter does not fit its level {level.name!r}")
            cumulative = CumulativeScores(scores[level.name])
            step_classes = RuleCorrector(rules, self.rate).apply_rules(
                cumulative, smooth_classes(cumulative, rules, self.rate)
            )
            starts, stops, classes = encode_runs(step_classes)
            confidence = cumulative.compute_support(starts, stops, classes) / (stops - starts)
            decoded[level.name] = DecodedSequence(
                step_classes, confidence.repeat(stops - starts).astype(np.float32)
            )
        return decoded

    def compute_probabilities(
        self, scores: Scores, excerpt_scores: Scores | None, constraints: Constraints
    ) -> Scores:
        """Return the mean scores of each time step's segment."""
        probabilities = {}
        for name, decoded in self.decode(scores).items():
            starts, stops, _ = encode_runs(decoded.classes)
            means = CumulativeScores(scores[name]).compute_means(starts, stops)
            probabilities[name] = means.astype(np.float32).repeat(stops - starts, axis=0)
        return probabilities

    def describe(self) -> str:
        levels = "; ".join(
            f"{name}: {_describe_rules(rules)}" for name, rules in self.parameters.levels.items()
        )
        return f"prior-knowledge filtering ({levels})"


def _describe_rules(rules: LevelRules) -> str:
    parts = []
    if window := max(class_rules.window for class_rules in rules.classes):
        parts.append(f"windows up to {round(window, 1):g} s with threshold {rules.mu:g}")
    if join := max(class_rules.join for class_rules in rules.classes):
        parts.append(f"joins up to {round(join, 1):g} s")
    for name, title in (("not_after", "order"), ("minimum_time", "minimum time"), ("incidence", "incidence")):
        if count := sum(bool(getattr(class_rules, name)) for class_rules in rules.classes):
            parts.append(f"{title} on {count} label{'s' * (count > 1)}")
    return ", ".join([*parts, f"relabelling by {rules.relabel}"]) if parts else "no rule"
