"""Ambiguous times and rates are resolved by a title, an option or the video, or are rejected."""

import datetime as dt
from fractions import Fraction

import numpy as np
import openpyxl
import pytest
from PIL import Image
from support.labels import list_segments, write_sample_video, write_text

from phaseline.core.errors import PhaselineError
from phaseline.dataset import load_timelines
from phaseline.formats import LabelOptions

TIMES_OF_DAY = "Phase,Start,End\nAccess,09:15,09:25\nClosure,09:25,10:45\n"


@pytest.fixture
def read_spans(tmp_path):
    """Return a function that reads `op.csv`, beside an array of `duration` seconds if that is given."""

    def read(text, duration=None, **options):
        if duration:
            np.save(tmp_path / "op.npy", np.zeros(duration))
            write_text(tmp_path / "cases.csv", "case,fps\nop,1\n")
        path = write_text(tmp_path / "op.csv", text)
        return [row[3:] for row in list_segments(load_timelines(path, LabelOptions(**options)))]

    return read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Phase,Start (mm.ss),End (mm.ss)\nA,0.00,1.35\nB,1.35,22.30\n", {}),
        ("Phase;Start [m.ss];End [m.ss]\nA;0;1,35\nB;1,35;22,3\n", {}),
        ("Phase,Start (mm:ss),End (mm:ss)\nA,0:00,1:35\nB,1:35,22.30\n", {}),
        ("Phase,Start,End\n,min.sec,min.sec\nA,0,1.35\nB,1.35,22.3\n", {}),
        ("Phase,Start (mm.ss),Duration (s)\nA,0.00,95\nB,1.35,1255\n", {}),
        ("Phase,Start (m:s)\nA,0:00\nB,1:35\nend,22:30\n", {}),
        ("Phase,Start,End\nA,0.00,1.35\nB,1.35,22.30\n", {"unit": "mm.ss"}),
        ("Phase,Start,End\nA,0.00.00,0.01.35\nB,0.01.35,0.22.30\n", {}),
        ("Phase,Start,End\nA,0:00:00:000,0:01:35:000\nB,0:01:35:000,0:22:30:000\n", {}),
        ("Phase,Ab (mm.ss)\nA,0\nB,1.35\nend,22.30\n", {"columns": ("start=Ab (mm.ss)",)}),
        ("phase,first_frame_s,last_frame_s\nA,0,95\nB,95,1350\n", {"fps": 25}),
        ("phase,firstFrameS,lastFrameS\nA,0,95\nB,95,1350\n", {"fps": 25}),
        ("phase,Start frame(s),End frame(s)\nA,0,190\nB,190,2700\n", {"fps": 2}),
    ],
)
def test_stated_time_format_is_applied(read_spans, text, options):
    assert read_spans(text, **options) == [(0, 95), (95, 1350)]


@pytest.mark.parametrize(
    ("text", "duration", "message"),
    [
        ("Phase,Start (mm.ss),End (mm.ss)\nA,0,1.75\n", None, "row 2: '1.75' is not mm.ss"),
        ("Phase,Start,End\nA,0.00,1.35\nB,1.35,22.30\n", None, "row 3: '22.30' .*--unit mm.ss"),
        ("Phase,Start,End\nA,0.00,1.35\nB,1.35,22.30\n", 1350, "row 3: '22.30' .*--unit mm.ss"),
        ("Phase,Start,End\nA,0:00,0:15\nB,0:15,22.30\n", None, "row 3: '22.30' .*--unit mm.ss"),
        ("Phase,Start (mm:ss),End (mm:ss)\nA,0,135\n", None, "row 2: '135' .*--unit"),
        (TIMES_OF_DAY, None, "row 2: '09:15' may be a time of day; give --unit clock"),
        (TIMES_OF_DAY, 6000, "'09:15' may be a time of day"),
        (TIMES_OF_DAY, 20000, "'09:15' may be a time of day"),
        (TIMES_OF_DAY.replace("Start,End", "Start (hh:mm),End (hh:mm)"), None, "time of day"),
        ("Phase,Start,End\nA,14:15:00,14:25:00\nB,14:25:00,15:45:00\n", 6000, "time of day"),
        ("Phase,Start,End\nA,14:15:07,15:45:09\n", None, "time of day"),
        ("Phase,Start,End\nA,00:00:00:00,00:00:05:12\n", None, "needs a frame rate; give --fps"),
        ("Phase,Start,End,fps\nA,00:00:00:00,00:00:05:25,25\n", None, "row 2: .*frame 25"),
        ("Phase,Start,End,fps\nA,00:00:00;00,00:00:05;02,25\n", None, "row 2: .*29.97"),
        ("Phase,Start,End,fps\nA,01:00:00:00,01:00:05:02,25\n", None, "row 2: .*--unit clock"),
        ("Phase,Start,End,fps\nA,00:00:00:00,0:05,25\n", None, "row 2: '0:05' is not a timecode"),
    ],
)
def test_error_names_the_ambiguous_cell(read_spans, text, duration, message):
    with pytest.raises(PhaselineError, match=message):
        read_spans(text, duration)


