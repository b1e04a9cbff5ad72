"""`Timeline.to_pandas` and the HTML representation for notebooks."""

import io
from xml.etree import ElementTree

import pandas as pd
import pytest

from phaseline import Segment, Timeline
from phaseline.formats import format_timeline_csv

MARKUP = '"><script>alert(1)</script>&'


@pytest.mark.parametrize("confidence", [None, 0.0, 0.87654])
def test_to_pandas_equals_the_timeline_csv(confidence):
    phases = [Segment("A", 0, 10 / 3, confidence), Segment("B", 10 / 3, 10), Segment("C", 10, 10.0001)]
    timeline = Timeline("007", {"phase": phases, "status": [Segment("missing", 4, 7)]})
    dtypes = {"case": str, "start": float, "end": float, "confidence": float}
    expected = pd.read_csv(io.StringIO(format_timeline_csv([timeline])), dtype=dtypes)
    pd.testing.assert_frame_equal(timeline.to_pandas(), expected, check_exact=True)
    assert list(expected["label"]) == ["A", "B", "B", "missing"]
    assert ("confidence" in expected) == (confidence is not None)


def test_to_pandas_does_not_escape_formulas():
    assert Timeline("c", {"phase": [Segment("=1", 0, 1)]}).to_pandas()["label"].tolist() == ["=1"]


def test_empty_timeline_has_typed_columns_and_renders():
    timeline = Timeline("c", {"phase": []})
    table = timeline.to_pandas()
    assert (list(table), table["start"].dtype) == (["case", "level", "label", "start", "end"], float)
    assert "phase" in timeline._repr_html_()


def test_html_positions_each_segment():
    levels = {
        "phase": [Segment("A", 0, 30, 0.9), Segment("B", 30, 90)],
        "status": [Segment("missing", 90, 96)],
    }
    root = ElementTree.fromstring(Timeline("c", levels, 120)._repr_html_())
    assert {e.get("title"): e.get("style").partition("left:")[2] for e in root.iterfind(".//*[@title]")} == {
        "A: 0:00 – 0:30, confidence 90%": "0.000%;width:25.000%",
        "B: 0:30 – 1:30": "25.000%;width:50.000%",
        "missing: 1:30 – 1:36": "75.000%;width:5.000%",
    }


def test_html_escapes_case_level_and_label():
    root = ElementTree.fromstring(Timeline(MARKUP, {MARKUP: [Segment(MARKUP, 0, 1)]})._repr_html_())
    assert {element.tag for element in root.iter()} == {"div", "b", "span"}
    assert list(root.itertext()).count(MARKUP) == 4
