"""Fine-tunes an encoder, with a linear head, on the frames or clips of labelled video."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import batched

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from phaseline.core.errors import PhaselineError
from phaseline.core.grid import IGNORE_INDEX
from phaseline.core.procedure import Level, Procedure
from phaseline.core.settings.finetune import FinetuneSettings
from phaseline.core.source import Source
from phaseline.core.timeline import Timeline
from phaseline.core.version import __version__
from phaseline.dataset import Case
from phaseline.encoders.encoder import Encoder
from phaseline.features.clips import get_clip_view
from phaseline.storage.files import compute_digest
from phaseline.training.augment import Image, augment_clip
from phaseline.training.checkpoints import copy_state_dict
from phaseline.training.frame_dataset import EpochSampler, FrameDataset
from phaseline.training.loader import BatchLoader, Sample
from phaseline.training.loop import Batch, Shard, create_cpu_autocast, shard_indices, train_network
from phaseline.training.losses import compute_accuracy, compute_focal_loss, compute_median_frequency_weights
from phaseline.video import READER_VERSION, View, open_recording

_SHUFFLE_BUFFER_BYTES = 2**28  # The size of the images that are decoded and shuffled together.
_BACKGROUND = "background"


def finetune_encoder(
    encoder: Encoder,
    training: Sequence[Case],
    validation: Sequence[Case],
    procedure: Procedure,
    levels: Sequence[Level],
    settings: FinetuneSettings,
    seed: int,
    causal: bool = False,
) -> nn.Linear:
    """Train `encoder` in place. Return the head, which outputs the concatenated logits of all levels."""
    sources, labels = zip(*map(_require_video, (*training, *validation)), strict=True)
    _require_known_labels(settings, procedure)
    size, clip = encoder.spec.size, encoder.spec.clip
    offsets = clip.get_frame_offsets(causal) if clip else np.zeros(1)
    head = nn.Linear(encoder.width, sum(level.class_count for level in levels))
    nn.init.normal_(head.weight, std=0.01, generator=torch.Generator().manual_seed(seed))
    nn.init.zeros_(head.bias)
    network = nn.Sequential(encoder, nn.Dropout(settings.dropout), head).requires_grad_()

    def preprocess(images: list[Image], sample: Sample) -> Image:
        rng = None if sample.seed is None else np.random.default_rng(sample.seed)
        return augment_clip(images, size, settings, rng)[slice(None) if clip else 0]

    with ExitStack() as stack:
        recordings = [stack.enter_context(open_recording(source, causal)) for source in sources]
        config = (settings, levels, procedure.edges, seed, causal, size, offsets.tolist())
        segments = [timeline.get_segments_by_level() for timeline in labels]
        key = compute_digest(
            repr((__version__, READER_VERSION, *config)),
            repr((len(training), segments, [source.rate for source in sources])),
            *(compute_digest(*recording.snapshot.compute_digests()) for recording in recordings),
            save(copy_state_dict(network)),
        )
        dataset = FrameDataset(recordings, labels, procedure, levels, settings, offsets)
        task = _FinetuneTask(
            EpochSampler(dataset, range(len(training)), settings),
            EpochSampler(dataset, range(len(training), len(sources)), settings).get_validation_samples(),
            BatchLoader(recordings, get_clip_view(size) if clip else View(size, size), preprocess),
            levels,
            settings,
            buffer_batches=1 if clip else max(1, _SHUFFLE_BUFFER_BYTES // (settings.batch * size * size * 3)),
        )
        title = f"Fine-tuning on {' and '.join(level.name for level in levels)}"
        train_network(network, task, settings, key=key, title=title, seed=seed)
        for recording in recordings:
            recording.snapshot.verify()
    return head


def _require_video(case: Case) -> tuple[Source, Timeline]:
    assert case.source is not None and case.labels is not None
    if case.source.kind == "table":
        raise PhaselineError(f"{case.source.path}: is a table, but this recipe trains on video frames")
    return case.source, case.labels


def _require_known_labels(settings: FinetuneSettings, procedure: Procedure) -> None:
    known_labels = {_BACKGROUND}.union(*(level.labels for level in procedure.levels))
    for label in settings.class_weights if isinstance(settings.class_weights, dict) else ():
        if label not in known_labels:
            raise PhaselineError(f"finetune.class_weights: {label!r} is not a label of the training cases")


class _FinetuneTask:
    def __init__(
        self,
        sampler: EpochSampler,
        validation_samples: list[Sample],
        loader: BatchLoader,
        levels: Sequence[Level],
        settings: FinetuneSettings,
        buffer_batches: int,
    ) -> None:
        if not sampler.sample_count:
            raise PhaselineError(f"no frame of the training cases is labelled with a {levels[0].name}")
        self._sampler, self._validation_samples, self._loader = sampler, validation_samples, loader
        self._settings, self._buffer_batches = settings, buffer_batches
        self._class_counts = [level.class_count for level in levels]
        self._class_weights = [
            self._compute_class_weights(index, level) for index, level in enumerate(levels)
        ]
        self.steps_per_epoch = math.ceil(sampler.sample_count / settings.batch)

    def _compute_class_weights(self, index: int, level: Level) -> Tensor | None:
        weighting = self._settings.class_weights
        if isinstance(weighting, dict):
            return torch.tensor(
                [weighting.get(name, 1.0) for name in (*level.labels, _BACKGROUND)][: level.class_count]
            )
        if weighting == "none":
            return None
        samples = self._sampler.sample_epoch(np.random.default_rng(0), self._sampler.sample_count)
        classes = np.array([sample.classes[index] for sample in samples])
        return compute_median_frequency_weights(
            np.bincount(classes[classes != IGNORE_INDEX], minlength=level.class_count)
        )

    def _load_batches(self, batches: Sequence[Sequence[Sample]]) -> Iterator[Batch]:
        for images, classes in self._loader.load_batches(batches, self._buffer_batches):
            yield torch.from_numpy(images), torch.from_numpy(classes)

    def _compute_logits(self, network: nn.Module, images: Tensor) -> Sequence[Tensor]:
        with create_cpu_autocast(images.device):
            return network(images).split(self._class_counts, 1)

    def iterate_batches(self, epoch: int, rng: np.random.Generator, shard: Shard) -> Iterator[Batch]:
        samples = self._sampler.sample_epoch(rng, self._buffer_batches * self._settings.batch * shard[1])
        # The last batch wraps around, since batch normalization needs more than one sample.
        rows = np.resize(np.arange(len(samples)), (self.steps_per_epoch, self._settings.batch))
        return self._load_batches(
            [[samples[index] for index in row] for row in rows[shard_indices(self.steps_per_epoch, shard)]]
        )

    def compute_loss(self, network: nn.Module, batch: Batch) -> Tensor:
        images, classes = batch
        gamma, alpha = self._settings.gamma, self._settings.alpha
        parts = zip(self._compute_logits(network, images), classes.T, self._class_weights, strict=True)
        losses = [
            compute_focal_loss(logits, targets, weights=weights, gamma=gamma, alpha=alpha)
            for logits, targets, weights in parts
        ]
        return torch.stack(losses).sum()

    def validate(self, network: nn.Module, device: torch.device) -> float | None:
        samples, size = self._validation_samples, self._settings.batch
        batches = self._load_batches(list(batched(samples, size, strict=False)))
        return compute_accuracy(
            (self._compute_logits(network, images.to(device)), classes) for images, classes in batches
        )
