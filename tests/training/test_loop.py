import errno
import math
import os
import signal
import socket
import subprocess
import sys
import threading

import pytest
import torch
from safetensors.torch import load_file
from support import toy_task
from support.toy_task import OPTIMIZER_SETTINGS, ToyTask, create_toy_network
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from phaseline.core.errors import PhaselineError
from phaseline.core.settings.optimizer import OptimizerSettings
from phaseline.storage.files import create_cache_directory
from phaseline.training import loop
from phaseline.training.loop import shard_indices, train_network


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASELINE_CACHE", str(tmp_path))


def train_toy_network(task, settings=OPTIMIZER_SETTINGS, key="toy", seed=0, dropout=0.2):
    network = create_toy_network(dropout)
    train_network(network, task, settings, key=key, title="Toy", seed=seed)
    assert not network.training
    return network.state_dict()


def are_weights_equal(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def read_curve(name, key="toy"):
    events = EventAccumulator(str(create_cache_directory("runs") / key)).Reload()
    return {event.step: event.value for event in events.Scalars(f"Toy/{name}")}


def test_training_converges_and_writes_tensorboard_curves(capsys):
    train_toy_network(ToyTask())
    assert list(read_curve("loss")) == list(range(1, 9))
    assert read_curve("loss")[8] < read_curve("loss")[1] / 2
    assert read_curve("validation")[8] > 0.9
    assert f'tensorboard --logdir "{create_cache_directory("runs")}"' in capsys.readouterr().err


def test_the_seed_determines_the_weights():
    first = train_toy_network(ToyTask(), key="a")
    assert are_weights_equal(first, train_toy_network(ToyTask(), key="b"))
    assert not are_weights_equal(first, train_toy_network(ToyTask(), key="c", seed=1))


def test_a_finished_run_is_loaded_and_a_corrupt_one_retrained():
    first, repeated_task = train_toy_network(ToyTask()), ToyTask()
    assert are_weights_equal(first, train_toy_network(repeated_task))
    assert repeated_task.epochs == []
    (create_cache_directory("runs") / "toy" / "weights.safetensors").write_bytes(b"damaged")
    assert are_weights_equal(first, train_toy_network(repeated_task))
    assert len(repeated_task.epochs) == 8


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("scores", [[1, 5, 2, 2, 2, 2, 2, 2], [1, 5, 2, 2, 2, 2, 2, 6]])
def test_an_interrupted_run_resumes_to_the_same_result(monkeypatch, optimizer, scores):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL", 0)
    settings = OptimizerSettings(optimizer=optimizer, lr=0.03, epochs=8, decay="plateau", plateau_epochs=2)

    def raise_interrupt(epoch):
        if epoch == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_toy_network(ToyTask(scores=scores, before_epoch=raise_interrupt), settings)
    resumed_task = ToyTask(scores=scores)
    assert are_weights_equal(
        train_toy_network(resumed_task, settings),
        train_toy_network(ToyTask(scores=scores), settings, key="uninterrupted"),
    )
    assert resumed_task.epochs == [5, 6, 7]
    assert read_curve("loss") == read_curve("loss", "uninterrupted")
    assert not (create_cache_directory("runs") / "toy" / "checkpoint.safetensors").exists()


@pytest.mark.parametrize(
    ("keep", "scores", "expected_epoch"),
    [("best", [1, 3, 2], 1), ("last", [1, 3, 2], 2), ("best", [None] * 3, 2)],
)
def test_keep_selects_the_best_or_last_epoch(keep, scores, expected_epoch):
    task = ToyTask(scores=scores)
    assert torch.equal(
        train_toy_network(task, OptimizerSettings(epochs=3, keep=keep))["4.weight"],
        task.weight_history[expected_epoch],
    )


def test_learning_rate_is_reduced_on_a_plateau():
    settings = OptimizerSettings(lr=0.16, epochs=7, decay="plateau", plateau_epochs=2, plateau_factor=0.25)
    train_toy_network(ToyTask(scores=[1, 2, 2, 1, 1, 1, 3]), settings)
    assert list(read_curve("lr").values()) == pytest.approx([0.16] * 4 + [0.04] * 2 + [0.01])


def test_cosine_rates_are_taken_at_step_midpoints():
    train_toy_network(ToyTask())
    expected = [0.03 * (1 + math.cos(math.pi * (epoch + 3.5 / 4) / 8)) / 2 for epoch in range(8)]
    assert list(read_curve("lr").values()) == pytest.approx(expected)


def test_the_event_file_holds_no_host_name_or_path(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "theatre-7")
    train_toy_network(ToyTask())
    (event_file,) = (create_cache_directory("runs") / "toy").glob("events*")
    assert event_file.name == "events.out.tfevents.phaseline"
    assert b"theatre-7" not in event_file.read_bytes()
    assert bytes(tmp_path) not in event_file.read_bytes()


def test_a_full_cache_does_not_stop_training(monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = train_toy_network(ToyTask(), key="reference")
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL", 0)
    monkeypatch.setattr("shutil.copyfile", raise_disk_full)
    monkeypatch.setattr("phaseline.training.checkpoints.write_atomic", raise_disk_full)
    assert are_weights_equal(train_toy_network(ToyTask()), expected)


def test_divergence_raises_and_saves_no_weights():
    with pytest.raises(PhaselineError, match="lower `lr`"):
        train_toy_network(ToyTask(), OptimizerSettings(optimizer="sgd", lr=1e30, epochs=3))
    assert not (create_cache_directory("runs") / "toy" / "weights.safetensors").exists()


def test_a_long_run_logs_its_estimated_duration(monkeypatch, capsys):
    monkeypatch.setattr(loop, "_ESTIMATE_DELAY", 0)
    monkeypatch.setattr(loop, "_MIN_LOGGED_ESTIMATE", 0)
    train_toy_network(ToyTask())
    assert capsys.readouterr().err.count("Toy: expected to take about") == 1


def test_two_runs_that_share_a_cache_train_once():
    tasks = [ToyTask(), ToyTask()]
    networks = [create_toy_network(), create_toy_network()]
    threads = [
        threading.Thread(
            target=train_network, args=(*pair, OPTIMIZER_SETTINGS), kwargs={"key": "toy", "title": "Toy"}
        )
        for pair in zip(networks, tasks, strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(len(task.epochs) for task in tasks) == [0, 8]
    assert are_weights_equal(*(network.state_dict() for network in networks))


def test_shards_are_equal_and_cover_every_batch():
    assert [shard_indices(5, (process, 2)) for process in range(2)] == [[0, 2, 4], [1, 3, 0]]
    assert [shard_indices(1, (process, 3)) for process in range(3)] == [[0], [0], [0]]


def start_process(output_directory, kill_epoch=-1, **environment):
    command = [sys.executable, toy_task.__file__, str(output_directory), str(kill_epoch)]
    return subprocess.Popen(command, env=os.environ | environment)


def test_a_killed_process_resumes_to_the_same_result(tmp_path):
    assert start_process(tmp_path, kill_epoch=3).wait(300) == -signal.SIGKILL
    resumed_task = ToyTask()
    assert are_weights_equal(
        train_toy_network(resumed_task, dropout=0),
        train_toy_network(ToyTask(), key="uninterrupted", dropout=0),
    )
    assert resumed_task.epochs == [3, 4, 5, 6, 7]


def test_two_processes_equal_one_with_batches_twice_as_large(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    processes = [
        start_process(tmp_path, RANK=rank, LOCAL_RANK=rank, GLOO_SOCKET_IFNAME="lo", **group) for rank in "01"
    ]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    first, second = (load_file(tmp_path / f"{rank}.safetensors") for rank in "01")
    assert are_weights_equal(first, second)
    torch.testing.assert_close(
        first,
        dict(train_toy_network(ToyTask(steps_per_epoch=2), key="single-process", dropout=0)),
        atol=1e-4,
        rtol=0,
    )
