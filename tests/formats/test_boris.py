"""BORIS's exports and project file."""

import json

import openpyxl
import pytest
from support.labels import list_segments, write_sample_video, write_text
from support.tool_exports import (
    format_records,
    format_table,
    make_boris_phases,
    make_boris_row,
    make_phases,
    read_export,
)

from phaseline.core.errors import PhaselineError
from phaseline.dataset import load_timelines

LIVE = {"type": "Live observation", "source": "NA", "media": "NA", "durations": "NA"}
PLAYLIST = {"source": "player #1:a.mp4;b.mp4|player #2:room.mp4", "durations": "4.000;6.000|10.000"}
OLD_HEADER = (
    "Observation id\tMedia file\tTotal length\tBehavior\tModifiers\tBehavior type\tStart (s)\tStop (s)\n"
)


@pytest.fixture
def read_rows(tmp_path):
    def read_text(content, name="export.csv", **options):
        text = content if isinstance(content, str) else format_records(content)
        return read_export(tmp_path / name, text, **options)

    return read_text


def make_tabular_v7(name="first", players=(("Player #1", "op1.mp4"),), offset=0, media="op1.mp4"):
    events = [(0, "Access", "START"), (5, "Closure", "START"), (5, "Access", "STOP"), (10, "Closure", "STOP")]
    return [
        ["Observation id", name],
        *players,
        ["Time offset (s)", offset],
        ["Time", "Media file path", "Total length", "Subject", "Behavior", "Status"],
        *([time + offset, media, 10, "", behavior, status] for time, behavior, status in events),
    ]


@pytest.mark.parametrize("offset", [30, -2.5, 1_700_000_000])
def test_time_offset_is_subtracted(read_rows, offset):
    records = make_boris_phases(start=offset, boundary=offset + 5, end=offset + 10, offset=offset)
    records[1]["Media file name"] = "Not found"
    assert read_rows(records) == make_phases()
    assert read_rows(format_table(make_tabular_v7(offset=offset))) == make_phases()


@pytest.mark.parametrize("delimiter", ",\t")
def test_version_8_tabular_events_are_paired_in_any_row_order(read_rows, delimiter):
    header = [
        "Observation id",
        "Source",
        "Time offset (s)",
        "Status",
        "Behavior",
        "Modifier #1",
        "Behavior type",
        "Time",
    ]
    events = [("Closure", "STOP", 11), ("Closure", "START", 6), ("Access", "STOP", 6), ("Access", "START", 1)]
    table = [header, *(["first", "player #1:op1.mp4", 1, "elective", "Phase", *event] for event in events)]
    assert read_rows(format_table(table, delimiter)) == make_phases()


def test_an_observation_has_one_time_offset(read_rows):
    records = [make_boris_row("Access", 3, 8, offset=""), make_boris_row("Closure", 8, 13, offset=3)]
    with pytest.raises(PhaselineError, match="row 3: the time offset '3' differs"):
        read_rows(records)


def test_each_live_observation_is_a_case(read_rows):
    records = make_boris_phases(observation="a", **LIVE) + make_boris_phases(4, 20, observation="b", **LIVE)
    assert read_rows(records) == make_phases("a") + make_phases("b", 4, 20)
    assert read_rows(format_table(make_tabular_v7("c", players=(), media="LIVE"))) == make_phases("c")


def test_live_times_of_day_are_rejected(read_rows):
    with pytest.raises(PhaselineError, match="time of day"):
        read_rows(make_boris_phases(33_005, 33_010, 33_000, **LIVE))


def test_each_worksheet_is_an_observation(tmp_path):
    workbook = openpyxl.Workbook()
    for case in ("op1", "op2"):
        sheet = workbook.create_sheet(case)
        for row in make_tabular_v7(players=[("Player #1", f"{case}.mp4")], offset=3, media=f"{case}.mp4"):
            sheet.append(row)
    workbook.save(tmp_path / "export.xlsx")
    assert list_segments(load_timelines(tmp_path / "export.xlsx")) == make_phases() + make_phases("op2")


def test_a_second_player_does_not_change_the_case(read_rows):
    assert read_rows(make_boris_phases(source="player #1:C:\\v\\op1.mp4|player #2:room.mp4")) == make_phases()


def test_a_playlist_without_sources_is_the_observations_case(read_rows):
    assert (
        read_rows([make_boris_row("Closure", 5, 10, media="b.mp4", **PLAYLIST)]) == make_phases("first")[1:]
    )
    assert read_rows(OLD_HEADER + "op1\top1-part2.mp4\t10\tClosure\t\tSTATE\t5\t10\n") == make_phases()[1:]


def test_a_playlist_matches_the_case_with_the_same_files(read_rows, tmp_path):
    write_sample_video(tmp_path / "op1/a.mp4", 4)
    write_sample_video(tmp_path / "op1/b.mp4", 6, seed=1)
    write_text(tmp_path / "cases.csv", "case,file\nop1,op1/a.mp4;op1/b.mp4\n")
    assert read_rows(make_boris_phases(**PLAYLIST)) == make_phases()
    assert read_rows(OLD_HEADER + "first\tb.mp4\t10\tClosure\t\tSTATE\t5\t10\n") == make_phases()[1:]
    with pytest.raises(PhaselineError, match="plays b, but case op1 is a, b"):
        read_rows(make_boris_phases(2, 6, source="player #1:b.mp4"))


