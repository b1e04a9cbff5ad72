"""No command uses the network. The environment is cleared, since some libraries disable telemetry in CI."""

import os
import socket
import subprocess
import sys

import pytest
import timm
from safetensors.torch import save_file
from support.spine import LINEAR_RECIPE, evaluate_accuracy

# A sitecustomize module, so it also runs in workers. It logs socket calls and allows only loopback.
AUDIT_HOOK = """
import os, sys

def audit_socket(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        with open(os.environ["AUDIT_LOG"], "a") as log:
            print(event, arguments, file=log)
        if "127.0.0.1" not in repr(arguments):
            raise OSError("no network")

sys.addaudithook(audit_socket)
"""


@pytest.fixture
def run_python(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(AUDIT_HOOK)
    (tmp_path / "home").mkdir()
    base_environment = {
        "HOME": tmp_path / "home",
        "PYTHONPATH": tmp_path,
        "AUDIT_LOG": tmp_path / "log",
        "OMP_NUM_THREADS": "1",
    }

    def run_process(*arguments, **variables):
        environment = {"PATH": os.defpath, **base_environment, **variables}
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)

    return run_process


def test_training_in_int8_and_predicting_use_no_network_and_predicting_no_pytorch(
    run_python, operations, tmp_path
):
    save_file(timm.create_model("test_resnet").state_dict(), weights := tmp_path / "weights.safetensors")
    recipe, model = f"{LINEAR_RECIPE},precision=int8,weights={weights}", tmp_path / "model"
    trained = run_python(
        "-m", "phaseline", "train", operations / "training", "--out", model, "--recipe", recipe
    )
    assert trained.returncode == 0, trained.stderr
    assert "int8 is" in trained.stderr
    assert weights.name not in (model / "config.json").read_text() + (model / "README.md").read_text()
    weights.unlink()

    arguments = ("predict", model, operations / "unseen", "--out", tmp_path / "out")
    predicted = run_python("-X", "importtime", "-m", "phaseline", *arguments, PHASELINE_BACKEND="openvino")
    assert predicted.returncode == 0
    imported = {line.rpartition("|")[2].strip() for line in predicted.stderr.splitlines()}
    assert "openvino" in imported
    assert "torch" not in imported
    assert evaluate_accuracy(tmp_path / "out", operations / "unseen") > 85
    assert not (tmp_path / "log").exists()
    assert {path.name for path in (tmp_path / "home").iterdir()} <= {".cache", "Library"}


def test_failed_weights_download_gives_a_one_line_error(run_python, operations, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{closed.getsockname()[1]}"
        result = run_python(
            "-m", "phaseline", "train", operations / "training", "--out", tmp_path / "m", HF_ENDPOINT=hub
        )
    assert result.returncode == 2
    (line,) = (line for line in result.stderr.splitlines() if not line.startswith("warning:"))
    assert "dinov2" in line
    assert "encoder.weights=FILE" in line
    assert "127.0.0.1" in (tmp_path / "log").read_text()  # Confirms that the hook logs connections.
