"""Fixtures for a review server on loopback. `open_review` also needs `start_server` and `browser`."""

import json
from contextlib import ExitStack
from dataclasses import asdict

import httpx2
import pytest
from support.browser import LAPTOP
from support.labels import write_text

from phaseline.core.timeline import Segment, Timeline
from phaseline.formats import format_timeline_csv
from phaseline.server.review.app import create_review_app
from phaseline.server.review.local import serve_app
from phaseline.server.review.workspace import Workspace

PHASES = [("Access", 0, 10, 0.9), ("Dissection", 10, 25, 0.4), ("Closure", 25, 40, 0.95)]
STEPS = [("Port", 0, 10, 0.9), ("Grasp", 10, 18, 0.8), ("Cut", 18, 32, 0.5), ("Suture", 32, 40, 0.9)]


def write_prediction(directory, case, doubt=0.1, details=(), **levels):
    """The two files that `predict` writes for a case of 40 seconds."""
    levels = levels or {"phase": PHASES, "step": STEPS}
    timeline = Timeline(case, {level: [Segment(*row) for row in rows] for level, rows in levels.items()})
    write_text(directory / f"{case}.csv", format_timeline_csv([timeline]))
    serialized = {level: [asdict(Segment(*row)) for row in rows] for level, rows in levels.items()}
    record = {
        "format": "phaseline-prediction",
        "case": case,
        "duration": 40,
        "doubt": doubt,
        "levels": serialized,
    }
    record["unsure"] = {"phase": [[8, 14], [24, 26]]}
    write_text(directory / f"{case}.json", json.dumps(record | dict(details)))
    return directory


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def start_server():
    """Start a server, and return a client whose base URL holds the token."""
    with ExitStack() as stack:

        def start(data, timelines=None):
            address = stack.enter_context(serve_app(create_review_app(Workspace(data, timelines))))
            return stack.enter_context(httpx2.Client(base_url=address, trust_env=False, timeout=60))

        yield start


@pytest.fixture
def open_review(browser, start_server):
    """Open a server's page. A script error or a request to another origin fails the test."""
    pages, errors = [], []

    def open_url(client, link="", viewport=LAPTOP, **options):
        address = str(client.base_url)
        pages.append(page := browser.new_page(viewport=viewport, **options))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith((address, "blob:")) or errors.append(request.url),
        )
        page.goto(address + link)
        page.locator(".editor .playhead, .rows, .failures").first.wait_for(state="attached")
        return page

    yield open_url
    for page in pages:
        page.context.close()
    assert not errors
