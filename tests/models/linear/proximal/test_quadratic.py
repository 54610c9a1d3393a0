import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from steepest.models.linear.proximal.quadratic import minimize_quadratic


def columns(rng, rows, size, shared):
    """Columns in mixed units, with a common part ``shared`` times their own."""
    X = rng.standard_normal((rows, size)) + shared * rng.standard_normal((rows, 1))
    return X * 10 ** rng.uniform(-2, 2, size)


def solve(X, y, above, below, start):
    noise = 1e-13 * np.linalg.norm(X, axis=0) * np.linalg.norm(y)
    return minimize_quadratic(X.T @ X, X.T @ (X @ start - y), start, np.array([above, below, noise])).target


@given(
    seed=st.integers(0, 1000),
    shape=st.sampled_from([(50, 8), (10, 30), (300, 150), (120, 200)]),
    shared=st.sampled_from([0, 1, 100]),
    strength=st.sampled_from([0.5, 1e-2, 1e-6]),
    warm=st.booleans(),
)
def test_the_optimality_conditions_hold_to_rounding(seed, shape, shared, strength, warm):
    rng = np.random.default_rng(seed)
    X, y = columns(rng, *shape, shared), rng.standard_normal(shape[0])
    norms = np.linalg.norm(X, axis=0)
    l1 = np.full(shape[1], strength * np.abs(X.T @ y).max())
    x = solve(X, y, l1, l1, warm * rng.standard_normal(shape[1]) / norms)
    slopes = X.T @ (X @ x - y)
    excess = np.where(x == 0, np.abs(slopes) - l1, np.abs(slopes + l1 * np.sign(x)))
    assert np.all(excess <= 1e-10 * norms * np.linalg.norm(y))
    assert np.count_nonzero(x) <= min(shape)


@pytest.mark.parametrize("shape", [(40, 10), (400, 250)])
def test_forbidding_negatives_gives_non_negative_least_squares(shape):
    rng = np.random.default_rng(0)
    X, y = columns(rng, *shape, 1), rng.standard_normal(shape[0])
    zero = np.zeros(shape[1])
    np.testing.assert_allclose(solve(X, y, zero, zero + np.inf, zero), nnls(X, y)[0], rtol=1e-8)
