"""The page in a real browser: loading, seeking, each edit, reloading and retraining."""

import csv
import re

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, browser, has_horizontal_overflow  # noqa: F401
from support.labels import HEADER, write_sample_table, write_sample_video, write_text
from support.review import open_review, start_server, write_prediction  # noqa: F401

import phaseline
from phaseline.rendering.palette import COLOURS

# ruff: noqa: F811

expect.set_options(timeout=20_000)
PREDICTED = [("Access", 0, 10), ("Dissection", 10, 25), ("Closure", 25, 40)]


@pytest.fixture
def data(tmp_path):
    write_sample_video(tmp_path / "data" / "op.mp4", 40)
    write_sample_table(tmp_path / "data" / "sensors.csv", 40)
    write_text(
        tmp_path / "data" / "labels.csv", HEADER + "sensors,phase,Access,0,12\nsensors,phase,Closure,12,40\n"
    )
    return tmp_path / "data"


@pytest.fixture
def client(start_server, data, tmp_path):
    write_prediction(tmp_path / "out", "op", 0.2)
    return start_server(data, write_prediction(tmp_path / "out", "sensors", 0.6))


def read_saved(page, data, level="phase", subdirectory="drafts", case="op"):
    """A level's rows on disk, once the page says that they are there. None if there is no such file."""
    expect(page.locator(".save-status")).to_have_text("Saved")
    if not (path := data / "corrections" / subdirectory / f"{case}.csv").exists():
        return None
    rows = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    return [
        (r["label"], round(float(r["start"]), 1), round(float(r["end"]), 1))
        for r in rows
        if r["level"] == level
    ]


def get_position(page, time, level="phase"):
    box = page.locator(f'.lane[data-level="{level}"]').bounding_box()
    return box["x"] + box["width"] * time / 40, box["y"] + box["height"] / 2


def drag_boundary(page, start, end, level="phase", release=True):
    page.mouse.move(*get_position(page, start, level))
    page.mouse.down()
    page.mouse.move(*get_position(page, end, level), steps=3)
    if release:
        page.mouse.up()


def submit_dialog(page, key, text):
    page.keyboard.press(key)
    page.locator("dialog[open] input").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_have_count(0)


def expect_time(page, text):
    expect(page.locator(".time-display b")).to_have_text(text)


def test_the_list_leads_to_a_case_with_truth_beside_prediction(client, open_review):
    page = open_review(client)
    expect(page.locator(".case-name bdi")).to_have_text(["sensors", "op"])
    page.get_by_role("searchbox").fill("SENS")
    page.locator("a.row").click()
    expect(page.locator(".lanes > :is(p, button)")).to_have_text(
        ["phase", "Labels", "Predicted", "step", "Predicted"]
    )
    expect(page.locator(".confidence .doubt")).to_have_count(2)
    expect(page.locator(".confidence .unsure")).to_have_count(2)
    expect(page.locator("video")).to_have_count(0)
    red, green, blue = bytes.fromhex(COLOURS[0][1:])
    for block in page.locator(".ribbon i", has_text="Access").all():
        expect(block).to_have_css("background-color", f"rgb({red}, {green}, {blue})")


def test_clicks_and_keys_seek_and_the_address_keeps_the_moment(client, open_review):
    page = open_review(client, "#case=op")
    page.mouse.click(*get_position(page, 20))
    expect_time(page, "0:20.0")
    expect(page.locator(".caption")).to_have_text(re.compile("Dissection.*Cut"))
    for key, time in [("]", 25), ("[", 10), ("ArrowDown", 10), ("]", 18), ("ArrowRight", 23), (".", 23.2)]:
        page.keyboard.press(key)
        expect_time(page, f"0:{time:04.1f}")
    for time, level in [(10, "phase"), (18, "step"), (10, "phase")]:
        page.keyboard.press("d")
        expect_time(page, f"0:{time}.0")
        expect(page.locator('.level[aria-pressed="true"]')).to_have_text(level)
    expect(page).to_have_url(re.compile("#case=op&t=10&level=phase$"))
    page.reload()
    expect_time(page, "0:10.0")
    page.get_by_label("All cases").click()
    page.get_by_role("searchbox").fill("http://127.0.0.1:1/an-earlier-token/#case=op&t=33")
    expect_time(page, "0:33.0")


