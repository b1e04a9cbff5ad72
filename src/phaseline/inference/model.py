"""A trained model: load it, then call `predict`."""

from collections.abc import Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from phaseline.core.arguments import require_path
from phaseline.core.errors import PhaselineError
from phaseline.core.grid import TimeGrid
from phaseline.core.procedure import Procedure
from phaseline.core.source import Source
from phaseline.core.spans import is_in_spans
from phaseline.core.timeline import Timeline
from phaseline.dataset import find_sources
from phaseline.decoders.base import Constraints
from phaseline.features.in_memory import InMemorySource, TableData, create_in_memory_source, is_table_data
from phaseline.inference.bundle import Bundle, read_bundle, write_bundle
from phaseline.inference.pipeline import InferenceResult, Pipeline
from phaseline.inference.sampling import run_inference
from phaseline.inference.status import merge_timelines
from phaseline.runtime.backends import create_temporal_runner
from phaseline.storage.identity import compute_identity, is_same_recording

if TYPE_CHECKING:
    import pandas as pd

type ModelInput = str | PathLike[str] | Source | TableData

_BACKGROUND_COLUMN = "(background)"


class Prediction(NamedTuple):
    """The result for one case.

    Attributes:
        timeline: The predicted timeline.
        excerpt: Whether the recording holds only a part of an operation; None if that is unknown.
    """

    timeline: Timeline
    excerpt: bool | None

    @property
    def doubt(self) -> float:
        """The fraction of the case that is expected to be wrong, or is missing or unrecognised."""
        timeline = self.timeline
        errors = [sum(s.duration * (1 - (s.confidence or 0.0)) for s in level) for level in timeline.values()]
        return (max(errors, default=0.0) + sum(s.duration for s in timeline.status)) / timeline.end


