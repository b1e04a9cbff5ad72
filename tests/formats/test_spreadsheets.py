import datetime as dt
import random
import zipfile

import openpyxl
import pytest
from support.labels import HEADER, list_segments, write_text

from phaseline.core.errors import PhaselineError
from phaseline.core.timeline import Segment, Timeline
from phaseline.formats import LabelOptions, format_csv, format_timeline_csv, read_labels

EXPECTED = [("op1", "phase", "Access", 0, 90.5), ("op1", "phase", "Closure", 90.5, 3700)]


@pytest.fixture
def read_rows(tmp_path):
    def read_text(text, name="op1.csv", **options):
        return list_segments(read_labels(write_text(tmp_path / name, text), LabelOptions(**options)))

    return read_text


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, lines in sheets.items():
        sheet = workbook.create_sheet(name)
        for line in lines:
            sheet.append(line)
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "op1,phase,Access,0,90.5\nop1,Phase,Closure,90.5,3700\n",
        "\ufeffVideo Name;PHASE;Start (s);End (s)\r\nop1.mp4;Access;0;90,5\r\nOP1;Closure;90,5;3.700\r\n",
        "Labels, by ward 3\n\nphase\tbegin\tstop\n\nAccess\t0:00\t1:30.5\nClosure\t01:30,5\t1:01:40\n\n",
        'label, start_ms, end_ms\nAccess, 0, "90,500"\nClosure, "90,500", "3,700,000"\n',
        "Phase,Start,End\n,s,s\nClosure,90.5,3700\n---,---,---\nAccess,0,90.5\nTotal,,3700\n",
        "phase,start,duration\nAccess,0 s,1 min 30.5 s\nClosure,90.5 s,3609.5 s\n",
        "time,phase\n0,Access\n90.5,Closure\n3700,End\n",
        "phase,start_frame,end_frame,fps\nAccess,1,181,2\nClosure,182,7400,2\n",
        "phase,start_frame,end_frame,fps\nAccess,0,180,2\nClosure,181,7399,2\n",
        "phase,start_frame,end_frame,fps\nAccess,0,181,2\nClosure,181,7400,2\n",
        "caseId,comment,frame,endFrame,sec,endSec\nop1,Access,0,5430,0,90.5\nop1,Closure,5430,9,90.5,3700\n",
        "case,phase,start,end\nop1,Access,0,90.5\n,Closure,90.5,3700\n,Drain,,\n",
        "Phase,Description,Start,End (from start)\n1,Access,0,90.5\n2,Closure,90.5,3700\n",
        "0\t90.5\tAccess\n90.5\t3700\tClosure\n",
        "phase,start,end\nAccess,0,90.7\nClosure,90.5,3700\nClosure,90.5,3700\n",
    ],
)
def test_equivalent_sheets_give_the_same_timeline(read_rows, text):
    assert read_rows(text) == EXPECTED


@pytest.mark.parametrize("name", ["op1-phase.txt", "op1.mp4.csv", "op1_annotations_phases.csv"])
def test_case_name_is_the_file_stem_without_label_suffixes(read_rows, name):
    assert read_rows("phase,start,end\nAccess,0,90.5\nClosure,90.5,3700\n", name) == EXPECTED


@pytest.mark.parametrize("title", ["ID", "Study ID", "name"])
def test_generic_title_is_the_case_column_only_if_its_values_group_rows(read_rows, title):
    assert [row[0] for row in read_rows(f"{title},phase,start_s,end_s\na,A,0,1\na,B,1,2\nb,A,3,4\n")] == list(
        "aab"
    )
    assert {row[0] for row in read_rows(f"{title},phase,start_s,end_s\n1,A,0,1\n2,B,1,2\n1,A,3,4\n")} == {
        "op1"
    }


def test_unknown_columns_can_be_named(read_rows):
    text = "Akte,Teil,Ab,Schluss\nop1,Access,0,90.5\nop1,Closure,90.5,3700\n"
    with pytest.raises(PhaselineError, match="--column"):
        read_rows(text)
    actual = read_rows(text, columns=("case=akte", "label=Teil", "start=Ab", "end=Schluss"))
    assert actual == [(case, "Teil", *rest) for case, _, *rest in EXPECTED]


@pytest.mark.parametrize("second_label", ["A", "a", ""])
def test_one_column_per_level(read_rows, second_label):
    text = f"step,phase,start,end\nx,A,0,2\ny,{second_label},2,5\nx,B,5,6\n"
    assert [row[1:] for row in read_rows(text, unit="s")] == [
        ("phase", "A", 0, 5),
        ("phase", "B", 5, 6),
        ("step", "x", 0, 2),
        ("step", "y", 2, 5),
        ("step", "x", 5, 6),
    ]


