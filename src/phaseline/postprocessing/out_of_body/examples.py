"""Learns what a site's out-of-body footage looks like from the spans that people marked."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.progress import log_message, track_progress
from phaseline.core.source import Source
from phaseline.core.spans import Span, is_in_spans, merge_spans
from phaseline.postprocessing.out_of_body.network import EMBEDDING_SIZE, ImageEmbedder
from phaseline.postprocessing.out_of_body.scan import (
    SAMPLE,
    Samples,
    compute_cache_key,
    create_sample,
    read_samples,
    write_samples,
)
from phaseline.storage.identity import compute_identity
from phaseline.video.reading.previews import PreviewReader

type Example = tuple[Source, Sequence[Span]]

_MAX_RECORDINGS = 8
_FRAMES_PER_CLASS = 32  # From each recording.
_MIN_FRAME_INTERVAL_SECONDS = 0.25
_RIDGE_PENALTY = 0.3


def fit_classifier(examples: Sequence[Example], embedder: ImageEmbedder) -> NDArray[np.float64] | None:
    """Return the weights and then the bias of a linear classifier of embeddings, positive for out-of-body.

    Returns None unless `examples` have both marked frames and background frames. The background is unmarked
    frames that the zero-shot score clears. An example that cannot be read is skipped with a note.
    """
    usable = [(source, merge_spans(spans)) for source, spans in examples if spans and source.kind != "table"]
    usable = sorted(usable, key=lambda example: example[0].case)[:: len(usable) // (_MAX_RECORDINGS + 1) + 1]
    marked, unmarked = [np.empty(0, SAMPLE)], [np.empty(0, SAMPLE)]
    with track_progress("Learning from out-of-body labels", len(usable)) as advance:
        for source, spans in usable:
            marked.append(_sample_example(source, spans, embedder, is_marked=True))
            if len(marked[-1]):
                unmarked.append(_sample_example(source, spans, embedder, is_marked=False))
            advance(1)
    positives, negatives = np.concatenate(marked), np.concatenate(unmarked)
    negatives = negatives[negatives["score"] < 0]
    if not (len(positives) and len(negatives)):
        return None
    embeddings = np.concatenate([positives["embedding"], negatives["embedding"]]).astype(np.float64)
    targets = np.repeat([1.0, -1.0], [len(positives), len(negatives)])
    centered = embeddings - (mean := embeddings.mean(0))
    covariance = centered.T @ centered + _RIDGE_PENALTY * np.eye(EMBEDDING_SIZE)
    weights = np.linalg.solve(covariance, centered.T @ targets)
    return np.append(weights, targets.mean() - mean @ weights)


def _sample_example(source: Source, spans: list[Span], embedder: ImageEmbedder, is_marked: bool) -> Samples:
    """Return samples of frames that are evenly spread over `spans`, or over the rest of the recording."""
    try:
        identity = compute_identity(source).model_dump_json()
        key = compute_cache_key(embedder, identity, repr((source.rate, spans, is_marked)))
        if (samples := read_samples(key)) is not None:
            return samples
        with PreviewReader(source) as reader:
            times = reader.edges[:-1]
            indices = np.flatnonzero(is_in_spans(times, spans) == is_marked)
            indices = indices[np.unique(times[indices] // _MIN_FRAME_INTERVAL_SECONDS, return_index=True)[1]]
            stride = max(1, -(-len(indices) // _FRAMES_PER_CLASS))
            previews = list(reader.read_previews(indices[stride // 2 :: stride]))
    except (PhaselineError, OSError) as error:
        log_message(f"Not learning from the out-of-body labels of {source.case}: {describe_error(error)}")
        return np.empty(0, SAMPLE)
    samples = np.array([create_sample(embedder, index, preview) for index, preview in previews], SAMPLE)
    write_samples(key, samples)
    return samples
