"""Row-per-case and headerless sheets, sheets named after their label, same-stem videos and overlaps."""

import openpyxl
import pytest
from support.labels import list_segments, write_sample_video, write_text

from phaseline.core.errors import PhaselineError
from phaseline.dataset import load_timelines
from phaseline.formats import LabelOptions

HEADER = "Video,Phase,Start,End\n"
TWO_DAYS = HEADER + "{0},A,0:00,0:04\n{1},A,0:00,0:02\n"


@pytest.fixture
def read_rows(tmp_path):
    def read(text, name="op1.csv", **options):
        return list_segments(load_timelines(write_text(tmp_path / name, text), LabelOptions(**options)))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "ID,Access-S,Access-E,Port closure-S,Port closure-E\nop1,0:00,0:05,0:05,0:10\nop2,0:00,0:08,NA,NA\n",
        "Surgeon,Video,Access start (s),Access end (s),Port closure start (s),Port closure end (s)\n"
        "X,op1.mp4,0,5,5,10\nY,op2.mp4,0,8,,\n",
        "case,start_Access,end_Access,start_Port closure,end_Port closure\n"
        "op1,0:00,0:05,0:05,0:10\nop2,0,0:08\n",
        "Video,Access,,Port closure,\n,Start,End,Start,End\nop1,0:00,0:05,0:05,0:10\nop2,0:00,0:08,-,-\n",
        "ID,Access start (s),Access end,Port closure start,Port closure end\n"
        ",s,s,s,s\nop1,0,5,5,10\nop2,0,8\n",
        "Video,Access start,Port closure start,End\nop1,0:00,0:05,0:10\nop2,0:00,,0:08\n",
    ],
)
def test_one_row_per_case(read_rows, text):
    assert read_rows(text, "all.csv") == [
        ("op1", "phase", "Access", 0, 5),
        ("op1", "phase", "Port closure", 5, 10),
        ("op2", "phase", "Access", 0, 8),
    ]


def test_a_table_of_durations_is_not_a_label_sheet(read_rows):
    with pytest.raises(PhaselineError, match="no time and label columns"):
        read_rows("case,access_s,closure_s\nop1,50,70\n")


def test_a_label_without_its_end_column_is_rejected(read_rows):
    with pytest.raises(PhaselineError, match="'Closure' has no end column"):
        read_rows("ID,Access-S,Access-E,Closure-S\nop1,0:00,0:05,0:05\n")


@pytest.mark.parametrize(
    "text",
    [
        "00000,00149,0\n00150,00299,1\n",
        "0 0 149\n1 150 299\n",
        "".join(f"{frame:09},{frame // 150}\n" for frame in range(0, 300, 3)),
        "".join(f"{frame},{frame // 150}\n" for frame in range(0, 300, 30)),
    ],
)
def test_numeric_labels_without_a_header(read_rows, text):
    assert [row[2:] for row in read_rows(text, "op1.txt", fps=30)] == [("0", 0, 5), ("1", 5, 10)]


@pytest.mark.parametrize(
    ("name", "text", "label"),
    [
        ("out_of_body.csv", "Video,Start,End\nop1.mp4,0:02,0:04\n", "out_of_body"),
        ("Out of body.csv", "ID,From,To,Comment\nop1,0:02,0:04,lens\n", "Out of body"),
        ("scope removed.csv", "Video,Start,Duration (s),Why\nop1,0:02,2,fog\n", "scope removed"),
        ("op1_out_of_body.csv", "Start,End\n0:02,0:04\n", "out_of_body"),
        ("op1-oob.txt", "0:02 0:04\n", "oob"),
        ("op1_bleeding.csv", "Start,End\n0:02,0:04\n", "bleeding"),
        ("bleeding.csv", "Video,Start,End,Notes\nop1,0:02,0:04,\n", "bleeding"),
        ("op1.csv", "Start,End,out_of_body\n0:00,0:02,no\n0:02,0:04,yes\n", "out_of_body"),
    ],
)
def test_a_sheet_without_labels_is_named_after_its_file(tmp_path, name, text, label):
    write_sample_video(tmp_path / "op1.mp4")
    write_text(tmp_path / name, text)
    assert list_segments(load_timelines(tmp_path)) == [("op1", label, label, 2, 4)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("out_of_body.csv", "Start,End\n0:02,0:04\n", "which case"),
        ("out_of_body.csv", "Video,Raus,Rein\nop1,0:02,0:04\n", "--column start="),
        ("export.csv", "Video,Start,End\nop1,0:02,0:04\nop1,0:04,0:06\n", "no label column"),
        ("phases.csv", "Video,Start,End\nop1,0:02,0:04\n", "no label column"),
    ],
)
def test_an_invalid_sheet_without_labels_fails_the_directory(tmp_path, name, text, message):
    write_sample_video(tmp_path / "op1.mp4")
    write_text(tmp_path / "labels.csv", HEADER + "op1,A,0:00,0:10\n")
    write_text(tmp_path / name, text)
    with pytest.raises(PhaselineError, match=f"{name}: .*{message}"):
        load_timelines(tmp_path)


