from dataclasses import replace

import numpy as np
import pytest
import torch
from support.clips import create_colour_case, create_motion_case, write_source

from phaseline.core.errors import PhaselineError
from phaseline.core.grid import get_classes_at
from phaseline.core.procedure import infer_procedure
from phaseline.core.settings.encoder import EncoderSettings
from phaseline.core.settings.finetune import FinetuneSettings
from phaseline.core.timeline import Segment, Timeline
from phaseline.dataset import Case
from phaseline.encoders.factory import build_encoder
from phaseline.features.clips import extract_clip_features
from phaseline.storage.files import create_cache_directory
from phaseline.training.finetune import finetune_encoder
from phaseline.video import View, open_recording

FRAME_ENCODER = {"name": "test_resnet"}


@pytest.fixture(scope="module")
def coloured_cases(tmp_path_factory):
    directory = tmp_path_factory.mktemp("coloured")
    return [create_colour_case(directory, name) for name in "abc"]


def train_encoder(cases, network, validation=(), **settings):
    encoder = build_encoder(EncoderSettings(**{"weights": "none", "size": 16} | network))
    procedure = infer_procedure(case.labels for case in cases)
    finetune_settings = FinetuneSettings(
        **{"lr": 2e-3, "decay": "cosine", "epochs": 20, "batch": 8} | settings
    )
    return (
        encoder,
        finetune_encoder(encoder, cases, validation, procedure, procedure.levels, finetune_settings, 0),
        procedure,
    )


@torch.no_grad()
def predict_logits(encoder, head, case, times):
    with open_recording(case.source) as recording:
        if clip := encoder.spec.clip:
            encode = lambda stack: encoder(torch.from_numpy(stack)).numpy()  # noqa: E731
            return head(
                torch.tensor(np.array(list(extract_clip_features(recording, times, encode, 16, clip, False))))
            )
        images = [frame.image for frame in recording.frames(recording.plan(times), View(16, 16))]
        return head(encoder(torch.from_numpy(np.stack(images))))


def evaluate_accuracy(encoder, head, procedure, case, times):
    logits = predict_logits(encoder, head, case, times).split(
        [level.class_count for level in procedure.levels], 1
    )
    truth = [get_classes_at(times, case.labels, procedure, level) for level in procedure.levels]
    return np.mean([part.argmax(1).numpy() == classes for part, classes in zip(logits, truth, strict=True)])


@pytest.mark.parametrize(
    ("network", "sampler"),
    [
        (FRAME_ENCODER, "frames"),
        ({"name": "i3d", "frames": 16, "breadth": 0.1}, "segments"),
        ({"name": "c3d", "breadth": 0.2}, "classes"),
        ({"name": "inception-bilstm", "frames": 4, "backbone": "test_resnet"}, "segments"),
    ],
)
def test_each_network_fits_a_small_set_on_two_levels(coloured_cases, network, sampler):
    trained = train_encoder(
        coloured_cases[:2], network | {"interval": 0.1}, coloured_cases[2:], sampler=sampler, rate=2.5
    )
    assert evaluate_accuracy(*trained, coloured_cases[0], np.arange(2, 16, 4.0)) == 1


def test_i3d_learns_a_label_that_only_motion_reveals(tmp_path):
    training_cases = [
        create_motion_case(tmp_path, "a", ["up", "down"]),
        create_motion_case(tmp_path, "b", ["down", "up"]),
    ]
    test_case = create_motion_case(tmp_path, "c", ["down", "up", "down", "up"])
    times = (np.arange(4)[:, None] * 8 + np.arange(2.5, 6, 0.4)).ravel()
    i3d = train_encoder(
        training_cases, {"name": "i3d", "frames": 16, "breadth": 0.1}, sampler="segments", per_segment=10
    )
    assert evaluate_accuracy(*i3d, test_case, times) > 0.95
    assert evaluate_accuracy(*train_encoder(training_cases, FRAME_ENCODER, rate=2.5), test_case, times) < 0.75


@pytest.mark.parametrize(("weights", "expected"), [("none", 0.25), ("median", 0.5), ({"rare": 9}, 0.75)])
def test_class_weights_shift_the_prior_for_uninformative_frames(tmp_path, weights, expected):
    labels = Timeline("a", {"phase": [Segment("common", 0, 6), Segment("rare", 6, 8)]})
    case = Case("a", write_source(tmp_path / "a.mp4", [np.zeros((16, 16, 3), np.uint8)] * 40), labels)
    encoder = build_encoder(EncoderSettings(name="test_resnet", weights="none", size=16))
    encoder.network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    encoder.width, procedure = 3, infer_procedure([labels])
    settings = FinetuneSettings(lr=0.03, decay="cosine", epochs=60, batch=8, class_weights=weights)
    head = finetune_encoder(encoder, [case], [], procedure, procedure.levels, settings, 0)
    assert predict_logits(encoder, head, case, np.zeros(1)).softmax(1)[0, 1] == pytest.approx(
        expected, abs=0.04
    )


def test_runs_are_cached_by_settings_sources_and_labels(coloured_cases, tmp_path, monkeypatch):
    def train_and_count_runs(cases, **settings):
        head = train_encoder(cases, FRAME_ENCODER, epochs=1, flip=0.5, **settings)[1]
        return len(list(create_cache_directory("runs").glob("*/"))), head.weight.tolist()

    reference_weights = train_and_count_runs(coloured_cases[:1])[1]
    monkeypatch.setenv("PHASELINE_CACHE", str(tmp_path))
    assert (
        train_and_count_runs(coloured_cases[:1])
        == train_and_count_runs(coloured_cases[:1])
        == (1, reference_weights)
    )
    assert train_and_count_runs(coloured_cases[:1], gamma=2)[0] == 2
    assert train_and_count_runs([replace(coloured_cases[0], source=coloured_cases[1].source)])[0] == 3
    segments = coloured_cases[0].labels.get_segments_by_level() | {"status": [Segment("unlabelled", 0, 1)]}
    assert train_and_count_runs([replace(coloured_cases[0], labels=Timeline("a", segments))])[0] == 4


def test_a_weight_for_a_misspelt_label_is_refused(coloured_cases):
    with pytest.raises(PhaselineError, match="'rde' is not a label"):
        train_encoder(coloured_cases, FRAME_ENCODER, class_weights={"rde": 2})
