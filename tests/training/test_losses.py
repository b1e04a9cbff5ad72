import math

import pytest
import torch

from phaseline.core.grid import IGNORE_INDEX
from phaseline.training.losses import (
    compute_focal_loss,
    compute_median_frequency_weights,
    compute_smoothing_loss,
)

# The true classes have the probabilities 0.5 and 0.9; the third row is ignored.
LOGITS = torch.tensor([[0.5, 0.5], [0.1, 0.9], [0.3, 0.7]]).log()
CLASSES = torch.tensor([0, 1, IGNORE_INDEX])


def test_cross_entropy_matches_known_value():
    assert compute_focal_loss(LOGITS, CLASSES).item() == pytest.approx((0.693147 + 0.105361) / 2, abs=1e-6)


def test_weighted_cross_entropy_matches_known_value():
    loss = compute_focal_loss(LOGITS, CLASSES, weights=torch.tensor([2.0, 0.5]))
    assert loss.item() == pytest.approx((2 * 0.693147 + 0.5 * 0.105361) / 2, abs=1e-6)


def test_focal_loss_matches_known_value():
    expected = (4 * 0.25 * 0.693147 + 4 * 0.01 * 0.105361) / 2
    assert compute_focal_loss(LOGITS, CLASSES, gamma=2, alpha=4).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("classes", [[IGNORE_INDEX], [0]])
def test_ignored_or_saturated_samples_give_zero_loss_and_gradient(classes):
    logits = torch.tensor([[200.0, 0.0]], requires_grad=True)
    loss = compute_focal_loss(logits, torch.tensor(classes), gamma=0.5)
    loss.backward()
    assert loss.item() == 0
    assert logits.grad.tolist() == [[0, 0]]


def test_median_frequency_weights_matches_known_value():
    assert compute_median_frequency_weights([10, 40, 0, 20]).tolist() == [2, 0.5, 0, 1]


def test_smoothing_matches_known_value():
    logits = torch.tensor([[0.5, 0.5], [0.999, 0.001]]).log().requires_grad_()
    loss = compute_smoothing_loss(logits)
    loss.backward()
    assert loss.item() == pytest.approx((math.log(0.999 / 0.5) ** 2 + 16) / 2)
    assert logits.grad[0].tolist() == [0, 0]
    assert compute_smoothing_loss(logits[:1]).item() == 0
