"""Structure-aware mutations of annotation tools' exports give timelines or a PhaselineError."""

import csv
import json
from contextlib import suppress
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import tool_exports as exports
from support.labels import write_text

from phaseline.core.errors import PhaselineError
from phaseline.core.limits import MAX_SECONDS
from phaseline.formats import LabelOptions, format_timeline_csv, read_labels

TEXTS = [
    "",
    "0",
    "1",
    "-1",
    "2.5",
    "1e999",
    "nan",
    "9" * 30,
    "9" * 5000,
    "NA",
    "a1",
    "main",
    "true",
    "START",
    "POINT",
]
TEXTS += [
    "[]",
    "[{}]",
    "{}",
    "0:05",
    "00:00:01:00",
    "step=0",
    "phase",
    "op1.eaf",
    "player #1:",
    "../a.mp4",
    "\u0663",
]
VALUES = [*TEXTS, None, True, 0, -1, 0.5, 10**400, float("nan"), float("inf"), [], {}, [[]], [None], "\ud800"]

CVAT_IMAGES = [
    exports.format_cvat_image(
        i, exports.format_cvat_tag("phase", name="AB"[i % 4 // 2]), f"{i}.jpg", i // 4 + 1
    )
    for i in range(8)
]
CVAT_TASKS = [
    exports.format_cvat_task(1, "a", size=4, mode="annotation"),
    exports.format_cvat_task(2, "b.mp4", size=4),
]
XML_SEEDS = {
    "cvat": exports.format_cvat(CVAT_TASKS, CVAT_IMAGES),
    "elan": exports.format_eaf(f'<TIER TIER_ID="tool">{exports.format_reference("b1", "a1", "Hook")}</TIER>'),
    "anvil": exports.format_anvil(
        '<track name="t" ref="main"><el-group ref="0">'
        '<el index="0"/><el index="1" start="2"/></el-group></track>'
    ),
}
JSON_SEEDS = {
    "label studio": [exports.make_studio_task(fps=10)],
    "via": exports.make_via_project(([0, 5], {"1": "Access"}), ([5, 9], {"1": "Closure"})),
    "ranges": {"fps": 10, "phases": [{"start": 0.5, "end": 5, "label": "Access"}]},
    "boris": {
        "behaviors_conf": {"0": {"code": "A", "type": "State event", "category": ""}},
        "observations": {
            "o": {"type": "MEDIA", "file": {"1": ["a.mp4"]}, "events": [[0, "", "A", ""], [5, "", "A", ""]]}
        },
    },
}
TABLE_SEEDS = {
    "boris aggregated": exports.format_records(exports.make_boris_phases()),
    "boris tabular": "Time offset (s),1\nPlayer #1,a.mp4\nTime,Behavior,Status\n1,A,START\n4,A,STOP\n",
    "boris binary": "time,A,Phase (B)\n0,1,0\n1,1,0\n2,0,1\n",
    "elan rows": "phase,,0:00:00.000,0.0,0:00:05.000,5.0,A\nphase,,0:00:05.000,5.0,0:00:09.000,9.0,B\n",
    "elan columns": "Begin Time - msec,End Time - msec,phase,step\n0,5000,A,x\n5000,9000,B,\n",
    "via": exports.format_via_segments((0, 5, {"Phase": "A"}), (5, 9, {"Phase": "B"})),
    "label studio": exports.format_table(
        [
            ["annotation_id", "annotator", "fps", "lead_time", "video", "phase"],
            [1, 1, 10, 2, "a.mp4", json.dumps([exports.make_region("A", 1, 9)["value"]])],
        ]
    ),
}

fuzz_settings = settings(
    max_examples=50,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
# The index of a node, the index of a field in it, and a new value; None deletes.
text_edits = st.lists(
    st.tuples(st.integers(0, 255), st.integers(0, 31), st.sampled_from([None, *TEXTS])), max_size=4
)


def check_outcome(directory, text, must_succeed):
    path = write_text(directory / "export.dat", text)
    try:
        timelines = read_labels(path, LabelOptions(fps=10))
    except PhaselineError as error:
        assert not must_succeed and "export.dat" in str(error) and "\n" not in str(error)
        return
    segments = [segment for timeline in timelines.values() for row in timeline.values() for segment in row]
    assert segments or not must_succeed
    assert all(0 <= segment.start < segment.end <= MAX_SECONDS for segment in segments)
    assert format_timeline_csv(timelines.values()).encode()


def list_slots(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [slot for key in keys for slot in ((node, key), *list_slots(node[key]))]


@pytest.mark.parametrize("tool", XML_SEEDS)
@fuzz_settings
@given(edits=text_edits)
def test_mutated_xml(tmp_path, tool, edits):
    root = ElementTree.fromstring(XML_SEEDS[tool])
    for node_index, field_index, value in edits:
        pairs = [(parent, child) for parent in root.iter() for child in parent] or [(root, root)]
        parent, node = pairs[node_index % len(pairs)]
        field = [*node.attrib, None][field_index % (len(node.attrib) + 1)]
        if field and value is None:
            del node.attrib[field]
        elif field:
            node.set(field, value)
        elif value is None:
            parent[:] = [child for child in parent if child is not node]
        else:
            node.text = value
    check_outcome(tmp_path, ElementTree.tostring(root, encoding="unicode"), not edits)


@pytest.mark.parametrize("tool", JSON_SEEDS)
@fuzz_settings
@given(edits=st.lists(st.tuples(st.integers(0, 255), st.booleans(), st.sampled_from(VALUES)), max_size=3))
def test_mutated_json(tmp_path, tool, edits):
    document = json.loads(json.dumps(JSON_SEEDS[tool]))
    for slot_index, deletes, value in edits:
        if slots := list_slots(document):
            container, key = slots[slot_index % len(slots)]
            container[key] = json.loads(json.dumps(value))
            if deletes:
                del container[key]
    check_outcome(tmp_path, json.dumps(document), not edits)


@pytest.mark.parametrize("tool", TABLE_SEEDS)
@fuzz_settings
@given(edits=text_edits)
def test_mutated_tables(tmp_path, tool, edits):
    table = list(csv.reader(TABLE_SEEDS[tool].splitlines()))
    for row_index, column_index, value in edits:
        row = table[row_index % len(table)]
        with suppress(ZeroDivisionError):  # The row is empty.
            column = column_index % len(row)
            row[column : column + 1] = [] if value is None else [value]
    check_outcome(tmp_path, exports.format_table(table), not edits)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a":' * 200_000, "damaged"),
        ("<annotation>" * 20_000, "damaged"),
        (exports.format_anvil('<track name="loop" ref="loop"/>'), "damaged"),
        (
            exports.format_eaf(f'<TIER TIER_ID="t">{exports.format_reference("b", "b", "x")}</TIER>'),
            "damaged",
        ),
        (json.dumps([exports.make_studio_task([exports.make_region("A", 1, 10**18)])]), "limit"),
        (exports.format_cvat(exports.format_cvat_task(size=10**18), CVAT_IMAGES[:1]), "limit"),
        (exports.format_records(exports.make_boris_phases(end=10**18)), "limit"),
    ],
    ids=["deep json", "deep xml", "track cycle", "annotation cycle", "long range", "long task", "long state"],
)
def test_deep_nesting_cycles_and_huge_ranges_are_rejected(tmp_path, text, message):
    with pytest.raises(PhaselineError, match=message):
        read_labels(write_text(tmp_path / "export.dat", text), LabelOptions(fps=10))