def test_hovering_shows_a_thumbnail_and_zooming_narrows_the_ribbons(client, open_review):
    page = open_review(client, "#case=op&t=30")
    expect(page.locator("video")).to_have_js_property("readyState", 4)
    page.mouse.move(*get_position(page, 15))
    expect(page.locator(".hover-preview")).to_contain_text("Dissection")
    expect(page.locator(".hover-preview img")).to_have_js_property("naturalHeight", 144)
    page.keyboard.press("+")
    page.keyboard.press("+")
    expect(page.locator('[data-level="phase"] .ribbon span')).to_have_text(["Dissection", "Closure"])
    page.mouse.click(*get_position(page, 20))  # The middle of a view from 22.5 s to 32.5 s.
    expect_time(page, "0:27.5")
    page.keyboard.press("0")
    expect(page.locator('[data-level="phase"] .ribbon i')).to_have_count(3)


def test_dragging_a_boundary(client, open_review, data):
    page = open_review(client, "#case=op")
    drag_boundary(page, 10, 14, release=False)
    page.keyboard.press("Escape")
    page.mouse.up()
    assert read_saved(page, data) is None
    drag_boundary(page, 10, 14)
    assert read_saved(page, data)[:2] == [("Access", 0, 14), ("Dissection", 14, 25)]
    assert read_saved(page, data, "step")[:2] == [("Port", 0, 14), ("Grasp", 14, 18)]
    expect_time(page, "0:14.0")
    page.keyboard.down("Alt")
    drag_boundary(page, 14, 12)
    page.keyboard.up("Alt")
    assert (read_saved(page, data)[0][2], read_saved(page, data, "step")[0][2]) == (12, 14)
    drag_boundary(page, 25, 31.9)  # It snaps to the steps' boundary.
    assert read_saved(page, data)[2] == ("Closure", 32, 40)


def test_split_relabel_merge_clear_undo_and_reload(client, open_review, data):
    page = open_review(client, "#case=op&t=20")
    page.get_by_label("Split").click()
    assert read_saved(page, data)[1:3] == [("Dissection", 10, 20), ("Dissection", 20, 25)]
    submit_dialog(page, "r", "acc")
    assert read_saved(page, data)[1:3] == [("Dissection", 10, 20), ("Access", 20, 25)]
    page.keyboard.press("m")
    assert read_saved(page, data)[2:] == [("Access", 20, 40)]
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Delete")
    assert read_saved(page, data) == [("Access", 0, 10), ("Access", 20, 40)]
    for _ in range(4):
        page.keyboard.press("Control+z")
    assert read_saved(page, data) is None
    page.keyboard.press("Control+Shift+z")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Shift+M")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("b")
    expected = [("Dissection", 0, 15), ("Closure", 15, 40)]
    assert read_saved(page, data) == expected
    page.reload()
    expect(page.locator(".entry bdi")).to_have_text([row[0] for row in expected])
    page.get_by_label("More").click()
    page.get_by_text("Start again from the prediction").click()
    assert read_saved(page, data) is None


def test_comments_and_labels_stay_text(client, open_review, data):
    page = open_review(client, "#case=op&t=5")
    markup = "<img src=x onerror=alert(1)>"
    submit_dialog(page, "c", markup)
    assert read_saved(page, data) is None
    submit_dialog(page, "r", markup)
    assert read_saved(page, data)[0] == (markup, 0, 10)
    page.reload()
    expect(page.locator(".caption")).to_contain_text(markup)
    page.get_by_role("tab", name="Comments").click()
    expect(page.locator(".comment-row")).to_have_text(f"0:05{markup}")
    page.get_by_label("Delete comment").click()
    read_saved(page, data)
    assert not list(data.glob("corrections/comments/*"))


def test_labelling_from_nothing(start_server, open_review, tmp_path):
    write_sample_video(tmp_path / "op.mp4", 40)
    page = open_review(start_server(tmp_path), "#case=op")
    expect(page.locator(".time-display")).to_contain_text("/ 0:40")
    page.keyboard.press("n")
    page.get_by_role("textbox", name="New level").fill("Phase")
    page.keyboard.press("Enter")
    page.locator(".picker input").fill("Access")
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_have_count(0)
    for time, label in [(10, "Dissection"), (30, "1")]:
        page.mouse.click(*get_position(page, time))
        submit_dialog(page, "n", label)
    page.mouse.click(*get_position(page, 35))
    page.keyboard.press("n")
    page.get_by_role("option", name="Unlabelled").click()
    page.locator(".add-level").click()
    submit_dialog(page, "End", "out of body")
    page.mouse.click(*get_position(page, 20, "out of body"))
    submit_dialog(page, "n", "out of body")
    page.get_by_text("Mark as reviewed").click()
    assert read_saved(page, tmp_path, subdirectory="reviewed") == [
        ("Access", 0, 10),
        ("Dissection", 10, 30),
        ("Access", 30, 35),
    ]
    assert read_saved(page, tmp_path, "status", "reviewed") == [("unlabelled", 35, 40)]
    assert read_saved(page, tmp_path, "out of body", "reviewed") == [("out of body", 20, 35)]


