import json
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, browser, has_horizontal_overflow  # noqa: F401
from support.spine import write_table_dataset

import phaseline
from phaseline.server.live.page import LivePage
from phaseline.server.review.local import serve_app

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def live_page(tmp_path):
    """A function that pushes rows, the page, and its address."""
    write_table_dataset(tmp_path, 4)
    labels = tmp_path / "labels.csv"
    labels.write_text(labels.read_text().replace(",A,", f",{HOSTILE},"))
    model = phaseline.train(tmp_path, recipe="default:temporal=linear", live=True)
    stream = phaseline.Stream(model, case="op")
    page = LivePage(stream, model.procedure)

    def push(row, times):
        for time in times:
            for update in stream.push(row, time):
                page.publish(update)

    with serve_app(page.app) as address:
        yield push, page, address
        page.close()


def test_the_page_shows_the_label_and_never_an_old_one(live_page, browser):  # noqa: F811
    push, live, address = live_page
    page, faults = browser.new_page(viewport=PHONE), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    push([1, 0, 0, 0], range(21))
    page.goto(address)
    expect(page.locator(".label")).to_have_text(HOSTILE)
    expect(page.locator(".elapsed")).to_have_text("0:20")
    expect(page.locator(".next")).to_have_text("B (100%)")
    expect(page.locator("#remaining")).to_contain_text("min")
    assert not has_horizontal_overflow(page)
    push(None, [21, 30])
    expect(page.locator("#notice")).to_contain_text("No signal")
    expect(page.locator(".label")).to_have_text("–")
    expect(page.locator(".ribbon .missing")).to_have_count(1)
    push([0, 1, 0, 0], range(31, 70))
    expect(page.locator(".label")).to_have_text("B")
    live.close()
    expect(page.locator("#notice")).to_contain_text("ended")
    expect(page.locator(".label")).to_have_text("–")
    assert not faults and not page.locator("img").count()


def test_events_need_the_token_and_carry_each_update(live_page):
    push, live, address = live_page
    for request in (
        Request(address.rsplit("/", 2)[0] + "/events"),
        Request(address + "events", headers={"Origin": "http://localhost:1"}),
    ):
        with pytest.raises(HTTPError, match="403"):
            urlopen(request)
    with urlopen(address + "events") as events:
        assert events.readline() == b"event: timeline\n"
        push([1, 0, 0, 0], range(10))
        live.close()
        blocks = events.read().decode().split("\n\n")
    updates = [json.loads(block.split("data: ")[1]) for block in blocks if block.startswith("event: update")]
    assert [update["time"] for update in updates] == [0, 2, 4, 6, 8]
