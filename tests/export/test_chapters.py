"""Whole videos with chapters, and WebVTT."""

from fractions import Fraction

import av
import numpy as np
import pytest
from support.browser import browser  # noqa: F401
from support.exports import (
    list_frame_times,
    read_chapters,
    read_drawn_times,
    read_frames_by_time,
    write_labels,
)
from support.video import draw_time_code, encode_video, remux_video

from phaseline import write_exports

pytestmark = pytest.mark.usefixtures("fake_out_of_body_network")

ROWS = [("phase", "Access", 0.4, 1), ("phase", "Präparation", 1.2, 1.6)]
CHAPTERS = [
    ("(no label)", 0, 0.4),
    ("Access", 0.4, 1),
    ("(no label)", 1, 1.2),
    ("Präparation", 1.2, 1.6),
    ("(no label)", 1.6, 2),
]
UNSAFE_LABELS = ["=1+1", "<script>alert(1)</script>", "a --> b & c", "../x"]


def export_full_video(data, rows=ROWS, **options):
    write_labels(data / "labels.csv", *(("op", *row) for row in rows))
    result = write_exports(data, data / ".out", **({"chapters": True} | options))
    assert not result.failures
    return result.files[0].path


def has_same_pixels(exported, *originals):
    return np.array_equal(
        list(read_frames_by_time(exported).values()),
        [image for path in originals for image in read_frames_by_time(path).values()],
    )


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("op.mp4", {"audio": True, "options": {"x264-params": "open-gop=1"}}),
        ("op.mkv", {"start": 100}),
        ("op.ts", {"start": 95442}),
        ("op.mov", {"codec": "libx265"}),
        ("op.m2ts", {"codec": "libx265"}),
        ("op.m2t", {"codec": "mpeg2video", "max_b_frames": 2}),
        ("op.avi", {"codec": "mpeg4"}),
        ("op.webm", {"codec": "libvpx-vp9"}),
    ],
)
def test_chapters_are_added_without_changing_frames(tmp_path, name, settings, container):
    video = encode_video(tmp_path / name, 2, **settings, format="mpegts" if name == "op.m2t" else None)
    exported = export_full_video(tmp_path, container=container)
    assert read_chapters(exported) == CHAPTERS
    assert has_same_pixels(exported, video)
    assert list(read_frames_by_time(exported)) == pytest.approx(list_frame_times(0, 2))
    with av.open(str(exported)) as file:
        assert not file.streams.audio
    # The encoders write their version where a recorder puts its date and name.
    assert not any(word in exported.read_bytes() for word in (b"x264 - core", b"x265 (build", b"Lavc"))


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_rotation_and_pixel_aspect_ratio_are_kept_and_tags_removed(tmp_path, container):
    def prepare(stream):
        stream.set_display_rotation(90)
        stream.metadata["handler_name"] = stream.container.metadata["title"] = "Jane Roe"

    video = encode_video(tmp_path / "op.mp4", 2, prepare=prepare, sample_aspect_ratio=Fraction(4, 3))
    exported = export_full_video(tmp_path, container=container)
    assert video.read_bytes().count(b"Jane Roe") == 2
    assert b"Jane Roe" not in exported.read_bytes()
    with av.open(str(exported)) as file:
        assert file.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
        assert next(file.decode(video=0)).rotation == 90


@pytest.mark.parametrize(
    ("codec", "unit"),
    [
        ("libx264", b"\0\0\0\x0a\x1eJane Roe\x80"),
        ("libx265", b"\0\0\0\x0b\x64\x01Jane Roe\x80"),
        ("libsvtav1", b"\x2a\x8a\x01\x06" + b"Jane Roe".ljust(136) + b"\x80"),
    ],
    ids=["h264", "hevc", "av1"],
)
def test_private_bitstream_units_are_removed(tmp_path, codec, unit):
    def add_private_unit(_, packet):
        new = av.Packet(unit + bytes(packet) if codec == "libsvtav1" else bytes(packet) + unit)
        for name in ("stream", "time_base", "pts", "dts", "duration", "is_keyframe"):
            setattr(new, name, getattr(packet, name))
        return new

    plain = encode_video(tmp_path / ".plain.mp4", 2, 5, codec=codec, format="mp4")
    assert remux_video(tmp_path / "op.mp4", [plain], add_private_unit).read_bytes().count(b"Jane Roe") == 10
    assert has_same_pixels(exported := export_full_video(tmp_path), plain)
    assert b"Jane Roe" not in exported.read_bytes()