def test_a_second_tab_cannot_overwrite_the_first_unseen(client, open_review, data):
    first, second = open_review(client, "#case=op&t=5"), open_review(client, "#case=op&t=30")
    first.keyboard.press("Delete")
    assert read_saved(first, data) == PREDICTED[1:]
    second.keyboard.press("Delete")
    expect(second.locator(".error-bar")).to_contain_text("changed in another tab")
    assert read_saved(first, data) == PREDICTED[1:]
    second.get_by_text("Replace it with mine").click()
    assert read_saved(second, data) == PREDICTED[:2]
    first.get_by_text("Mark as reviewed").click()
    first.get_by_text("Load that version").click()
    expect(first.locator(".entry bdi")).to_have_text(["Access", "Dissection", "No label"])
    assert read_saved(first, data, subdirectory="reviewed") is None


def test_an_edit_that_could_not_be_sent_is_kept(client, open_review, data):
    page = open_review(client, "#case=op&t=5")
    page.route("**/api/case?*", lambda route: route.abort())
    page.keyboard.press("Delete")
    expect(page.locator(".save-status")).to_have_text("Not saved")
    page.get_by_label("All cases").click()
    page.locator("a.row", has_text="Not saved").click()
    page.unroute("**/api/case?*")
    assert read_saved(page, data) == PREDICTED[1:]


def test_a_phone_fits_the_page_and_can_tap(client, open_review, data):
    page = open_review(client, viewport=PHONE, has_touch=True)
    assert not has_horizontal_overflow(page)
    page.locator("a.row").last.tap()
    page.touchscreen.tap(*get_position(page, 32.5))
    page.get_by_label("Clear").tap()
    assert read_saved(page, data) == PREDICTED[:2]
    assert not has_horizontal_overflow(page)


def test_predict_correct_and_retrain(start_server, open_review, cli, tmp_path):
    data, model, out = (tmp_path / name for name in ("data", "model", "out"))
    for number, case in enumerate(("a", "b", "c", "new")):
        late = 35 if case == "new" else 99
        lines = (f"{t},{(t < 20) + number / 100},{int(20 <= t < late)},{int(t >= late)}\n" for t in range(40))
        write_text(data / f"{case}.csv", "time,x,y,z\n" + "".join(lines))
    write_text(
        data / "labels.csv",
        HEADER + "".join(f"{c},phase,Access,0,20\n{c},phase,Closure,20,40\n" for c in "abc"),
    )

    def retrain_and_predict():
        assert cli("train", data, "--out", model, "--recipe", "default:temporal=linear").status == 0
        assert cli("predict", model, data, "--out", out).status == 0
        return [
            (segment.label, segment.start)
            for segment in phaseline.load(model).predict(data / "new.csv")["phase"]
        ]

    assert "Bleeding" not in dict(retrain_and_predict())
    page = open_review(start_server(data, out), "#case=new&t=35")
    submit_dialog(page, "n", "Bleeding")
    draft = read_saved(page, data, case="new")
    assert "Bleeding" not in dict(retrain_and_predict())
    page.get_by_text("Mark as reviewed").click()
    assert read_saved(page, data, subdirectory="reviewed", case="new") == draft
    assert retrain_and_predict()[-1] == ("Bleeding", 35)
    assert read_saved(page, data, subdirectory="reviewed", case="new") == draft
    page.get_by_text("Next case").click()
    expect(page.locator("h1")).to_have_text(re.compile("^[abc]$"))


@pytest.mark.parametrize("key", ["n", "r"])
def test_unlabelled_on_one_level_does_not_erase_another(client, open_review, data, key):
    page = open_review(client, "#case=op&t=20&level=step")
    submit_dialog(page, key, "Unlabelled")
    assert read_saved(page, data, "status") == [("unlabelled", 20 if key == "n" else 18, 32)]
    page.reload()
    expect_time(page, "0:20.0")
    submit_dialog(page, "r", "Cut")
    assert read_saved(page, data) is None  # Equal to the prediction again.
    assert not list(data.glob("corrections/masked/*"))


