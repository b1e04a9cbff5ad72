"""Probabilities, feature extraction, and data in memory."""

import numpy as np
import pandas as pd
import pytest
from support.spine import TINY_ENCODER, write_table_dataset

import phaseline
from phaseline import PhaselineError
from phaseline.core.settings.decoder import PlainDecoderSettings
from phaseline.decoders import DECODERS
from phaseline.decoders.argmax import ArgmaxEstimator


@pytest.fixture(scope="module")
def model(tables):
    return phaseline.load(tables / "model")


@pytest.fixture
def table(tables):
    return pd.read_csv(tables / "unseen" / "case1-0.csv")


def get_labels(timeline, times):
    segments = timeline["phase"]
    return [next((s.label for s in segments if s.start <= time < s.end), "(background)") for time in times]


@pytest.mark.parametrize(
    ("options", "min_agreement"),
    [("decoder=hsmm", 0.98), ("decoder=argmax", 1), ("decoder=pkf", 0.98), ("causal=true", 0.93)],
)
def test_probabilities_agree_with_the_timeline(tmp_path, options, min_agreement):
    write_table_dataset(tmp_path, 6, order=["A", "B", None, "C", "D"])
    model = phaseline.train(tmp_path, recipe=f"default:temporal=linear,{options}", rate=1)
    table = pd.read_csv(tmp_path / "case0-0.csv")
    table.iloc[10:15, 1:] = np.nan
    probabilities = model.predict_proba(table)["phase"]
    assert list(probabilities.columns) == [*"ABCD", "(background)"]
    assert probabilities.index.tolist() == table["time"].tolist()
    assert probabilities.index[probabilities.isna().all(axis=1)].tolist() == [10, 11, 12, 13, 14]
    valid = probabilities.dropna()
    assert np.allclose(valid.sum(axis=1), 1) and (valid >= 0).all(axis=None)
    assert np.mean(valid.idxmax(axis=1) == get_labels(model.predict(table), valid.index)) >= min_agreement


def test_unrecognised_time_has_no_probabilities(model, table):
    table.iloc[:30, 1:] += 1000
    (status,) = model.predict(table).status
    probabilities = model.predict_proba(table)["phase"]
    assert (status.label, list(probabilities.columns)) == ("unrecognised", list("ABCD"))
    assert probabilities["A"].isna().tolist() == (probabilities.index < status.end).tolist()
    table.iloc[30:, 1:] += 1000
    assert model.predict_proba(table)["phase"].isna().all(axis=None)


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.iloc[::-1, ::-1].assign(comment="text"),
        lambda table: table.set_index("time"),
        lambda table: table.set_index(pd.to_timedelta(table.pop("time").to_numpy(), unit="s")),
        lambda table: table.assign(time=table["time"] * 1000).rename(columns={"time": "time_ms", "w": "W"}),
        lambda table: table.convert_dtypes(),
    ],
)
def test_data_frame_gives_the_result_of_its_file(model, tables, table, convert):
    expected = model.predict(tables / "unseen" / "case1-0.csv")
    assert dict(model.predict(convert(table))) == dict(expected)


def test_rows_without_times_use_fps(model, table):
    values = table.drop(columns="time")
    assert model.predict(values.to_numpy(), fps=1) == model.predict(values, fps=1) == model.predict(table)


@pytest.mark.parametrize(
    ("convert", "fps", "message"),
    [
        (lambda table: table.drop(columns="time"), None, "has no times"),
        (lambda table: table.drop(columns="x"), None, "lacks the column 'x'"),
        (lambda table: table.assign(x=table["x"].mask(table.index == 3)), None, "row 3: column 'x'"),
        (lambda table: table.assign(time=pd.to_datetime(table["time"])), None, "times must be seconds"),
        (lambda table: table.assign(time="noon"), None, "times must be seconds"),
        (lambda table: table.iloc[:0], None, "is empty"),
        (lambda table: table[["time"]], None, "too few rows"),
        (lambda table: table.to_numpy(), None, "fps"),
        (lambda table: table.to_numpy(), -1, "fps must be a positive number"),
        (lambda table: table.to_numpy(), 1, "has 5 columns"),
        (lambda table: np.zeros((2, 8, 8, 3), np.uint8), 1, "Stream"),
    ],
)
def test_invalid_data_is_rejected(model, table, convert, fps, message):
    with pytest.raises(PhaselineError, match=message):
        model.predict(convert(table), fps=fps)


def test_batch_of_data_is_resumed_and_never_replaces_other_data(model, tables, table, tmp_path):
    batch = phaseline.predict(model, {"a": table, "invalid": table.to_numpy()}, tmp_path)
    assert dict(batch.predictions[0].timeline) == dict(model.predict(table))
    assert list(batch.failures) == ["invalid"]
    assert phaseline.predict(model, {"a": table.copy()}, tmp_path).skipped == ["a"]
    other = {"a": pd.read_csv(tables / "unseen" / "case1-1.csv")}
    assert "another recording" in phaseline.predict(model, other, tmp_path).failures["a"]
    assert not phaseline.predict(model, other, tmp_path, overwrite=True).failures
    assert list(phaseline.predict(model, {"x/y": table}, tmp_path).failures) == ["x/y"]


def test_new_decoder_declares_its_recipe_options(tables, monkeypatch):
    class WindowSettings(PlainDecoderSettings):
        window_steps: int = 1

    class WindowEstimator(ArgmaxEstimator):
        settings_type = WindowSettings

        def fit(self, out_of_fold):
            windows.append(self.settings.window_steps)
            return super().fit(out_of_fold)

    windows, recipe = [], "default:temporal=linear,decoder=window,decoder."
    monkeypatch.setitem(DECODERS, "window", DECODERS["argmax"]._replace(estimator=WindowEstimator))
    phaseline.train(tables / "unseen", recipe=f"{recipe}window_steps=5")
    assert set(windows) == {5}
    with pytest.raises(PhaselineError, match="there is no setting 'typo'"):
        phaseline.train(tables / "unseen", recipe=f"{recipe}typo=5")


def test_extracted_features_are_a_feature_table(operations, tmp_path):
    for path in (operations / "training").glob("*.mp4"):
        features = phaseline.extract_features(path, rate=2, recipe=f"default:{TINY_ENCODER}")
        features.to_csv(tmp_path / f"{path.stem}.csv")
    assert features.index[:3].tolist() == [0, 0.5, 1] and features.notna().all(axis=None)
    (tmp_path / "labels.csv").write_bytes((operations / "training" / "labels.csv").read_bytes())
    model, table_path = (
        phaseline.train(tmp_path, recipe="default:temporal=linear"),
        tmp_path / f"{path.stem}.csv",
    )
    assert model.pipelines[0].config.input.columns == tuple(features.columns)
    assert dict(model.predict(features)) == dict(model.predict(table_path))
    with pytest.raises(PhaselineError, match="already a feature table"):
        phaseline.extract_features(table_path)
