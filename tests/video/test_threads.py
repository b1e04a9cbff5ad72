import threading
import time

import pytest
from support.video import encode_video, open_video_paths, read_images

from phaseline.core.errors import PhaselineError
from phaseline.video.reading.decoding import GopDecoder


@pytest.mark.parametrize("limit", [1, 2])
def test_thread_limit_applies_to_decoding(tmp_path, monkeypatch, limit):
    threads, decode_frames = set(), GopDecoder.decode_frames

    def decode_slowly(gop, packets):
        threads.add(threading.current_thread().name)
        time.sleep(0.01)  # Gives the pool time to start more threads.
        return decode_frames(gop, packets)

    monkeypatch.setattr(GopDecoder, "decode_frames", decode_slowly)
    monkeypatch.setattr("os.cpu_count", lambda: 16)
    monkeypatch.setenv("PHASELINE_THREADS", str(limit))
    with open_video_paths(encode_video(tmp_path / "a.mp4", 1, gop_size=3)) as recording:
        assert len(read_images(recording, [index * 0.12 for index in range(8)])) == 8
    assert 0 < len(threads) <= limit


def test_non_numeric_thread_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASELINE_THREADS", "two")
    with (
        open_video_paths(encode_video(tmp_path / "a.mp4", 1)) as recording,
        pytest.raises(PhaselineError, match="'two'"),
    ):
        read_images(recording, [0])
