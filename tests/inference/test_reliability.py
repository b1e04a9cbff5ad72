import shutil

import numpy as np
import pytest
from support.spine import (
    LINEAR_RECIPE,
    evaluate_accuracy,
    simulate_noisy_case,
    write_table,
    write_table_dataset,
    write_video_dataset,
)
from support.video import decode_frames, encode_video

import phaseline
from phaseline import Segment, Timeline
from phaseline.core.source import Source
from phaseline.core.spans import is_in_spans
from phaseline.features.recordings import RecordingFeatures
from phaseline.formats import read_labels
from phaseline.video import write_video


@pytest.fixture(scope="module")
def centred_model(tmp_path_factory):
    """A model that depends on whole-case assumptions."""
    write_table_dataset(directory := tmp_path_factory.mktemp("centred"), 10)
    return phaseline.train(directory, recipe="default:temporal=linear,centre=1")


@pytest.mark.parametrize("order", ["A", "B", "BC", "CD", "ABCD"])
def test_excerpt_is_not_decoded_as_a_whole_operation(centred_model, tmp_path, order):
    segments, rows = simulate_noisy_case(np.random.default_rng(3), order, 0.8)
    source = Source("case", "table", (write_table(tmp_path / "case.csv", rows, "wxyz"),))
    timeline, excerpt = centred_model.predict_source(source)
    assert "".join(segment.label for segment in timeline["phase"]) == order
    assert (excerpt is False) == (order == "ABCD")
    if len(order) == 1:
        truth = [Timeline("case", {"phase": segments})]
        assert evaluate_accuracy([centred_model.predict(source, whole=True)], truth) < evaluate_accuracy(
            [timeline], truth
        )


def test_an_excerpt_that_starts_late_in_the_first_phase_keeps_its_boundaries(centred_model, tmp_path):
    for seed in range(20):
        rows = simulate_noisy_case(np.random.default_rng(seed), "AB", 1.0)[1][22:]
        path = write_table(tmp_path / "case.csv", rows, "wxyz")
        automatic, unconstrained = (
            centred_model.predict(path, whole=whole)["phase"] for whole in (None, False)
        )
        assert automatic[0].label == "A"
        assert automatic == unconstrained or unconstrained[0].label != "A"


def test_confidence_and_intervals_are_calibrated_on_unseen_cases(tmp_path):
    write_table_dataset(tmp_path / "training", 30, noise=2.5)
    model = phaseline.train(tmp_path / "training", recipe="default:temporal=linear")
    confidences, accuracies, is_covered = [], [], []
    for case, truth in write_table_dataset(tmp_path / "unseen", 60, seed=1, noise=2.5).items():
        true_segments = {segment.label: segment for segment in truth["phase"]}
        for segment in model.predict(tmp_path / f"unseen/{case}.csv")["phase"]:
            true_segment = true_segments[segment.label]
            confidences.append(segment.confidence)
            accuracies.append(
                max(0, min(true_segment.end, segment.end) - max(true_segment.start, segment.start))
                / segment.duration
            )
            if segment.start_interval:
                is_covered.append(
                    segment.start_interval[0] <= true_segment.start <= segment.start_interval[1]
                )
    assert np.mean(accuracies) < 0.95
    assert np.mean(confidences) == pytest.approx(np.mean(accuracies), abs=0.03)
    assert np.corrcoef(confidences, accuracies)[0, 1] > 0.2
    assert 0.83 < np.mean(is_covered) < 0.98


def test_least_confident_fifth_contains_most_errors(tmp_path):
    write_table_dataset(tmp_path / "training", 10, noise=2)
    phaseline.train(tmp_path / "training", tmp_path / "model", recipe="default:temporal=linear")
    ground_truth, error_count, unsure_error_count = (
        write_table_dataset(tmp_path / "unseen", 20, seed=1, noise=2),
        0,
        0,
    )
    directories = [tmp_path / name for name in ("model", "unseen", "out")]
    first, second = (
        {p.timeline.case: p.timeline for p in phaseline.predict(*directories).predictions} for _ in range(2)
    )
    for case, truth in ground_truth.items():
        timeline, times = first[case], np.arange(0.05, truth.end, 0.1)
        unsure = is_in_spans(times, timeline.unsure["phase"])
        predicted, expected = (
            np.array([s.label for s in labels["phase"]])[
                np.searchsorted([s.end for s in labels["phase"]], times)
            ]
            for labels in (timeline, truth)
        )
        error_count, unsure_error_count = (
            error_count + (predicted != expected).sum(),
            unsure_error_count + (predicted != expected)[unsure].sum(),
        )
        assert 0.15 < unsure.mean() <= 0.2
        assert second[case].unsure == timeline.unsure
    assert unsure_error_count > 0.6 * error_count > 0


def test_case_with_the_highest_doubt_is_listed_first(tables, cli, tmp_path):
    shutil.copytree(tables / "unseen", tmp_path / "cases")
    write_table(tmp_path / "cases/noise.csv", np.random.default_rng(0).normal(0.25, 0.1, (180, 4)), "wxyz")
    listing = cli("predict", tables / "model", tmp_path / "cases", "--out", tmp_path / "out").out
    assert listing.splitlines()[1].split()[0] == "noise"


