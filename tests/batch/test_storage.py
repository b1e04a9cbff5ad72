import json
import shutil

import numpy as np
import pytest
import s3fs
from support.archive import KEY, SECRET, parse_manifest, read_results, start_object_store

import phaseline
from phaseline.batch.sources import locate_cases
from phaseline.dataset import find_sources
from phaseline.storage.files import create_cache_directory
from phaseline.storage.scratch import create_scratch_directory


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with start_object_store(tmp_path_factory.mktemp("store")) as client:
        yield client


def upload_directory(store, directory, name):
    for path in directory.rglob("*"):
        if path.is_file():
            store.pipe_file(f"bucket/{name}/{path.relative_to(directory)}", path.read_bytes())
    return f"s3://bucket/{name}"


def test_recordings_model_and_results_may_all_be_in_a_bucket(store, operations, cli, tmp_path):
    model, sources = (
        upload_directory(store, operations / "model", "model"),
        upload_directory(store, operations / "unseen", "videos"),
    )
    store.pipe_file("bucket/videos/bad.mp4", b"not a video")
    result = cli("predict", model, sources, "s3://bucket/gone.mp4", "--out", "s3://bucket/out/")
    assert result.status == 1
    assert "Page: s3://bucket/out/index.html" in result.out
    store.get("bucket/out", str(remote := tmp_path / "remote"), recursive=True)
    cli("predict", operations / "model", operations / "unseen", "--out", tmp_path / "local")
    assert read_results(remote) == read_results(tmp_path / "local") != {}
    entries = parse_manifest((remote / "manifest.jsonl").read_text())
    assert (entries["op10"]["status"], entries["op10"]["source"]) == ("done", "s3://bucket/videos/op10.mp4")
    assert entries["bad"]["reason"].startswith("s3://bucket/videos/bad.mp4: ")
    assert entries["gone"]["reason"].startswith("s3://bucket/gone.mp4: no such file")
    output_text = (
        result.out + result.err + "".join(path.read_text() for path in remote.glob("*.*") if path.is_file())
    )
    assert KEY not in output_text and SECRET not in output_text
    assert not list(create_cache_directory("transfers").glob("*.files"))


def test_rerun_skips_finished_cases_and_keeps_edited_files(store, tables):
    sources = upload_directory(store, tables / "unseen", "tables")

    def run_batch():
        return phaseline.predict(tables / "model", sources, "s3://bucket/again")

    assert (run_batch().skipped, len(run_batch().skipped)) == ([], 3)
    store.copy("bucket/tables/case1-1.csv", "bucket/tables/case1-0.csv")
    assert run_batch().skipped == ["case1-1", "case1-2"]

    corrected = store.cat_file("bucket/again/case1-0.csv").replace(b",A,", b",B,")
    store.pipe_file("bucket/again/case1-0.csv", corrected)
    store.pipe_file("bucket/again/new.csv", b"someone's")
    store.copy("bucket/tables/case1-2.csv", "bucket/tables/case1-0.csv")
    store.copy("bucket/tables/case1-2.csv", "bucket/tables/new.csv")
    failures = run_batch().failures
    assert failures["case1-0"].startswith("s3://bucket/again/case1-0.csv: was changed")
    assert failures["new"].startswith("s3://bucket/again/new.csv: Phaseline did not write")
    assert store.cat_file("bucket/again/case1-0.csv") == corrected
    assert store.cat_file("bucket/again/new.csv") == b"someone's"


