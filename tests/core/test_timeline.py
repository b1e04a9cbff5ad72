import numpy as np
import pytest

from phaseline import PhaselineError, Segment, Timeline
from phaseline.core.grid import IGNORE_INDEX, TimeGrid
from phaseline.core.procedure import infer_procedure
from phaseline.core.source import Samples
from phaseline.core.spans import is_in_spans, merge_spans, subtract_spans


def test_status_is_subtracted_from_other_levels():
    timeline = Timeline("c", {"phase": [Segment("A", 0, 10)], "status": [Segment("missing", 4, 7)]})
    assert timeline["phase"] == (Segment("A", 0, 4), Segment("A", 7, 10))
    assert timeline.durations("phase") == {"A": 7}
    assert list(timeline) == ["phase"]


@pytest.mark.parametrize(
    ("levels", "cause"),
    [
        ({"phase": [Segment("A", 0, 5), Segment("B", 4, 6)]}, "overlap at 4 s"),
        ({"phase": [Segment("A", 5, 5)]}, "requires 0 <= start < end"),
        ({"phase": [Segment("A", 0, float("nan"))]}, "requires 0 <= start < end"),
        ({"status": [Segment("busy", 0, 1)]}, "reserved"),
    ],
)
def test_invalid_timelines_are_rejected(levels, cause):
    with pytest.raises(PhaselineError, match=cause):
        Timeline("c", levels)


@pytest.mark.parametrize("seed", range(20))
def test_span_arithmetic_matches_sets_of_seconds(seed):
    rng = np.random.default_rng(seed)
    spans = [(start, start + int(rng.integers(1, 6))) for start in rng.integers(0, 30, 5).tolist()]

    def to_second_set(intervals):
        return {second for start, end in intervals for second in range(start, end)}

    merged = merge_spans(spans)
    assert to_second_set(merged) == to_second_set(spans)
    assert to_second_set(subtract_spans((3, 25), merged)) == set(range(3, 25)) - to_second_set(spans)
    assert set(np.flatnonzero(is_in_spans(np.arange(40.0), merged))) == to_second_set(spans)


def test_gaps_are_background_edges_are_unknown_and_overlays_are_off():
    levels = {
        "blur": [Segment("blur", 3, 4)],
        "phase": [Segment("A", 1, 3), Segment("B", 6, 7)],
        "status": [Segment("unlabelled", 4, 5)],
    }
    timeline = Timeline("c", levels, 8)
    procedure = infer_procedure([timeline])
    assert [(level.name, level.overlay) for level in procedure.levels] == [("phase", False), ("blur", True)]
    targets = TimeGrid(1, 8).compute_targets(timeline, procedure)
    assert targets["phase"].tolist() == [IGNORE_INDEX, 0, 0, 2, IGNORE_INDEX, 2, 1, IGNORE_INDEX]
    assert targets["blur"].tolist() == [IGNORE_INDEX, 1, 1, 0, IGNORE_INDEX, 1, 1, IGNORE_INDEX]
    with_background_edges = procedure.model_copy(update={"edges": "background"})
    assert TimeGrid(1, 8).compute_targets(timeline, with_background_edges)["phase"].tolist() == [
        2,
        0,
        0,
        2,
        IGNORE_INDEX,
        2,
        1,
        2,
    ]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_resampling_matches_its_definition(seed, causal):
    rng = np.random.default_rng(seed)
    times = np.append(0, np.unique(rng.integers(1, 200, rng.integers(3, 80))) / 10)
    values = rng.normal(size=(len(times), 2)).astype(np.float32)
    rows = TimeGrid(0.5, 20.0, causal).resample(Samples(times, values, 20.0))
    assert len(rows) == 10
    for step, row in enumerate(rows):
        is_available = times <= 2 * step if causal else times < 2 * step + 2
        in_step = is_available & (times > 2 * step - 2 if causal else times >= 2 * step)
        assert row == pytest.approx(
            values[in_step].mean(0) if in_step.any() else values[is_available][-1], abs=1e-5
        )


def test_missing_level_error_lists_existing_levels():
    with pytest.raises(KeyError, match="no level 'phase'; the levels are gesture"):
        Timeline("c", {"gesture": [Segment("A", 0, 1)]})["phase"]
