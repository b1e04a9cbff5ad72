"""A real browser for page tests. Import both fixtures: `from support.browser import browser, open_page`."""

import shutil

import pytest

LAPTOP, PHONE = {"width": 1366, "height": 800}, {"width": 375, "height": 740}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Open a file. The test fails if the page reports an error or asks for anything outside itself."""
    pages, errors = [], []

    def open_file(path, viewport=LAPTOP, **options):
        page = browser.new_page(viewport=viewport, **options)
        pages.append(page)
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: request.url != path.as_uri() and errors.append(request.url))
        page.goto(path.as_uri())
        if options.get("java_script_enabled", True):  # A case has no text until it is first drawn.
            page.evaluate(
                "new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))"
            )
        return page

    yield open_file
    for page in pages:
        page.close()
    assert not errors


def has_horizontal_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
