"""Exports of annotation tools."""

import json

import pytest
from support.labels import list_segments, write_text

from phaseline.core.errors import PhaselineError
from phaseline.formats import LabelOptions, read_labels

EXPECTED = [("op 1", "phase", "Access", 0, 2), ("op 1", "phase", "Closure", 2, 4)]

ELAN = """<ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/v/op%201.mp4"/></HEADER>
<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="0"/><TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="2000"/>
<TIME_SLOT TIME_SLOT_ID="c" TIME_VALUE="4000"/></TIME_ORDER><TIER TIER_ID="Phase">
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="1" TIME_SLOT_REF1="a" TIME_SLOT_REF2="b">
<ANNOTATION_VALUE>Access</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="2" TIME_SLOT_REF1="b" TIME_SLOT_REF2="c">
<ANNOTATION_VALUE>Closure</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
</ANNOTATION_DOCUMENT>"""
ANVIL = """<annotation><head><video src="op 1.mp4"/></head><body><track name="main" type="primary">
<el index="0" start="0" end="2"><attribute name="phase">Access</attribute></el>
<el index="1" start="2" end="4"><attribute name="phase">Closure</attribute></el>
</track></body></annotation>"""
BORIS_STATES = """Observation id\tMedia file\tSubject\tBehavior\tBehavior type\tStart (s)\tStop (s)
first\top 1.mp4\tNo focal subject\tAccess\tSTATE\t0.000\t2.000
first\top 1.mp4\tNo focal subject\tclip\tPOINT\t1.000\t1.000
first\top 1.mp4\tNo focal subject\tClosure\tSTATE\t2.000\t4.000
"""
BORIS_EVENTS = """Observation id,first,,\n,,,\nTime,Media file path,Behavior,Status
0.0,/v/op 1.mp4,Access,START\n2.0,/v/op 1.mp4,Closure,START\n2.0,/v/op 1.mp4,Access,STOP
4.0,/v/op 1.mp4,Closure,STOP
"""
ATTRIBUTES = {"1": {"aname": "TEMPORAL-SEGMENTS", "options": {"0": "Access", "1": "Closure"}}}
VIA = {
    "attribute": ATTRIBUTES,
    "file": {"5": {"fname": "op 1.mp4"}},
    "view": {"1": {"fid_list": [5]}},
    "metadata": {f"1_{n}": {"vid": "1", "z": [2 * n, 2 * n + 2], "av": {"1": str(n)}} for n in (0, 1)},
}
VIA_CSV = f"""# Exported using VGG Image Annotator
# ATTRIBUTE = {json.dumps(ATTRIBUTES)}
# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata
"a","[""op 1.mp4""]",0,"[0,2]","[]","{{""1"":""0""}}"
"b","[""op 1.mp4""]",0,"[2,4]","[]","{{""1"":""1""}}"
"""
VIA_SEGMENTS = """# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata
"a","[""op 1.mp4""]",0,2,"{""Phase"":""Access""}"
"b","[""op 1.mp4""]",2,4,"{""Phase"":""Closure""}"
"""


def format_cvat(tags, step=1):
    images = "".join(
        f'<image id="{frame}" name="frame_{frame:06}">'
        + "".join(f'<tag label="{label}"/>' for label in labels)
        + "</image>"
        for frame, labels in tags.items()
    )
    task = f"<stop_frame>39</stop_frame><frame_filter>step={step}</frame_filter><source>op 1.mp4</source>"
    return f"<annotations><meta><task>{task}</task></meta>{images}</annotations>"


def make_region(label, start, end):
    value = {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}
    return {"from_name": "videoLabels", "value": value}


def format_label_studio(*annotations):
    data = {"video": "/data/upload/1/a327f941-op%201.mp4"}
    return json.dumps([{"id": 1, "data": data, "annotations": list(annotations)}])


