import json
import shutil

import numpy as np
import pytest
from support.spine import evaluate_accuracy, simulate_noisy_case, write_table
from support.video import remux_video

import phaseline
from phaseline.formats import read_labels


def test_unseen_operations_get_timelines_details_and_a_page(operations, cli, tmp_path):
    result = cli("predict", operations / "model", operations / "unseen", "--out", tmp_path)
    assert result.status == 0
    assert str(tmp_path / "index.html") in result.out
    assert "op11" in (tmp_path / "index.html").read_text()
    assert (tmp_path / "op10.csv").read_text().startswith("case,level,label,start,end,confidence")
    assert evaluate_accuracy(tmp_path, operations / "unseen") > 90
    assert evaluate_accuracy(tmp_path, operations / "unseen", "step") > 70
    timeline = phaseline.load(operations / "model").predict(operations / "unseen/op10.mp4")
    assert read_labels(tmp_path / "op10.csv") == {"op10": timeline}
    details = json.loads((tmp_path / "op10.json").read_text())
    second = details["levels"]["step"][1]
    assert details["duration"] == timeline["phase"][-1].end
    assert second["start_interval"][0] < second["start"] < second["start_interval"][1]


def test_invalid_cases_log_one_line_each_and_others_are_written(operations, tables, cli, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video")
    invalid_sources = [
        tmp_path / "empty.mp4",
        tmp_path / "text.mp4",
        tmp_path / "gone.mp4",
        tables / "unseen/case1-0.csv",
    ]
    result = cli(
        "predict",
        operations / "model",
        *invalid_sources,
        operations / "unseen/op10.mp4",
        "--out",
        tmp_path / "out",
    )
    assert result.status == 1
    assert [path.name for path in (tmp_path / "out").glob("*.csv")] == ["op10.csv"]
    for path in invalid_sources:
        assert sum(path.name in line for line in result.err.splitlines()) == 1
    assert cli("predict", operations / "model", invalid_sources[0], "--out", tmp_path / "none").status == 2


def test_a_rerun_replaces_its_own_output_but_never_a_correction_or_a_source(tables, cli, tmp_path):
    arguments = ("predict", tables / "model", tables / "unseen", "--out", tmp_path / "out")
    assert (cli(*arguments).status, cli(*arguments).status) == (0, 0)
    corrected = tmp_path / "out/case1-0.csv"
    corrected.write_text(text := corrected.read_text().replace(",A,", ",B,"))
    result = cli(*arguments)
    assert (result.status, corrected.read_text()) == (1, text)
    assert "case1-0.csv: was changed" in result.err

    source = shutil.copy(tables / "unseen/case1-1.csv", tmp_path)
    assert cli("predict", tables / "model", source, "--out", tmp_path).status == 2
    assert (tmp_path / "case1-1.csv").read_bytes() == (tables / "unseen/case1-1.csv").read_bytes()


def test_table_columns_are_matched_by_name(tables, tmp_path):
    model, source = phaseline.load(tables / "model"), tables / "unseen/case1-0.csv"
    values = np.loadtxt(source, delimiter=",", skiprows=1)[:, 1:]
    assert model.predict(write_table(tmp_path / source.name, values[:, ::-1], "ZYXW")) == model.predict(
        source
    )
    with pytest.raises(phaseline.PhaselineError, match="lacks the column 'z'"):
        model.predict(write_table(tmp_path / "other.csv", values, "wxyq"))
    np.save(tmp_path / "case1-0.npy", values)
    assert model.predict(tmp_path / "case1-0.npy", fps=1) == model.predict(source)
    assert model.predict(write_table(tmp_path / "short.csv", values[:2], "wxyz")).end == 2


def test_a_truncated_end_is_missing_time_with_no_labels(operations, tmp_path):
    model, complete = phaseline.load(operations / "model"), tmp_path / "whole.mkv"
    remux_video(complete, [operations / "unseen/op10.mp4"])
    (truncated := tmp_path / "cut.mkv").write_bytes(complete.read_bytes()[: complete.stat().st_size * 2 // 3])
    for _ in ("fresh", "cached"):
        timeline = model.predict(truncated)
        (missing,) = timeline["status"]
        assert (missing.label, missing.end) == (
            "missing",
            pytest.approx(model.predict(complete).end, abs=0.3),
        )
        assert timeline["phase"][-1].end == timeline["step"][-1].end == missing.start


def test_an_excerpt_is_written_by_a_short_run_that_compiles_no_decoder(tables, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("phaseline.decoders.hsmm.compiling.MIN_WORK_TO_COMPILE", float("inf"))
    _, rows = simulate_noisy_case(np.random.default_rng(0), "BC", noise=0.3)
    result = cli(
        "predict",
        tables / "model",
        write_table(tmp_path / "part.csv", rows, "wxyz"),
        "--out",
        tmp_path / "out",
    )
    assert (result.status, "taken as an excerpt" in result.out) == (0, True)
    assert json.loads((tmp_path / "out/part.json").read_text())["excerpt"] is True


def test_common_argument_errors_name_the_cause(operations, cli, tmp_path):
    model, unseen = shutil.copytree(operations / "model", tmp_path / "model"), operations / "unseen"
    (tmp_path / "empty").mkdir()
    for source, out, cause in (
        (unseen, model / ".", "is the model's directory"),
        (tmp_path / "empty", tmp_path / "out", "no recording or table was found"),
        ("/dev/video0", tmp_path / "out", "use `phaseline live`"),
    ):
        result = cli("predict", model, source, "--out", out)
        assert (result.status, cause in result.err) == (2, True)
    assert not list(model.glob("op*"))
