"""Finds one recording under several names: copied, remuxed or re-encoded."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from itertools import batched, groupby

import numpy as np
from numpy.typing import NDArray

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.dataset.cases import ProbeCache
from phaseline.storage.files import compute_file_digest
from phaseline.video import View, open_recording

_DURATION_TOLERANCE = 0.25  # Seconds, or 1.5 frame periods if that is more.
_COARSE_FRAME_COUNT, _FINE_FRAME_COUNT = 4, 40  # For ranking candidates, and for verifying them.
_IMAGE_SIZE = 32
_MIN_CHANGE = 0.5  # RMS change of the image gradient, in grey levels, below which two frames are equal.
_MIN_COARSE_SIMILARITY, _MIN_FINE_SIMILARITY = 0.5, 0.8
_MAX_REJECTIONS = 16  # Per video, so that the number of verifications is linear in the number of videos.
_BATCH_SIZE = 256


def _split_groups(groups: Iterable[list[Source]], key: Callable[[Source], Hashable]) -> list[list[Source]]:
    subgroups: dict[tuple[int, Hashable], list[Source]] = defaultdict(list)
    for index, group in enumerate(groups):
        for source in group:
            subgroups[index, key(source)].append(source)
    return [group for group in subgroups.values() if len(group) > 1]


def _compute_signature(source: Source, duration: float, frame_count: int) -> NDArray[np.float32]:
    """Return the changes of the image gradient between evenly spaced frames, as unit or zero vectors.

    Temporal differences cancel the static background that videos of one bench or theatre share.
    """
    try:
        with open_recording(source) as recording:
            times = recording.plan((np.arange(frame_count) + 0.5) / frame_count * duration)
            frames = recording.frames(times[~np.isnan(times)], View(_IMAGE_SIZE, _IMAGE_SIZE))
            images = {frame.time: frame.image for frame in frames}
    except PhaselineError:
        times, images = np.zeros(frame_count), {}
    black = np.zeros((_IMAGE_SIZE, _IMAGE_SIZE, 3))
    grey = np.array([images.get(time, black) for time in times.tolist()], np.float32).mean(axis=3)
    changes = np.diff(np.diff(grey, axis=0), axis=2).reshape(frame_count - 1, -1)
    norms = np.linalg.norm(changes, axis=1, keepdims=True)
    return np.where(norms > _MIN_CHANGE * changes.shape[1] ** 0.5, changes / np.maximum(norms, 1e-6), 0)


def _match_videos(
    videos: Sequence[Source], candidate_ends: dict[int, int], duration: float, matched: set[int]
) -> Iterator[list[Source]]:
    """Yield groups of duplicates, sampled within `duration` seconds, and add the copies to `matched`.

    `candidate_ends[index]` is the end of the range of later `videos` that are as long as `videos[index]`.
    """
    offset = min(candidate_ends)
    indices = range(offset, max(candidate_ends.values()))
    coarse = np.stack([_compute_signature(videos[i], duration, _COARSE_FRAME_COUNT).ravel() for i in indices])
    get_fine_signature = cache(lambda index: _compute_signature(videos[index], duration, _FINE_FRAME_COUNT))
    for batch in batched(candidate_ends, _BATCH_SIZE, strict=False):
        similarities = coarse[np.array(batch) - offset] @ coarse.T / (_COARSE_FRAME_COUNT - 1)
        for first, row in zip(batch, similarities, strict=True):
            scores = row[first + 1 - offset : candidate_ends[first] - offset]
            candidates = np.flatnonzero(scores >= _MIN_COARSE_SIMILARITY)
            copies, rejection_count = [], 0
            for other in first + 1 + candidates[np.argsort(-scores[candidates], kind="stable")]:
                if first in matched or rejection_count == _MAX_REJECTIONS:
                    break
                if other not in matched:
                    cosines = np.vecdot(get_fine_signature(first), get_fine_signature(int(other)))
                    if (cosines > _MIN_FINE_SIMILARITY).mean() >= _MIN_FINE_SIMILARITY:
                        copies.append(int(other))
                    else:
                        rejection_count += 1
            if copies:
                matched.update(copies)
                yield [videos[index] for index in (first, *sorted(copies))]


def find_duplicates(sources: list[Source], probes: ProbeCache) -> list[list[Source]]:
    """Return the groups of sources that are one recording. Only videos of equal duration are decoded."""
    durations = {source: extent.duration for source in sources if (extent := probes[source].extent)}
    groups = _split_groups([list(durations)], lambda s: tuple(path.stat().st_size for path in s.paths))
    groups = _split_groups(groups, lambda source: tuple(map(compute_file_digest, source.paths)))
    copies = {source for group in groups for source in group[1:]}
    videos = sorted(
        (s for s in durations if s.kind != "table" and s not in copies), key=durations.__getitem__
    )
    seconds = np.array([durations[source] for source in videos])
    tolerances = np.array([max(_DURATION_TOLERANCE, 1.5 * probes[source].period) for source in videos])
    ends = np.searchsorted(seconds, seconds + tolerances, side="right").tolist()
    matched: set[int] = set()
    # Videos of the same whole number of seconds are sampled at the same times, so each is decoded once.
    for duration, indices in groupby(range(len(videos)), lambda i: float(seconds[i] // 1 or seconds[i])):
        if candidate_ends := {index: ends[index] for index in indices if ends[index] > index + 1}:
            groups += _match_videos(videos, candidate_ends, duration, matched)
    return groups
