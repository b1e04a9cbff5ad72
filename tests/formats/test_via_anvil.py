"""VIA's exports, ANVIL's tracks and JSON ranges."""

import json

import pytest
from support.tool_exports import format_anvil, format_via_segments, make_phases, make_via_project, read_export

from phaseline.core.errors import PhaselineError


@pytest.fixture
def read_rows(tmp_path):
    return lambda text: read_export(
        tmp_path / "export.csv", text if isinstance(text, str) else json.dumps(text)
    )


@pytest.mark.parametrize("missing", ["", "undefined"])
def test_via_rows_without_an_end_are_skipped(read_rows, missing):
    items = [(0, 5, {"Phase": "Access"}), (5, 10, {"Phase": "Closure"})]
    regions = [(2.5, missing, {"Tool": "1"}), (missing, missing, {"Quality": "good"})]
    assert read_rows(format_via_segments(*items, *regions)) == make_phases()


def test_via_option_ids_need_their_definitions(read_rows):
    header = "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
    with pytest.raises(PhaselineError, match="project JSON"):
        read_rows(header + '"a","[""op1.mp4""]",0,"[0,5]","[]","{""1"":""0""}"\n')


def test_via_timelines_name_levels_and_checkboxes_hold_several_labels(read_rows):
    attributes = {
        "1": {"aname": "TEMPORAL-SEGMENTS", "type": 1},
        "2": {"aname": "what", "type": 2, "options": {"0": "Access", "1": "Closure", "2": "Access"}},
    }
    items = [
        ([0, 5], {"1": "steps", "2": "0,2", "9": "deleted"}),
        ([5, 10], {"1": "steps", "2": "1"}),
        ([], {}),
    ]
    assert read_rows(make_via_project(*items, attributes=attributes)) == make_phases(level="step")


def test_anvil_secondary_tracks(read_rows):
    tracks = """
    <track name="tool" type="singleton" ref="main">
      <el index="0" ref="1"><attribute name="a">Hook</attribute></el></track>
    <track name="part" type="span" ref="main">
      <el index="0" start="0" end="1"><attribute name="b">All</attribute></el></track>
    <track name="detail" type="subdivision" ref="main"><el-group ref="0">
      <el index="0"><attribute name="step">Access</attribute></el>
      <el index="1" start="2"><attribute name="step">Closure</attribute></el></el-group></track>
    <track name="clips" type="primarypoint"><el index="0" time="3"/></track>"""
    expected = [*make_phases(), ("op1", "tool", "Hook", 5, 10), ("op1", "part", "All", 0, 10)]
    assert sorted(read_rows(format_anvil(tracks))) == sorted(expected + make_phases("op1", 2, 5, "step"))


def test_anvil_master_video_flags_and_bare_elements(read_rows):
    tracks = """<track name="smoke" type="primary"><el index="0" start="1" end="2"/></track>
    <track name="blood" type="primary">
    <el index="0" start="1" end="2"><attribute name="heavy">false</attribute></el>
    <el index="1" start="3" end="4"><attribute name="heavy">true</attribute></el></track>"""
    text = format_anvil(tracks, '<video src="room.mp4"/><video src="op1.mp4" master="true"/>')
    assert sorted(read_rows(text)) == sorted(
        [*make_phases(), ("op1", "smoke", "smoke", 1, 2), ("op1", "blood", "heavy", 3, 4)]
    )


def test_ranges_by_video_with_a_stated_rate(read_rows):
    ranges = [
        {"start_frame": 0, "end_frame": 50, "label": "Access"},
        {"start_frame": 50, "end_frame": 100, "label": "Closure"},
    ]
    assert read_rows({"fps": 10, "a.mp4": ranges, "video02": ranges}) == make_phases("a") + make_phases(
        "video02"
    )
