"""Feeds from real servers on loopback. Tests wait for events, and assert no speed."""

import json
import signal
import subprocess
import sys
import time
from itertools import islice, takewhile

import av
import numpy as np
import pytest
from support.live import Server, train_video_model
from support.video import draw_time_code, encode_video, read_time_code

import phaseline
from phaseline import Stream
from phaseline.demo.operations import draw_operation
from phaseline.runtime.cpu import CpuEncoderRunner
from phaseline.video.streaming.address import parse_address
from phaseline.video.streaming.feed import Feed

SECRET = "hunter2"


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return train_video_model(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A video of one frame from the first phase, encoded as a camera would."""
    root = tmp_path_factory.mktemp("scene")
    draw_operation(root / "op.mp4", "op", 0, step_seconds=2.0)
    with av.open(str(root / "op.mp4")) as file:
        image = next(file.decode(video=0)).to_ndarray(format="rgb24")
    return encode_video(root / "scene.mp4", 4, 20, draw=lambda time: image, gop_size=5, max_b_frames=0)


def read_until_status(updates, status):
    """Return the updates up to and including the next one with `status`."""
    collected = []
    for update in islice(updates, 200):
        collected.append(update)
        if update.status == status:
            return collected
    raise AssertionError(f"no update had the status {status}")


@pytest.mark.parametrize("protocol", ["tcp", "udp", "rtsp"])
def test_a_lost_feed_is_missing_time_and_the_stream_keeps_its_state(
    model_directory, scene, protocol, capsys, tmp_path
):
    with (
        Server(scene, protocol, f"nurse:{SECRET}" if protocol == "rtsp" else None) as server,
        Stream(phaseline.load(model_directory), server.address, out=tmp_path, patience=1) as stream,
    ):
        updates = list(islice(stream, 3))
        server.stop()
        updates += read_until_status(stream, "missing") + list(islice(stream, 2))
        server.start()
        updates += read_until_status(stream, None)
    assert [update.time for update in updates] == [index / 4 for index in range(len(updates))]
    assert updates[0].labels["phase"] == "Access"
    assert all((update.labels["phase"] is None) == bool(update.status) for update in updates)
    assert updates[-1].remaining.seconds < updates[0].remaining.seconds - 0.5
    assert all(0 <= update.time - update.sampled <= 1 for update in updates if not update.status)
    assert stream.timeline.durations("status")["missing"] >= 0.75
    stderr = capsys.readouterr().err
    assert "lost at" in stderr and "is back at" in stderr and SECRET not in stderr
    assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_stalled_connection_is_missing_from_its_last_frame(model_directory, scene):
    with (
        Server(scene) as server,
        Stream(phaseline.load(model_directory), server.address, patience=1) as stream,
    ):
        updates = list(islice(stream, 2))
        server.silent = True
        updates += read_until_status(stream, "missing")
        assert all(update.time - update.sampled < 0.6 for update in updates if not update.status)
        server.silent = False
        assert read_until_status(stream, None)[-1].labels["phase"]


@pytest.mark.parametrize("b_frames", [0, 2])
def test_a_slow_reader_gets_new_frames_and_not_a_backlog(tmp_path, b_frames):
    with Server(
        encode_video(tmp_path / "clock.mp4", 30, 20, draw=draw_time_code, gop_size=10, max_b_frames=b_frames)
    ) as server:
        arrivals = iter(Feed(parse_address(server.address), timeout=3, startup_timeout=10))
        frame_times = []
        for arrival in islice(arrivals, 4):
            frame_times.append(read_time_code(arrival.decoded.frame.to_ndarray(format="rgb24")))
            time.sleep(0.7)
        arrivals.close()
    assert frame_times[-1] - frame_times[0] > 1  # Frame by frame, it would be 0.15.


@pytest.mark.parametrize("feed", [True, False])
def test_a_slow_machine_drops_frames_and_still_labels_every_sample(model_directory, scene, monkeypatch, feed):
    encode_one = CpuEncoderRunner._encode
    with (
        Server(scene) as server,
        Stream(phaseline.load(model_directory), server.address if feed else scene, realtime=True) as stream,
    ):
        monkeypatch.setattr(
            CpuEncoderRunner, "_encode", lambda *arguments: time.sleep(0.6) or encode_one(*arguments)
        )
        updates = list(takewhile(lambda update: update.time < 3, stream))
    assert [update.time for update in updates] == list(np.arange(0, 3, 0.25))
    assert 2 <= len({update.sampled for update in updates}) <= 8


def test_a_file_in_real_time_gives_no_update_early(model_directory, scene):
    with Stream(phaseline.load(model_directory), scene, realtime=True) as stream:
        start_time = time.monotonic()
        assert all(time.monotonic() - start_time >= update.time for update in islice(stream, 4))


def test_command_resumes_after_sigkill_and_exits_cleanly_on_sigterm(model_directory, scene, tmp_path):
    def run_command(address, update_count, stop_signal):
        command = [sys.executable, "-m", "phaseline", "live", model_directory, address]
        with subprocess.Popen(
            command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            updates = []
            for line in process.stdout:
                updates.append(json.loads(line))
                if sum(not update["status"] for update in updates) == update_count:
                    process.send_signal(stop_signal)
                    break
            out, err = process.communicate(timeout=30)
        assert SECRET.encode() not in err
        return updates + [json.loads(line) for line in out.splitlines()], process.returncode

    with Server(scene, "rtsp", f"nurse:{SECRET}") as server:
        first, _ = run_command(server.address, 4, signal.SIGKILL)
        (path,) = (tmp_path / "phaseline-live").glob("*.csv")
        assert ",phase,Access,0," in path.read_text()
        second, status = run_command(server.address, 2, signal.SIGTERM)
    assert status == 0 and second[0]["status"] == "missing"
    assert 0 < second[0]["time"] - first[-1]["time"] <= 0.5
    assert second[-1]["remaining"]["seconds"] < first[0]["remaining"]["seconds"] - 0.5
    assert ",phase,Access,0," in path.read_text()
    assert list(path.parent.glob("*.csv")) == [path] and ",status,missing," in path.read_text()


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("rtsp://nurse:{secret}@127.0.0.1:{port}/room", "401"),
        ("rtsp://127.0.0.1:{port}/user=nurse&password={secret}?key={secret}", "401"),
        ("rtsp://nurse:{secret}/x@127.0.0.1:{port}/room", "%2F"),
        ("rtsp://nurse:{secret}", "host or port"),
        ("rtsp:/nurse:{secret}@127.0.0.1:{port}", "rtsp://HOST"),
        ("nurse:{secret}@127.0.0.1:{port}/room", "rtsp://HOST"),
        ("http://nurse:{secret}@127.0.0.1:{port}/list.m3u8", "rtsp://HOST"),
        ("tcp://127.0.0.1", "host or port"),
    ],
)
def test_invalid_address_gives_one_line_without_its_password(
    cli, model_directory, scene, tmp_path, address, cause
):
    with Server(scene, "rtsp", "nurse:other") as server:
        address = address.format(secret=SECRET, port=server.port)
        result = cli("live", model_directory, address, "--out", tmp_path)
        swapped = cli("live", address, model_directory)
    assert (result.status, result.out) == (2, "") and cause in result.err.splitlines()[-1]
    assert swapped.status == 2 and SECRET not in result.err + swapped.err
    assert not list(tmp_path.glob("*.csv"))


def test_redirect_is_not_followed(cli, model_directory, scene, tmp_path):
    with Server(scene, "rtsp") as other, Server(scene, "rtsp", redirect=other.address) as server:
        result = cli("live", model_directory, f"{server.address}?channel=2", "--out", tmp_path)
    assert result.status == 2 and "redirects" in result.err and not other.requests
    assert server.requests[-1][0] == "DESCRIBE" and server.requests[-1][1].endswith("/room?channel=2")


def test_a_feed_that_never_starts_is_an_error(cli, model_directory, scene, tmp_path):
    with Server(scene) as server:
        pass
    for address, cause in [(server.address, "refused"), (f"device:{tmp_path}/camera", "no frame received")]:
        result = cli("live", model_directory, address, "--out", tmp_path, "--wait", 0.5)
        assert result.status == 2 and cause in result.err