@pytest.mark.parametrize(
    ("text", "duration", "unit", "expected"),
    [
        (TIMES_OF_DAY, 5420, None, [(0, 600), (600, 5400)]),
        (TIMES_OF_DAY, None, "clock", [(0, 600), (600, 5400)]),
        (TIMES_OF_DAY, 660, None, [(555, 565), (565, 645)]),
        (TIMES_OF_DAY, None, "mm:ss", [(555, 565), (565, 645)]),
        ("Phase,Start\nA,23:50\nB,00:20\nend,01:00\n", None, "clock", [(0, 1800), (1800, 4200)]),
        ("Phase,Start,End\nA,23:50,00:20\nB,00:20,01:00\n", None, "clock", [(0, 1800), (1800, 4200)]),
        (
            "Phase,Start,End\nA,11:50 AM,12:20 PM\nB,12:20 PM,1:00 pm\n",
            None,
            "clock",
            [(0, 1800), (1800, 4200)],
        ),
        ("Phase,Start,End\nA,9:15,9:25\nA,9:40,9:50\n", 20000, None, [(555, 565), (580, 590)]),
        ("Phase,Start,End\nA,0.00,1.35\nB,1.35,22.30\n", 23, None, [(0, 1.35), (1.35, 22.3)]),
        ("Phase,Start,End\nA,0,45.50\nB,45.50,1:30.25\n", None, None, [(0, 45.5), (45.5, 90.25)]),
        ("Phase,Start,End\nA,9:15,9:55\n", 3600, None, [(555, 595)]),
        ("Phase,Start (h),End (h)\nA,0,1.5\n", None, None, [(0, 5400)]),
    ],
)
def test_video_or_unit_option_resolves_ambiguous_times(read_spans, text, duration, unit, expected):
    assert read_spans(text, duration, unit=unit) == expected


@pytest.mark.parametrize("name", ["a_out_of_body.csv", "z_out_of_body.csv"])
def test_overlay_file_beside_times_of_day_is_not_read_as_elapsed_time(read_spans, tmp_path, name):
    read_spans(TIMES_OF_DAY, 5400)
    write_text(tmp_path / name, "Video,Start,End\nop,09:40,09:42\n")
    with pytest.raises(PhaselineError, match="times of day"):
        load_timelines(tmp_path)


def test_time_of_day_cells_in_a_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Phase", "Start", "End"], ["A", dt.time(9, 15), dt.time(10, 45)]):
        workbook.active.append(row)
    workbook.save(path := tmp_path / "op.xlsx")
    with pytest.raises(PhaselineError, match="time of day"):
        load_timelines(path)
    assert list_segments(load_timelines(path, LabelOptions(unit="clock")))[0][3:] == (0, 5400)


@pytest.mark.parametrize(
    ("timecode", "fps", "expected"),
    [
        ("00:01:02:12", 25, 62.48),
        ("00:10:00:00", 30000 / 1001, 600.6),
        ("00:01:00;02", 29.97, 1800 * 1.001 / 30),
        ("00;10;00;00", 30, 17982 * 1.001 / 30),
        ("01:00:00;00", 59.94, 215784 * 1.001 / 60),
    ],
)
def test_timecodes(read_spans, timecode, fps, expected):
    assert read_spans(f"Phase,Start,End\nA,00:00:00:00,{timecode}\n", fps=fps) == [(0, round(expected, 3))]


def test_a_timecode_takes_its_rate_and_first_hour_from_the_video(read_spans, tmp_path):
    write_sample_video(tmp_path / "op.mp4", seconds=10, rate=5)
    assert read_spans("Phase,Start,End\nA,01:00:01:01,01:00:09:04\n") == [(1.2, 9.8)]


@pytest.mark.parametrize(("title", "cell", "fps"), [("", "", 30), (",fps", ",30", None)])
def test_video_rate_overrides_a_rounded_rate(read_spans, tmp_path, capsys, monkeypatch, title, cell, fps):
    monkeypatch.delenv("PHASELINE_QUIET", raising=False)
    write_sample_video(tmp_path / "op.mp4", seconds=10, rate=Fraction(30000, 1001))
    text = f"phase,start_frame,end_frame{title}\nA,0,150{cell}\nB,150,300{cell}\n"
    assert read_spans(text, fps=fps) == [(0, 5.005), (5.005, 10.01)]
    assert "29.97" in capsys.readouterr().err


def test_another_rate_is_replaced_only_if_the_video_rate_fits_exactly(
    read_spans, tmp_path, capsys, monkeypatch
):
    monkeypatch.delenv("PHASELINE_QUIET", raising=False)
    write_sample_video(tmp_path / "op.mp4", seconds=20, rate=5)
    header = "phase,start_frame,end_frame\n"
    assert read_spans(header + "A,0,99\n", fps=6) == [(0, 20)]
    assert read_spans(header + "A,0,19\n", fps=1) == [(0, 20)]
    capsys.readouterr()
    assert read_spans(header + "A,0,71\n", fps=6) == [(0, 12)]
    assert "warning" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["", "op-phase.txt"])
def test_the_fps_option_applies_to_labels_when_the_case_sheet_gives_the_image_rate(tmp_path, target):
    (tmp_path / "op").mkdir()
    for index in range(10):
        Image.new("RGB", (32, 32)).save(tmp_path / "op" / f"{index:03}.png")
    write_text(tmp_path / "cases.csv", "case,fps\nop,1\n")
    write_text(
        tmp_path / "op-phase.txt", "Frame\tPhase\n" + "".join(f"{n}\t{'AB'[n >= 100]}\n" for n in range(250))
    )
    timelines = load_timelines(tmp_path / target, LabelOptions(fps=25))
    assert [row[2:] for row in list_segments(timelines)] == [("A", 0, 4), ("B", 4, 10)]
    with pytest.raises(PhaselineError, match="--fps"):
        load_timelines(tmp_path / target)