def test_one_row_per_second_with_a_boolean_column(read_rows):
    text = "int_video,int_time,int_step,out_of_body\n" + "".join(
        f"7,{second},{1 + second // 3},{int(second == 4)}\n" for second in range(6)
    )
    assert read_rows(text, unit="s") == [
        ("7", "step", "1", 0, 3),
        ("7", "step", "2", 3, 6),
        ("7", "out_of_body", "out_of_body", 4, 5),
    ]


@pytest.mark.parametrize("seed", range(10))
def test_shuffled_frames_give_each_frame_its_label(read_rows, seed):
    rng = random.Random(seed)
    labels = [label for _ in range(8) for label in [rng.choice(["A", "B", ""])] * rng.randint(1, 5)] + ["A"]
    lines = [f"01_{frame_number}.png,{label}\n" for frame_number, label in enumerate(labels, seed % 2)]
    actual = read_rows("path,label\n" + "".join(rng.sample(lines, len(lines))), fps=4)
    midpoints = [(frame + 0.5) / 4 for frame in range(len(labels) + 1)]
    assert [next((row[2] for row in actual if row[3] < t < row[4]), "") for t in midpoints] == [*labels, ""]


def test_side_tables_supply_label_names_rates_and_durations(read_rows, tmp_path):
    write_text(tmp_path / "videos.csv", "VideoID;Frames;FPS\n269;500;25\n270;100;50\n")
    write_text(tmp_path / "names.csv", "Phase;Meaning\n1;Incision\n2;Rhexis\n")
    assert read_rows("VideoID;FrameNo;Phase\n269;50;1\n269;100;2\n270;0;2\n") == [
        ("269", "phase", "Incision", 2, 4),
        ("269", "phase", "Rhexis", 4, 20),
        ("270", "phase", "Rhexis", 0, 2),
    ]


def test_headerless_frame_ranges_are_one_based(read_rows):
    assert [row[2:] for row in read_rows("31 60 G1 \n61 90 G5 \n", fps=30)] == [("G1", 1, 2), ("G5", 2, 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("31 60 G1\n61 90 G5\n", "--fps"),
        ("frame,phase\n0,A\n1,A\n", "--fps"),
        ("phase,start,end\nA,0,95\nB,95,1350\n", "more than one way; give --unit s, .*--fps"),
        ("phase,start,end\nA,0,45000\n", "more than one way"),
        ('phase,start,end\nA,0,21\nB,21,"1,350"\n', "row 3: the comma"),
        ("phase,start_s,end\nA,0,5\nB,9,5\n", "row 3: 'B' ends before it starts"),
        ("phase,start,end\nA,0,5\nB,5,\n", "row 3: the end is missing"),
        ("phase,start_s,end\nA,0,5\n,5,9\n", "row 3: the label is missing"),
        ("phase,start,end\nA,0,1:75\n", "row 2: '1:75' is not a time"),
        ("phase,start,end\nA,-4,5\n", "row 2: '-4'"),
        ("phase,start,end\nA,0,5,5\n", "row 2: has 4 cells"),
        ("phase,start_s,end\nA,0,12\nB,10,20\n", r"row 3: .*'B'.* overlaps 'A' \(row 2\)"),
        ("phase,start_s,end\nA,0,130\nB,13,40\nC,40,90\nD,90,150\n", "overlaps"),
        ("phase,start_s\nA,0\nB,5\n", "row 3: 'B' has no end"),
        ("phase,start\nA,0\nB,\nend,9\n", "row 3: the time is missing"),
        ("start,phase\n#DIV/0!,A\n5,B\n9,end\n", "row 2: '#DIV/0!'"),
        ("start;phase\n0;A\n95;B\n1.250;C\n1.800;end\n", "thousands"),
        ("start_ms;end_ms;phase\n0;1.250;A\n", "thousands"),
        ("Akte,phase,start_s\nx,A,0\nx,end,5\ny,B,2\ny,end,9\n", "--column case="),
        ("phase,start min,start sec,end\nA,1,30,200\n", "may be the start"),
        ("phase,start,end\nA,00:00:00,12:30:00\n", "--unit mm:ss"),
        (HEADER + "op1,phase,A,0,200000\n", "row 2: .*48 hours"),
        (HEADER + "op1,status,fine,0,2\n", "row 2: .*reserved"),
        (HEADER + "".join(f"op1,phase,L{n},{n},{n + 1}\n" for n in range(2001)), "the limit is 2,000"),
    ],
    ids=lambda value: value[:30],
)
def test_error_names_the_invalid_or_ambiguous_input(read_rows, text, message):
    with pytest.raises(PhaselineError, match=f"op1.csv: .*{message}"):
        read_rows(text)