class Model:
    """A trained model, as `train` and `load` return it.

    Args:
        bundle: The model's configuration and weights. Call `train` or `load` instead of building one.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.pipelines = [
            Pipeline(
                parts.config,
                [bundle.procedure.get_level(name) for name in parts.config.levels],
                parts.temporal.spec,
                partial(create_temporal_runner, parts.temporal),
                parts.ood_detector,
                parts.encoder,
            )
            for parts in bundle.pipelines
        ]

    @property
    def procedure(self) -> Procedure:
        """The levels and labels that the model predicts."""
        return self.bundle.procedure

    @property
    def causal(self) -> bool:
        """Whether the model uses no future frame, and so can run live."""
        return self.bundle.causal

    @property
    def card(self) -> str:
        """The model card, in Markdown."""
        return self.bundle.card

    def __repr__(self) -> str:
        return f"<Model {self.bundle.recipe!r}: {', '.join(level.name for level in self.procedure.levels)}>"

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model to a directory, replacing any model there.

        Args:
            folder: The model directory. It is created if necessary.

        Raises:
            PhaselineError: `folder` holds other data, or a file that would be overwritten was edited.
        """
        require_path("folder", folder)
        write_bundle(self.bundle, Path(folder))

    def predict(self, source: ModelInput, *, fps: float | None = None, whole: bool | None = None) -> Timeline:
        """Predict the timeline of one recording or table.

        Args:
            source: A video, a directory of frames or a table file. A model of tables also takes a 2-D array
                or a DataFrame, whose times are its column `time`, or else its numeric or timedelta index.
                Columns are matched by name. The case of such data is named `data`.
            fps: The rate of a directory of frames, a .npy table, an array, or a DataFrame without times.
            whole: Whether `source` holds a whole operation. By default the model decides.

        Returns:
            The timeline. Its `in_training` says whether the model was trained on `source`; it is None
            for data in memory.

        Raises:
            PhaselineError: `source` cannot be read, or is not the kind of input that the model takes.
        """
        return self.predict_source(_resolve_input(source, fps), whole).timeline

    def predict_proba(
        self, source: ModelInput, *, fps: float | None = None, whole: bool | None = None
    ) -> dict[str, pd.DataFrame]:
        """Predict each label's probability at each time step.

        These are the decoder's probabilities. For the default decoder (`hsmm`) they are the posterior given
        the whole recording or, in a causal model, its past. The most probable label is the one that `predict`
        gives, except where its switch penalty moves a boundary or drops a brief segment. For `argmax` they
        are the temporal model's scores, and for `pkf` the mean scores of each predicted segment. Unlike
        `Segment.confidence`, they are not calibrated.

        Args:
            source: As for `predict`.
            fps: As for `predict`.
            whole: As for `predict`.

        Returns:
            A DataFrame for each level. The index, `time`, is each time step's start in seconds. The columns
            are the level's labels, then `(background)` if it has background. Each row sums to 1, or is NaN
            where time is missing or unrecognised.

        Raises:
            PhaselineError: As for `predict`.
        """
        import pandas as pd

        outputs, tables = list(self._run_pipelines(_resolve_input(source, fps), whole)), {}
        timeline = merge_timelines([part for _, _, part in outputs], self.procedure)
        excluded_spans = [(segment.start, segment.end) for segment in timeline.status]
        for pipeline, (grid, result, _) in zip(self.pipelines, outputs, strict=True):
            probabilities = pipeline.compute_probabilities(result.scores, Constraints(whole))
            for level in pipeline.levels:
                values = probabilities[level.name].astype(np.float64)
                values[is_in_spans(grid.midpoints, excluded_spans)] = np.nan
                tables[level.name] = pd.DataFrame(
                    values / values.sum(1, keepdims=True),
                    pd.Index(grid.edges[:-1], name="time"),
                    [*level.labels, _BACKGROUND_COLUMN][: level.class_count],
                )
        return tables

    def _run_pipelines(
        self, source: Source, whole: bool | None
    ) -> Iterator[tuple[TimeGrid, InferenceResult, Timeline]]:
        for pipeline in self.pipelines:
            with pipeline.open_source(source) as extractor:
                result = run_inference(pipeline, extractor, Constraints(whole))
                yield extractor.grid, result, pipeline.build_timeline(source.case, result, extractor)

    def predict_source(self, source: Source, whole: bool | None = None) -> Prediction:
        """Like `predict`, for a resolved source.

        Args:
            source: The case's name, kind and files.
            whole: As for `predict`.

        Returns:
            The timeline, and whether the source is an excerpt.
        """
        outputs = [(result.excerpt, part) for _, result, part in self._run_pipelines(source, whole)]
        timeline = merge_timelines([part for _, part in outputs], self.procedure)
        timeline.in_training = self._is_training_source(source)
        return Prediction(timeline, outputs[0][0])

    def _is_training_source(self, source: Source) -> bool | None:
        if (identities := self.bundle.training_sources) is None or isinstance(source, InMemorySource):
            return None
        if source.kind == "frames":  # Allowing for added frames would cost one read per frame and identity.
            return compute_identity(source) in identities
        return any(is_same_recording(identity, source) for identity in identities)


def resolve_source(source: str | PathLike[str] | Source, fps: float | None) -> Source:
    require_path("source", source, Source)
    if isinstance(source, Source):
        return source
    sources = find_sources([Path(source)], fps)
    if len(sources) != 1:
        raise PhaselineError(f"{source}: holds {len(sources)} cases; give one at a time")
    return sources[0]


def _resolve_input(source: Any, fps: float | None) -> Source:
    return (
        create_in_memory_source(source, "data", fps) if is_table_data(source) else resolve_source(source, fps)
    )


def load(folder: str | PathLike[str]) -> Model:
    """Load a trained model. No network access is needed.

    Args:
        folder: The model directory.

    Returns:
        The model.

    Raises:
        PhaselineError: The directory holds no model, or one that is damaged or has a newer format.
    """
    require_path("folder", folder)
    return Model(read_bundle(Path(folder)))
