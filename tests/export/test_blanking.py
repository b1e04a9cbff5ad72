"""The detector and every mark decide what is black, and the result is listed."""

import json

import numpy as np
import pytest
from PIL import Image
from support.exports import list_frame_times, read_chapters, read_drawn_times, write_labels
from support.out_of_body import OUTSIDE_COLOR
from support.video import draw_time_code, encode_video

from phaseline import PhaselineError, write_exports
from phaseline.postprocessing.out_of_body.network import ImageEmbedder

pytestmark = pytest.mark.usefixtures("fake_out_of_body_network")

RATE = 5
HEADER = "case,level,label,start,end\n"
PREDICTION = json.dumps({"format": "phaseline-prediction", "case": "op1", "duration": 4})
REVIEW = {"corrections/reviewed/op1.csv": HEADER + "op1,phase,Cut,0,4"}


@pytest.fixture
def data(tmp_path):
    write_labels(tmp_path / "data/labels.csv", ("op1", "phase", "Cut", 0, 4))
    encode_video(tmp_path / "data/op1.mp4", 4, RATE)
    return tmp_path / "data"


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text + "\n")


def draw_room(start, end):
    return lambda time: (
        np.full((64, 96, 3), OUTSIDE_COLOR, np.uint8) if start <= time < end else draw_time_code(time)
    )


@pytest.mark.parametrize("kind", ["--clips=Cut", "--chapters"])
def test_unlabelled_room_is_blanked_listed_and_absent_from_the_contact_sheet(cli, data, tmp_path, kind):
    encode_video(data / "op1.mp4", 4, RATE, draw=draw_room(2, 2.4))
    result = cli("export", data, kind, "--out", tmp_path / "out")
    (video,) = (tmp_path / "out").glob("*.mp4")
    shown = read_drawn_times(video)
    assert (shown[10:12], shown[0], shown[-1]) == ([None] * 2, 0, 3.8)
    (line,) = [line.strip() for line in result.out.splitlines() if "detected out-of-body" in line]
    assert line in video.with_suffix(".mp4.blanked.log").read_text()

    def count_room_pixels():
        sheet = np.asarray(Image.open(video.with_suffix(".mp4.contact-sheet.jpg")), int)
        return (np.abs(sheet - OUTSIDE_COLOR).max(-1) < 20).sum()

    assert count_room_pixels() == 0
    cli("export", data, kind, "--out", tmp_path / "out", "--keep-out-of-body")
    assert count_room_pixels() > 30_000


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (REVIEW | {"late.csv": HEADER + "op1,view,Not in body,1,2"}, "labelled out-of-body"),
        (
            {"corrections/drafts/op1.csv": HEADER + "op1,phase,Scope removed,1,2"},
            "out-of-body in a review draft",
        ),
        (
            {"corrections/reviewed/op1.csv": HEADER + "op1,phase,Cut,0,4\nop1,v,OOB,1,2"},
            "out-of-body in a review",
        ),
        ({"out_of_body.csv": "Video,Start,End\nop1.mp4,1,2"}, "labelled out-of-body"),
        ({"out_of_body/2026.csv": HEADER + "op1,why,fogged lens,1,2"}, "labelled out-of-body"),
        (
            {"late.csv": HEADER + "OP_01,view,oob,1,2\nop2,view,oob,0,4\nop2,phase,Cut,0,4"},
            "labelled out-of-body",
        ),
        (
            {"run/op1.csv": HEADER + "op1,view,oob,1,2", "run/op1.json": PREDICTION},
            "predicted out-of-body",
        ),
        ({"second reader/op1.csv": HEADER + "op1,view,oob,1,2"}, "labelled out-of-body"),
        ({"corrections/masked/op1.csv": HEADER + "op1,view,oob,1,2"}, "out-of-body in a review draft"),
    ],
    ids=[
        "overridden",
        "draft",
        "review",
        "no labels",
        "directory",
        "near miss",
        "prediction",
        "nested",
        "masked",
    ],
)
def test_every_mark_is_blanked(data, tmp_path, files, reason):
    write_files(data, files)
    (clip,) = write_exports(data, tmp_path / "out", clips="Cut", cases="op1").files
    assert read_drawn_times(clip.path) == list_frame_times(0, 1, RATE) + [None] * RATE + list_frame_times(
        2, 4, RATE
    )
    assert (clip.blanked, clip.blanks) == (1, ((1, 2, (reason,)),))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("late.csv", HEADER + "first patient,view,oob,1,2\nop1,x,y,0,1", "'first patient', which matches no"),
        ("corrections/drafts/op1.csv", HEADER + "op1,view,oob,25,50", "recording ends at 0:04"),
        ("notes.txt", "In op1 the scope is out of the body from 0:01 to 0:02", "notes.txt"),
        ("cases.csv", "case,Out of body\nop1,0:01-0:02", "cases.csv: the times of op1"),
        ("out_of_body.txt", "the second second", "out_of_body.txt"),
        ("corrections/drafts/op1.csv", HEADER + "op1,view,oob,2,1", "drafts"),
    ],
)
def test_mark_that_cannot_be_read_or_assigned_is_refused(cli, data, tmp_path, name, text, cause):
    write_files(data, {name: text})
    result = cli("export", data, "--clips", "Cut", "--case", "op1", "--out", tmp_path / "out")
    assert (result.status, cause in result.err, (tmp_path / "out").exists()) == (2, True, False)


