import shutil
import stat
from dataclasses import replace

import numpy as np
import pytest
from support.video import remux_video

import phaseline
from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.features.motion import compute_motion, compute_thumbnail
from phaseline.features.recordings import RecordingFeatures
from phaseline.storage.files import Blob, FileSnapshot


class CountingRunner:
    """Passes frames to the real encoder, counts them, and can be interrupted."""

    def __init__(self, runner, stop_at=None):
        self.runner, self.arithmetic, self.count, self.stop_at = runner, runner.arithmetic, 0, stop_at

    def map(self, items):
        for rows in self.runner.map(items):
            if self.count == self.stop_at:
                raise KeyboardInterrupt
            self.count += 1
            yield rows


@pytest.fixture
def encode(operations, tmp_path, monkeypatch):
    monkeypatch.setenv("PHASELINE_CACHE", str(tmp_path / "cache"))
    encoding = phaseline.load(operations / "model").pipelines[0].encoding

    def run(path=operations / "unseen/op10.mp4", stop_at=None, **changes):
        runner = CountingRunner(encoding.runner, stop_at)
        modified = replace(encoding, runner=runner, encoder=replace(encoding.encoder, **changes))
        with RecordingFeatures(Source("case", "video", (path,)), modified) as features:
            return features.read_samples(features.plan_samples(np.arange(20.0))).values, runner.count

    run.encoder = encoding.encoder
    return run


def test_a_second_run_encodes_nothing_even_under_another_name(encode, operations, tmp_path):
    rows, count = encode()
    second_rows, second_count = encode(shutil.copy(operations / "unseen/op10.mp4", tmp_path / "renamed.mp4"))
    assert (count, second_count) == (20, 0)
    assert np.array_equal(rows, second_rows)


def test_other_content_weights_or_preprocessing_miss_the_cache(encode, operations, tmp_path):
    path = tmp_path / "case.mp4"
    for name in ("op10", "op11"):
        shutil.copy(operations / f"unseen/{name}.mp4", path)
        assert encode(path)[1] == 20
    assert encode(path, tensors=Blob(b"other weights"))[1] == 20
    assert encode(path, spec=encode.encoder.spec.model_copy(update={"mean": (0.0, 0.0, 0.0)}))[1] == 20


def test_an_interrupted_run_resumes(encode):
    with pytest.raises(KeyboardInterrupt):
        encode(stop_at=7)
    assert encode()[1] == 13


def test_corrupt_cache_is_rebuilt(encode, operations, tmp_path):
    rows, _ = encode()
    expected = phaseline.load(operations / "model").predict(operations / "unseen/op10.mp4")
    for path in (path for path in (tmp_path / "cache").rglob("*") if path.is_file()):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 0xFF
        path.write_bytes(content)
    second_rows, count = encode()
    assert count == 20
    assert np.array_equal(rows, second_rows)
    assert phaseline.load(operations / "model").predict(operations / "unseen/op10.mp4") == expected


@pytest.mark.parametrize("is_preallocated", [False, True])
def test_a_copy_that_finishes_during_a_run_does_not_poison_the_cache(
    encode, operations, tmp_path, monkeypatch, is_preallocated
):
    path = tmp_path / "case.mp4"
    remux_video(path, [operations / "unseen/op10.mp4"], container_options={"movflags": "faststart"})
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 20].ljust(len(content) * is_preallocated, b"\0"))
    compute_digests = FileSnapshot.compute_digests

    def finish_copy(snapshot):
        path.write_bytes(content)
        return compute_digests(snapshot)

    with monkeypatch.context() as patch:
        patch.setattr(FileSnapshot, "compute_digests", finish_copy)
        with pytest.raises(PhaselineError, match=r"case\.mp4: changed while it was read"):
            encode(path)
    assert not list((tmp_path / "cache").glob("*features/*/*.npz"))
    assert encode(path)[1] == 20


def test_only_a_change_of_content_fails_an_open_recording(operations, tmp_path, encode):
    path = tmp_path / "case.mp4"
    shutil.copy(operations / "unseen/op10.mp4", path)
    encoding = phaseline.load(operations / "model").pipelines[0].encoding
    with RecordingFeatures(Source("case", "video", (path,)), encoding) as features:
        path.touch()
        assert len(features.read_samples(features.plan_samples(np.arange(3.0))).times) == 3
        shutil.copy(operations / "unseen/op11.mp4", path)
        with pytest.raises(PhaselineError, match="changed while it was read"):
            features.read_samples(features.plan_samples(np.arange(9.0)))
    assert encode()[1] == 17


def test_features_need_no_writable_cache(encode, tmp_path, monkeypatch):
    expected, _ = encode()
    (tmp_path / "file").touch()
    monkeypatch.setenv("PHASELINE_CACHE", str(tmp_path / "file/cache"))
    rows, count = encode()
    assert count == 20
    assert np.array_equal(rows, expected)


def test_cache_is_private_and_clearing_it_keeps_other_files(encode, cli, tmp_path):
    encode()
    cache = tmp_path / "cache"
    assert {stat.S_IMODE(path.stat().st_mode) for path in (cache, *cache.iterdir())} == {0o700}
    (cache / "phaseline-demo").mkdir()
    assert "features" in cli("cache").out
    assert cli("cache", "--clear").status == 0
    assert [path.name for path in cache.iterdir()] == ["phaseline-demo"]


def test_motion_encodes_direction_and_is_independent_of_batching():
    y, x = np.mgrid[:96, :96]
    images = [128 + 60 * (np.sin((x - shift) / 9) + np.sin(y / 7)) for shift in (0, 1, 0, 0)]
    thumbnails = np.array([compute_thumbnail(np.dstack([image] * 3).astype(np.uint8)) for image in images])
    rows = compute_motion(thumbnails)
    assert np.sign(rows[:, :49].mean(1).round(2)).tolist() == [0, 1, -1, 0]
    assert np.abs(rows[:, 49:98]).mean() < 0.1 * np.abs(rows[:, :49]).mean()
    assert compute_motion(thumbnails[2:3], previous=thumbnails[1:2]) == pytest.approx(rows[2:3])
