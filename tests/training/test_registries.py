"""A new decoder or temporal model needs only its own classes and one registry entry."""

from typing import Literal

import numpy as np
import pytest
from support.spine import evaluate_accuracy, predict_cases
from torch import nn

import phaseline
from phaseline.core.scores import DecodedSequence
from phaseline.core.settings.base import Settings
from phaseline.decoders import DECODERS, DecoderType
from phaseline.decoders.base import Decoder
from phaseline.decoders.estimator import DecoderEstimator, FittedParameters
from phaseline.temporal.ensemble import TEMPORAL_NETWORKS
from phaseline.temporal.tcn import PointwiseConv


class SmoothingParameters(Settings):
    kind: Literal["smoothing"] = "smoothing"
    window_steps: int


class SmoothingDecoder(Decoder):
    def decode(self, scores):
        kernel = np.full(self.parameters.window_steps, 1 / self.parameters.window_steps)
        means = {name: np.apply_along_axis(np.convolve, 0, scores[name], kernel, "same") for name in scores}
        return {name: DecodedSequence(table.argmax(1), table.max(1)) for name, table in means.items()}

    def describe(self):
        return f"moving average of {self.parameters.window_steps}"


class SmoothingEstimator(DecoderEstimator):
    def fit(self, out_of_fold):
        parameters = SmoothingParameters(window_steps=round(self.data.mean_segment_steps / 3))
        return FittedParameters(parameters, [parameters] * len(self.data.folds))


class LogisticRegression(nn.Module):
    def __init__(self, spec, input_count, class_counts, causal):
        super().__init__()
        self.layer = PointwiseConv(spec.copies, input_count, sum(class_counts))

    def forward(self, features, state):
        return [self.layer(features)]


def test_registered_parts_train_save_load_and_predict(tables, tmp_path, monkeypatch):
    monkeypatch.setitem(
        DECODERS, "smoothing", DecoderType(SmoothingParameters, SmoothingDecoder, SmoothingEstimator)
    )
    monkeypatch.setitem(TEMPORAL_NETWORKS, "logistic", LogisticRegression)
    recipe = "default:temporal=logistic,decoder=smoothing,lr=0.1,epochs=10"
    phaseline.train(tables / "training", tmp_path, recipe=recipe)
    model = phaseline.load(tmp_path)
    assert "moving average" in model.card
    predictions = predict_cases(model, tables / "unseen", [f"case1-{index}" for index in range(3)])
    assert evaluate_accuracy(predictions, tables / "unseen") > 85
    monkeypatch.delitem(DECODERS, "smoothing")
    with pytest.raises(phaseline.PhaselineError, match="no decoder 'smoothing'"):
        phaseline.load(tmp_path)


def test_unknown_decoder_option_is_rejected_before_training(tables, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(
        DECODERS, "smoothing", DecoderType(SmoothingParameters, SmoothingDecoder, SmoothingEstimator)
    )
    (tmp_path / "recipe.toml").write_text('[decoder]\nkind = "smoothing"\ntypo = 1\n')
    with pytest.raises(phaseline.PhaselineError, match=r"decoder smoothing.*typo"):
        phaseline.train(tables / "training", recipe=tmp_path / "recipe.toml")
    assert "Plan for" not in capsys.readouterr().err


@pytest.mark.parametrize(("key", "expected"), [("temporal", "tcn"), ("decoder", "hsmm")])
def test_unknown_kind_is_refused_with_the_known_ones(tables, key, expected):
    with pytest.raises(
        phaseline.PhaselineError, match=rf"{key}.kind should be one of .*{expected}.*got 'typo'"
    ):
        phaseline.train(tables / "training", recipe=f"default:{key}=typo")
