import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from steepest.models.linear.kernels import block_loss
from steepest.models.losses import LOGISTIC, SOFTMAX, loss_and_slopes

BOTH = pytest.mark.parametrize("compute", [loss_and_slopes, block_loss], ids=["numpy", "compiled"])


@BOTH
@given(st.floats(-600, 600), st.sampled_from([0.0, 1.0]))
def test_the_log_loss_keeps_its_digits_in_the_tails(compute, score, target):
    scores, sign = np.full((1, 9), score), 2 * target - 1
    value = compute(LOGISTIC, scores, np.full((1, 9), target), np.full(9, 2.0))
    assert_allclose(value, -18 * special.log_expit(sign * score), rtol=1e-12)
    assert_allclose(scores, -2 * sign * special.expit(-sign * score), rtol=1e-12)


@BOTH
@given(st.integers(0, 1000), st.sampled_from([1e-3, 1.0, 1e3]))
def test_the_softmax_matches_scipy(compute, seed, size):
    rng = np.random.default_rng(seed)
    scores, y, weights = size * rng.standard_normal((5, 37)), rng.integers(5, size=37), rng.random(37)
    logs, own = special.log_softmax(scores, axis=0), np.eye(5)[:, y]
    assert_allclose(
        compute(SOFTMAX, scores, y[None] * 1.0, weights), -(logs * own).sum(axis=0) @ weights, 1e-13
    )
    assert_allclose(scores, (np.exp(logs) - own) * weights, atol=1e-14)


@pytest.mark.parametrize("compute", [loss_and_slopes, block_loss])
def test_the_softmax_keeps_the_digits_of_a_row_that_is_all_but_certain(compute):
    scores, tail = np.array([[50.0], [0.0], [0.0]]), np.exp(-50.0)
    value = compute(SOFTMAX, scores, np.zeros((1, 1)), np.ones(1))
    assert_allclose([value, *scores[:, 0]], [2 * tail, -2 * tail, tail, tail], rtol=1e-12)
