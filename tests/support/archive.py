"""A real object store and a two-node Ray cluster, both on loopback, and callables to run on workers."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

from phaseline.core.executor import Failure

SEAWEEDFS_PATH = shutil.which("weed")
KEY, SECRET = "archive-test-key", "archive/test+secret"


def parse_manifest(text):
    return {entry["case"]: entry for entry in map(json.loads, text.splitlines())}


def read_statuses(output_directory):
    return {
        case: entry["status"]
        for case, entry in parse_manifest((output_directory / "manifest.jsonl").read_text()).items()
    }


def read_results(output_directory):
    """Return the predictions in `output_directory` by file name, without their `inputs` field."""
    details = {
        path.name: json.loads(path.read_text()) | {"inputs": None} for path in output_directory.glob("*.json")
    }
    return details | {path.name: path.read_text() for path in output_directory.glob("*.csv")}


def _find_free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@contextmanager
def start_object_store(directory):
    """Start SeaweedFS with the bucket `bucket`, set the AWS environment variables, and yield a client."""
    import s3fs

    if not SEAWEEDFS_PATH:
        pytest.skip("needs SeaweedFS (`weed`) on PATH; .ci/run installs it")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, _find_free_ports(len(names)), strict=True))
    command = [
        SEAWEEDFS_PATH,
        "server",
        "-s3",
        "-dir=.",
        "-ip=127.0.0.1",
        "-s3.config=s3.json",
        "-s3.port.iceberg=0",
    ]
    command += ["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"]
    command += [
        "-volume.max=64",
        "-volume.minFreeSpace=0",
        "-s3.localSocket=s3.sock",
        "-filer.localSocket=f.sock",
    ]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with ExitStack() as stack:
        log = stack.enter_context((directory / "log").open("w"))
        server = stack.enter_context(subprocess.Popen(command, cwd=directory, stdout=log, stderr=log))
        stack.callback(server.kill)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }
        stack.enter_context(patch.dict(os.environ, inherited | environment, clear=True))
        stack.callback(s3fs.S3FileSystem.clear_instance_cache)
        client, deadline = s3fs.S3FileSystem(use_listings_cache=False), time.monotonic() + 90
        while True:
            try:
                socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
                client.makedirs("bucket", exist_ok=True)
                client.pipe_file("bucket/ready", b"x" * 10_000)
                break
            except OSError:
                assert server.poll() is None and time.monotonic() < deadline, (directory / "log").read_text()
                time.sleep(0.2)
        yield client


@contextmanager
def start_two_node_cluster(directory):
    """Yield the address. Each node has one core, and a separate cache and working directory.

    The second node declares a GPU, which is never used.
    """
    from ray.cluster_utils import Cluster

    from phaseline.cluster.connection import isolate_nodes

    with isolate_nodes() as temp, patch.dict(os.environ, RAY_TMPDIR=temp, PHASELINE_BACKEND="openvino"):
        Path(temp, "ray").mkdir()  # Ray records the address here, hidden from `--ray auto`.
        cluster = Cluster()
        try:
            for gpus, name in enumerate(("first", "second")):
                (home := directory / name).mkdir()
                environment = {"PHASELINE_CACHE": str(home), "PYTHONPATH": str(Path(__file__).parents[1])}
                with chdir(home), patch.dict(os.environ, environment):
                    cluster.add_node(
                        include_dashboard=False, temp_dir=temp, num_gpus=gpus, resources={"TPU": 0}
                    )
            yield cluster.address
        finally:
            cluster.shutdown()


def get_visible_gpus(tasks):
    return [os.environ["CUDA_VISIBLE_DEVICES"] for _ in tasks]


class TextReader:
    """Yields each file's text, the process ID and the unpickle count. The text "crash" kills the process."""

    load_count = 0

    def __reduce__(self):
        return self._load, ()

    @classmethod
    def _load(cls):
        cls.load_count += 1
        return cls()

    def __call__(self, tasks):
        for task in tasks:
            try:
                text = task.sources[0].path.read_text()
            except OSError as error:
                yield Failure(f"{error.filename}: {error.strerror}")
                continue
            if text == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            yield text, os.getpid(), self.load_count
