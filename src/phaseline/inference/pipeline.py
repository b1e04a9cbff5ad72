"""The pipeline for one group of levels. Recorded, live and validation runs all call these stages."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phaseline.core.grid import Mask, encode_runs
from phaseline.core.procedure import Level
from phaseline.core.scores import Scores, split_levels
from phaseline.core.settings.temporal import TemporalSpec
from phaseline.core.source import Source
from phaseline.core.timeline import STATUS, Timeline
from phaseline.decoders import DECODERS
from phaseline.decoders.base import Constraints, DecodedLevels
from phaseline.features.extractors import FeatureExtractor, SourceExtractor, open_extractor
from phaseline.features.inputs import FeatureSequence, Times
from phaseline.features.recordings import EncodingConfig
from phaseline.inference.bundle import PipelineConfig
from phaseline.inference.status import build_status_segments
from phaseline.postprocessing.ood import OodDetector, StreamingOodDetector
from phaseline.postprocessing.segments import Calibration, build_segments
from phaseline.postprocessing.unsure import select_least_confident
from phaseline.runtime.backends import create_encoder_runner
from phaseline.runtime.interfaces import Float32Array, TemporalRunner
from phaseline.runtime.networks import StoredEncoder

# A network's activations take about 20 kB per time step, so it runs on at most this many at once,
_WINDOW_STEPS = 2**14
_WINDOW_CASES = 4  # or, if it is not causal and that is more, on this many median training cases.
_MAX_GAP_STEPS = 2048  # A longer run of unusable time steps is decoded as if it had this length.


class ScoreSequence(NamedTuple):
    """Time steps that are missing or out of distribution have uniform scores."""

    scores: Scores
    excerpt_scores: Scores | None  # Without whole-operation assumptions, if the model supports that.
    valid_mask: Mask
    ood_mask: Mask

    def select_steps(self, mask: Mask) -> tuple[Scores, Scores | None]:
        """Return `scores` and `excerpt_scores` at the time steps of `mask`."""
        scores, excerpt_scores = (
            {name: table[mask] for name, table in (tables or {}).items()}
            for tables in (self.scores, self.excerpt_scores)
        )
        return scores, excerpt_scores or None


class InferenceResult(NamedTuple):
    scores: ScoreSequence
    decoded: DecodedLevels
    excerpt: bool | None  # None if unknown.


@dataclass
class StreamingState:
    """What `compute_scores` carries from one call to the next in a causal model."""

    network: Float32Array
    detect_ood: StreamingOodDetector | None


@dataclass
class Pipeline:
    config: PipelineConfig
    levels: Sequence[Level]
    temporal_spec: TemporalSpec
    load_network: Callable[[], TemporalRunner]  # Called on first use, because it compiles.
    ood_detector: OodDetector | None = None
    encoder: StoredEncoder | None = None

    def __post_init__(self) -> None:
        self.causal, parameters = self.temporal_spec.causal, self.config.decoder
        self.decoder = DECODERS[parameters.kind].decoder(parameters, self.levels, self.config.rate)

    @cached_property
    def _network(self) -> TemporalRunner:
        return self.load_network()

    @cached_property
    def encoding(self) -> EncodingConfig | None:
        return (
            EncodingConfig(self.encoder, create_encoder_runner(self.encoder), self.causal)
            if self.encoder
            else None
        )

    def open_source(self, source: Source) -> AbstractContextManager[SourceExtractor]:
        return open_extractor(source, self.config.input, self.config.rate, self.causal, self.encoding)

    def create_state(self) -> StreamingState:
        detect_ood = self.ood_detector.create_stream() if self.ood_detector else None
        return StreamingState(self._network.create_initial_state(), detect_ood)

    def extract_features(
        self, extractor: FeatureExtractor, sample_times: Times | None = None
    ) -> FeatureSequence:
        """With `sample_times`, the time steps between those samples are interpolated."""
        if sample_times is not None:
            return extractor.extract(sample_times, interpolate=True)
        return extractor.extract(extractor.plan_samples(extractor.grid.times, self.config.rate))

    def compute_scores(self, features: FeatureSequence, state: StreamingState | None = None) -> ScoreSequence:
        """A causal model continues from `state`, and updates it. The network sees only usable time steps."""
        state = state or (self.create_state() if self.causal else None)
        valid_mask, ood_mask = features.valid_mask, np.zeros_like(features.valid_mask)
        detect_ood = state.detect_ood if state else self.ood_detector and self.ood_detector.detect
        if detect_ood and valid_mask.any():
            ood_mask[valid_mask] = detect_ood(features.embeddings)
        usable_mask, rows = valid_mask & ~ood_mask, features.concatenate()
        rows = rows[usable_mask[valid_mask]] if ood_mask.any() else rows

        def compute_levels(excerpt: bool) -> Scores:
            sizes = [level.class_count for level in self.levels]
            table: Float32Array = np.tile(
                np.repeat(1 / np.array(sizes, np.float32), sizes), (len(valid_mask), 1)
            )
            if len(rows):
                table[usable_mask] = (
                    self._run_causal(rows, state) if state else self._run_acausal(rows, excerpt)
                )
            return split_levels(table, self.levels)

        excerpt_scores = compute_levels(True) if self.config.excerpts and len(rows) else None
        # A window of a longer sequence is an excerpt.
        is_windowed = len(rows) > self._window_steps
        scores = excerpt_scores if excerpt_scores and is_windowed else compute_levels(False)
        return ScoreSequence(scores, excerpt_scores, valid_mask, ood_mask)

    def _run_causal(self, rows: Float32Array, state: StreamingState) -> Float32Array:
        outputs = []
        for start in range(0, len(rows), _WINDOW_STEPS):
            output, state.network = self._network(rows[start : start + _WINDOW_STEPS], state.network)
            outputs.append(output)
        return np.vstack(outputs)

    @property
    def _window_steps(self) -> int:
        has_hidden_layers = any(member.channels for member in self.temporal_spec.members)
        return (
            max(_WINDOW_STEPS, _WINDOW_CASES * self.temporal_spec.usual_cells) if has_hidden_layers else 2**62
        )

    def _run_acausal(self, rows: Float32Array, excerpt: bool) -> Float32Array:
        """Windows overlap by a quarter, so each output has context on both sides."""
        state, size = self._network.create_initial_state(excerpt), self._window_steps
        if len(rows) <= size:
            return self._network(rows, state)[0]
        outputs, hop = [], size * 3 // 4
        for output_start in range(0, len(rows), hop):
            start = min(max(0, output_start - size // 8), len(rows) - size)
            outputs.append(self._network(rows[start : start + size], state)[0][output_start - start :][:hop])
        return np.vstack(outputs)

    def _select_decoder_steps(self, scores: ScoreSequence) -> tuple[Mask, int, int]:
        """Return the mask of the time steps to decode, and the counts of leading and trailing OOD steps."""
        kept_mask, leading_count, trailing_count = np.ones_like(scores.ood_mask), 0, 0
        if not self.causal:
            # A recorder may run long before and after. Counted as operating time, that could hide phases.
            leading_count, trailing_count = int(scores.ood_mask.argmin()), int(scores.ood_mask[::-1].argmin())
            kept_mask[:leading_count] = kept_mask[len(kept_mask) - trailing_count :] = False
            unusable_mask = kept_mask & (scores.ood_mask | ~scores.valid_mask)
            starts, stops, is_gap = encode_runs(unusable_mask.astype(np.int64))
            for index in np.flatnonzero(is_gap * (stops - starts) > _MAX_GAP_STEPS):
                kept_mask[starts[index] + _MAX_GAP_STEPS // 2 : stops[index] - _MAX_GAP_STEPS // 2] = False
        return kept_mask, leading_count, trailing_count

    def decode_scores(self, scores: ScoreSequence, constraints: Constraints) -> InferenceResult:
        kept_mask, leading_count, trailing_count = self._select_decoder_steps(scores)
        decoded, excerpt = self.decoder.decode_constrained(*scores.select_steps(kept_mask), constraints)
        indices = kept_mask[leading_count : len(kept_mask) - trailing_count].cumsum() - 1
        levels = {
            name: level.take(indices).pad(leading_count, trailing_count) for name, level in decoded.items()
        }
        return InferenceResult(scores, levels, excerpt)

    def compute_probabilities(self, scores: ScoreSequence, constraints: Constraints) -> Scores:
        """Return the class probabilities behind `decode_scores`; NaN at missing and OOD time steps."""
        kept_mask = self._select_decoder_steps(scores)[0]
        tables = self.decoder.compute_probabilities(*scores.select_steps(kept_mask), constraints)
        usable_mask, indices = (scores.valid_mask & ~scores.ood_mask)[:, None], kept_mask.cumsum() - 1
        return {name: np.where(usable_mask, table[indices], np.nan) for name, table in tables.items()}

    def get_calibration(self, level: Level) -> Calibration:
        return self.config.calibration.get(level.name) or Calibration()

    def build_timeline(self, case: str, result: InferenceResult, extractor: FeatureExtractor) -> Timeline:
        grid, scores = extractor.grid, result.scores
        levels = {STATUS: build_status_segments(extractor.missing, grid.mask_to_spans(scores.ood_mask))}
        unsure = {}
        for level in self.levels:
            decoded = result.decoded[level.name]
            levels[level.name] = build_segments(decoded, level, grid, self.get_calibration(level))
            if not self.causal:  # Which fifth is least confident depends on the future.
                unsure[level.name] = grid.mask_to_spans(
                    select_least_confident(decoded, scores.valid_mask & ~scores.ood_mask)
                )
        return Timeline(case, levels, round(grid.duration, 3), unsure)
