import numpy as np
import pytest
from support.clips import FPS, decode_frame_indices, write_indexed_video

from phaseline.core.grid import IGNORE_INDEX
from phaseline.core.procedure import Level, Procedure
from phaseline.core.settings.finetune import FinetuneSettings
from phaseline.core.timeline import Segment, Timeline
from phaseline.features.clips import get_frame_times
from phaseline.training import loader
from phaseline.training.frame_dataset import EpochSampler, FrameDataset
from phaseline.training.loader import BatchLoader, Sample
from phaseline.video import View, open_recording


@pytest.fixture
def recording(tmp_path, monkeypatch):
    """Eight seconds of index-coded frames. `.reads` records the frame count of each read."""
    with open_recording(write_indexed_video(tmp_path / "a.mp4")) as opened:
        frames, opened.reads = opened.frames, []
        monkeypatch.setattr(opened, "frames", lambda t, view: opened.reads.append(len(t)) or frames(t, view))
        yield opened


@pytest.mark.parametrize(("cache_bytes", "expected_reads"), [(2**20, 7), (0, 14)])
def test_batches_are_ordered_and_only_requested_frames_are_read(
    recording, monkeypatch, cache_bytes, expected_reads
):
    monkeypatch.setattr(loader, "MAX_CACHE_BYTES", cache_bytes)
    frame_indices = [[30, 32], [4, 4], [32, 39], [0, 1], [20, 20]]
    batches = [
        [Sample(0, get_frame_times(recording, np.array(row) / FPS), (row[0],), None)] for row in frame_indices
    ]
    batch_loader = BatchLoader([recording], View(16, 16), lambda images, _: np.stack(images))
    for _ in range(2):
        loaded = list(batch_loader.load_batches(batches, buffer_batches=3))
        assert [decode_frame_indices(images[0]).tolist() for images, _ in loaded] == frame_indices
        assert [classes.item() for _, classes in loaded] == [30, 4, 32, 0, 20]
    assert sum(recording.reads) == expected_reads


def create_sampler(recording, edges="unlabelled", offsets=(0.0,), **settings):
    levels = (Level(name="phase", labels=("a", "b"), background=True), Level(name="step", labels=("x",)))
    segments = {
        "phase": [Segment("a", 1, 3), Segment("b", 4, 7)],
        "step": [Segment("x", 1, 2)],
        "status": [Segment("unlabelled", 6, 7)],
    }
    finetune_settings, procedure = FinetuneSettings(**settings), Procedure(levels=levels, edges=edges)
    dataset = FrameDataset(
        [recording], [Timeline("a", segments)], procedure, levels, finetune_settings, np.array(offsets)
    )
    return EpochSampler(dataset, range(1), finetune_settings)


@pytest.mark.parametrize(
    ("edges", "edge_samples"),
    [("unlabelled", []), ("background", [(0, (2, IGNORE_INDEX)), (7, (2, IGNORE_INDEX))])],
)
def test_samples_have_their_classes_and_exclude_unlabelled_time(recording, edges, edge_samples):
    samples = create_sampler(recording, edges, rate=FPS).sample_epoch(np.random.default_rng(0), 8)
    interior_samples = [
        (1, (0, 0)),
        (2, (0, IGNORE_INDEX)),
        (3, (2, IGNORE_INDEX)),
        (4, (1, IGNORE_INDEX)),
        (5, (1, IGNORE_INDEX)),
    ]
    assert sorted((int(s.times[0] + 1e-6), s.classes) for s in samples) == sorted(
        (interior_samples + edge_samples) * FPS
    )


def test_each_segment_and_gap_gives_five_clips_at_random_intervals(recording):
    sampler = create_sampler(recording, offsets=(-0.2, 0, 0.2), sampler="segments", speeds=(1, 2))
    samples = sampler.sample_epoch(np.random.default_rng(0), 1)
    assert sampler.sample_count == len(samples) == 15
    for index, (start, end) in enumerate([(1, 3), (4, 6), (3, 4)]):
        times = np.array([sample.times for sample in samples if sample.classes[0] == index])
        assert times.shape == (5, 3)
        assert start <= times.min() + 1e-6 and times.max() < end
    assert {tuple(np.diff(sample.times).round(3)) for sample in samples} == {(0.2, 0.2), (0.4, 0.4)}
