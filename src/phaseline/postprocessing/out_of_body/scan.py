"""Classifies a recording in independent chunks, in parallel, and caches each by the recording's content."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched, groupby, pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from phaseline.core.progress import track_progress
from phaseline.core.spans import Span
from phaseline.postprocessing.out_of_body.context import ContextClassifier, Prediction
from phaseline.postprocessing.out_of_body.network import (
    EMBEDDING_SIZE,
    INPUT_SIZE,
    PROMPT_EMBEDDINGS_PATH,
    ImageEmbedder,
    get_worker_count,
)
from phaseline.postprocessing.out_of_body.sampling import THUMBNAIL_SIZE, classify_frames
from phaseline.postprocessing.out_of_body.scoring import compute_score
from phaseline.storage.files import compute_digest, read_cache, write_cache
from phaseline.video import READER_VERSION
from phaseline.video.reading.previews import Preview, PreviewReader

DETECTOR_VERSION = 6  # Part of the cache key: raise it when the sampled frames or their scores change.
CACHE_NAMESPACE = "out-of-body"

# A classified frame. An undecodable one has an infinite score and a zero embedding.
SAMPLE = np.dtype([("index", "<i8"), ("score", "<f4"), ("embedding", "<f2", EMBEDDING_SIZE)])
type Samples = NDArray[np.void]

_CHUNK_SECONDS, _MAX_CHUNK_FRAMES = 30, 900
_MAX_CONTEXT_FRAME_SECONDS = 1.5  # Sparser frames are not continuous, so each keeps its zero-shot score.
_DIGEST_LENGTH = 32


def read_samples(name: str) -> Samples | None:
    """Return the samples cached as `name`, or None if the entry is absent or corrupt."""
    content = read_cache(CACHE_NAMESPACE, name) or b""
    checksum, payload = content[:_DIGEST_LENGTH], content[_DIGEST_LENGTH:]
    return np.frombuffer(payload, SAMPLE) if checksum == compute_digest(payload).encode() else None


def write_samples(name: str, samples: Samples) -> None:
    write_cache(CACHE_NAMESPACE, name, compute_digest(payload := samples.tobytes()).encode() + payload)


def compute_cache_key(embedder: ImageEmbedder, *recording_keys: str) -> str:
    versions = repr((DETECTOR_VERSION, READER_VERSION))
    return compute_digest(versions, embedder.key, PROMPT_EMBEDDINGS_PATH.read_bytes(), *recording_keys)


def create_sample(embedder: ImageEmbedder, index: int, preview: Preview) -> Samples:
    """Run the network on one frame. Returns a zero-dimensional `SAMPLE`."""
    return np.array((index, *_predict(embedder, preview)), SAMPLE)


def _predict(embedder: ImageEmbedder, preview: Preview, is_mirrored: bool = False) -> Prediction:
    image = preview.render_image(INPUT_SIZE)
    embedding = embedder.embed_image(np.fliplr(image).copy() if is_mirrored else image)
    return compute_score(embedding, image), embedding


def scan_recording(
    reader: PreviewReader, embedder: ImageEmbedder, spans: Sequence[Span], title: str
) -> list[Samples]:
    """Return the samples of each chunk that overlaps `spans`. They include its first and last frame."""
    file_digests = reader.snapshot.compute_digests()
    key = compute_cache_key(embedder, compute_digest(reader.edges.data), *file_digests)
    chunks = [
        chunk
        for chunk in _split_into_chunks(reader.edges[:-1])
        if any(start <= reader.edges[chunk.stop] and reader.edges[chunk.start] < end for start, end in spans)
    ]
    cached = {chunk: read_samples(f"{key}/{chunk.start}") for chunk in chunks}
    results = {chunk: samples for chunk, samples in cached.items() if samples is not None}
    if uncached := [chunk for chunk in chunks if chunk not in results]:
        scanned = zip(uncached, _scan_chunks(reader, embedder, uncached), strict=True)
        with track_progress(title, sum(map(len, uncached))) as advance:
            # Verification reads the status of every file, so an image directory gets larger batches.
            for batch in batched(scanned, 1 + len(file_digests) // _MAX_CHUNK_FRAMES, strict=False):
                reader.snapshot.verify()
                for chunk, samples in batch:
                    write_samples(f"{key}/{chunk.start}", samples)
                    results[chunk] = samples
                    advance(len(chunk))
    return [results[chunk] for chunk in chunks]


def _split_into_chunks(times: NDArray[np.float64]) -> Iterator[range]:
    starts = np.flatnonzero(np.diff(times // _CHUNK_SECONDS, prepend=-1))
    for start, stop in pairwise([*starts.tolist(), len(times)]):
        chunk_count = -(-(stop - start) // _MAX_CHUNK_FRAMES)
        bounds = np.linspace(start, stop, chunk_count + 1).round().astype(int).tolist()
        yield from starmap(range, pairwise(bounds))


def _scan_chunks(reader: PreviewReader, embedder: ImageEmbedder, chunks: list[range]) -> Iterator[Samples]:
    """Decode in one pass, whatever the keyframe interval, while workers classify the preceding chunks."""
    skippable = reader.find_skippable_frames()
    skippable[[index for chunk in chunks for index in (chunk[0], chunk[-1])]] = False
    chunk_indices = [np.array(chunk)[~skippable[chunk]] for chunk in chunks]
    decoded = reader.read_previews(np.concatenate(chunk_indices))
    worker_count = get_worker_count()
    running: deque[Future[Samples]] = deque()
    with ThreadPoolExecutor(worker_count, "out-of-body") as pool:
        upcoming = next(decoded, None)
        for indices in chunk_indices:
            previews: dict[int, Preview | None] = dict.fromkeys(indices.tolist())
            while upcoming and upcoming[0] in previews:
                previews[upcoming[0]], upcoming = upcoming[1], next(decoded, None)
            running.append(pool.submit(_scan_chunk, embedder, reader.edges, previews))
            if len(running) > worker_count:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _scan_chunk(
    embedder: ImageEmbedder, edges: NDArray[np.float64], previews: dict[int, Preview | None]
) -> Samples:
    """Classify each run of decodable frames. A preview of None is a frame that could not be decoded."""
    samples: list[Samples] = []
    for is_decoded, run in groupby(previews, lambda index: previews[index] is not None):
        indices = list(run)
        if is_decoded:
            samples += _scan_run(embedder, edges, [(i, p) for i in indices if (p := previews[i])])
        else:
            samples += [np.array((index, np.inf, 0), SAMPLE) for index in sorted({indices[0], indices[-1]})]
    return np.stack(samples)


def _scan_run(
    embedder: ImageEmbedder, edges: NDArray[np.float64], frames: list[tuple[int, Preview]]
) -> list[Samples]:
    times = edges[[index for index, _ in frames]]
    predictions: dict[int, Prediction] = {}
    scores: dict[int, float] = {}
    context = ContextClassifier(lambda position: _predict(embedder, frames[position][1], is_mirrored=True))
    contextual_positions: list[int] = []

    def classify_frame(position: int) -> dict[int, bool]:
        index, preview = frames[position]
        predictions[position] = _predict(embedder, preview)
        scores[position] = predictions[position][0]
        if edges[index + 1] - edges[index] < _MAX_CONTEXT_FRAME_SECONDS:
            context.add_sample(position, times[position], predictions[position])
            contextual_positions.append(position)
            scores.update({other: context.compute_score(other) for other in contextual_positions})
        return {other: not score < 0 for other, score in scores.items()}

    thumbnails = np.stack([preview.render_thumbnail(THUMBNAIL_SIZE) for _, preview in frames])
    classify_frames(times, thumbnails, classify_frame)
    return [
        np.array((frames[position][0], scores[position], predictions[position][1]), SAMPLE)
        for position in sorted(scores)
    ]
