"""The cohort's page and a case's, in a real browser."""

from urllib.parse import quote

import pytest
from support.browser import LAPTOP, PHONE, browser, has_horizontal_overflow, open_page  # noqa: F401
from support.cohorts import TYPICAL_SEGMENTS, build_label_rows, read_report_table, write_cohort
from support.exports import write_labels

from phaseline import write_report

ACCESS, DISSECT, CLIP, CLOSE = TYPICAL_SEGMENTS
SPECIAL_STRINGS = ["=1+1", "<script>alert(1)</script>", '"><img src=x>', "../x", "Gastrojejunostomy" * 8]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Twelve labelled cases at two sites, a second annotation of one, and a prediction with a hole."""
    root = tmp_path_factory.mktemp("cohort")
    rows, sheet = [], "case,site,date,patient\n"
    for n in range(12):
        case, site = f"op{n}x", "south" if n % 2 else "north"
        parts = [(None, 20 * n), ACCESS, ("Dissect", 300 + 10 * n), *[CLIP] * (n % 2 or n == 0), CLOSE]
        rows += build_label_rows(case, parts) + build_label_rows(
            case, [(None, 20 * n), *((s, 50) for s in "VWXYZ")], "step"
        )
        sheet += f"{case},{site},2024-{n + 1:02}-15,secret{n // 2}\n"
    write_labels(root / "data/labels.csv", *rows)
    (root / "data/cases.csv").write_text(sheet + "guess,north,,secret9\n")
    write_labels(
        root / "second.csv", *build_label_rows("op0x", [ACCESS, ("Dissect", 370), ("Clip", 30), CLOSE])
    )
    predicted_rows = build_label_rows("guess", [ACCESS, ("missing", 90), DISSECT, ACCESS, CLOSE])
    write_labels(root / "guess.csv", *((*row, 0.7) for row in predicted_rows))
    return write_report([root / "data", root / "second.csv", root / "guess.csv"], root / "out")


def get_case_names(page):
    return page.locator("#cases .strip:visible h2").all_inner_texts()


def get_bounding_box(page, case, part=".ribbon:visible"):
    return page.locator(".strip", has=page.get_by_role("link", name=case)).locator(part).first.bounding_box()


def test_ribbons_are_aligned_and_can_be_normalized_sorted_and_filtered(report, open_page):  # noqa: F811
    page = open_page(report.page)
    first, last = get_bounding_box(page, "op0x"), get_bounding_box(page, "op11x")
    assert first["x"] == last["x"] == get_bounding_box(page, "op11x", ".ribbon:visible i")["x"]
    assert first["x"] == page.locator(".ruler .axis").bounding_box()["x"]
    assert first["width"] / last["width"] == pytest.approx(700 / 810, abs=0.005)
    page.get_by_text("Same length").click()
    assert get_bounding_box(page, "op0x")["width"] == get_bounding_box(page, "op11x")["width"]
    page.locator(".switch").get_by_text("step").click()
    assert page.locator(".legend:visible bdi").all_inner_texts() == ["Step", *"VWXYZ"]
    page.select_option("#order", "length")
    assert get_case_names(page)[0] == "op11x"
    page.fill("#find", "OP1")
    assert get_case_names(page) == ["op11x", "op1x", "op10x"]


def test_the_cohort_page_has_every_section(report, open_page):  # noqa: F811
    page = open_page(report.page, java_script_enabled=False)
    assert page.locator(".strip", has_text="guess").locator(".origin").inner_text() == "Predicted"
    difference = page.locator(".groups .findings li").first.inner_text()
    assert difference.split("\n")[-3:] == ["Clip", "north: in 1 of 7 cases", "south: in 6 of 6 cases"]
    assert page.locator(".trends .main circle").count() == 12
    graph = page.locator(".graph-of-moves").first
    assert "Dissect → Clip: 7 of 13 cases" in graph.locator(".forward title").all_text_contents()
    assert graph.locator(".back title").all_text_contents() == ["Dissect → Access: 1 of 13 cases"]
    assert "all 2 agree on 90.0%" in page.locator(".agreement summary").inner_text()


def test_a_case_page_lists_deviations(report, open_page):  # noqa: F811
    skipped, predicted = open_page(report.cases["op2x"]), open_page(report.cases["guess"])
    assert skipped.locator("#skipped bdi").all_inner_texts() == ["Clip"]
    assert "Nobody has reviewed" not in skipped.inner_text("main")
    assert predicted.locator("#skipped bdi").count() == 0
    assert predicted.locator("#unknown bdi").all_inner_texts() == ["Clip"]
    assert predicted.locator("#repeated bdi").all_inner_texts() == ["Access"]
    assert "Nobody has reviewed" in predicted.inner_text("main")
    assert "≥ 11:40" in predicted.inner_text(".facts")


def test_a_label_has_one_colour_on_every_page(report, open_page):  # noqa: F811
    colour = "element => getComputedStyle(element).backgroundColor"
    pages = [open_page(path) for path in (report.page, report.cases["op2x"], report.cases["guess"])]
    colours = {page.locator(".ribbon > i[title^=Close]").first.evaluate(colour) for page in pages}
    colours |= {page.locator(".key", has_text="Close").first.locator("b").evaluate(colour) for page in pages}
    assert len(colours) == 1


def test_a_case_page_names_no_other_case_and_no_page_a_patient(report):
    assert "secret" not in report.page.read_text()
    for case, path in report.cases.items():
        text = path.read_text()
        assert [other for other in report.cases if other in text] == [case]
        assert "secret" not in text


@pytest.mark.parametrize("viewport", [LAPTOP, {"width": 820, "height": 1100}, PHONE])
def test_pages_fit_the_screen(report, open_page, viewport):  # noqa: F811
    for path in (report.page, report.cases["op0x"]):
        page = open_page(path, viewport)
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert not has_horizontal_overflow(page)


def test_print_shows_every_ribbon_and_no_control(report, open_page):  # noqa: F811
    page = open_page(report.page, {"width": 700, "height": 200})
    page.emulate_media(media="print")
    assert page.locator("#cases").evaluate("list => list.scrollHeight <= list.clientHeight + 1")
    assert not page.locator("nav, .controls").filter(visible=True).count()
    assert not has_horizontal_overflow(page)


def test_user_text_is_escaped(tmp_path, open_page):  # noqa: F811
    parts = [(label, 10) for label in SPECIAL_STRINGS]
    write_labels(
        tmp_path / "data/labels.csv",
        *(row for case in SPECIAL_STRINGS for row in build_label_rows(case, parts, "<b>")),
    )
    report = write_report(tmp_path / "data", tmp_path / "out", title="<i>")
    assert {path.parent for path in report.cases.values()} == {tmp_path / "out/cases"}
    assert {row["label"] for row in read_report_table(tmp_path / "out", "durations")} == {
        "'=1+1",
        *SPECIAL_STRINGS[1:],
    }
    index = open_page(report.page, PHONE)
    assert (index.inner_text("h1"), sorted(get_case_names(index)), has_horizontal_overflow(index)) == (
        "<i>",
        sorted(SPECIAL_STRINGS),
        False,
    )
    for case, path in report.cases.items():
        links = index.get_by_role("link", name=case).evaluate_all(
            "links => links.map(a => a.href.baseVal ?? a.href)"
        )
        assert {link.split("/")[-1] for link in links} == {quote(path.name)}
        page = open_page(path, PHONE)
        assert (page.inner_text("h1"), has_horizontal_overflow(page)) == (case, False)
        assert page.locator(".durations-of bdi").all_inner_texts() == SPECIAL_STRINGS


def test_cases_sort_by_a_label_and_back_keeps_the_sort_and_filter(report, browser):  # noqa: F811
    with browser.new_page(viewport=LAPTOP) as page:
        page.goto(report.page.as_uri())
        page.select_option("#order", label="Dissect")
        page.fill("#find", "north")
        expected = ["op10x", "op8x", "op6x", "op4x", "op2x", "op0x", "guess"]
        assert get_case_names(page)[:5] == expected[:5] and sorted(get_case_names(page)) == sorted(expected)
        assert page.locator("#cases .strip:visible :is(.group, .duration)").all_inner_texts()[:2] == [
            "north",
            "6:40",
        ]
        expected = get_case_names(page)
        page.locator("#cases a:visible").first.click()
        page.wait_for_url(report.cases["op10x"].as_uri())
        page.go_back()
        page.locator("#cases > :first-child", has_text="op11x").wait_for(state="attached")
        assert (get_case_names(page), page.inner_text("#order option:checked")) == (expected, "Dissect")


def test_dots_and_extremes_name_and_open_their_cases(report, browser):  # noqa: F811
    with browser.new_page(viewport=LAPTOP) as page:
        for selector in (".extremes a >> nth=-1", "circle:has(title:text-is('op11x: 6:50'))"):
            page.goto(report.page.as_uri())
            page.locator(".spreads tr", has_text="Dissect").locator(selector).click()
            page.wait_for_url(report.cases["op11x"].as_uri())
        page.go_back()
        links = page.locator(".files a").evaluate_all("links => links.map(link => link.href)")
        assert links == [path.as_uri() for path in report.tables]


def test_differences_name_the_operating_time_and_each_label_once(tmp_path, open_page):  # noqa: F811
    fast, slow = [ACCESS, ("Clip", 20), CLOSE], [ACCESS, ("Clip", 400), CLOSE]
    cases = [*[fast] * 5, *[[ACCESS, CLOSE]] * 5, *[slow] * 10]
    write_labels(
        tmp_path / "data/labels.csv",
        *(r for n, parts in enumerate(cases) for r in build_label_rows(f"op{n}", parts)),
    )
    (tmp_path / "data/cases.csv").write_text(
        "case,site\n" + "".join(f"op{n},{'AB'[n // 10]}\n" for n in range(20))
    )
    page = open_page(write_report(tmp_path / "data", tmp_path / "out").page)
    assert page.locator(".groups .findings li").first.inner_text().startswith("Operating time")
    assert page.locator(".groups .findings bdi").all_inner_texts() == ["Clip"]


def test_outliers_are_not_assessed_with_too_few_complete_cases(tmp_path, open_page):  # noqa: F811
    data_directory = write_cohort(tmp_path / "data", [("Access", 660), DISSECT, CLIP, CLOSE], case_count=4)
    (data_directory / "cases.csv").write_text("case,excerpt\nop1,yes\n")
    page = open_page(write_report(data_directory, tmp_path / "out").cases["odd"])
    assert page.inner_text("#verdict dd") == "Too few cases to tell for Access, Close"


def test_a_printed_case_has_readable_type_a_legend_and_the_procedure(tmp_path, open_page):  # noqa: F811
    parts = [("Preparation", 60), ("CalotTriangleDissection", 400), ("ClippingCutting", 5)]
    parts += [("GallbladderDissection", 200)]
    write_labels(
        tmp_path / "data/labels.csv", *build_label_rows("op1", parts), *build_label_rows("op2", parts)
    )
    report = write_report(tmp_path / "data", tmp_path / "out")
    page = open_page(report.cases["op1"], {"width": 703, "height": 1000})  # A4 less the margins.
    page.emulate_media(media="print")
    sizes = page.locator("body :visible").evaluate_all(
        """elements => elements.filter(element => element.innerText)
            .map(element => parseFloat(getComputedStyle(element).fontSize) * element.currentCSSZoom)"""
    )
    assert min(sizes) * 0.75 >= 9 and not has_horizontal_overflow(page)
    assert page.locator("#timeline .legend bdi:visible").all_inner_texts() == [label for label, _ in parts]
    assert "cholec80" in page.inner_text("header")
    label = page.locator("#timeline .legend bdi").nth(1)
    label.evaluate("element => element.style.width = '100px'")
    line_counts = label.evaluate(
        """element => [...element.childNodes].filter(node => node.data).map(node => {
            const range = new Range();
            range.selectNode(node);
            return range.getClientRects().length;
        })"""
    )
    assert line_counts == [1, 1, 1]
