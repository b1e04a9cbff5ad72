"""Measures a live stream's latency and memory, and the error of its remaining-time estimate.

    python benchmarks/live.py remaining DATA [--model DIRECTORY]
    python benchmarks/live.py latency VIDEO [--model DIRECTORY] [--feed rtsp|tcp] [--seconds N]
    python benchmarks/live.py memory [--model DIRECTORY]

DATA is a data directory with a `split` column. VIDEO is a 1080p recording. A model is trained unless the
directory that `--model` names holds one, and is then saved there.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np

import phaseline
from phaseline.dataset import load_dataset, select_training_cases

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.live import Server
from support.spine import simulate_noisy_case, write_table_dataset, write_video_dataset

FRAME_RATE = 30


def load_or_train_model(directory: Path | None, create_data, **options) -> phaseline.Model:
    if directory and (directory / "config.json").exists():
        return phaseline.load(directory)
    return phaseline.train(create_data(), directory, live=True, **options)


def measure_remaining_time(arguments: argparse.Namespace, scratch: Path) -> None:
    """Errors are averaged over each test case's samples, then over the cases."""
    model = load_or_train_model(arguments.model, lambda: arguments.input)
    cases = load_dataset(arguments.input, phaseline.LabelOptions()).cases
    training_durations = {case.name: case.labels.end for case in select_training_cases(cases)}
    median_duration, rows, timelines = np.median(list(training_durations.values())), [], []
    test_cases = [case for case in cases if case.name not in training_durations]
    for case in test_cases:
        with phaseline.Stream(model, case.source, delay=arguments.delay) as stream:
            estimates = [
                (u.time, u.remaining.seconds, u.remaining.low, u.remaining.high)
                for u in stream
                if u.remaining
            ]
        timelines.append(stream.timeline)
        times, estimate, low, high = np.array(estimates).T
        truth, baseline = (case.labels.end - times).clip(0), (median_duration - times).clip(0)
        coverage = (low <= truth) & (truth <= high)
        rows.append(np.mean([abs(estimate - truth), abs(baseline - truth), high - low, coverage], axis=1))
    error, baseline, width, coverage = np.mean(rows, axis=0)
    print(f"{len(rows)} cases. Mean error {error / 60:.2f} min; median less elapsed {baseline / 60:.2f} min")
    print(f"{1 - error / baseline:.1%} lower. Interval: coverage {coverage:.1%}, width {width / 60:.1f} min")
    evaluation = phaseline.evaluate(timelines, {case.name: case.labels for case in test_cases})
    for level in evaluation.levels:
        means = evaluation.summary(level)
        print(
            f"{level}, {arguments.delay:g} s late: accuracy {means['accuracy']:.1f}, edit {means['edit']:.1f}"
        )


def write_camera_clip(video: Path, path: Path) -> Path:
    """Write four seconds as cameras encode them: 8 Mbit/s, a keyframe each second, no B-frames."""
    with av.open(str(video)) as file, av.open(str(path), "w") as out:
        stream = out.add_stream("libx264", FRAME_RATE, {"preset": "superfast", "bf": "0"})
        stream.cctx.width, stream.cctx.height, stream.cctx.bit_rate, stream.cctx.gop_size = (
            1920,
            1080,
            8_000_000,
            FRAME_RATE,
        )
        for index, frame in enumerate(islice(file.decode(video=0), 4 * FRAME_RATE)):
            frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, FRAME_RATE), 0
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
    return path


def serve_clip(clip: Path, kind: str, pipe) -> None:
    """Simulate a camera in a separate process, which restarts on a message through `pipe`."""
    with Server(clip, kind) as server:
        pipe.send(server.address)
        pipe.recv()
        server.stop()
        sent = server.sent
        time.sleep(1)
        server.start()
        pipe.recv()
        pipe.send(sent)


def measure_latency(arguments: argparse.Namespace, scratch: Path) -> None:
    def create_data() -> Path:
        write_video_dataset(scratch / "data", range(2), step_seconds=1.5)
        return scratch / "data"

    # The default encoder and temporal networks. How long they are trained does not change their speed.
    model = load_or_train_model(
        arguments.model, create_data, recipe="default:temporal=tcn,layers=10,steps=10", rate=5
    )
    context = multiprocessing.get_context("spawn")
    parent_pipe, child_pipe = context.Pipe()
    clip = write_camera_clip(arguments.input, scratch / "camera.mp4")
    camera = context.Process(target=serve_clip, args=(clip, arguments.feed, child_pipe), daemon=True)
    camera.start()
    latencies, label_times, missing_count, restarted = [], {}, 0, False
    with phaseline.Stream(model, parent_pipe.recv(), out=scratch / "out") as stream:
        start_time, cpu_start = time.monotonic(), time.process_time()
        for update in stream:
            missing_count += update.status == "missing"
            latencies += [] if update.latency is None else [1000 * update.latency]
            if not (restarted or update.status == "missing"):
                label_times.setdefault(round(update.sampled * FRAME_RATE), time.monotonic())
            if update.time > arguments.seconds / 2 and not restarted:
                parent_pipe.send(restarted := True)
            if update.time > arguments.seconds:
                break
        load = (time.process_time() - cpu_start) / (time.monotonic() - start_time)
    parent_pipe.send(False)
    send_times = parent_pipe.recv()
    camera.join()
    median, high, worst = np.percentile(latencies, [50, 99, 100])
    print(
        f"{model.pipelines[0].encoding.runner.arithmetic} encoder, "
        f"{len(latencies)} samples, {missing_count} missing"
    )
    print(f"Arrival to label: median {median:.0f} ms, 99th percentile {high:.0f} ms, worst {worst:.0f} ms")
    # FFmpeg hands over a frame only once the next has begun. Frames can be told apart until the restart.
    end_to_end = [
        1000 * (label_time - send_times[frame]) for frame, label_time in label_times.items() if frame
    ]
    print(f"Sending to label: median {np.median(end_to_end):.0f} ms, worst {max(end_to_end):.0f} ms")
    print(f"CPU: {load:.2f} cores")


def measure_memory(arguments: argparse.Namespace, scratch: Path) -> None:
    """Twelve hours of simulated rows, pushed, with the timeline kept on disk. Linux only."""

    def create_data() -> Path:
        write_table_dataset(scratch / "data", 5)
        return scratch / "data"

    model = load_or_train_model(arguments.model, create_data, recipe="default:temporal=tcn,steps=40")
    _, rows = simulate_noisy_case(np.random.default_rng(0), "ABCD", 0.8, seconds=(200, 400))
    rows = np.resize(rows.T, (model.pipelines[0].config.input.width, len(rows))).T
    print("| Hour | Resident MB | CPU ms a sample |\n|---|---|---|")
    with phaseline.Stream(model, out=scratch / "out") as stream:
        steps_per_hour = round(3600 * stream.rate)
        for hour in range(12):
            cpu_start = time.process_time()
            for time_step in range(hour * steps_per_hour, (hour + 1) * steps_per_hour):
                stream.push(rows[time_step % len(rows)], time_step / stream.rate)
            resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            milliseconds = 1000 * (time.process_time() - cpu_start) / steps_per_hour
            print(f"| {hour + 1} | {resident / 1e6:.1f} | {milliseconds:.2f} |")


def main() -> None:
    benchmarks = {"remaining": measure_remaining_time, "latency": measure_latency, "memory": measure_memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=benchmarks)
    parser.add_argument("input", type=Path, nargs="?")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--feed", choices=["rtsp", "tcp"], default="rtsp")
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--delay", type=float, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks[arguments.part](arguments, Path(scratch))


if __name__ == "__main__":
    main()
