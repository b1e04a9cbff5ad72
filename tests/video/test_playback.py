import io
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from support.video import encode_video, read_time_code

from phaseline.core.source import Source
from phaseline.video.writing.playback import Playback


def open_playback(path):
    return Playback(Source("case", "video", (path,)))


def decode_fragment(playback, index):
    """Return the frames of fragment `index` as (start, end, image) on the recording's timeline."""
    offset = index * playback.fragment_seconds
    with av.open(io.BytesIO(playback.encode_fragment(index))) as file:
        return [
            (
                offset + frame.time,
                offset + float((frame.pts + frame.duration) * frame.time_base),
                frame.to_ndarray(format="rgb24"),
            )
            for frame in file.decode(video=0)
        ]


@pytest.mark.parametrize(
    "settings",
    [
        {"rate": Fraction(30000, 1001)},
        {"rate": 60},
        {"rate": 100, "times": [0, 0.07, 0.5, 0.55, 1.93, 1.99, 2.2]},
    ],
)
def test_fragments_are_contiguous_and_each_frame_starts_at_its_time(tmp_path, settings):
    playback = open_playback(encode_video(tmp_path / "op.mkv", 2.3, **settings))
    starts, ends, images = zip(
        *(frame for index in range(3) for frame in decode_fragment(playback, index)), strict=True
    )
    np.testing.assert_allclose([0, *ends], [*starts, playback.recording.duration], atol=1e-3)
    drawn_times = np.array([read_time_code(image) for image in images])
    np.testing.assert_allclose(drawn_times, playback.recording.plan(np.array(starts)), atol=0.007)
    is_new = np.diff(drawn_times, prepend=-1) > 0
    assert is_new.sum() >= min(round(2.3 * 30), len(settings.get("times", range(999))))
    np.testing.assert_allclose(drawn_times[is_new], np.array(starts)[is_new], atol=0.007)


def test_missing_time_is_black_and_has_no_thumbnail(tmp_path):
    path = encode_video(tmp_path / "op.mkv", 6, 5, gop_size=5)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    playback = open_playback(path)
    assert max(image.max() for *_, image in decode_fragment(playback, 5)) < 5
    assert playback.encode_thumbnail(5.5, 0) is None
    assert read_time_code(np.asarray(Image.open(io.BytesIO(playback.encode_thumbnail(1.3, 0))))) == 1.2


def test_only_browser_playable_mp4_is_served_unchanged(tmp_path):
    assert open_playback(path := encode_video(tmp_path / "plain.mp4", 1)).file == path
    for name, settings in {
        "late.mp4": {"start": 2},
        "deep.mp4": {"pix_fmt": "yuv420p10le"},
        "old.mp4": {"codec": "mpeg4"},
        "disguised.mp4": {"format": "mpegts"},
    }.items():
        assert open_playback(encode_video(tmp_path / name, 1, **settings)).file is None, name
