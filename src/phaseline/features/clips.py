"""Feature extraction with an encoder whose input is a clip of frames."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from phaseline.core.settings.clip import ClipSpec
from phaseline.core.spans import TIME_TOLERANCE
from phaseline.video import Recording, View

Image = NDArray[np.uint8]
Times = NDArray[np.float64]
Rows = NDArray[np.float32]


def get_clip_view(size: int) -> View:
    """The shorter side is 256 for a crop of 224, and in proportion for other sizes."""
    side = round(size * 8 / 7)
    return View(side, side, "cover")


def crop_square(image: Image, size: int, position: tuple[float, float] = (0.5, 0.5)) -> Image:
    """Crop a square. `position` is its (y, x) offset, as fractions of the available margin."""
    top, left = (round(position[axis] * (image.shape[axis] - size)) for axis in (0, 1))
    return image[top : top + size, left : left + size]


def get_frame_times(recording: Recording, times: Times) -> Times:
    """Return the displayed frame's time at each of `times`; the last valid one where there is none."""
    unique_times, inverse = np.unique(times.clip(0, recording.duration - TIME_TOLERANCE), return_inverse=True)
    for start, end in recording.missing:
        replacement = start - TIME_TOLERANCE if start > TIME_TOLERANCE else end
        unique_times[(start <= unique_times) & (unique_times < end)] = replacement
    planned = np.fmax.accumulate(recording.plan(unique_times))
    return np.fmax(planned, np.fmin.reduce(planned, initial=np.inf))[inverse].reshape(times.shape)


def read_images(recording: Recording, times: Times, view: View) -> Iterator[Image]:
    """Yield an image for each of the sorted frame `times`. An undecodable frame repeats a neighbour."""
    yielded_count, image = 0, np.zeros((view.height, view.width, 3), np.uint8)
    for frame in recording.frames(times, view):
        image = frame.image
        stop = int(np.searchsorted(times, frame.time, "right"))
        yield from [image] * (stop - yielded_count)
        yielded_count = stop
    yield from [image] * (len(times) - yielded_count)


def _read_clips(recording: Recording, times: Times, size: int) -> Iterator[Image]:
    """Yield the images for each row of `times`, as [1, T, size, size, 3]. Each frame is decoded once."""
    planned = get_frame_times(recording, times)
    unique_times = np.unique(planned)
    frames = zip(
        unique_times.tolist(), read_images(recording, unique_times, get_clip_view(size)), strict=True
    )
    images_by_time: dict[float, Image] = {}
    for row in planned:
        images_by_time = {time: image for time, image in images_by_time.items() if time >= row[0]}
        while row[-1] not in images_by_time:
            time, image = next(frames)
            images_by_time[time] = crop_square(image, size)
        yield np.stack([images_by_time[time] for time in row.tolist()])[None]


def extract_clip_features(
    recording: Recording,
    times: Times,
    encode: Callable[[Image], Rows],
    size: int,
    clip: ClipSpec,
    causal: bool,
) -> Iterator[Rows]:
    """Yield one feature row for each of the sorted `times`.

    With `clip.share`, clips lie on a fixed grid and each row is interpolated between the two nearest clips,
    so it does not depend on which other times are requested.
    """
    length = clip.get_input_frame_count(causal)
    if length == clip.frames:
        for stack in _read_clips(recording, times[:, None] + clip.get_frame_offsets(causal), size):
            yield encode(stack)[0]
        return

    hops_per_chunk = (length - clip.frames) // clip.hop  # A chunk holds one more clip than this.
    chunks, positions = np.divmod(times / (clip.hop * clip.interval), hops_per_chunk)
    unique_chunks, first_indices = np.unique(chunks, return_index=True)
    frame_indices = unique_chunks[:, None] * hops_per_chunk * clip.hop - clip.frames // 2 + np.arange(length)
    stacks = _read_clips(recording, frame_indices * clip.interval, size)
    for stack, chunk_positions in zip(stacks, np.split(positions, first_indices[1:]), strict=False):
        rows = encode(stack)
        for chunk_position in chunk_positions.tolist():
            index, fraction = int(chunk_position), chunk_position % 1
            yield (1 - fraction) * rows[index] + fraction * rows[index + 1]