def test_text_in_another_encoding_is_rejected(tmp_path):
    (path := tmp_path / "op1.csv").write_bytes("phase,start,end\nPräparation,0,5\n".encode("latin-1"))
    with pytest.raises(PhaselineError, match="not UTF-8"):
        read_labels(path)


def test_an_overlay_becomes_a_level_in_every_case(read_rows):
    text = "case,phase,start_s,end\na,A,0,50\na,out,10,20\na,B,50,90\na,out,45,55\nb,out,0,5\nb,A,8,30\n"
    assert [row for row in read_rows(text) if row[2] == "out"] == [
        ("a", "out", "out", 10, 20),
        ("a", "out", "out", 45, 55),
        ("b", "out", "out", 0, 5),
    ]


def test_a_single_overlapping_row_is_not_an_overlay(read_rows):
    text = "case,phase,start_s,end\na,A,0,50\na,B,50,90\nb,A,0,50\nb,B,20,30\n"
    with pytest.raises(PhaselineError, match="row 5"):
        read_rows(text)


def test_excel_time_cells(tmp_path):
    lines = [["Ward 3"], [], ["Phase", "Start", "End"], ["Access", dt.time(0), dt.time(0, 1, 30, 500000)]]
    lines += [["Closure", "1:30.5", dt.timedelta(seconds=3700)]]
    assert (
        list_segments(read_labels(write_workbook(tmp_path / "op1.xlsx", Notes=[["none"]], Labels=lines)))
        == EXPECTED
    )


def test_minutes_that_excel_converted_to_hours_need_a_unit(tmp_path):
    lines = [["Phase", "Start", "End"], ["A", dt.time(0, 10), dt.time(2, 30)]]
    path = write_workbook(tmp_path / "op1.xlsx", Labels=lines)
    with pytest.raises(PhaselineError, match="2:30:00 may be 2:30"):
        read_labels(path)
    assert list_segments(read_labels(path, LabelOptions(unit="mm:ss")))[0][3:] == (10, 150)
    assert list_segments(read_labels(path, LabelOptions(unit="hh:mm")))[0][3:] == (600, 9000)


def test_sheets_are_cases_or_levels(tmp_path):
    lines = [["label", "start (s)", "end (s)"], ["A", 0, 5]]
    by_case = list_segments(read_labels(write_workbook(tmp_path / "all.xlsx", op1=lines, op2=lines)))
    by_level = list_segments(read_labels(write_workbook(tmp_path / "op1.xlsx", Phases=lines, Steps=lines)))
    assert [row[:2] for row in by_case] == [("op1", "phase"), ("op2", "phase")]
    assert [row[:2] for row in by_level] == [("op1", "phase"), ("op1", "step")]


def test_a_workbook_too_large_for_memory_or_damaged_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "x"
    workbook.save(tmp_path / "wide.xlsx")
    with pytest.raises(PhaselineError, match="the limit"):
        read_labels(tmp_path / "wide.xlsx")
    with zipfile.ZipFile(tmp_path / "other.xlsx", "w") as archive:
        archive.writestr("a", "b")
    with pytest.raises(PhaselineError, match="not a readable workbook"):
        read_labels(tmp_path / "other.xlsx")


@pytest.mark.parametrize(
    "name", ["=1+1", "'=1+1", "'tis", "-1", "@x", "+a;b", '<script>"a",b', "切开", "None", "#1"]
)
def test_special_characters_round_trip(tmp_path, name):
    levels = {
        name: [Segment(name, 0, 1.5, 0.25), Segment("B", 1.5, 2, 1)],
        "status": [Segment("missing", 2, 3)],
    }
    timeline = Timeline(name, levels)
    assert read_labels(write_text(tmp_path / "x.csv", format_timeline_csv([timeline]))) == {name: timeline}


def test_formulas_are_escaped_and_numbers_are_not():
    assert format_csv([["=1+1", " @a", "-2+3", -2, "-2.5"]]) == "'=1+1,' @a,'-2+3,-2,-2.5\n"