def test_chapters_are_not_made_of_the_out_of_body_level(data, tmp_path):
    write_labels(data / "labels.csv", *(("op1", "phase", label, n, n + 1) for n, label in enumerate("ABCD")))
    write_labels(data / "view.csv", ("op1", "view", "oob", 0, 1), ("op1", "view", "unsure", 2, 3))
    (video,) = write_exports(data, tmp_path / "out", chapters=True).files
    assert [title for title, _, _ in read_chapters(video.path)] == list("ABCD")


def test_listed_spans_cover_whole_frames(data, tmp_path):
    write_labels(data / "late.csv", ("op1", "view", "oob", 1.1, 1.5))
    (clip,) = write_exports(data, tmp_path / "out", clips="Cut").files
    assert clip.blanks[0][:2] == pytest.approx((1, 1.6))
    assert read_drawn_times(clip.path).count(None) == 3


def test_check_names_an_overridden_label_file(cli, data):
    write_files(data, REVIEW)
    result = cli("check", data)
    assert "labels.csv: is overridden by the review" in result.out + result.err


def test_marks_are_passed_to_the_detector_as_examples(data, tmp_path, fake_out_of_body_network):
    encode_video(data / "op2.mp4", 4, RATE, draw=draw_room(1, 2))
    write_labels(data / "late.csv", ("op2", "view", "oob", 1, 2))
    write_exports(data, tmp_path / "out", clips="Cut", cases="op1")
    assert any(image[..., 2].mean() > 200 for image in fake_out_of_body_network)


def test_nothing_is_written_if_the_detector_cannot_run(data, tmp_path, monkeypatch):
    def raise_error(self):
        raise PhaselineError("the weights are unavailable")

    monkeypatch.setattr(ImageEmbedder, "__init__", raise_error)
    with pytest.raises(PhaselineError, match=r"unavailable.*--keep-out-of-body"):
        write_exports(data, tmp_path / "out", clips="Cut", subtitles=True)
    assert not (tmp_path / "out").exists()
    assert write_exports(data, tmp_path / "out", clips="Cut", keep_out_of_body=True).files


@pytest.mark.parametrize("kind", [{"clips": "Cut"}, {"chapters": True}])
def test_footage_outside_a_body_throughout_fails_and_names_the_option(data, tmp_path, kind):
    encode_video(data / "op1.mp4", 4, RATE, draw=draw_room(0, 4))
    result = write_exports(data, tmp_path / "out", **kind)
    assert not result.files
    assert "--keep-out-of-body" in result.failures["op1"]


@pytest.mark.parametrize("name", ["out_of_body.csv", "view.csv", "corrections/drafts/op1.csv"])
def test_mark_beside_the_exported_label_file_is_blanked(data, tmp_path, name):
    labels = write_labels(tmp_path / "labels/phases.csv", ("op1", "phase", "Cut", 0, 4))
    write_labels(labels.parent / name, ("op1", "view", "oob", 1, 2))
    (clip,) = write_exports(labels, tmp_path / "out", data=data, clips="Cut").files
    assert read_drawn_times(clip.path)[RATE : 2 * RATE] == [None] * RATE


def test_mark_under_the_name_of_a_later_part_is_refused(tmp_path):
    rows = [("op1", "phase", "Cut", 0, 4), ("part2", "phase", "Cut", 0, 2), ("part2", "view", "oob", 0, 1)]
    data = write_labels(tmp_path / "data/labels.csv", *rows).parent
    (data / "op1").mkdir()
    for name in ("part1", "part2"):
        encode_video(data / f"op1/{name}.mp4", 2, RATE)
    with pytest.raises(PhaselineError, match="marks time in case 'part2'"):
        write_exports(data, tmp_path / "out", clips="Cut", cases="op1")
