"""Trains a TCN or an LSTM, with one case per batch. The replicas for all folds train together."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from phaseline.core.grid import IGNORE_INDEX
from phaseline.core.version import __version__
from phaseline.storage.files import compute_digest
from phaseline.temporal.ensemble import EnsembleMember
from phaseline.temporal.state import TemporalState
from phaseline.training.cross_validation import CandidateModel, CrossValidationData, to_tensor
from phaseline.training.linear import create_projected_member
from phaseline.training.loop import Batch, Shard, create_cpu_autocast, shard_indices, train_network
from phaseline.training.losses import (
    compute_accuracy,
    compute_focal_loss,
    compute_median_frequency_weights,
    compute_smoothing_loss,
)
from phaseline.training.sequence_augmentation import LabelledSequence, SequenceAugmenter

_FOLD_EPOCH_FRACTION = 0.4  # The fraction of the epochs for which the fold replicas train.
_MIN_STEPS = 400  # The minimum number of optimizer steps, which overrides that fraction.
_MAX_ENSEMBLE_FACTOR = 3  # Ensembles grow on small datasets, where training is fast and seed variance high.


def _choose_layer_count(data: CrossValidationData) -> int:
    """Return enough layers for a receptive field of four or five segments on each side."""
    if data.settings.layers != "auto":
        return data.settings.layers
    return int(np.clip(round(math.log2(4.5 * data.mean_segment_steps)), 3, 10))


def _choose_ensemble_size(data: CrossValidationData) -> int:
    settings = data.settings
    step_budget_ratio = (settings.steps or 0) / (settings.epochs * len(data.examples))
    return round(settings.ensemble * np.clip(step_budget_ratio, 1, _MAX_ENSEMBLE_FACTOR))


def _train_member(
    data: CrossValidationData, member: EnsembleMember, motion: bool, title: str, epoch_fraction: float = 1.0
) -> EnsembleMember:
    task, settings = _SequenceTask(data, member, motion), data.settings
    epochs = min(settings.epochs, (settings.steps or math.inf) / task.steps_per_epoch)
    epochs = max(epoch_fraction * epochs, min(epochs, _MIN_STEPS / task.steps_per_epoch))
    run_settings = settings.model_copy(update={"epochs": math.ceil(epochs)})
    config = (member.spec, run_settings, data.folds, data.class_counts, data.causal, data.excerpts, data.seed)
    contents = (
        np.ascontiguousarray(part).data
        for example in data.examples
        for part in (example.rows, *example.augmented_rows, *example.targets.values())
    )
    key = compute_digest(__version__, repr(config), *map(compute_digest, contents))
    train_network(member, task, run_settings, key=key, title=title, seed=data.seed)
    return member


@dataclass(frozen=True, eq=False)
class _RetrainedCandidate(CandidateModel):
    """Its `member` is an untrained ensemble, which is trained on all cases only if it is selected."""

    data: CrossValidationData
    motion: bool

    def fit_final(self) -> EnsembleMember:
        return _train_member(
            replace(self.data, folds=[[]]), self.member, self.motion, f"Training the {self.name}"
        )


def fit_network(
    data: CrossValidationData, kind: str, columns: tuple[int, int], centre: float = 0.0, motion: bool = False
) -> CandidateModel:
    """With one fold, the validated network is kept. With more, each fold's replica trains only briefly."""
    name = f"motion {kind.upper()}" if motion else kind.upper()
    if motion:  # Affine augmentation needs unprojected flow maps, and supports a wider network.
        overrides = {"components": columns[1] - columns[0], "channels": 2 * data.settings.channels}
        data = replace(data, settings=data.settings.model_copy(update=overrides))
    architecture = data.settings.model_dump(include={"stages", "channels", "dropout", "totals", "position"})
    fold_count = len(data.folds)
    member = create_projected_member(
        data, kind, columns, centre, copies=fold_count, layers=_choose_layer_count(data), **architecture
    )
    if fold_count == 1:
        return CandidateModel(name, _train_member(data, member, motion, f"Training the {name}"), [member])
    final_member = data.create_member(member.spec.model_copy(update={"copies": _choose_ensemble_size(data)}))
    projection_buffers = dict(member.named_buffers(recurse=False))
    final_member.load_state_dict(projection_buffers, strict=False)
    _train_member(data, member, motion, f"Cross-validating the {name}", _FOLD_EPOCH_FRACTION)
    return _RetrainedCandidate(name, final_member, [member] * fold_count, data, motion)


