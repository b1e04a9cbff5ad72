"""A model directory can be shared: it names nobody, and holds no other data."""

import shutil

import pytest

import phaseline


def test_model_holds_no_cell_of_the_case_sheet_and_no_path(tables, tmp_path, cli):
    data = shutil.copytree(tables / "training", tmp_path / "data")
    rows = (
        f"case0-{i},{'Northgate' if i < 3 else 'Southfield'},Dr Quenby {i % 4},MRN77{i}" for i in range(8)
    )
    (data / "cases.csv").write_text("\n".join(["case,site,surgeon,patient", *rows]))
    (weights := tmp_path / "private-weights.pt").touch()
    recipe = f"default:temporal=linear,weights={weights}"
    result = cli("train", data, "--out", tmp_path / "model", "--recipe", recipe)
    assert "site 1 is Southfield, site 2 is Northgate" in result.err
    for path in (path for path in (tmp_path / "model").rglob("*") if path.is_file()):
        for text in (
            "Northgate",
            "Southfield",
            "Quenby",
            "MRN77",
            "case0-",
            "private-weights",
            tmp_path.name,
        ):
            assert text.encode() not in path.read_bytes(), path
    model = phaseline.load(tmp_path / "model")
    for row in ("| phase | all | 8 |", "| phase | site 2 | 3 |", "| phase | surgeon 4 | 2 |"):
        assert row in model.card
    assert model.bundle.recipe == "default:temporal=linear,weights=FILE"
    assert model.bundle.recipe in model.card
    phaseline.predict(model, tables / "unseen/case1-0.csv", tmp_path / "out")
    assert model.bundle.recipe in (tmp_path / "out/case1-0.json").read_text()


@pytest.mark.parametrize(
    "name",
    ["op1.csv", "op1.mp4", "op1-phase.txt", "index.html", "2024/op1/1.png", ".phaseline/live/a/0.rows"],
)
def test_directory_with_other_data_is_refused_before_training(tables, tmp_path, cli, name):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("data")
    result = cli("train", tables / "training", "--out", tmp_path)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert path.name in result.err
    with pytest.raises(phaseline.PhaselineError, match="not part of a model"):
        phaseline.load(tables / "model").save(tmp_path)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]
