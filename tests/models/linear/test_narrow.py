"""The compiled Newton steps give the descent loop's answer, or leave the fit to it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from steepest.descent.verdict import Status
from steepest.models.linear import narrow
from steepest.models.losses import Binomial, Gamma, Huber, Poisson, Tweedie
from steepest.models.settings import Penalty
from tests.models.linear.test_judge import TROUBLES, gain_of_more_steps, troubled
from tests.models.linear.test_losses import rows_for, solve


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "penalty", [Penalty(), Penalty(l2=0.01), Penalty(0.01, 0.01, positive=True)], ids=str
)
@pytest.mark.parametrize("loss", [Binomial(), Poisson(), Gamma(), Tweedie(1.3), Huber()], ids=repr)
def test_it_agrees_with_the_loop(monkeypatch, loss, penalty, intercept):
    rows = rows_for(loss, 777, 7)
    quick = solve(rows, loss, penalty, eager=True, fit_intercept=intercept, trace=True)
    monkeypatch.setattr(narrow, "MAX_SIZE", 0)
    slow = solve(rows, loss, penalty, eager=True, fit_intercept=intercept)
    assert quick.result.nfev < slow.result.nfev or quick.result.nit != slow.result.nit
    assert_allclose(quick.result.x, slow.result.x, rtol=1e-5, atol=1e-6)
    assert_allclose(quick.result.fun, slow.result.fun, rtol=1e-12)
    assert_allclose(quick.result.trace.fun, quick.history.training)


@given(
    st.integers(0, 1000),
    st.sampled_from([(120, 3), (900, 8), (600, 36)]),
    st.sets(st.sampled_from(TROUBLES)),
    st.sampled_from([1e-8, 1.0, 1e4, np.inf]),
    st.sampled_from([0, 8]),
)
def test_success_leaves_nothing_to_gain(fit, seed, shape, troubles, C, decades):
    X, y = troubled(seed, shape, troubles)
    weights = 10 ** np.random.default_rng(seed).uniform(-decades, decades, len(y))
    fitted = fit(X, y, "binary", 1 / (C * weights.sum()), weights, eager=True)
    assert not fitted.result.success or gain_of_more_steps(fitted, X, y, fitted.penalty.l2, weights) < 1e-8


def test_it_leaves_a_constant_column_and_a_group_of_zeros_to_be_named():
    rows = rows_for(Poisson(), 200, 3)
    rows.X[:, 2] = 5.0
    assert solve(rows, Poisson(), eager=True).result.status is Status.FLAT
    rows.X[:, 2] = rows.y == 0
    assert solve(rows, Poisson(), eager=True).result.variables == ("x2",)
