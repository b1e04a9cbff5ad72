"""Malformed input gives a result or one clear error, in bounded memory.

`FUZZ_EXAMPLES=2000 pytest tests/video/test_fuzzing.py` runs a longer, unseeded search.
"""

import io
import os
import re
import tracemalloc
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from pydicom import uid
from support.video import (
    draw_time_code,
    encode_jpeg,
    encode_video,
    open_video_paths,
    read_images,
    wrap_in_dicom,
)

from phaseline.core.errors import PhaselineError
from phaseline.video.streaming.relay import read_reply
from phaseline.video.writing.userdata import sanitize_extradata, strip_user_data

MAX_BYTES = 2**26  # Allocated by Python and NumPy, for inputs of a few kilobytes.
EXAMPLE_COUNT = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzz = settings(
    max_examples=EXAMPLE_COUNT or 15,
    derandomize=not EXAMPLE_COUNT,
    database=None,
    deadline=5000 if EXAMPLE_COUNT else None,
    suppress_health_check=list(HealthCheck),
)

SEEDS = {
    "h264.mp4": {"muxer": {"movflags": "faststart"}},
    "hevc.mp4": {"codec": "libx265"},
    "fragmented.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "mpeg4.avi": {"codec": "mpeg4", "max_b_frames": 2, "draw": lambda _: draw_time_code(0)},
    "h264.avi": {},
    "h264.mkv": {},
    "wmv2.wmv": {"codec": "wmv2", "bit_rate": 50_000},
    "mpeg2.vob": {"codec": "mpeg2video", "bit_rate": 50_000},
}
# Edits land after these markers, where the sizes, counts and timestamps are.
MARKERS = re.compile(
    rb"moov|trak|mdhd|elst|st[stc][dstczo]|ctts|trun|tfdt|[ah]vcC|RIFF|LIST|avih|str[hf]|idx1|00dc|DICM"
    rb"|\x18\x00[\x40\x63\x65]|\x28\x00[\x04\x08]|\xfe\xff\x00\xe0|\xff[\xc0\xda\xe0]|\x00\x00\x01|\x47[\x40-\x42]"
    rb"|\x18\x53\x80\x67|\x1f\x43\xb6\x75|\x2a\xd7\xb1|\x44\x89|\xa1\xdc\xab\x8c"
)
BOUNDARY_VALUES = [
    bytes(4),
    b"\xff" * 4,
    b"\x7f\xff\xff\xff",
    b"\x80\0\0\0",
    b"\0\0\0\1",
    b"\1\0\0\0",
    b"nan ",
]
edit_lists = st.lists(
    st.tuples(
        st.sampled_from(["overwrite"] * 6 + ["insert", "delete", "truncate"]),
        st.integers(0, 999),
        st.integers(-4, 48),
        st.sampled_from(BOUNDARY_VALUES) | st.binary(min_size=1, max_size=4),
    ),
    min_size=1,
    max_size=5,
)


def apply_edits(content, edits):
    data, offsets = bytearray(content), [0, *(match.start() for match in MARKERS.finditer(content))]
    for kind, marker_index, distance, value in edits:
        start = max(0, offsets[marker_index % len(offsets)] + distance)
        stop = {
            "overwrite": start + len(value),
            "insert": start,
            "delete": start + value[0],
            "truncate": None,
        }
        data[start : stop[kind]] = value if kind in ("overwrite", "insert") else b""
    return bytes(data)


@contextmanager
def limit_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < MAX_BYTES
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module", params=[*SEEDS, "spliced.ts", "jpeg.dcm", "h264.dcm"])
def seed_path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("seed") / request.param
    timing = {"FrameTimeVector": [0] + [40] * 11, "NumberOfFrames": 12}
    if path.name == "spliced.ts":
        first = encode_video(path, 0.5).read_bytes()
        path.write_bytes(
            first + encode_video(path, 0.5, prepare=lambda stream: setattr(stream, "id", 512)).read_bytes()
        )
    elif path.name == "jpeg.dcm":
        frames = [encode_jpeg(draw_time_code(0, (32, 32)))] * 4
        wrap_in_dicom(path, frames, uid.JPEGBaseline8Bit, PhotometricInterpretation="RGB", **timing)
    elif path.name == "h264.dcm":
        wrap_in_dicom(
            path, encode_video(path.with_suffix(".h264"), 0.5).read_bytes(), uid.MPEG4HP41F, 3, **timing
        )
    else:
        encode_video(path, 0.5, gop_size=6, **SEEDS[path.name])
    return path


@fuzz
@given(edits=edit_lists)
@example(edits=[("overwrite", 1, 8, b"\x7f\xff\xff\xff")])  # In DICOM, an element length of 4 GiB.
def test_malformed_file(seed_path, edits):
    path = seed_path.with_stem("malformed")
    path.write_bytes(apply_edits(seed_path.read_bytes(), edits))
    with limit_memory():
        try:
            with open_video_paths(path) as recording:
                assert 0 < recording.duration < np.inf and 0 < recording.rate < np.inf
                assert all(0 <= start <= end <= recording.duration + 1e-6 for start, end in recording.missing)
                images = read_images(recording, np.linspace(0, recording.duration, 4))
                assert all(0 <= time <= recording.duration for time in images)
        except PhaselineError as error:
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)


@pytest.fixture(
    scope="module",
    params=["libx264.mp4", "libx264.ts", "libx265.mp4", "libx265.ts", "mpeg4.avi", "libsvtav1.mp4"],
)
def coded_stream(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("seed") / request.param
    with open_video_paths(
        encode_video(path, 0.08, codec=path.stem, draw=lambda _: draw_time_code(0, (64, 64)))
    ) as recording:
        file = recording._parts[0].file
        return file.codec, file.codec.extradata, next(file.reader.read(0, 1))


@fuzz
@given(edits=edit_lists, tail=st.binary(max_size=40))
def test_malformed_user_data(coded_stream, edits, tail):
    codec, extradata, packet = coded_stream
    codec.extradata, packet = apply_edits(extradata, edits) + tail, apply_edits(packet, edits) + tail
    with limit_memory():
        assert len(strip_user_data(packet, codec)) <= 2 * len(packet) + 4
        assert len(sanitize_extradata(codec)) <= 2 * len(codec.extradata) + 4


RTSP_TOKENS = [b"RTSP/1.0 200 OK", b"RTSP/1.0 302 Moved", b"OPTIONS * RTSP/1.0", b"CSeq: 1", b"$\0\0\2", b" "]
RTSP_TOKENS += [b"Content-Length: ", b"9", b"-1", b"999999999999", b"\r\n", b"\r\n\r\n", b"\r", b"\n", b"\0"]


@settings(fuzz, max_examples=10 * fuzz.max_examples)
@given(st.sampled_from(RTSP_TOKENS[:5]), st.lists(st.sampled_from(RTSP_TOKENS) | st.binary(max_size=3)))
def test_malformed_rtsp_reply_is_one_message_and_no_redirect(first, tokens):
    with limit_memory(), suppress(PhaselineError, ConnectionError):
        reply = read_reply(io.BytesIO(b"".join([first, *tokens, b"\r\n\r\n"])), len)
        head, _, body = reply.partition(b"\r\n\r\n")
        assert re.match(rb"RTSP/[\d.]+ +[1245]", head)
        assert re.findall(rb"(?im)^content-length:.*", head) == [b"Content-Length: %d" % len(body)]
        assert not re.search(rb"[\r\n\0]", head.replace(b"\r\n", b""))
