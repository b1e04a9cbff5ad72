import av
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.clips import decode_frame_indices, write_indexed_video

from phaseline.core.settings.clip import ClipSpec
from phaseline.core.spans import is_in_spans
from phaseline.features.clips import extract_clip_features
from phaseline.video import open_recording


@pytest.fixture
def extract(tmp_path):
    """Extracts features with a fake encoder that returns each clip's frame indices."""
    source = write_indexed_video(tmp_path / "a.mp4")

    def run(times, share, causal=False):
        def encode(stack):
            assert stack.shape[2:] == (14, 14, 3)
            run.frames += stack.shape[1]
            return sliding_window_view(decode_frame_indices(stack[0]), 4)[::2].astype(np.float32)

        run.frames = 0
        clip = ClipSpec(frames=4, interval=0.2, hop=2, share=share)
        with open_recording(source) as recording:
            return np.array(list(extract_clip_features(recording, np.array(times), encode, 14, clip, causal)))

    return run


def test_a_clip_is_centred_on_its_time_and_repeats_the_ends(extract):
    assert extract([0, 3.1, 7.9], share=False).tolist() == [[0, 0, 0, 1], [13, 14, 15, 16], [37, 38, 39, 39]]


def test_a_causal_clip_ends_at_its_time_even_when_sharing_is_on(extract):
    assert extract([0.2, 3.1], share=True, causal=True).tolist() == [[0, 0, 0, 1], [12, 13, 14, 15]]


def test_sharing_yields_the_same_clips_from_fewer_frames(extract):
    times = np.arange(2, 39) * 0.2
    assert extract(times, share=True) == pytest.approx(extract(times, share=False), abs=1e-4)
    assert extract.frames == 4 * 37
    extract(times, share=True)
    assert extract.frames == 3 * 20


def test_a_shared_row_does_not_depend_on_the_other_times(extract):
    times = np.arange(0.5, 8)
    assert np.array_equal(extract(times, share=True)[[1, 7]], extract(times[[1, 7]], share=True))
    assert extract([], share=True).size == 0


def test_last_valid_frame_replaces_corrupt_ones(tmp_path):
    source = write_indexed_video(tmp_path / "a.mp4")
    with av.open(source.path) as file:
        offset, size = [(packet.pos, packet.size) for packet in file.demux(video=0) if packet.is_keyframe][3]
    content = bytearray(source.path.read_bytes())
    content[offset : offset + size] = bytes(size)
    source.path.write_bytes(content)
    clip = ClipSpec(frames=32, interval=0.2, hop=2, share=False)
    with open_recording(source) as recording:
        for _ in range(2):  # Corruption may be known on opening, or be detected by the first pass.
            (row,) = extract_clip_features(recording, np.array([4.4]), decode_frame_indices, 14, clip, False)
            missing_mask = is_in_spans((np.arange(6, 38) + 0.5) / 5, recording.missing)
            assert missing_mask[15 - 6]
            assert row.tolist() == np.maximum.accumulate(np.arange(6, 38) * ~missing_mask).tolist()
