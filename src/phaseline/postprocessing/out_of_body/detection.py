"""Turns classified frames into padded spans of time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.source import Source
from phaseline.core.spans import Span, merge_spans, subtract_spans
from phaseline.postprocessing.out_of_body.examples import Example, fit_classifier
from phaseline.postprocessing.out_of_body.network import ImageEmbedder
from phaseline.postprocessing.out_of_body.scan import scan_recording
from phaseline.video.reading.previews import PreviewReader

PADDING_SECONDS = 1.0  # Covers the half of a two-second dissolve that the network clears.


@dataclass(frozen=True)
class OutOfBodyDetection:
    """What the detector found in one recording. Times are seconds on the recording's timeline.

    Attributes:
        spans: The sorted, disjoint, padded spans that are out-of-body, doubtful or undecodable. A frame is
            to be blanked if it is displayed during any part of one.
        duration: The length of the recording.
        sample_count: The number of frames that the network classified, now or in a cached scan.
    """

    spans: tuple[Span, ...]
    duration: float
    sample_count: int = 0


def detect_out_of_body(
    source: Source, *, examples: Sequence[Example] = (), spans: Sequence[Span] | None = None
) -> OutOfBodyDetection:
    """Find the time in which `source` shows anything but the inside of a body.

    The scan is cached by the recording's content, and does not depend on `examples`.

    Args:
        source: A video in one or more parts, or an image directory.
        examples: Recordings with the spans that people marked out-of-body. Frames that resemble the marked
            ones are detected too. Examples never remove a detection.
        spans: Scan only the neighbourhood of these spans. Within them the result equals that of a full
            scan; elsewhere it is incomplete.

    Returns:
        The detected spans and the recording's duration.

    Raises:
        PhaselineError: `source` is a table or cannot be read, or the network's weights are unavailable.
    """
    if source.kind == "table":
        raise PhaselineError(f"{source.path}: is a table, so it has no frames to check")
    embedder = ImageEmbedder()
    with PreviewReader(source) as reader:
        edges, duration = reader.edges, reader.duration
        scanned = [(0.0, duration)] if spans is None else _pad_spans(spans, duration)
        try:
            chunks = scan_recording(
                reader, embedder, scanned, f"Checking {source.case} for out-of-body frames"
            )
        except OSError as error:
            raise PhaselineError(describe_error(error)) from error
    classifier = fit_classifier(examples, embedder)
    detected = [(0.0, float(edges[0]))] if edges[0] else []  # The first frames were lost.
    cleared: list[Span] = []
    for samples in chunks:
        is_outside = ~(samples["score"] < 0)
        if classifier is not None:
            is_outside |= samples["embedding"] @ classifier[:-1] + classifier[-1] > 0
        # A frame that was not sampled is cleared only if the samples on both sides of it are.
        indices = samples["index"]
        starts, stops = np.append(indices[0], indices[:-1] + 1), np.append(indices[1:], indices[-1] + 1)
        detected += zip(edges[starts[is_outside]].tolist(), edges[stops[is_outside]].tolist(), strict=True)
        # Padding does not blank a long frame that the network itself cleared, as in sparse footage.
        long_frames = indices[~is_outside & (edges[indices + 1] - edges[indices] > PADDING_SECONDS)]
        cleared += zip(edges[long_frames].tolist(), edges[long_frames + 1].tolist(), strict=True)
    padded = (piece for span in _pad_spans(detected, duration) for piece in subtract_spans(span, cleared))
    return OutOfBodyDetection(tuple(padded), duration, sum(map(len, chunks)))


def _pad_spans(spans: Sequence[Span], duration: float) -> list[Span]:
    padding = PADDING_SECONDS
    return merge_spans((max(0.0, start - padding), min(duration, end + padding)) for start, end in spans)