def test_bucket_is_discovered_like_a_local_directory(store, tmp_path):
    names = [
        "a [1]*.mp4",
        "Ö 2.b.MOV",
        "videos/c.mp4",
        "d/2.mp4",
        "d/10.mp4",
        "e/1.png",
        "e/2.png",
        "x.mp4",
        "y.mp4",
    ]
    for name in [*names, ".hidden.mp4", "f.npy"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "IM0001").write_bytes(bytes(128) + b"DICM")
    (tmp_path / "cases.csv").write_text("case,files,fps\nxy,y.mp4;x.mp4,\ne,,2\nd,,\n")
    (tmp_path / "labels.csv").write_text("case,level,label,start,end\nc,phase,A,0,1\n")
    np.savetxt(tmp_path / "long.csv", np.ones((9000, 2)), delimiter=",", header="time,v", comments="")
    url = upload_directory(store, tmp_path, "tree")
    store.pipe_file("bucket/tree/empty/", b"")
    for part, count in (("", 9), ("/d", 1), ("/e", 1), ("/a [1]*.mp4", 1)):
        expected, actual = find_sources([tmp_path / part[1:]], 5), locate_cases([url + part], 5)
        assert [case.source.case for case in actual] == [source.case for source in expected]
        assert len(actual) == count
        for case, source in zip(actual, expected, strict=True):
            with case.open_source() as copy:
                assert (copy.case, copy.kind, copy.rate) == (source.case, source.kind, source.rate)
                assert [p.read_bytes() for p in copy.paths] == [p.read_bytes() for p in source.paths]
    with pytest.raises(phaseline.PhaselineError, match=r"same case name as s3://bucket/tree/x\.mp4"):
        locate_cases([f"{url}/x.mp4", tmp_path / "x.mp4"])


def test_train_and_compare_read_and_write_buckets(store, tables, cli, tmp_path):
    data, recipe = (
        upload_directory(store, tables / "training", "data"),
        ("--recipe", "default:temporal=linear"),
    )
    assert cli("train", data, *recipe, "--out", "s3://bucket/trained").status == 0
    phaseline.predict("s3://bucket/trained", tables / "unseen", tmp_path)
    assert (
        len(phaseline.predict(tables / "model", tables / "unseen", tmp_path).skipped) == 3
    )  # The same model.
    assert cli("compare", data, *recipe, "--folds", 2, "--out", "s3://bucket/compared").status == 0
    assert len(json.loads(store.cat_file("bucket/compared/results.json"))["folds"]) == 2
    assert "lies in the data" in cli("compare", data, *recipe, "--out", f"{data}/out").err

    store.pipe_file("bucket/compared/results.json", b"edited")
    result = cli("compare", data, *recipe, "--folds", 2, "--out", "s3://bucket/compared")
    assert (result.status, store.cat_file("bucket/compared/results.json")) == (2, b"edited")
    (kept,) = create_cache_directory("unsent").glob("*/index.html")
    assert f"the results are in {kept.parent}" in result.err


def test_rejected_credentials_give_one_error_line_without_the_key(store, tables, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-wrong-secret")
    s3fs.S3FileSystem.clear_instance_cache()
    result = cli("predict", tables / "model", "s3://bucket/ready", "--out", tmp_path)
    s3fs.S3FileSystem.clear_instance_cache()
    (line,) = result.err.splitlines()
    assert (result.status, line.startswith("error: s3://bucket/ready: ")) == (2, True)
    assert "the-wrong-secret" not in line


@pytest.mark.parametrize(
    "url", ["memory://key:hunter2@b/a.mp4", "memory://key:hun/ter2@b", "http://127.0.0.1:1/a?s=hunter2"]
)
def test_credentials_in_a_url_are_rejected_and_not_echoed(tables, cli, tmp_path, url):
    for source, out in ((url, tmp_path / "out"), (tables / "unseen", url)):
        result = cli("predict", tables / "model", source, "--out", out)
        assert (result.status, "ter2" in result.err, "password" in result.err) == (2, False, True)
    assert not (tmp_path / "out").exists()


def test_other_fsspec_file_systems_are_supported(tables, tmp_path):
    shutil.copytree(tables / "unseen", tmp_path / "in")
    for skipped in (0, 3):
        batch = phaseline.predict(
            tables / "model", (tmp_path / "in").as_uri(), f"memory://{tmp_path.name}/out"
        )
        assert (len(batch.predictions), len(batch.skipped)) == (3, skipped)


def test_orphaned_temporary_copies_are_removed_but_not_those_in_use():
    (orphan := create_cache_directory("transfers") / ".0123456789abcdef.part").mkdir()
    with create_scratch_directory() as first, create_scratch_directory():
        assert (orphan.exists(), first.exists()) == (False, True)
    assert not first.exists()
