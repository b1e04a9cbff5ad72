"""How fast the review page opens, seeks and drags on a 3-hour case with 12 phases and 46 steps.

    python benchmarks/review.py [--keep DIRECTORY]

The case is simulated: one drawn minute of 480p at 25 frames a second, repeated, under made-up labels and a
made-up prediction. It is there twice: as MP4, which a browser plays as it is, and as MPEG-TS, which is
converted on demand. Each is opened from the list, for the first time, and a drag is 300 frames long.
The server and a headless Chromium (Playwright) share this machine's cores.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import sync_playwright

from phaseline.core.procedure import load_procedure
from phaseline.core.timeline import Segment, Timeline
from phaseline.formats import format_timeline_csv
from phaseline.video import write_video

SECONDS, RATE, STEPS = 3 * 3600, 25, 240
CASES = {"as-it-is": ".mp4", "converted": ".ts"}

RIBBONS_RENDERED = "document.querySelectorAll('.editable .ribbon i').length > 200"
FRAME_READY = """(time) => { const video = document.querySelector('video');
    return video && video.readyState >= 2 && !video.seeking && Math.abs(video.currentTime - time) < 30; }"""
# Moves the pressed pointer once in each frame, and gives the time between frames.
DRAG = """async ([x, y, count]) => {
    const lanes = document.querySelector('.lanes'), frame_intervals = [];
    let last = await new Promise(requestAnimationFrame);
    for (let n = 0; n < count; n++) {
        const pointer = {clientX: x + 40 * Math.sin(n / 9), clientY: y, buttons: 1};
        lanes.dispatchEvent(new PointerEvent('pointermove', pointer));
        const now = await new Promise(requestAnimationFrame);
        frame_intervals.push(now - last);
        last = now;
    }
    return frame_intervals; }"""


def write_recordings(data):
    scene = np.random.default_rng(0).integers((120, 30, 30), (230, 130, 110), (12, 24, 3), np.uint8)
    scene = np.asarray(Image.fromarray(scene).resize((1280, 640), Image.Resampling.BICUBIC))
    corners = (np.sin(np.arange(60 * RATE)[:, None] / (97, 71)) + 1) * (80, 200)
    minute = data / ".minute.mp4"
    write_video(minute, (scene[y : y + 480, x : x + 854].copy() for y, x in corners.astype(int)), RATE)
    for case, suffix in CASES.items():
        with av.open(str(data / f"{case}{suffix}"), "w") as out:
            for repeat in range(SECONDS // 60):
                with av.open(str(minute)) as file:
                    original = file.streams.video[0]
                    stream = out.streams[0] if repeat else out.add_stream_from_template(original)
                    shift = round(60 * repeat / original.time_base)
                    for packet in (packet for packet in file.demux(original) if packet.size):
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        out.mux(packet)
    minute.unlink()


def simulate_timeline(case, seed, predicted):
    phases, steps = (level.labels for level in load_procedure("gastric-bypass").levels[:2])
    rng = np.random.default_rng(seed)
    lengths = np.random.default_rng(0).lognormal(0, 0.9, STEPS) * rng.uniform(0.8, 1.2, STEPS)
    edges = np.round(np.append(0, np.cumsum(lengths)) / lengths.sum() * SECONDS, 1).tolist()

    def build_segments(labels, edges):
        confidences = [round(rng.beta(6, 1.4), 3) if predicted else None for _ in labels]
        return list(map(Segment, labels, edges, edges[1:], confidences, strict=False))

    order = [steps[(n * len(steps) // STEPS + n % 3) % len(steps)] for n in range(STEPS)]
    return Timeline(
        case,
        {
            "phase": build_segments(phases, edges[:: STEPS // len(phases)]),
            "step": build_segments(order, edges),
        },
    )


def write_cases(directory):
    data, timelines = directory / "data", directory / "timelines"
    shutil.rmtree(data / "corrections", ignore_errors=True)
    if not timelines.exists():
        data.mkdir(parents=True)
        write_recordings(data)
        timelines.mkdir()
    (data / "labels.csv").write_text(format_timeline_csv(simulate_timeline(case, 1, False) for case in CASES))
    for case in CASES:
        (timelines / f"{case}.csv").write_text(format_timeline_csv([simulate_timeline(case, 2, True)]))
    return data, timelines


def read_clocks():
    """Seconds on the clock, and of processor time in the server and the whole browser together.

    Other work on the machine inflates the first, and the second far less.
    """
    cpu_seconds = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            cpu_seconds += sum(process.cpu_times()[:4])
    return np.array([time.perf_counter(), cpu_seconds])


def measure_case(browser, address, case):
    page = browser.new_page(viewport={"width": 1366, "height": 800}, bypass_csp=True)
    timings = {}

    def wait_until(condition, argument=None):
        page.wait_for_function(condition, arg=argument, timeout=120_000, polling=20)
        return read_clocks()

    start_times = read_clocks()
    page.goto(address, wait_until="commit")
    timings["case list, in a new tab"] = wait_until("document.querySelector('a.row')") - start_times
    start_times = read_clocks()
    page.get_by_text(case, exact=True).dispatch_event("click")
    timings["ribbons drawn"] = wait_until(RIBBONS_RENDERED) - start_times
    timings["first picture"] = wait_until(FRAME_READY, 0) - start_times

    ruler, seeks = page.locator(".ruler").bounding_box(), []
    for fraction in np.random.default_rng(0).permutation(np.linspace(0.05, 0.95, 15)).tolist():
        start_times = read_clocks()
        page.mouse.click(ruler["x"] + fraction * ruler["width"], ruler["y"] + 8)
        seeks.append(wait_until(FRAME_READY, fraction * SECONDS) - start_times)
    timings["seek, median"] = np.median(seeks, axis=0)

    boundary = page.locator(".handles i").nth(5).bounding_box()
    x, y = boundary["x"], boundary["y"] + 10
    page.mouse.move(x, y)
    page.mouse.down()
    start_times = read_clocks()
    frame_intervals = page.evaluate(DRAG, [x, y, 300])
    timings["a frame of a drag, mean"] = (read_clocks() - start_times) / len(frame_intervals)
    start_times = read_clocks()
    page.mouse.up()
    timings["edit saved"] = wait_until("document.querySelector('.is-draft')") - start_times
    page.close()

    print(f"{case:36}{'clock':>8}{'CPU':>8}  (ms)")
    for name, (clock, cpu) in timings.items():
        print(f"  {name:34}{1000 * clock:8.0f}{1000 * cpu:8.0f}")
    print(f"  {'a frame of a drag, 95th percentile':34}{np.percentile(frame_intervals, 95):8.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, help="a new directory for the recordings, to use them again")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        data, timelines = write_cases(parser.parse_args().keep or Path(scratch))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        browser.new_page().goto("data:text/html,<p>A browser that is already running")
        command = [sys.executable, "-m", "phaseline", "review", data, timelines, "--no-open"]
        for case in CASES:  # Each has a new server, which has not yet indexed it.
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
                try:
                    measure_case(browser, server.stdout.readline().strip(), case)
                finally:
                    server.terminate()


if __name__ == "__main__":
    main()
