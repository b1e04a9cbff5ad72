"""A stream's output equals that of `predict`, for files and for pushed samples."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.clips import create_colour_case
from support.live import (
    assert_timelines_equal,
    extract_labels,
    sample_timeline,
    train_table_model,
    train_video_model,
)
from support.spine import LINEAR_RECIPE, TINY_ENCODER, simulate_noisy_case, write_table, write_table_dataset
from support.video import decode_frames, draw_time_code, encode_video, remux_video

import phaseline
from phaseline import PhaselineError, Stream
from phaseline.core.timeline import Segment, Timeline
from phaseline.demo.operations import draw_operation
from phaseline.formats import format_timeline_csv
from phaseline.postprocessing.ood import EmbeddingThresholds


@pytest.fixture
def row_model(tmp_path_factory):
    return phaseline.load(train_table_model(tmp_path_factory.getbasetemp()))


@pytest.fixture
def frame_model(tmp_path_factory):
    return phaseline.load(train_video_model(tmp_path_factory.getbasetemp()))


def create_case_rows(seed=5, noise=0.8):
    return simulate_noisy_case(np.random.default_rng(seed), "ABCD", noise)


def run_stream(model, path, **options):
    with Stream(model, path, **options) as stream:
        return list(stream), stream.timeline


def assert_matches_predict(model, path):
    (updates, timeline), predicted = run_stream(model, path), model.predict(path)
    assert_timelines_equal(timeline, predicted)
    assert extract_labels(updates) == sample_timeline(predicted, updates)
    return updates


def push_all(model, samples, times, **options):
    stream = Stream(model, **options)
    updates = [
        result for sample, time in zip(samples, times, strict=True) for result in stream.push(sample, time)
    ]
    return updates + stream.close(), stream.timeline


@pytest.mark.parametrize("period", [0.3, 1.0, 5.0])
def test_table_with_a_gap_matches_predict_when_read_or_pushed(row_model, tmp_path, period):
    rows = create_case_rows()[1].round(3)
    rows[50:71] = np.nan
    path = write_table(tmp_path / "case.csv", rows, "wxyz", period)
    updates = assert_matches_predict(row_model, path)
    assert {update.status for update in updates} == {None, "missing"}
    assert len(updates) == np.ceil(len(rows) * period * row_model.bundle.pipelines[0].config.rate - 0.02)
    samples = [None if np.isnan(row[0]) else row for row in rows]
    assert extract_labels(push_all(row_model, samples, period * np.arange(len(rows)))[0]) == extract_labels(
        updates
    )


def test_truncating_a_table_changes_no_earlier_update(row_model, tmp_path):
    rows = create_case_rows()[1]
    full_updates, _ = run_stream(row_model, write_table(tmp_path / "whole.csv", rows, "wxyz"))
    prefix_updates, _ = run_stream(row_model, write_table(tmp_path / "part.csv", rows[:77], "wxyz"))
    assert len(prefix_updates) > 30 and prefix_updates == full_updates[: len(prefix_updates)]


def test_update_has_elapsed_time_next_label_and_remaining_time(row_model):
    _, rows = create_case_rows(noise=0.3)
    updates, timeline = push_all(row_model, rows, range(len(rows)))
    assert [segment.label for segment in timeline["phase"]] == list("ABCD")
    for update in updates:
        segment = next(s for s in timeline["phase"] if s.start <= update.time < s.end)
        assert update.elapsed["phase"] == update.time - segment.start
        successor = update.next["phase"]
        assert (successor and successor.label) == {"A": "B", "B": "C", "C": "D", "D": None}[segment.label]
    truth = len(rows) - np.array([update.time for update in updates])
    median, low, high = np.array(
        [(u.remaining.seconds, u.remaining.low, u.remaining.high) for u in updates]
    ).T
    assert np.abs(median - truth).mean() < 20
    assert np.mean((low <= truth) & (truth <= high)) > 0.8


def test_delay_postpones_updates_and_raises_accuracy(row_model):
    correct_counts = {0: 0, 10: 0}
    for delay in correct_counts:
        for seed in range(4):
            segments, rows = create_case_rows(seed)
            stream = Stream(row_model, delay=delay)
            updates = []
            for time, row in enumerate(rows):
                updates += (new := stream.push(row, time))
                assert all(update.time == time - delay for update in new)
            updates += stream.close()
            assert [update.time for update in updates] == list(np.arange(0, len(rows), 1 / stream.rate))
            truth = sample_timeline(Timeline("truth", {"phase": segments}), updates)
            correct_counts[delay] += sum(
                actual == expected for actual, expected in zip(extract_labels(updates), truth, strict=True)
            )
    assert correct_counts[10] > correct_counts[0]


def test_video_and_its_prefix_match_predict(frame_model, tmp_path):
    draw_operation(tmp_path / "op.mp4", "op", 7, step_seconds=2.0)
    full_updates = assert_matches_predict(frame_model, tmp_path / "op.mp4")
    assert len({update.labels["phase"] for update in full_updates}) >= 3
    images, times = decode_frames(tmp_path / "op.mp4")
    pushed, _ = push_all(frame_model, images, times)
    assert (
        np.mean(
            [
                actual == expected
                for actual, expected in zip(extract_labels(pushed), extract_labels(full_updates), strict=True)
            ]
        )
        > 0.9
    )

    remux_video(
        tmp_path / "cut.mp4", [tmp_path / "op.mp4"], lambda index, packet: packet if index < 40 else None
    )
    prefix_updates, _ = run_stream(frame_model, tmp_path / "cut.mp4")
    assert len(prefix_updates) >= 39 and prefix_updates == full_updates[: len(prefix_updates)]


@pytest.mark.parametrize("settings", ["", ",exact=true", ",motion=true,temporal=auto,steps=10,folds=2"])
def test_damaged_and_ood_video_matches_predict(frame_model, tmp_path_factory, tmp_path, settings):
    directory = tmp_path_factory.getbasetemp() / "live-videos"
    model = phaseline.train(directory, recipe=LINEAR_RECIPE + settings, live=True, rate=2)
    # To an encoder with random weights, all frames have similar embeddings.
    (pipeline,) = model.bundle.pipelines
    pipeline = replace(
        pipeline,
        ood_detector=replace(pipeline.ood_detector, thresholds=EmbeddingThresholds(segment_distance=0.02)),
    )
    model = phaseline.Model(replace(model.bundle, pipelines=(pipeline,)))
    draw_operation(tmp_path / "op.mp4", "op", 7, step_seconds=2.0)
    images, _ = decode_frames(tmp_path / "op.mp4")

    def draw(time):
        return np.full_like(images[0], (0, 0, 255)) if time > 14 else images[int(4 * time) % len(images)]

    def corrupt_packet(index, packet):
        if index in (55, 56):
            packet.update(bytes(packet.size))
        return packet

    remux_video(
        tmp_path / "odd.mp4",
        [encode_video(tmp_path / "intact.mp4", 20, 10, draw=draw, gop_size=13)],
        corrupt_packet,
    )
    updates = assert_matches_predict(model, tmp_path / "odd.mp4")
    assert {update.status for update in updates} == {None, "missing", "unrecognised"}


PAPER = f"{TINY_ENCODER},size=32,batch=8,finetune.lr=3e-3,finetune.epochs=6"
TEMPORAL = f"{PAPER},temporal.lr=1e-2,temporal.epochs=8,layers=3,channels=16,temporal.copies=[]"
CLIPS = "c3d:weights=none,size=16,optimizer=adam,lr=2e-3,epochs=6,batch=8,interval=0.2,breadth=0.2,dropout=0"


@pytest.mark.parametrize(
    "recipe",
    [f"mt-resnet:{PAPER}", *(f"{name}:{TEMPORAL}" for name in ("mtms-tcn", "tecno", "resnet-lstm")), CLIPS],
)
def test_the_papers_recipes_run_live(tmp_path, recipe):
    (tmp_path / "labels.csv").write_text(
        format_timeline_csv([create_colour_case(tmp_path, name).labels for name in "abc"])
    )
    model = phaseline.train(tmp_path, recipe=recipe, live=True)
    path = create_colour_case(tmp_path, "d").source.path
    updates = assert_matches_predict(model, path)
    assert len({update.labels["step"] for update in updates}) > 1
    assert all(update.remaining for update in updates)
    assert extract_labels(push_all(model, *decode_frames(path))[0]) == extract_labels(updates)
    with pytest.raises(PhaselineError, match="decoder=hsmm"):
        Stream(model, delay=5)


def test_pipelines_at_different_rates_give_an_update_for_each_time_step(tmp_path):
    timelines = write_table_dataset(tmp_path, 4)
    for name, timeline in timelines.items():
        steps = [Segment("xy"[n % 2], 8.0 * n, 8.0 * n + 8) for n in range(int(timeline.end // 8))]
        timelines[name] = Timeline(name, {"phase": timeline["phase"], "step": steps})
    (tmp_path / "labels.csv").write_text(format_timeline_csv(timelines.values()))
    model = phaseline.train(tmp_path, recipe="default:temporal=linear,levels=separate", live=True)
    assert sorted(pipeline.config.rate for pipeline in model.bundle.pipelines) == [0.5, 1]
    updates = assert_matches_predict(model, tmp_path / "case0-0.csv")
    assert [update.time for update in updates] == list(range(len(updates)))
    delayed, _ = run_stream(model, tmp_path / "case0-0.csv", delay=5)
    assert [update.time for update in delayed] == list(range(len(updates)))


def test_the_command_prints_json_lines_and_writes_predicts_csv(cli, tmp_path_factory, tmp_path):
    model = train_table_model(tmp_path_factory.getbasetemp())
    path = write_table(tmp_path / "case.csv", create_case_rows()[1], "wxyz")
    for _ in range(2):  # A finished file is simply run again.
        result = cli("live", model, path, "--out", tmp_path / "live")
        lines = [json.loads(line) for line in result.out.splitlines()]
        assert result.status == 0 and (lines[0]["time"], lines[0]["labels"]) == (0, {"phase": "A"})
    cli("predict", model, path, "--out", tmp_path / "predicted")
    actual, expected = (
        (tmp_path / name / "case.csv").read_text().splitlines() for name in ("live", "predicted")
    )
    assert [row.rsplit(",", 1)[0] for row in actual] == [row.rsplit(",", 1)[0] for row in expected]


def test_non_causal_model_is_rejected(cli, tables):
    result = cli("live", tables / "model", tables / "unseen" / "case1-0.csv")
    assert (result.status, result.out) == (2, "") and "--live" in result.err


@pytest.mark.parametrize(
    ("sample", "time", "cause"),
    [
        ([1, 2, 3], 9, "rows of 4"),
        ([1, 2, 3, np.nan], 9, "finite"),
        ([0] * 4, 5, "increasing"),
        ([0] * 4, 2e9, "48 hours"),
    ],
)
def test_invalid_push_is_rejected_without_changing_state(row_model, sample, time, cause):
    stream = Stream(row_model)
    stream.push([1, 0, 0, 0], 5)
    with pytest.raises(PhaselineError, match=cause):
        stream.push(sample, time)
    assert [update.time for update in stream.push([1, 0, 0, 0], 6)] == [6]


def test_a_pushed_frame_is_copied_and_must_be_rgb(frame_model):
    image, stream = draw_time_code(0).copy(), Stream(frame_model)
    with pytest.raises(PhaselineError, match="RGB"):
        stream.push(image / 255, 0)
    reference = Stream(frame_model)
    assert stream.push(image, 0.1) == reference.push(draw_time_code(0), 0.1)
    image[:] = 255
    assert stream.push(None, 0.3) == reference.push(None, 0.3)


def test_on_the_wall_clock_a_pause_in_pushing_is_missing_time(row_model, monkeypatch):
    now = [100.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    stream, updates = Stream(row_model), []
    for now[0] in (100, 101, 102, 103, 111, 112):
        updates += stream.push([1, 0, 0, 0])
    assert [u.time for u in updates if u.status == "missing"] == [4, 6, 8, 10]
    assert [u.time for u in updates if u.labels["phase"] == "A"] == [0, 2, 12]


def test_last_sample_does_not_inherit_the_length_of_a_gap(row_model, monkeypatch):
    now, row = [100.0], [1, 0, 0, 0]
    assert push_all(row_model, [row, row, None, row], [0, 1, 2, 600])[1].end == 601
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    with Stream(row_model) as stream:
        for now[0] in (100, 101, 700):
            stream.push(row)
    assert stream.timeline.end == 601


def test_feed_given_as_a_path_is_recognised_and_its_password_hidden(row_model):
    with pytest.raises(PhaselineError, match="is video, but the model works on tables"):
        Stream(row_model, Path("/dev/video99"))
    with pytest.raises(PhaselineError, match="feed's address") as error:
        Stream(row_model, Path("rtsp://user:secret@127.0.0.1/a"))
    assert "secret" not in str(error.value)


def test_stream_accepts_a_model_directory(row_model, tmp_path_factory, tmp_path):
    path = write_table(tmp_path / "case.csv", create_case_rows()[1], "wxyz")
    assert run_stream(train_table_model(tmp_path_factory.getbasetemp()), path) == run_stream(row_model, path)
