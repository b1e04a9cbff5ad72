import io
import os
import pickle
import selectors
import socket
import struct
import tarfile
from argparse import Namespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from phaseline.core.errors import PhaselineError
from phaseline.encoders.weights import load_strictly, read_weights

STATE_DICT = {"weight": torch.ones(1, 2), "bias": torch.zeros(1)}


@pytest.mark.parametrize("file_format", ["safetensors", "torch", "old torch", "checkpoint"])
def test_common_checkpoint_formats_are_read(tmp_path, file_format):
    path = tmp_path / ("w.safetensors" if file_format == "safetensors" else "w.pickle")
    if file_format == "safetensors":
        save_file(STATE_DICT, path)
    elif file_format == "checkpoint":
        torch.save(
            {"epoch": 3, "state_dict": {f"module.{name}": value for name, value in STATE_DICT.items()}}, path
        )
    else:
        torch.save(STATE_DICT, path, _use_new_zipfile_serialization=file_format == "torch")
    torch.testing.assert_close(read_weights(str(path)), STATE_DICT)


def save_as_tar_archive(state_dict, path):
    """The layout of PyTorch 0.1, for a dict of contiguous float32 tensors."""
    storages, tensors, objects = io.BytesIO(), io.BytesIO(), io.BytesIO()
    for file in (storages, tensors):
        pickle.dump(len(state_dict), file, 2)
    for tensor in state_dict.values():
        pickle.dump((id(tensor) + 1, "cpu", torch.FloatStorage), storages, 2)
        storages.write(struct.pack("<q", tensor.numel()) + tensor.numpy().tobytes())
        pickle.dump((id(tensor), id(tensor) + 1, torch.FloatTensor), tensors, 2)
        tensors.write(np.array([tensor.dim(), *tensor.shape, *tensor.stride(), 0], "<i8").tobytes())
    pickle.dump([], storages, 2)
    pickler = pickle.Pickler(objects, 2)
    pickler.persistent_id = lambda value: str(id(value)) if isinstance(value, torch.Tensor) else None
    pickler.dump(state_dict)
    with tarfile.open(path, "w") as archive:
        for name, file in {"storages": storages, "tensors": tensors, "pickle": objects}.items():
            member = tarfile.TarInfo(name)
            member.size = file.tell()
            archive.addfile(member, io.BytesIO(file.getvalue()))


def save_as_stream(value, path):
    torch.save(value, path, _use_new_zipfile_serialization=False)


def test_a_tar_archive_of_pytorch_0_1_is_read(tmp_path):
    expected = {"weight": torch.arange(24.0).reshape(2, 3, 4), "bias": torch.tensor([5.0, 7.0])}
    save_as_tar_archive(expected, tmp_path / "w.pth")
    torch.testing.assert_close(read_weights(str(tmp_path / "w.pth")), expected)


def test_a_legacy_file_keeps_views_dtypes_and_parameters(tmp_path):
    shared = torch.arange(30.0)
    expected = nn.BatchNorm1d(3).state_dict()
    expected |= {"slice": shared[4:10], "transposed": shared.reshape(5, 6).T, "empty": torch.zeros(0)}
    expected |= {"half": shared.half(), "bfloat": shared.bfloat16(), "parameter": nn.Parameter(shared + 1)}
    save_as_stream(expected, tmp_path / "w.pt")
    torch.testing.assert_close(read_weights(str(tmp_path / "w.pt")), dict(expected), rtol=0, atol=0)


def test_a_truncated_legacy_file_is_rejected(tmp_path):
    save_as_stream(STATE_DICT, path := tmp_path / "w.pt")
    content = path.read_bytes()
    for length in range(0, len(content), 7):
        path.write_bytes(content[:length])
        with pytest.raises(PhaselineError, match="is corrupt"):
            read_weights(str(path))


@pytest.mark.parametrize("save", [torch.save, save_as_stream])
@pytest.mark.parametrize(
    ("key", "prefix"),
    [("teacher", "backbone."), ("teacher", "module.backbone."), ("model", "teacher.backbone.")],
)
def test_the_backbone_of_a_self_supervised_checkpoint_is_selected(tmp_path, save, key, prefix):
    tensors = {prefix + name: value for name, value in STATE_DICT.items()}
    tensors[prefix.replace("backbone.", "head.weight")] = torch.ones(3)
    save({"student": {"weight": torch.zeros(1)}, key: tensors, "args": Namespace(lr=1)}, tmp_path / "w.pth")
    torch.testing.assert_close(read_weights(str(tmp_path / "w.pth")), STATE_DICT)


@pytest.mark.parametrize(
    "save", [torch.save, save_as_stream, lambda value, path: path.write_bytes(pickle.dumps(value))]
)
def test_pickled_code_is_rejected_and_not_executed(tmp_path, save):
    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    save({"weight": CreatesDirectory()}, tmp_path / "w.pt")
    with pytest.raises(PhaselineError, match=r"w\.pt: is corrupt, or contains objects other than tensors"):
        read_weights(str(tmp_path / "w.pt"))
    assert not (tmp_path / "ran").exists()


def test_a_huge_hub_timeout_does_not_overflow_the_client(monkeypatch):
    def wait_for_socket(url, timeout):
        reader, writer = socket.socketpair()
        with reader, writer, selectors.DefaultSelector() as selector:
            selector.register(writer, selectors.EVENT_WRITE)
            selector.select(timeout)
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", wait_for_socket)
    with pytest.raises(PhaselineError, match="no route"):
        read_weights("hf-hub:lab/absent")


def test_a_mistyped_path_is_not_looked_up_on_the_hub(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: pytest.fail("the hub was contacted"))
    with pytest.raises(PhaselineError, match="no such file"):
        read_weights("weights/i3d.pt")


def test_offline_a_cached_hub_file_loads_and_a_cache_miss_gives_a_hint(tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--lab--i3d", "0" * 40
    (repository / "snapshots" / commit / "rgb").mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    torch.save(STATE_DICT, repository / "snapshots" / commit / "rgb" / "w.pt")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))

    def raise_connection_error(url, timeout):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", raise_connection_error)
    torch.testing.assert_close(read_weights("hf-hub:lab/i3d/rgb/w.pt"), STATE_DICT)
    with pytest.raises(PhaselineError, match=r"lab/other: .* fetched \(no route\).*encoder.weights=FILE"):
        read_weights("hf-hub:lab/other")


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"weight": STATE_DICT["weight"]}, "missing key bias"),
        (STATE_DICT | {"extra": torch.ones(1)}, "unexpected key extra"),
        (STATE_DICT | {"bias": torch.ones(3)}, r"bias has shape \[3\], expected \[1\]"),
        (STATE_DICT | {"bias": torch.tensor([torch.nan])}, "bias is not finite"),
    ],
)
def test_a_mismatched_checkpoint_leaves_the_network_unchanged(tensors, cause):
    network = nn.Linear(2, 1)
    initial_weight = network.weight.clone()
    with pytest.raises(PhaselineError, match=f"w.pt: does not match the network: {cause}"):
        load_strictly(network, tensors, "w.pt")
    assert torch.equal(network.weight, initial_weight)
