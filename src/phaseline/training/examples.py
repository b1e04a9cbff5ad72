"""Training cases as features and targets on the model's grid."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched

import numpy as np

from phaseline.core.errors import PhaselineError
from phaseline.core.executor import IN_PROCESS_EXECUTOR, Executor, Failure, SourceTask
from phaseline.core.grid import IGNORE_INDEX, Mask, Targets, TimeGrid
from phaseline.core.procedure import Level, Procedure
from phaseline.core.progress import track_progress
from phaseline.core.source import Source
from phaseline.core.timeline import Timeline
from phaseline.features.extractors import ArrayExtractor, open_extractor, prefetch_samples
from phaseline.features.inputs import FeatureSequence, InputSpec
from phaseline.features.motion import Rows
from phaseline.features.recordings import EncodingConfig, FrameAugmentation

_MAX_OPEN_RECORDINGS = 4  # They share the encoder's batches.


@dataclass(frozen=True)
class Example:
    """One case. `rows` and `targets` cover the time steps of `grid` that `valid_mask` selects."""

    rows: Rows
    targets: Targets
    grid: TimeGrid
    valid_mask: Mask
    augmented_rows: tuple[Rows, ...] = ()  # The same time steps from augmented frames.

    def create_extractor(self, spec: InputSpec) -> ArrayExtractor:
        embeddings, motion = np.hsplit(self.rows.astype(np.float32, copy=False), [spec.width])
        features = FeatureSequence(
            self.grid.times, embeddings, motion if spec.motion else None, self.valid_mask
        )
        return ArrayExtractor(features, self.grid)

    def expand_targets(self, ignore_mask: Mask) -> Targets:
        """The targets for every time step of `grid`: ignored in missing time and under `ignore_mask`."""
        indices, labelled = self.valid_mask.cumsum() - 1, self.valid_mask & ~ignore_mask
        return {
            name: np.where(labelled, classes[indices], IGNORE_INDEX) for name, classes in self.targets.items()
        }


def _extract_examples(
    spec: InputSpec, rate: float, causal: bool, encoding: EncodingConfig | None, tasks: Sequence[SourceTask]
) -> Iterator[Example]:
    for batch in batched(tasks, _MAX_OPEN_RECORDINGS if encoding else 1, strict=False):
        with ExitStack() as stack:
            extractors = [
                stack.enter_context(open_extractor(t.sources[0], spec, rate, causal, encoding)) for t in batch
            ]
            jobs = [
                (extractor, extractor.plan_samples(extractor.grid.times, rate)) for extractor in extractors
            ]
            prefetch_samples(jobs)
            for extractor, sample_times in jobs:
                features = extractor.extract(sample_times)
                rows = features.concatenate()
                # float16 suffices for embeddings, which dominate the memory use of training.
                dtype = np.float16 if encoding and np.abs(rows).max(initial=0) < 1e4 else np.float32
                yield Example(rows.astype(dtype, copy=False), {}, extractor.grid, features.valid_mask)


def read_examples(
    sources: Sequence[Source],
    spec: InputSpec,
    rate: float,
    causal: bool,
    encoding: EncodingConfig | None,
    executor: Executor = IN_PROCESS_EXECUTOR,
) -> list[Example]:
    """The examples have no targets. Tables are read in this process, since reading does not shrink them."""
    extract = partial(_extract_examples, spec, rate, causal, encoding)
    tasks = [SourceTask((source,)) for source in sources]
    examples = {}
    with track_progress("Reading cases", len(sources)) as advance:
        for index, result in (executor if encoding else IN_PROCESS_EXECUTOR).map(extract, tasks):
            if isinstance(result, Failure):
                raise PhaselineError(result.reason)
            examples[index] = result
            advance(1)
    return [examples[index] for index in range(len(sources))]


def build_examples(
    sources: Sequence[Source],
    labels: Sequence[Timeline],
    procedure: Procedure,
    levels: Sequence[Level],
    spec: InputSpec,
    rate: float,
    causal: bool,
    encoding: EncodingConfig | None,
    augmentations: Sequence[FrameAugmentation],
    executor: Executor = IN_PROCESS_EXECUTOR,
) -> list[Example]:
    augmented_encodings = [replace(encoding, augmentation=item) for item in augmentations if encoding]
    encodings = [encoding, *augmented_encodings]
    variants = [read_examples(sources, spec, rate, causal, config, executor) for config in encodings]
    examples = []
    for timeline, example, *augmented in zip(labels, *variants, strict=True):
        targets = example.grid.compute_targets(
            Timeline(timeline.case, timeline.get_segments_by_level(), example.grid.duration), procedure
        )
        targets = {level.name: targets[level.name][example.valid_mask] for level in levels}
        augmented_rows = tuple(
            variant.rows for variant in augmented if np.array_equal(variant.valid_mask, example.valid_mask)
        )
        examples.append(replace(example, targets=targets, augmented_rows=augmented_rows))
    return examples