class _SequenceTask:
    def __init__(self, data: CrossValidationData, member: EnsembleMember, motion: bool) -> None:
        self._data, self._settings, self._replica_count = data, data.settings, member.spec.copies
        self._use_autocast = member.spec.kind == "tcn"  # An LSTM's recurrent state needs float32.
        self._needs_float32 = member.spec.centre or member.spec.position  # Cumulative sums need float32.
        self._training: list[LabelledSequence] = []
        self._validation: list[LabelledSequence] = []
        for index, example in enumerate(data.examples):
            classes = torch.from_numpy(np.stack([example.targets[level.name] for level in data.levels], 1))
            fold = data.fold_by_case.get(index, -1)
            convert = to_tensor if member.spec.components else torch.from_numpy
            tensors = map(convert, (example.rows, *example.augmented_rows))
            variants = [LabelledSequence(member.project_features(rows), classes, fold) for rows in tensors]
            self._validation += variants[:1] if fold >= 0 else []
            self._training += variants if fold < 0 or self._replica_count > 1 else []
        self.steps_per_epoch = len(self._training)
        self._class_weights = [
            self._compute_class_weights(level_index, class_count)
            for level_index, class_count in enumerate(data.class_counts)
        ]
        self._augmenter = None
        if self._settings.vary:
            # High-dimensional features are redundant, so they tolerate more noise.
            is_redundant = motion or member.width < member.spec.columns[1] - member.spec.columns[0]
            mean_squares = [case.rows.float().square().mean().item() for case in self._training]
            feature_rms = math.sqrt(sum(mean_squares) / len(mean_squares))
            noise_std = feature_rms if is_redundant else feature_rms / 3
            self._augmenter = SequenceAugmenter(
                self._training, noise_std, excerpts=data.excerpts, causal=data.causal, motion=motion
            )

    def _compute_class_weights(self, level_index: int, class_count: int) -> Tensor | None:
        if self._settings.class_weights == "none":
            return None
        classes = torch.cat([case.classes[:, level_index] for case in self._training])
        return compute_median_frequency_weights(
            torch.bincount(classes[classes != IGNORE_INDEX], minlength=class_count)
        )

    def iterate_batches(self, epoch: int, rng: np.random.Generator, shard: Shard) -> Iterator[Batch]:
        order = rng.permutation(self.steps_per_epoch)[shard_indices(self.steps_per_epoch, shard)]
        process_rng = rng.spawn(shard[1])[shard[0]]
        for index in order.tolist():
            case, excerpt = self._training[index], False
            if self._augmenter:
                case, excerpt = self._augmenter.augment(index, process_rng)
            replica_indices = torch.tensor([fold for fold in range(self._replica_count) if fold != case.fold])
            yield case.rows, case.classes, replica_indices, torch.tensor([float(excerpt)])

    def _forward(self, network: nn.Module, rows: Tensor, state: Tensor) -> list[Tensor]:
        if not self._use_autocast:
            return network(rows.float(), TemporalState(state, zero_init=True))
        with create_cpu_autocast(rows.device):
            use_bfloat16 = rows.is_cpu and torch.is_autocast_enabled("cpu") and not self._needs_float32
            return network(
                rows.bfloat16() if use_bfloat16 else rows.float(), TemporalState(state, zero_init=True)
            )

    def compute_loss(self, network: nn.Module, batch: Batch) -> Tensor:
        rows, classes, replica_indices, state = batch
        losses = []
        for stage in self._forward(network, rows, state):
            level_logits = stage[replica_indices].split(list(self._data.class_counts), 2)
            for logits, targets, weights in zip(level_logits, classes.T, self._class_weights, strict=True):
                losses.append(
                    compute_focal_loss(logits.flatten(0, 1), targets.repeat(len(logits)), weights=weights)
                )
                if self._settings.smoothing:
                    losses += [
                        self._settings.smoothing * compute_smoothing_loss(replica_logits) / len(logits)
                        for replica_logits in logits
                    ]
        return torch.stack(losses).sum()

    def validate(self, network: nn.Module, device: torch.device) -> float | None:
        """Return the accuracy over all levels, or None if neither `keep` nor `decay` uses it."""
        if self._settings.keep == "last" and self._settings.decay != "plateau":
            return None

        def compute_logits(case: LabelledSequence) -> Sequence[Tensor]:
            stages = self._forward(network, case.rows.to(device), torch.zeros(1, device=device))
            return stages[-1][case.fold].split(list(self._data.class_counts), 1)

        return compute_accuracy((compute_logits(case), case.classes) for case in self._validation)
