import errno
import json
import shutil

import pytest

import phaseline
from phaseline.storage import files


@pytest.fixture
def model_directory(operations, tmp_path):
    return shutil.copytree(operations / "model", tmp_path / "model")


def test_model_holds_no_pickle_case_name_or_path(operations):
    for path in (path for path in (operations / "model").iterdir() if path.is_file()):
        assert path.suffix in {".json", ".md", ".safetensors", ".xml", ".bin"}
        for secret in (operations.name, "site-packages", "pytest-", "op3.mp4", '"op3"'):
            assert secret.encode() not in path.read_bytes(), path


def _truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def _flip_bit(path):
    content = bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "corrupt", [_truncate_file, _flip_bit, lambda path: path.write_bytes(b""), lambda path: path.unlink()]
)
@pytest.mark.parametrize(
    "pattern", ["config.json", "encoder-*.safetensors", "temporal-*.xml", "encoder-*.bin"]
)
def test_corruption_gives_one_error_line_that_names_the_file(
    model_directory, operations, cli, tmp_path, pattern, corrupt
):
    (path,) = model_directory.glob(pattern)
    corrupt(path)
    result = cli("predict", model_directory, operations / "unseen/op10.mp4", "--out", tmp_path / "out")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert path.name in result.err


def test_newer_format_requires_a_newer_release(model_directory):
    (model_directory / "config.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(phaseline.PhaselineError, match="newer Phaseline"):
        phaseline.load(model_directory)


def test_full_disk_at_any_write_leaves_a_complete_model(model_directory, tables, monkeypatch):
    new_model, original_fsync = phaseline.load(tables / "model"), files.os.fsync
    old_procedure, procedures = phaseline.load(model_directory).procedure, []
    for allowed_count in range(30):
        remaining_writes = iter(range(allowed_count))

        def fsync(descriptor, remaining_writes=remaining_writes):
            if next(remaining_writes, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            original_fsync(descriptor)

        monkeypatch.setattr(files.os, "fsync", fsync)
        try:
            new_model.save(model_directory)
            break
        except OSError:
            procedures.append(phaseline.load(model_directory).procedure)
    assert procedures[0] == old_procedure
    assert all(procedure in (old_procedure, new_model.procedure) for procedure in procedures)
    assert {path.name for path in model_directory.iterdir()} == {
        path.name for path in (tables / "model").iterdir()
    }


def test_saving_keeps_unrelated_files(model_directory, tables, tmp_path, cli):
    (model_directory / "notes.txt").write_text("mine")
    phaseline.load(tables / "model").save(model_directory)
    assert (model_directory / "notes.txt").read_text() == "mine"
    (tmp_path / "README.md").write_text("mine")
    result = cli("train", tables / "training", "--out", tmp_path)
    assert (result.status, (tmp_path / "README.md").read_text()) == (2, "mine")
    assert "Plan" not in result.err