def test_sparse_sampling_encodes_fewer_frames_and_finds_the_same_boundaries(tmp_path, monkeypatch):
    colours, truth = [(200, 60, 60), (60, 200, 60), (60, 60, 200)], []
    for index, counts in enumerate([(90, 130, 70), (110, 95, 120), (85, 100, 99), (101, 142, 87)]):
        rng, edges = np.random.default_rng(index), np.cumsum([0, *counts]).tolist()
        images = (colour + rng.integers(0, 40, (32, 32, 1)) for colour in np.repeat(colours, counts, axis=0))
        write_video(tmp_path / f"case{index}.mp4", (image.astype(np.uint8) for image in images), 0.25)
        truth += [
            f"case{index},phase,{label},{4 * edges[n]},{4 * edges[n + 1]}" for n, label in enumerate("RGB")
        ]
    (tmp_path / "labels.csv").write_text("\n".join(["case,level,label,start,end", *truth[:9]]))
    model, sample_counts, original = (
        phaseline.train(tmp_path, recipe=LINEAR_RECIPE),
        [],
        RecordingFeatures.read_samples,
    )
    monkeypatch.setattr(
        RecordingFeatures,
        original.__name__,
        lambda self, times: sample_counts.append(len(times)) or original(self, times),
    )
    timeline = model.predict(tmp_path / "case3.mp4")
    assert [(segment.label, segment.end) for segment in timeline["phase"]] == [
        ("R", 404),
        ("G", 972),
        ("B", 1320),
    ]
    assert sample_counts[0] < sample_counts[1] <= sample_counts[-1] < 330 / 2
    write_video(tmp_path / "clip.mp4", [np.full((32, 32, 3), colours[0], np.uint8)] * 6, 0.25)
    model.predict(tmp_path / "clip.mp4")
    assert sample_counts[-1] == 6


@pytest.fixture(scope="module")
def pretrained_model(tmp_path_factory):
    """The directory of a model with the default encoder's real weights, which are downloaded once."""
    write_video_dataset((root := tmp_path_factory.mktemp("seeing")) / "training", range(3), step_seconds=2)
    recipe = "default:size=112,precision=bfloat16,temporal=linear,motion=false"
    phaseline.train(root / "training", root / "model", recipe=recipe, rate=2)
    return root / "model"


def test_black_padding_does_not_change_the_prediction(pretrained_model, tmp_path):
    write_video_dataset(tmp_path, [7], step_seconds=2)
    images = next(decode_frames(tmp_path / "op7.mp4"))[::2]
    black, lossless = [0 * images[0]], {"options": {"qp": "0"}}
    for name, sequence in {"alone": [*images], "padded": black * 40 + [*images] + black * 300}.items():
        encode_video(
            tmp_path / f"{name}.mp4",
            len(sequence) / 2,
            2,
            draw=lambda t, frames=sequence: frames[round(2 * t)],
            **lossless,
        )
    unpadded, padded = (
        phaseline.load(pretrained_model).predict(tmp_path / f"{name}.mp4") for name in ("alone", "padded")
    )
    assert [(segment.start, segment.end) for segment in padded.status] == [
        (0, 20),
        (20 + unpadded.end, padded.end),
    ]
    for level in unpadded:
        assert [segment.label for segment in padded[level]] == [segment.label for segment in unpadded[level]]
        for actual, expected in zip(padded[level], unpadded[level], strict=True):
            assert actual.end - 20 == pytest.approx(expected.end, abs=0.5)
            assert actual.confidence == pytest.approx(expected.confidence, abs=0.02)


def test_ood_video_is_unrecognised_and_does_not_fail(pretrained_model, cli, tmp_path):
    write_video_dataset(tmp_path / "new", [7], step_seconds=2)
    bars = np.array([[[191 * (n >> bit & 1) for bit in (1, 2, 0)] for n in range(7, 0, -1)]], np.uint8)
    write_video(tmp_path / "new/bars.mp4", [bars.repeat(96, 0).repeat(20, 1)] * 20, 2)
    write_video(tmp_path / "new/black.mp4", [np.zeros((96, 128, 3), np.uint8)] * 20, 2)
    assert cli("predict", pretrained_model, tmp_path / "new", "--out", tmp_path / "out").status == 0
    for name in ("bars", "black"):
        (timeline,) = read_labels(tmp_path / f"out/{name}.csv").values()
        assert timeline.get_segments_by_level() == {"status": (Segment("unrecognised", 0, 10),)}
    assert "unrecognised" not in (tmp_path / "out/op7.csv").read_text()
    assert "unrecognised" in (tmp_path / "out/index.html").read_text().lower()


def test_whole_operation_with_shifted_appearance_is_not_decoded_as_an_excerpt(operations, tmp_path):
    truth, model = write_video_dataset(tmp_path, [11, 12, 13]), phaseline.load(operations / "model")
    assert evaluate_accuracy([model.predict(tmp_path / f"{case}.mp4") for case in truth], truth) > 97