def test_parts_are_joined_without_encoding(tmp_path):
    (tmp_path / "op").mkdir()
    parts = [
        encode_video(tmp_path / f"op/{n}.mp4", 1, draw=lambda time, n=n: draw_time_code(time + n))
        for n in (0, 1)
    ]
    assert has_same_pixels(exported := export_full_video(tmp_path), *parts)
    assert list(read_frames_by_time(exported)) == pytest.approx(list_frame_times(0, 2))


@pytest.mark.parametrize(
    ("name", "settings"), [("op.wmv", {"codec": "wmv2"}), ("op.avi", {}), ("op.mpg", {"format": "vob"})]
)
def test_what_cannot_be_copied_is_encoded(tmp_path, name, settings):
    encode_video(tmp_path / name, 2, **settings)
    assert read_drawn_times(exported := export_full_video(tmp_path)) == list_frame_times(0, 2)
    assert read_chapters(exported) == CHAPTERS


def test_frames_trimmed_by_an_edit_list_are_not_exported(tmp_path):
    def shift_earlier(_, packet):
        shift = round(0.4 / packet.time_base)
        packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
        return packet

    remux_video(
        tmp_path / "op.mp4", [encode_video(tmp_path / ".whole.mp4", 2.4, format="mp4")], shift_earlier
    )
    with av.open(str(exported := export_full_video(tmp_path))) as file:
        assert sum(packet.size > 0 for packet in file.demux(video=0)) == 50
    assert read_drawn_times(exported) == list_frame_times(0.4, 2.4)


@pytest.mark.parametrize("hidden", [("phase", "Out of body"), ("oob", "oob"), ("status", "unrecognised")])
def test_full_video_is_blanked_by_default(tmp_path, hidden):
    video = encode_video(tmp_path / "op.mp4", 2)
    rows = [*ROWS, (*hidden, 1, 1.2)]
    assert read_drawn_times(export_full_video(tmp_path, rows)) == list_frame_times(0, 1) + [
        None
    ] * 5 + list_frame_times(1.2, 2)
    assert has_same_pixels(export_full_video(tmp_path, rows, keep_out_of_body=True), video)


def test_gap_in_an_out_of_body_interval_is_blanked(tmp_path):
    encode_video(tmp_path / "op.mp4", 2)
    exported = export_full_video(tmp_path, [*ROWS, ("oob", "oob", 1.6, 2), ("status", "unlabelled", 1.8, 2)])
    assert read_drawn_times(exported) == list_frame_times(0, 1.6) + [None] * 10
    assert read_chapters(exported)[-1] == ("(unlabelled)", 1.8, 2)


def test_more_chapters_than_an_mp4_header_lists(tmp_path):
    encode_video(tmp_path / "op.mp4", 30, 1)
    rows = [("step", f"s{n % 7}", n / 10, (n + 1) / 10) for n in range(300)]
    assert read_chapters(export_full_video(tmp_path, rows)) == [row[1:] for row in rows]


def test_labels_stay_text_in_a_browser_and_in_chapters(tmp_path, browser):  # noqa: F811
    encode_video(tmp_path / "op.mp4", 4, 1)
    rows = [("phase", label, n, n + 1) for n, label in enumerate(UNSAFE_LABELS)]
    assert read_chapters(export_full_video(tmp_path, rows)) == [row[1:] for row in rows]
    cues = browser.new_page().evaluate(
        """text => new Promise(done => {
            const track = document.createElement("video").appendChild(document.createElement("track"));
            track.onload = () => done(
                [...track.track.cues].map(c => [c.getCueAsHTML().textContent, c.startTime, c.endTime]));
            track.onerror = () => done("unreadable");
            track.src = URL.createObjectURL(new Blob([text], {type: "text/vtt"}));
            document.body.append(track.parentNode);
            track.track.mode = "hidden";
        })""",
        export_full_video(tmp_path, rows, chapters=False, subtitles=True).read_text(),
    )
    assert cues == [list(row[1:]) for row in rows]