def test_a_workbook_sheet_without_labels_is_named_after_itself(tmp_path):
    workbook = openpyxl.Workbook()
    overlay_sheet = workbook.create_sheet("Out of body")
    for sheet, row in [
        (workbook.active, ["Phase", "Start", "End"]),
        (workbook.active, ["A", "0:00", "0:10"]),
    ]:
        sheet.append(row)
    overlay_sheet.append(["Start", "End"])
    overlay_sheet.append(["0:02", "0:04"])
    workbook.save(path := tmp_path / "op1.xlsx")
    assert list_segments(load_timelines(path)) == [
        ("op1", "phase", "A", 0, 10),
        ("op1", *["Out of body"] * 2, 2, 4),
    ]


@pytest.mark.parametrize(
    "paths", [("day1/V1.mp4", "day2/V1.mp4"), ("D:\\or\\day1\\V1.mp4", "D:\\or\\day2\\V1.mp4")]
)
def test_one_stem_in_two_directories_is_two_cases(read_rows, tmp_path, paths):
    actual = read_rows(TWO_DAYS.format(*paths), "labels.csv")
    assert [(row[0], row[4]) for row in actual] == [("day1/V1", 4), ("day2/V1", 2)]
    for day in ("day1", "day2"):
        write_sample_video(tmp_path / day / "V1.mp4")
    assert [(row[0], row[4]) for row in list_segments(load_timelines(tmp_path))] == [("day1", 4), ("day2", 2)]


def test_a_label_file_belongs_to_the_video_in_its_own_directory(tmp_path):
    for day, end in (("day1", 4), ("day2", 2)):
        write_sample_video(tmp_path / day / "V1.mp4")
        write_text(tmp_path / day / "V1.csv", f"Phase,Start,End\nA,0:00,0:0{end}\n")
    assert [(row[0], row[4]) for row in list_segments(load_timelines(tmp_path))] == [("day1", 4), ("day2", 2)]


def test_labels_of_a_missing_video_do_not_match_another_with_its_stem(tmp_path):
    write_sample_video(tmp_path / "day1" / "V1.mp4")
    write_text(tmp_path / "labels.csv", HEADER + "day2/V1.mp4,A,0:00,0:04\n")
    assert list(load_timelines(tmp_path)) == ["day2/V1"]


def test_image_directories_with_one_name_are_two_cases(read_rows):
    text = "path,label\n" + "".join(f"{day}/V1/{n}.png,{day}\n" for day in ("a", "b") for n in range(3))
    assert [row[0] for row in read_rows(text, fps=1)] == ["a/V1", "b/V1"]


@pytest.mark.parametrize(
    ("videos", "files", "message"),
    [
        ([], [TWO_DAYS.format("a/V1.mp4", "b/V1.mp4") + "V1,B,0:04,0:05\n"], "'V1' may be 'a/V1.mp4' or"),
        ([], [TWO_DAYS.format("V1.mp4", "V1.avi")], "different files"),
        (["V1.mp4"], [TWO_DAYS.format("a/V1.mp4", "b/V1.mp4")], "share the file name of case V1"),
        (["a/V1.mp4", "b/V1.mp4"], [HEADER + "V1.mp4,A,0:00,0:04\n"], "matches the videos of cases a and b"),
        (
            [],
            [HEADER + "a/V1.mp4,A,0:00,0:04\n", "Video,Step,Start,End\nb/V1.mp4,x,0:00,0:04\n"],
            "both would be case V1",
        ),
    ],
)
def test_an_ambiguous_video_name_is_rejected(tmp_path, videos, files, message):
    for video in videos:
        write_sample_video(tmp_path / video)
    for index, text in enumerate(files):
        write_text(tmp_path / f"sheet{index}.csv", text)
    with pytest.raises(PhaselineError, match=message):
        load_timelines(tmp_path)


def format_segments(segments):
    return "phase,start_s,end_s\n" + segments.replace(" ", "\n") + "\n"


@pytest.mark.parametrize(
    "segments",
    [
        "A,0,60 B,65,1950 C,1355,1500 D,1955,2400",  # B's end should be 1350.
        "A,0,60 B,65,3350 C,1355,1500 D,1505,2400",
        "A,0,60 B,65,1350 C,1355,1500 D,1055,2400",  # D's start should be 1505.
        "A,0,60 B,60,1350 C,135,285 D,1350,1400 E,1550,2400",  # C belongs in the gap before E.
    ],
)
def test_one_mistyped_time_is_not_an_overlay(read_rows, segments):
    with pytest.raises(PhaselineError, match=r"row \d: .* overlaps '.' \(row \d\)"):
        read_rows(format_segments(segments))


@pytest.mark.parametrize(
    ("segments", "overlay"),
    [
        ("A,0,60 B,65,1950 out_of_body,1355,1500 D,1955,2400", "out_of_body"),
        ("A,0,60 B,65,1950 Bleeding,1355,1500", "Bleeding"),
        ("A,0,60 B,60,1950 X,1355,1500 D,1950,2400", "X"),
        ("A,0,60 X,50,70 B,60,100", "X"),
        ("A,0,60 X,10,20 B,65,100 X,70,80", "X"),
        ("A,0,60 X,10,20 X,30,40", "X"),
    ],
)
def test_a_real_overlay_is_a_level(read_rows, segments, overlay):
    assert {row[1] for row in read_rows(format_segments(segments))} == {"phase", overlay}
