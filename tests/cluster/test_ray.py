import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.archive import (
    SEAWEEDFS_PATH,
    TextReader,
    get_visible_gpus,
    read_results,
    read_statuses,
    start_two_node_cluster,
)
from support.spine import LINEAR_RECIPE

import phaseline
from phaseline.core.executor import Failure, SourceTask
from phaseline.core.source import Source
from phaseline.inference.bundle import get_model_digest

pytest.importorskip("ray", reason="Ray has no build for Python 3.15")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="several nodes on one machine need Linux")

# Resolves to a different directory in each process, so workers cannot read the driver's files.
DRIVER_CWD = Path("/proc/self/cwd")


@pytest.fixture(scope="module")
def node_directories(tmp_path_factory):
    return tmp_path_factory.mktemp("nodes")


@pytest.fixture(scope="module")
def address(node_directories):
    with start_two_node_cluster(node_directories) as address:
        yield address


def test_two_nodes_match_one_process_despite_a_killed_worker(
    address, node_directories, operations, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    videos = sorted(operations.glob("*/op*.mp4"))
    for index in range(18):
        shutil.copy(videos[index % len(videos)], tmp_path / f"in/c{index}.mp4")
    (tmp_path / "in/bad.mp4").write_text("not a video")
    yielded_indices = []

    class WorkerKillingCluster(phaseline.RayCluster):
        def map(self, process_batch, tasks):
            for index, result in super().map(process_batch, tasks):
                yielded_indices.append(index)
                if len(yielded_indices) == 3:
                    children = psutil.Process().children(recursive=True)
                    next(child for child in children if child.name().startswith("ray::Worker")).kill()
                yield index, result

    with WorkerKillingCluster(address) as cluster:
        distributed = phaseline.predict(
            operations / "model", DRIVER_CWD / "in", "distributed", executor=cluster
        )
    assert "A worker died" in capsys.readouterr().err
    local = phaseline.predict(operations / "model", DRIVER_CWD / "in", "local")
    assert sorted(yielded_indices) == list(range(19))
    assert read_results(tmp_path / "distributed") == read_results(tmp_path / "local")
    assert (len(distributed.predictions), distributed.failures) == (18, local.failures)
    assert read_statuses(tmp_path / "distributed") == read_statuses(tmp_path / "local")
    for node in ("first", "second"):
        assert list((node_directories / node).glob("phaseline-features/*/*.npz"))
    assert not list(node_directories.glob("*/phaseline-transfers/*.files/**/*.mp4"))


def test_crashing_task_fails_in_isolation_and_callable_loads_once(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = [str(index) for index in range(200)]
    texts[100], texts[7] = "crash", "long" * 5_000_000
    for index, text in enumerate(texts):
        (tmp_path / f"{index}.txt").write_text(text)
    tasks = [SourceTask([Source("", "table", (DRIVER_CWD / f"{index}.txt",))]) for index in range(201)]
    with phaseline.RayCluster(address) as cluster:
        outputs = sorted(cluster.map(TextReader(), tasks))
    assert [index for index, _ in outputs] == list(range(201))
    assert outputs.pop()[1] == Failure(f"{DRIVER_CWD}/200.txt: No such file or directory")
    assert outputs.pop(100)[1].reason.startswith(f"{DRIVER_CWD}/100.txt: its worker died 3 times")
    assert [text for _, (text, _, _) in outputs] == texts[:100] + texts[101:]
    assert {load_count for _, (_, _, load_count) in outputs} == {1}


def test_a_worker_is_given_the_gpu_that_ray_offers(address):
    with phaseline.RayCluster(address) as cluster:
        assert list(cluster.map(get_visible_gpus, [SourceTask([])])) == [(0, "0")]


def test_training_and_comparing_give_the_same_results(address, operations, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(operations)
    monkeypatch.setenv("PHASELINE_CACHE", str(tmp_path / "cache"))
    data, ray = DRIVER_CWD / "training", ["--ray", address]
    assert cli("train", data, "--recipe", LINEAR_RECIPE, "--out", tmp_path / "model", *ray).status == 0
    assert not list((tmp_path / "cache").glob("phaseline-features/*/*.npz"))
    assert (
        len({get_model_digest(phaseline.load(root / "model").bundle) for root in (tmp_path, operations)}) == 1
    )

    for name, options in (("distributed", ray), ("local", [])):
        result = cli(
            "compare", data, "--recipe", LINEAR_RECIPE, "--folds", 2, "--out", tmp_path / name, *options
        )
        assert (result.status, "Fold 2 of 2" in result.err) == (0, name == "local")
    distributed, local = (
        json.loads((tmp_path / name / "results.json").read_text()) for name in ("distributed", "local")
    )
    assert distributed == local


def test_unreachable_address_gives_a_one_line_error(tables, cli, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        result = cli("predict", tables / "model", tables / "unseen", "--out", tmp_path, "--ray", address)
    assert (result.status, result.err) == (2, f"error: --ray {address}: Connection refused\n")


def test_a_local_cluster_reads_a_bucket_and_stays_on_loopback(tables, tmp_path):
    """Traced at the system calls, as much of Ray is not Python, and in a network that holds only loopback."""
    tools = [SEAWEEDFS_PATH, *map(shutil.which, ["strace", "ip", "unshare"])]
    if not all(tools) or subprocess.call(["unshare", "-rn", "true"]):
        pytest.skip("needs weed, strace, ip and permission to create a network namespace")
    (home := tmp_path / "home").mkdir()
    script = """
import subprocess, sys
from pathlib import Path
from support.archive import start_object_store
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
with start_object_store(Path.cwd()) as store:
    store.put(sys.argv[1], "bucket/in", recursive=True)
    sys.exit(subprocess.call(sys.argv[2:]))
"""
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        "trace",
        "-e",
        "trace=connect,bind,sendto,sendmsg,sendmmsg",
    ]
    predict = [
        sys.executable,
        "-m",
        "phaseline",
        "predict",
        tables / "model",
        "s3://bucket/in",
        "--out",
        "out",
    ]
    process = subprocess.run(
        ["unshare", "-rn", sys.executable, "-c", script, tables / "unseen", *trace, *predict, "--ray"],
        env={
            "PATH": os.environ["PATH"],
            "HOME": home,
            "PHASELINE_QUIET": "1",
            "PYTHONPATH": Path(__file__).parents[1],
        },
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert list(read_statuses(tmp_path / "out").values()) == ["done"] * 3
    calls = (tmp_path / "trace").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls))
    assert {"127.0.0.1"} <= addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert "htons(53)" not in calls
    assert not Path(re.search(r'"(/tmp/ray-\w+)/', calls)[1]).exists()
    assert {path.name for path in home.iterdir()} == {".cache"}