def test_the_picker_selects_the_intended_label(client, open_review, data):
    page = open_review(client, "#case=op&t=5&level=step")
    labels = ["CalotTriangle", "Port closure", "Closure"]
    for query, expected in zip([*labels, "calot tri"], [*labels, "CalotTriangle"], strict=True):
        submit_dialog(page, "r", query)
        assert read_saved(page, data, "step")[0][0] == expected


def test_snap_ignores_the_start_and_a_drag_deletes_a_collapsed_segment(client, open_review, data):
    page = open_review(client, "#case=op&t=2")
    page.keyboard.press("b")
    assert read_saved(page, data)[:2] == [("Access", 0, 2), ("Dissection", 2, 25)]
    drag_boundary(page, 2, 30)
    assert read_saved(page, data) == [("Access", 0, 25), ("Closure", 25, 40)]


def test_a_double_click_is_one_action_and_selecting_text_keeps_the_dialog(client, open_review, data):
    page = open_review(client, "#case=op&t=5")
    page.get_by_label("Merge with the next").dblclick()
    assert read_saved(page, data) == [("Access", 0, 25), ("Closure", 25, 40)]
    submit_dialog(page, "c", "first")
    page.keyboard.press("c")
    page.locator("dialog input").fill("second")
    page.locator("dialog input").hover()
    page.mouse.down()
    page.mouse.move(5, 500)
    page.mouse.up()
    page.get_by_text("Add comment").click()
    page.get_by_label("Delete comment").first.dblclick()
    expect(page.locator(".comment-row .text")).to_have_text(["second"])


def test_comments_merge_and_a_conflict_keeps_the_pending_review(client, open_review, data):
    first, second = open_review(client, "#case=op&t=5"), open_review(client, "#case=op&t=30")
    submit_dialog(first, "c", "bleeding")
    read_saved(first, data)
    second.keyboard.press("Delete")
    assert read_saved(second, data) == PREDICTED[:2]
    first.get_by_text("Mark as reviewed").click()
    expect(first.locator(".error-bar")).to_contain_text("changes: phase")
    first.get_by_text("Replace it with mine").click()
    assert read_saved(first, data, subdirectory="reviewed") == PREDICTED
    first.keyboard.press("Control+z")
    assert read_saved(first, data) == PREDICTED[:2]
    assert "bleeding" in (data / "corrections" / "comments" / "op.csv").read_text()


def test_a_lost_response_is_not_a_conflict(client, open_review, data):
    page = open_review(client, "#case=op&t=5")
    page.route("**/api/case?*", lambda route: (route.fetch(), route.abort()), times=1)
    page.keyboard.press("Delete")
    expect(page.locator(".save-status")).to_have_text("Not saved")
    page.keyboard.press("Control+z")
    assert read_saved(page, data) is None


def test_unsaved_edits_move_to_a_restarted_server(client, start_server, open_review, data, tmp_path):
    page = open_review(client, "#case=op&t=5")
    page.route("**/api/case?*", lambda route: route.abort())
    page.keyboard.press("Delete")
    page.get_by_text("I have restarted Phaseline").click()
    page.locator("dialog input").fill(str(start_server(data, tmp_path / "out").base_url))
    with page.context.expect_page() as opened:
        page.keyboard.press("Enter")
    assert read_saved(opened.value, data) == PREDICTED[1:]


@pytest.mark.parametrize("is_readable", [True, False])
def test_a_label_waits_for_the_recording_to_open(start_server, open_review, data, is_readable):
    if not is_readable:
        write_text(data / "op.mp4", "not a video")
    page, pending = open_review(start_server(data)), []
    page.route("**/api/source?*", lambda route: pending.append(route))
    page.evaluate("location.hash = 'case=op'")
    page.get_by_label("Start a label here").click()
    page.get_by_role("option", name="Access").click()
    pending[0].continue_()
    if is_readable:
        expect(page.locator("dialog")).to_have_count(0)
    else:
        expect(page.locator("dialog .error-message")).to_contain_text("is not a video")
    assert read_saved(page, data) == ([("Access", 0, 40)] if is_readable else None)
