import subprocess
import sys

import numpy as np
import pytest
from support.browser import PHONE, browser, has_horizontal_overflow, open_page  # noqa: F401
from support.colour import VISION_MATRICES, compute_color_distances
from support.scores import parse_timeline

from phaseline import Segment, Timeline
from phaseline.core.procedure import Level, Procedure, infer_procedure
from phaseline.rendering.palette import COLOURS, build_swatches
from phaseline.rendering.prediction import render_prediction_page

PROCEDURE = Procedure(
    levels=(Level(name="phase", labels=tuple("ABC")), Level(name="step", labels=tuple("wxyz")))
)


@pytest.fixture
def open_prediction_page(open_page, tmp_path):  # noqa: F811
    def render_and_open(timelines, procedure=PROCEDURE, browser_options=None, title="Cases", **options):
        path = tmp_path / "page.html"
        path.write_text(
            render_prediction_page(timelines, procedure, title=title, **options), encoding="utf-8"
        )
        return open_page(path, **browser_options or {})

    return render_and_open


def test_ribbons_are_to_scale_with_truth_status_and_durations(open_prediction_page):
    predicted = parse_timeline("one", confidence=0.5, phase="AAAABB??!!", step="wwxxyy??!!")
    page = open_prediction_page(
        [predicted], truth={"one": parse_timeline("one", phase="AAABBBBBCC")}, failures={"two": "not a video"}
    )
    assert page.locator(".tracks > h3, .tracks > p").all_inner_texts() == ["Phase", "Truth", "Step"]
    bar = page.locator(".ribbon").first
    ribbon_box = bar.bounding_box()
    boxes = [block.bounding_box() for block in bar.locator("i").all()]
    positions = [(box["x"] - ribbon_box["x"], box["width"]) for box in boxes]
    assert np.array(positions) / ribbon_box["width"] == pytest.approx(
        np.array([(0, 0.4), (0.4, 0.2), (0.6, 0.2), (0.8, 0.2)]), abs=0.002
    )
    assert bar.inner_text().split() == ["1", "A", "2", "B", "missing", "unrecognised"]
    assert page.locator(".confidence .doubt").count() == 5
    assert "accuracy 50.0%" in page.locator(".chips").inner_text()
    rows = [row.split() for row in page.locator("table").first.locator("tbody tr").all_inner_texts()]
    assert rows[1:] == [
        ["2", "B", "0:04", "1", "0:02", "0:05", "50%"],
        ["3", "C", "–", "0", "–", "0:02", "–"],
    ]
    assert "not a video" in page.locator(".failures").inner_text()
    bar.locator("i").nth(1).hover()
    assert page.locator("#tip").inner_text() == "B\n0:04 – 0:06 (0:02), confidence 50%"


def test_uncertain_intervals_are_drawn_to_scale_with_a_legend(open_prediction_page):
    plain = parse_timeline("one", confidence=0.9, phase="AAAAABBBBB")
    assert "Least sure" not in open_prediction_page([plain]).locator(".legends").inner_text()
    page = open_prediction_page([Timeline("one", plain.get_segments_by_level(), unsure={"phase": [(4, 6)]})])
    ribbon_box, line = (
        page.locator(selector).first.bounding_box() for selector in (".ribbon", ".confidence .unsure")
    )
    assert (line["x"] - ribbon_box["x"], line["width"]) == pytest.approx(
        np.multiply((0.4, 0.2), ribbon_box["width"]), abs=1
    )
    assert "Least sure" in page.locator(".legends").inner_text()


def test_cases_can_be_filtered_and_sorted(open_prediction_page):
    page = open_prediction_page(
        [parse_timeline(f"case {n}", confidence=1 - n / 10, phase="ABC") for n in (3, 1, 4, 2)]
    )
    names = page.locator(".case:not([hidden]) h2")
    assert names.all_text_contents() == ["case 3", "case 1", "case 4", "case 2"]
    page.select_option("#order", "confidence")
    assert names.all_text_contents() == ["case 4", "case 3", "case 2", "case 1"]
    page.fill("#find", "CASE 2")
    assert names.all_text_contents() == ["case 2"]


def test_user_text_is_escaped_and_fits_a_phone_viewport(open_prediction_page):
    text = "<img src=x>\"'&amp;</script>_{{7*7}}" + "W" * 80
    timeline = Timeline(text, {text: [Segment(text, 0, 5, 0.9), Segment("胆囊", 5, 9, 0.9)]})
    page = open_prediction_page(
        [timeline], infer_procedure([timeline]), {"viewport": PHONE}, text, failures={text: text}, notice=text
    )
    for selector in ("h1", "h2", "h3", ".notice", ".failures dd", ".keys bdi"):
        assert page.locator(selector).first.text_content() == text
    assert page.locator("img").count() == 0
    assert not has_horizontal_overflow(page)


def test_a_label_keeps_its_colour_and_needs_no_script(open_prediction_page):
    page = open_prediction_page(
        [parse_timeline("a", phase="ABC"), parse_timeline("b", phase="CCB")],
        browser_options={"java_script_enabled": False},
    )
    blocks = page.locator('.ribbon i[title^="C"]').all()
    assert len(blocks) == 2
    assert {block.evaluate("e => getComputedStyle(e).backgroundColor") for block in blocks} == {
        "rgb({}, {}, {})".format(*bytes.fromhex(COLOURS[2][1:]))
    }


def test_no_cases_and_an_empty_case_still_make_a_page(open_prediction_page):
    assert "1 case failed" in open_prediction_page([], failures={"a\udcff": "empty"}).inner_text("main")
    assert open_prediction_page([Timeline("blank", {})]).inner_text("h2") == "blank"


@pytest.mark.parametrize("vision", VISION_MATRICES)
def test_colours_are_distinct_under_each_colour_vision_type(vision):
    assert len(COLOURS) >= 46
    colour_distances = compute_color_distances(COLOURS, vision)
    assert colour_distances.min() > 8
    assert colour_distances[:12, :12].min() > 18
    assert np.diag(colour_distances, 1).min() > 18


@pytest.mark.parametrize(("labels", "numbers"), [(("s0_idle", "s12_cut"), [0, 12]), (("G2", "idle"), [1, 2])])
def test_numbers_in_label_names_are_used(labels, numbers):
    step_swatches = build_swatches(Procedure(levels=(Level(name="step", labels=labels),)))["step"]
    assert [swatch.number for swatch in step_swatches.values()] == numbers


def test_the_page_needs_no_heavy_library():
    code = "import sys, phaseline.report; print({'matplotlib', 'scipy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
