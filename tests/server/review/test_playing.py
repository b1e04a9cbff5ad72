"""The picture on the page is the frame of the playhead's time. Each frame has its true time drawn in it."""

import base64
import io
import os
import re
import signal
from contextlib import suppress
from time import sleep

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support.browser import browser  # noqa: F401
from support.labels import write_text
from support.review import open_review, start_server  # noqa: F401
from support.video import draw_time_code, encode_jpeg, encode_video, read_time_code

# ruff: noqa: F811

expect.set_options(timeout=20_000)
CAPTURE_FRAME = """async (time) => {
    const video = document.querySelector('video');
    while (video.readyState < 2 || video.seeking || Math.abs(video.currentTime - time) > 0.03) {
        await new Promise(requestAnimationFrame);
        if (performance.now() > 60000) throw new Error(`stuck at ${video.currentTime}`);
    }
    const canvas = Object.assign(document.createElement('canvas'), {width: 96, height: 64});
    canvas.getContext('2d').drawImage(video, 0, 0, 96, 64);
    return canvas.toDataURL().split(',')[1];
}"""


def write_parts(data):
    (data / "op").mkdir()
    encode_video(data / "op" / "part1.mp4", 3.2, 5)
    encode_video(
        data / "op" / "part2.avi",
        4.8,
        5,
        codec="mpeg4",
        draw=lambda time: draw_time_code(time + 3.2, (128, 96)),
    )


def write_frames(data):
    (data / "op").mkdir()
    for number in range(40):
        (data / "op" / f"{number}.jpg").write_bytes(encode_jpeg(draw_time_code(number / 5)))
    write_text(data / "cases.csv", "case,fps\nop,5\n")


SOURCE_WRITERS = {
    "plain": lambda data: encode_video(data / "op.mp4", 8, 5),
    "late start": lambda data: encode_video(data / "op.mp4", 8, 5, start=3),
    "mpeg-2": lambda data: encode_video(data / "op.ts", 8, 5, start=100, codec="mpeg2video"),
    "hevc": lambda data: encode_video(data / "op.mkv", 8, 5, codec="libx265"),
    "parts": write_parts,
    "frames": write_frames,
}


def expect_frame(page, time, frame):
    """The browser ends a seek a moment before it has drawn the frame."""
    expect(page.locator(".time-display b")).to_have_text(f"0:{time:04.1f}")
    for _ in range(50):
        image = Image.open(io.BytesIO(base64.b64decode(page.evaluate(CAPTURE_FRAME, time))))
        if (shown := read_time_code(np.asarray(image))) == frame and image.getbbox():
            return
        page.wait_for_timeout(100)
    pytest.fail(f"at {time} s the picture is blank, or that of {shown} s")


@pytest.mark.parametrize("kind", SOURCE_WRITERS)
def test_every_kind_seeks_to_the_frame_and_plays_to_the_end(start_server, open_review, tmp_path, kind):
    SOURCE_WRITERS[kind](tmp_path)
    page = open_review(start_server(tmp_path), "#case=op&t=5.4")
    expect_frame(page, 5.4, 5.4)
    assert page.locator("video").get_attribute("src").startswith("blob:") == (kind != "plain")
    for key, time in [(",", 5.2), ("ArrowLeft", 0.2), ("]", 8), ("ArrowLeft", 3), (".", 3.2)]:
        page.keyboard.press(key)
        expect_frame(page, time, min(time, 7.8))
    page.get_by_label("Speed").select_option("16")
    page.keyboard.press("Space")
    expect_frame(page, 8, 7.8)
    expect(page.locator("video")).to_have_js_property("paused", True)


@pytest.mark.parametrize("kind", ["plain", "mpeg-2"])
def test_a_browser_that_falls_behind_still_ends_on_the_last_frame(
    browser, start_server, open_review, tmp_path, kind
):
    SOURCE_WRITERS[kind](tmp_path)
    page = open_review(start_server(tmp_path), "#case=op&t=1")
    expect_frame(page, 1, 1)
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    renderers = [process["id"] for process in processes if process["type"] == "renderer"]
    page.get_by_label("Speed").select_option("8")
    page.keyboard.press("Space")
    page.wait_for_function("() => document.querySelector('video').currentTime > 2")
    for signal_number in signal.SIGSTOP, signal.SIGCONT:
        for renderer in renderers:
            with suppress(ProcessLookupError):  # An earlier test's page may still have been closing.
                os.kill(renderer, signal_number)
        sleep(1.5)
    expect_frame(page, 8, 7.8)
    page.keyboard.press("Space")
    page.wait_for_function("() => document.querySelector('video').played.start(0) < 0.5")


def test_a_sparse_recording_shows_each_frame_until_the_next(start_server, open_review, tmp_path):
    encode_video(tmp_path / "op.mkv", 40, 0.25)
    page = open_review(start_server(tmp_path), "#case=op&t=23")
    expect_frame(page, 23, 20)
    page.keyboard.press(".")
    expect_frame(page, 24, 24)


def test_a_file_that_the_browser_refuses_is_converted(start_server, open_review, tmp_path):
    encode_video(tmp_path / "op.mp4", 8, 5)
    page = open_review(start_server(tmp_path))
    page.route("**/api/video?*", lambda route: route.fulfill(body="nothing that it can play"))
    page.evaluate("location.hash = 'case=op&t=2'")
    expect_frame(page, 2, 2)


def test_an_unreadable_recording_is_named_and_its_labels_still_open(start_server, open_review, tmp_path):
    write_text(tmp_path / "op.mp4", "not a video")
    write_text(tmp_path / "labels.csv", "case,level,label,start,end\nop,phase,Access,0,9\n")
    page = open_review(start_server(tmp_path), "#case=op")
    expect(page.locator(".message")).to_contain_text("op.mp4: is not a video")
    expect(page.locator(".entry bdi")).to_have_text(["Access"])


def test_converted_video_far_from_the_playhead_is_evicted_and_refetched(start_server, open_review, tmp_path):
    encode_video(tmp_path / "op.mkv", 59, 1, gop_size=1)
    page = open_review(start_server(tmp_path), "#case=op")
    expect_frame(page, 0, 0)
    page.keyboard.press("]")
    expect_frame(page, 59, 58)
    assert page.evaluate("document.querySelector('video').buffered.start(0)") > 50
    page.keyboard.press("[")
    expect_frame(page, 0, 0)


def test_the_next_recording_is_indexed_while_one_is_watched(start_server, open_review, tmp_path):
    for case in "ab":
        encode_video(tmp_path / f"{case}.mp4", 1, 5)
    page = open_review(start_server(tmp_path))
    page.clock.install()
    page.locator("a.row").first.click()
    expect(page.locator("video")).to_have_attribute("src", re.compile("case=a$"))
    with page.expect_response("**/api/source?case=b") as indexed:
        page.clock.fast_forward(20_000)
    assert indexed.value.json()["duration"] == 1
