"""Frame selection for a time, and the number of packets decoded for it."""

import numpy as np
import pytest
from support.video import VIEW, assert_frame_times, encode_video, open_video_paths, read_images

from phaseline.video.reading.codec import CodecInfo
from phaseline.video.reading.container import ByteStream
from phaseline.video.reading.frame_table import FrameTable


def select_by_brute_force(frame_table, time, tolerance, causal):
    frame_indices = range(len(frame_table.times))
    candidates = [
        index
        for index in frame_indices
        if frame_table.is_valid[index] and time - tolerance <= frame_table.times[index] < time + tolerance
        if not causal or frame_table.times[index] <= time
    ]
    if keyframes := [index for index in candidates if frame_table.decode_costs[index] == 0]:
        return min(keyframes, key=lambda index: abs(frame_table.times[index] - time))
    if candidates:
        return min(candidates, key=lambda index: frame_table.decode_costs[index])
    return max(index for index in frame_indices if frame_table.times[index] <= time)


@pytest.mark.parametrize("causal", [False, True])
def test_selection_equals_brute_force(causal):
    rng = np.random.default_rng(0)
    for _ in range(60):
        frame_count = rng.integers(1, 40)
        times = np.cumsum([0, *rng.choice([1, 1, 2, 9], frame_count - 1)]) / 4
        frame_table = FrameTable(
            times, rng.integers(0, 6, frame_count), rng.random(frame_count) < 0.9, times[-1] + 1, 1
        )
        requested, tolerance = np.arange(0, frame_table.duration, 0.125), rng.choice([0, 0.125, 0.5, 3])
        expected = [times[select_by_brute_force(frame_table, time, tolerance, causal)] for time in requested]
        assert frame_table.select_frame_times(requested, tolerance, causal).tolist() == expected


@pytest.fixture(scope="module", params=["a.mp4", "a.mkv", "a.ts"])
def long_video(request, tmp_path_factory):
    return encode_video(tmp_path_factory.mktemp("long") / request.param, 30, gop_size=50)


@pytest.fixture
def decoded_packets(monkeypatch):
    """The indices of the packets sent to decoders."""
    packets, create_decoder = [], CodecInfo.create_decoder

    class CountingDecoder:
        def __init__(self, *arguments):
            self.decoder = create_decoder(*arguments)

        def decode(self, packet):
            packets.extend([packet.pts] if packet else [])
            return self.decoder.decode(packet)

    monkeypatch.setattr(CodecInfo, "create_decoder", lambda *arguments: CountingDecoder(*arguments))
    CountingDecoder.sample_aspect_ratio = 1
    return packets


def test_only_what_a_sample_needs_is_decoded(long_video, decoded_packets):
    with open_video_paths(long_video) as recording:
        assert_frame_times(read_images(recording, np.arange(2, 30, 4), 2))
        assert len(decoded_packets) <= 7 + 5  # And five keyframes for the borders.
        decoded_packets.clear()
        assert_frame_times(read_images(recording, [21.96]))
        assert min(decoded_packets) == 500
        assert len(decoded_packets) < 30  # Of the 50 up to it, half are non-reference B-frames.


def test_neighbouring_samples_get_distinct_frames(long_video):
    with open_video_paths(long_video) as recording:
        planned = recording.plan(np.arange(0.5, 30), 0.5)
        assert np.array_equal(np.floor(planned), np.arange(30))
        assert recording.keyframe_period == pytest.approx(2)


def test_causal_plan_never_looks_ahead(long_video):
    times = np.random.default_rng(0).uniform(0, 30, 500)
    with open_video_paths(long_video, causal=True) as recording:
        for tolerance in (0, 0.3, 5):
            lag = times - recording.plan(times, tolerance)
            assert 0 <= lag.min() <= lag.max() <= max(tolerance, 0.04)


def test_no_times_give_no_frames_and_unplanned_times_are_refused(long_video):
    with open_video_paths(long_video) as recording:
        assert read_images(recording, [], 1) == {}
        with pytest.raises(ValueError, match="plan"):
            next(recording.frames(np.array([0.01]), VIEW))


def test_opening_an_mp4_does_not_read_its_video(tmp_path, monkeypatch):
    path = encode_video(tmp_path / "a.mp4", 30, options={"crf": "1"})
    sizes, read_at = [], ByteStream.read_at
    monkeypatch.setattr(
        ByteStream, "read_at", lambda self, offset, size: sizes.append(size) or read_at(self, offset, size)
    )
    with open_video_paths(path):
        assert sum(sizes) < path.stat().st_size / 4