REGIONS = [make_region("Closure", 21, 40), make_region("Access", -2, 21)]
EXPORTS = {
    "elan": ELAN,
    "anvil": ANVIL,
    "boris states": BORIS_STATES,
    "boris events": BORIS_EVENTS,
    "via project": json.dumps(VIA),
    "via csv": VIA_CSV,
    "via segments": VIA_SEGMENTS,
    "cvat every frame": format_cvat({frame: ["Access" if frame < 20 else "Closure"] for frame in range(40)}),
    "cvat with a step": format_cvat(
        {frame: ["Access" if frame < 20 else "Closure"] for frame in range(0, 40, 5)}, 5
    ),
    "cvat starts": format_cvat({0: ["Access"], 20: ["Closure"]}),
    "label studio": format_label_studio(
        {"result": REGIONS}, {"result": [make_region("X", 1, 9)], "was_cancelled": True}
    ),
}


@pytest.fixture
def read_rows(tmp_path):
    return lambda text, fps=10: list_segments(
        read_labels(write_text(tmp_path / "export.dat", text), LabelOptions(fps=fps))
    )


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_is_recognised_by_content(read_rows, tool):
    assert read_rows(EXPORTS[tool]) == EXPECTED


@pytest.mark.parametrize("tool", EXPORTS)
def test_a_truncated_export_gives_no_traceback(read_rows, tool):
    text = EXPORTS[tool]
    for length in range(1, len(text), len(text) // 25):
        try:
            assert all(0 <= start < end for *_, start, end in read_rows(text[:length]))
        except PhaselineError as error:
            assert "export.dat" in str(error)


def test_a_second_tag_on_some_frames_is_an_overlay(read_rows):
    tags = {
        frame: ["Access" if frame < 20 else "Closure"] + ["Out"] * (5 <= frame < 10) for frame in range(40)
    }
    assert read_rows(format_cvat(tags)) == [*EXPECTED, ("op 1", "Out", "Out", 0.5, 1)]


def test_a_dependent_tier_takes_its_parents_times(read_rows):
    tier = """<TIER TIER_ID="tool"><ANNOTATION><REF_ANNOTATION ANNOTATION_ID="3" ANNOTATION_REF="2">
    <ANNOTATION_VALUE>Hook</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER>
</ANNOTATION_DOCUMENT>"""
    assert read_rows(ELAN.replace("</ANNOTATION_DOCUMENT>", tier)) == [
        *EXPECTED,
        ("op 1", "tool", "Hook", 2, 4),
    ]


def test_json_ranges_use_sibling_files_to_detect_overlays(tmp_path):
    def write_ranges(name, *phases):
        keys = ("label_name", "start", "end", "label_id")
        ranges = [dict(zip(keys, (*phase, 0), strict=True)) for phase in phases]
        return write_text(tmp_path / name, json.dumps({"phases": ranges, "steps": []}))

    write_ranges("a.mp4.json", ("A", 0, 9000), ("out", 3000, 5000))
    path = write_ranges("b.mp4.json", ("out", 0, 1500), ("A", 4000, 9000))
    assert list_segments(read_labels(path)) == [("b", "phase", "A", 4, 9), ("b", "out", "out", 0, 1.5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EXPORTS["label studio"], "--fps"),
        (EXPORTS["cvat starts"], "--fps"),
        (format_label_studio({"result": REGIONS}, {"result": REGIONS[:1]}), "task 1: has 2 annotations"),
        (
            BORIS_EVENTS.replace("4.0,/v/op 1.mp4,Closure,STOP", ""),
            "row 5: 'Closure' has a START but no STOP",
        ),
        (ELAN.replace(' TIME_VALUE="4000"', ""), "annotation 2: has no time"),
        ('<!DOCTYPE a [<!ENTITY x "y">]>' + ANVIL.replace("Access", "&x;"), "entities"),
        ('<!DOCTYPE a [<!ENTITY x SYSTEM "other.txt">]>' + ANVIL.replace("Access", "&x;"), "entities"),
        ("[" * 100_000, "damaged"),
        ('{"a": 1}', "is JSON, but not"),
    ],
    ids=lambda value: value[:20],
)
def test_error_names_the_invalid_input(read_rows, text, message):
    with pytest.raises(PhaselineError, match=f"export.dat: .*{message}"):
        read_rows(text, None)
