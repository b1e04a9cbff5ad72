import numpy as np
import pytest

from phaseline.core.grid import TimeGrid
from phaseline.core.scores import DecodedSequence
from phaseline.postprocessing.unsure import select_least_confident


@pytest.mark.parametrize("seed", range(30))
def test_selects_the_fifth_with_the_lowest_smoothed_log_odds(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 300))
    classes, usable = np.sort(rng.integers(0, 3, count)), rng.random(count) < 0.9
    confidence, support = rng.uniform(0.01, 0.99, (2, count))
    steps = np.flatnonzero(usable)
    radius = int(0.05 * len(steps) / max(1, len(set(classes[steps]))))

    def sum_log_odds(index):
        window = [steps[min(max(n, 0), len(steps) - 1)] for n in range(index - radius, index + radius + 1)]
        return sum(np.log(values[n] / (1 - values[n])) for values in (confidence, support) for n in window)

    expected = sorted(range(len(steps)), key=sum_log_odds)[: max(0, len(steps) - 1) // 5]
    selected_mask = select_least_confident(DecodedSequence(classes, confidence, support), usable)
    assert np.flatnonzero(selected_mask).tolist() == sorted(steps[expected])


def test_fully_confident_time_steps_are_never_selected():
    confidence = np.ones(1000, np.float32)
    confidence[500] = 0.6
    selected_mask = select_least_confident(
        DecodedSequence(np.arange(1000) // 200, confidence), np.ones(1000, bool)
    )
    assert TimeGrid(2, 500).mask_to_spans(selected_mask) == [(245, 255.5)]
