"""Models with closed-form solutions: the PCA projection, LDA, and a table's precomputed scores."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from phaseline.core.grid import IGNORE_INDEX
from phaseline.core.procedure import Level
from phaseline.core.settings.temporal import MemberSpec
from phaseline.formats import find_names
from phaseline.temporal.ensemble import EnsembleMember
from phaseline.temporal.state import TemporalState
from phaseline.training.cross_validation import CandidateModel, CrossValidationData, to_tensor

_MAX_FIT_STEPS = 40_000  # The most time steps used to fit the PCA or the temperature.
_SHRINKAGE = 1.0  # Of the mean variance, added to each variance.
_BACKGROUND_NAMES = ("background", "idle", "none", "not a phase")


def create_projected_member(
    data: CrossValidationData, kind: str, columns: tuple[int, int], centre: float, **spec_fields: object
) -> EnsembleMember:
    """Create a member whose projection standardises `columns`, applies PCA and half-whitens the result."""
    width, max_components = columns[1] - columns[0], data.settings.components
    component_count = min(max_components, width) if max_components else None
    member = data.create_member(
        MemberSpec.model_validate(
            {"kind": kind, "columns": columns, "components": component_count, "centre": centre, **spec_fields}
        )
    )
    if component_count:
        stride = 1 + sum(len(example.rows) for example in data.examples) // _MAX_FIT_STEPS
        cases = [to_tensor(example.rows[::stride, slice(*columns)]) for example in data.examples]
        member.mean.copy_(torch.cat(cases).double().mean(0))
        rows = torch.cat([case - member.mean.lerp(case.mean(0), centre) for case in cases])
        std = rows.square().mean(0).sqrt()
        # A constant column gets scale 0, so that variation at inference time is not amplified.
        scale = torch.where(std > 1e-6 * member.mean.abs() + 1e-30, 1 / std, 0)
        axes = torch.eye(width)
        if component_count < width:
            rows *= scale
            variances, axes = torch.linalg.eigh((rows.T @ rows).double() / len(rows))
            divisors = variances[-component_count:].clamp(min=1e-3) ** 0.25
            axes = (axes[:, -component_count:] / divisors / divisors.square().mean().sqrt()).float()
        member.projection.copy_(scale[:, None] * axes)
    return member


class _LabelledRows:
    """The rows of one case whose class at one level is known."""

    def __init__(self, rows: Tensor, classes: np.ndarray) -> None:
        labelled_mask = torch.from_numpy(classes != IGNORE_INDEX)
        self.rows, self.classes = rows[labelled_mask], torch.from_numpy(classes)[labelled_mask]
        # A case's total weight grows with the square root of its length.
        self.weight = max(1, len(self.rows)) ** -0.5


def _fit_discriminant(cases: Sequence[_LabelledRows], class_count: int) -> Tensor:
    """Shrunk linear discriminant analysis with classes weighted equally. The last row is the bias."""
    width = cases[0].rows.shape[1]
    class_totals, sums = torch.zeros(class_count), torch.zeros(class_count, width)
    for case in cases:
        class_totals += case.weight * torch.bincount(case.classes, minlength=class_count)
        sums.index_add_(0, case.classes, case.rows, alpha=case.weight)
    means = sums / class_totals.clamp(min=1e-9)[:, None]
    scatter = torch.zeros(width, width)
    for case in cases:
        residuals = case.rows - means[case.classes]
        scatter += (residuals * (case.weight / class_totals[case.classes])[:, None]).T @ residuals
    scatter /= max(1, int((class_totals > 0).sum()))
    scatter += (_SHRINKAGE * scatter.diag().mean() + 1e-3 * means.square().mean() + 1e-9) * torch.eye(width)
    weights = torch.linalg.solve(scatter, means.T)
    return torch.cat([weights, torch.where(class_totals > 0, -(means.T * weights).sum(0) / 2, -1e3)[None]])


def _fit_temperature(held_out: Sequence[tuple[Tensor, _LabelledRows]]) -> float:
    """The logit scale with the best out-of-fold likelihood, allowing for 1% label noise."""
    if not sum(len(case.rows) for _, case in held_out):
        return 0.5
    logits = torch.cat([case.rows @ weights[:-1] + weights[-1] for weights, case in held_out])
    classes = torch.cat([case.classes for _, case in held_out])[:, None]
    stride = 1 + len(logits) // _MAX_FIT_STEPS
    logits, classes = logits[::stride], classes[::stride]
    factors = (2.0 ** np.arange(-6, 2.1, 0.5)).tolist()
    return max(
        factors, key=lambda factor: ((factor * logits).softmax(1).gather(1, classes) + 0.01).log().mean()
    )


@torch.no_grad()
def fit_linear(data: CrossValidationData, columns: tuple[int, int], centre: float) -> CandidateModel:
    member = create_projected_member(data, "linear", columns, centre)
    projected = [member.project_features(to_tensor(example.rows)) for example in data.examples]
    case_indices = range(len(projected))
    training_sets = [sorted(set(case_indices) - set(fold)) for fold in data.folds] + [list(case_indices)]
    solutions = {}
    for excerpt in (False, True) if centre and data.excerpts else (False,):
        rows = [
            member.add_context(case_rows, TemporalState(torch.tensor([float(excerpt)]), zero_init=True))
            for case_rows in projected
        ]
        level_weights = []
        for level in data.levels:
            targets = [case[level.name] for case in data.targets]
            cases = list(map(_LabelledRows, rows, targets, strict=True))
            fold_weights = [
                _fit_discriminant([cases[index] for index in training_set], level.class_count)
                for training_set in training_sets
            ]
            held_out = [(fold_weights[fold], cases[index]) for index, fold in data.fold_by_case.items()]
            level_weights.append(_fit_temperature(held_out) * torch.stack(fold_weights))
        solutions[excerpt] = torch.cat(level_weights, 2)
    solutions.setdefault(True, solutions[False])
    members = [deepcopy(member) for _ in training_sets]
    for replica, weights, excerpt_weights in zip(members, solutions[False], solutions[True], strict=True):
        replica.body.load_state_dict({"whole": weights, "excerpt": excerpt_weights})
    return CandidateModel("linear", members[-1], members[:-1])


def build_head_candidate(data: CrossValidationData, head: nn.Linear) -> CandidateModel:
    member = data.create_member(MemberSpec(kind="head", columns=(0, head.in_features)))
    weights = torch.cat([head.weight.T, head.bias[None]])
    member.body.load_state_dict({"whole": weights, "excerpt": weights})
    return CandidateModel("the encoder's own classifier", member, [member] * len(data.folds))


def find_score_columns(columns: Sequence[str], levels: Sequence[Level]) -> list[int | None] | None:
    """Return each class's column index, or None unless every label has a column of its name."""
    indices: list[int | None] = []
    for level in levels:
        label_columns = find_names(level.labels, columns)
        if None in label_columns:
            return None
        unused = [
            column
            for column in find_names(_BACKGROUND_NAMES, columns)
            if column not in (None, *label_columns)
        ]
        background_column = unused[0] if unused and not level.overlay else None
        indices += label_columns + ([] if level.background_class is None else [background_column])
    return indices


def build_scores_candidate(data: CrossValidationData, column_indices: Sequence[int | None]) -> CandidateModel:
    examples = data.examples
    width, used_columns = (
        examples[0].rows.shape[1],
        [column for column in column_indices if column is not None],
    )
    logits = any(example.rows[:, used_columns].min() < -1e-3 for example in examples)
    member = data.create_member(MemberSpec(kind="scores", columns=(0, width), logits=logits))
    selection = torch.zeros(width, len(column_indices))
    selection[used_columns, [index for index, column in enumerate(column_indices) if column is not None]] = 1
    member.body.load_state_dict({"choice": selection})
    return CandidateModel("the table's scores", member, [member] * len(data.folds))
