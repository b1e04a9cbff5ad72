"""Cross-validation: its data, the candidate temporal models, and their out-of-fold scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from phaseline.core.scores import OutOfFoldScores, split_levels
from phaseline.core.settings.temporal import MemberSpec, TemporalSettings
from phaseline.decoders.estimator import TrainingTargets
from phaseline.features.motion import Rows
from phaseline.temporal.ensemble import EnsembleMember
from phaseline.temporal.state import TemporalState
from phaseline.training.examples import Example


@dataclass(frozen=True)
class CrossValidationData(TrainingTargets):
    examples: Sequence[Example]
    settings: TemporalSettings
    excerpts: bool = False
    seed: int = 0

    @property
    def class_counts(self) -> tuple[int, ...]:
        return tuple(level.class_count for level in self.levels)

    @cached_property
    def median_case_steps(self) -> int:
        return max(1, int(np.median(self.step_counts)))

    def create_member(self, spec: MemberSpec) -> EnsembleMember:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            return EnsembleMember(spec, self.class_counts, self.causal, self.median_case_steps).eval()


@dataclass(frozen=True, eq=False)
class CandidateModel:
    """A candidate ensemble member, evaluated by cross-validation."""

    name: str
    member: EnsembleMember
    # The weights that did not see each fold. If a member has several copies, the fold's index selects one.
    fold_members: Sequence[EnsembleMember]

    def compute_logits(self, fold: int, rows: Tensor, memory: TemporalState) -> Tensor:
        member = self.fold_members[fold]
        return member(member.project_features(rows), memory)[-1][fold if member.spec.copies > 1 else 0]

    def fit_final(self) -> EnsembleMember:
        """Return the member to store in the model."""
        return self.member


type Ensemble = Mapping[CandidateModel, float]  # Each member's weight.


def to_tensor(rows: Rows) -> Tensor:
    return torch.from_numpy(rows).float()


@dataclass(frozen=True)
class FoldRunner:
    """A `TemporalRunner` for an ensemble's weights that did not see one fold."""

    ensemble: Ensemble
    fold: int
    class_counts: Sequence[int]

    def create_initial_state(self, excerpt: bool = False) -> Rows:
        return np.array([excerpt], np.float32)

    @torch.no_grad()
    def __call__(self, features: Rows, state: Rows) -> tuple[Rows, Rows]:
        rows, memory = to_tensor(features), TemporalState(to_tensor(state), zero_init=len(state) == 1)
        terms = [
            weight * model.compute_logits(self.fold, rows, memory) for model, weight in self.ensemble.items()
        ]
        levels = torch.stack(terms).sum(0).split(list(self.class_counts), 1)
        return torch.cat([logits.softmax(1) for logits in levels], 1).numpy(), memory.to_vector().numpy()


def cross_validate(
    ensemble: Ensemble, data: CrossValidationData, case_indices: Sequence[int]
) -> OutOfFoldScores:
    """Score each validation case in `case_indices` with the weights that did not see its fold."""
    scores, folds = [], [data.fold_by_case[index] for index in case_indices]
    for index, fold in zip(case_indices, folds, strict=True):
        runner = FoldRunner(ensemble, fold, data.class_counts)
        scores.append(
            split_levels(runner(data.examples[index].rows, runner.create_initial_state())[0], data.levels)
        )
    return OutOfFoldScores(scores, [data.targets[index] for index in case_indices], folds)
