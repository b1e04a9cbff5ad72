"""Timing and colour that only the DICOM header declares."""

import io

import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from support.video import (
    assert_frame_times,
    draw_time_code,
    encode_jpeg,
    encode_video,
    open_video_paths,
    read_all_images,
    read_images,
    wrap_in_dicom,
)

RED = (200, 60, 50)
TIMES = np.cumsum([0, *[0.1] * 6, 0.5, 0.04, 2, *[0.1] * 6])
INCREMENTS = np.diff(TIMES * 1000, prepend=0).round().tolist()


@pytest.mark.parametrize(
    "elements",
    [
        {"FrameTimeVector": INCREMENTS},
        {"FrameTimeVector": INCREMENTS[1:]},
        {"FrameTimeVector": INCREMENTS, "CineRate": 25},
        {"FrameTimeVector": INCREMENTS, "FrameTime": 40, "FrameIncrementPointer": 0x00181065},
    ],
)
@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.MPEG4HP41])
def test_frame_time_vector_times_each_frame(tmp_path, syntax, elements):
    if syntax == uid.JPEGBaseline8Bit:
        video = [encode_jpeg(draw_time_code(time)) for time in TIMES]
    else:
        video = encode_video(
            tmp_path / "a.h264", len(TIMES), 1, draw=lambda index: draw_time_code(TIMES[int(index)])
        )
        video = video.read_bytes()
    with open_video_paths(wrap_in_dicom(tmp_path / "a.dcm", video, syntax, **elements)) as recording:
        assert_frame_times(images := read_images(recording, TIMES))
        assert list(images) == pytest.approx(TIMES)
        assert (recording.duration, recording.missing) == (pytest.approx(TIMES[-1] + 0.1), [])


@pytest.mark.filterwarnings("ignore:The value for the data element")
@pytest.mark.parametrize(
    "elements", [{"FrameTimeVector": [0] + [100] * 20_000}, {"RecommendedDisplayFrameRate": 10}]
)
def test_vector_above_64_kib_or_a_display_rate(tmp_path, elements):
    frames = [encode_jpeg(draw_time_code(index / 10)) for index in range(10)]
    with open_video_paths(
        wrap_in_dicom(tmp_path / "a.dcm", frames, uid.JPEGBaseline8Bit, **elements)
    ) as recording:
        assert_frame_times(read_all_images(recording))
        assert recording.duration == pytest.approx(1)


@pytest.mark.parametrize(
    ("interpretation", "stored_mode", "has_marker", "subsampling"),
    [
        ("RGB", "RGB", False, 0),
        ("YBR_FULL", "YCbCr", False, 0),
        ("RGB", "YCbCr", True, 0),
        ("RGB", "YCbCr", False, 1),
    ],
)
def test_jpeg_photometric_interpretation(tmp_path, interpretation, stored_mode, has_marker, subsampling):
    samples = Image.new("RGB", (96, 64), RED).convert(stored_mode).tobytes()
    image = Image.frombytes("YCbCr", (96, 64), samples)  # Saved in this mode, samples are not converted.
    image.save(buffer := io.BytesIO(), "JPEG", quality=95, subsampling=subsampling)
    data = buffer.getvalue()
    assert data[6:10] == b"JFIF"
    frames = [data if has_marker else data[:2] + data[20:]] * 3
    elements = {"FrameTime": 40, "PhotometricInterpretation": interpretation}
    with open_video_paths(
        wrap_in_dicom(tmp_path / "a.dcm", frames, uid.JPEGBaseline8Bit, **elements)
    ) as recording:
        colors = [image[32, 48].tolist() for image in read_all_images(recording).values()]
    assert colors == [pytest.approx(RED, abs=3)] * 3


def test_rgb_frame_that_declares_a_huge_size_is_missing(tmp_path):
    frames = [encode_jpeg(draw_time_code(index / 10)) for index in range(3)]
    offset = frames[1].index(b"\xff\xc0") + 5
    frames[1] = frames[1][:offset] + b"\xf0\x00" * 2 + frames[1][offset + 4 :]
    elements = {"FrameTime": 100, "PhotometricInterpretation": "RGB"}
    with open_video_paths(
        wrap_in_dicom(tmp_path / "a.dcm", frames, uid.JPEGBaseline8Bit, **elements)
    ) as recording:
        assert list(read_all_images(recording)) == [0, 0.2]
        assert recording.missing == [(0.1, 0.2)]