def test_a_playlist_of_separate_cases_is_split(read_rows, tmp_path):
    write_sample_video(tmp_path / "a.mp4", 4)
    write_sample_video(tmp_path / "b.mp4", 6, seed=1)
    expected = [("a", "phase", "Access", 0, 4), *make_phases("b", 1, 6)]
    assert read_rows(make_boris_phases(**PLAYLIST)) == expected
    closure = "first\tb.mp4\t10\tClosure\t\tSTATE\t5\t10\n"
    assert read_rows(OLD_HEADER + closure + "first\ta.mp4\t10\tAccess\t\tSTATE\t0\t5\n") == expected
    with pytest.raises(PhaselineError, match="count through more media"):
        read_rows(OLD_HEADER + closure)


@pytest.mark.parametrize(
    ("behavior", "level"), [("Phase", "phase"), ("Surgical step", "step"), ("Fase", "phase")]
)
def test_modifiers_of_a_level_are_its_labels(read_rows, behavior, level):
    records = [
        make_boris_row(behavior, 0, 5, modifier="Access"),
        make_boris_row(behavior, 5, 10, modifier="Closure"),
    ]
    assert read_rows(records) == make_phases(level=level)


def test_modifiers_of_a_label_and_point_events_are_skipped(read_rows):
    records = [*make_boris_phases(modifier="left"), make_boris_row("Clip", 2, 2, kind="POINT")]
    assert read_rows(records) == make_phases()


def test_an_out_of_body_modifier_is_kept(read_rows):
    records = [make_boris_row("Access", 0, 5, modifier="Scope removed"), make_boris_row("Closure", 5, 10)]
    assert read_rows(records) == [*make_phases(), ("op1", "Scope removed", "Scope removed", 0, 5)]


def test_same_named_videos_in_different_directories_are_two_cases(read_rows):
    records = [
        record
        for day, boundary in [("day1", 4), ("day2", 6)]
        for record in make_boris_phases(boundary, observation=day, source=f"player #1:/v/{day}/VID001.mp4")
    ]
    ends = {case: end for case, _, label, _, end in read_rows(records) if label == "Access"}
    assert sorted(ends.values()) == [4, 6]


def test_subjects_and_categories_are_levels(read_rows):
    records = make_boris_phases(category="Phase") + make_boris_phases(subject="Assistant")
    assert read_rows(records) == make_phases() + make_phases(level="Assistant")


def test_two_observations_of_one_video_must_not_disagree(read_rows):
    first = make_boris_phases()
    assert read_rows(first + make_boris_phases(observation="copy")) == make_phases()
    assert read_rows([first[0], make_boris_row("Closure", 5, 10, observation="rest")]) == make_phases()
    with pytest.raises(PhaselineError, match=r"observation second: .* as observation first does"):
        read_rows(first + make_boris_phases(5.2, observation="second"))


def test_image_observations_count_images(read_rows):
    images = {"type": "From pictures", "source": "/frames/op1; ", "media": "NA", "durations": "NA"}
    records = [
        make_boris_row("Access", "NA", "NA", first_image=1, last_image=11, **images),
        make_boris_row("Closure", "NA", "NA", first_image=11, last_image=21, **images),
    ]
    assert read_rows(records, fps=2) == make_phases()
    with pytest.raises(PhaselineError, match="--fps"):
        read_rows(records)


def test_project_file(read_rows):
    events = [[2, "", "Access", "", ""], [3, "", "Clip", "", ""], [7, "", "Access", "", ""]]
    project = {
        "behaviors_conf": {
            "0": {"code": "Access", "type": "State event"},
            "1": {"code": "Clip", "type": "Point event"},
        },
        "observations": {
            "first": {"type": "MEDIA", "file": {"1": ["op1.mp4"]}, "time offset": 2, "events": events},
            "empty": {"type": "LIVE", "file": [], "events": []},
        },
    }
    assert read_rows(json.dumps(project), "study.boris") == make_phases()[:1]


@pytest.mark.parametrize("titles", [("Access", "Closure"), ("Phase (Access)", "Phase (Closure)")])
def test_binary_table(read_rows, titles):
    table = [[time / 2, int(time < 10), int(10 <= time < 20), int(time == 3)] for time in range(21)]
    text = format_table([["time", *titles, "Clip"], *table], "\t")
    assert read_rows(text, "op1_No focal subject.tsv") == make_phases()


def test_binary_table_with_reordered_and_added_columns(read_rows):
    table = [["Closure", "Comment", "Access", "time"], [0, "a", 1, 0], [1, "b", 0, 5]]
    assert read_rows(format_table(table), "op1.csv") == make_phases()


def test_binary_table_ends_with_its_video(read_rows, tmp_path):
    write_sample_video(tmp_path / "op1.mp4", 9)
    table = [["time", "Access", "Closure"], [0, 1, 0], [5, 0, 1]]
    assert read_rows(format_table(table), "op1_Surgeon.csv") == make_phases(end=9)
