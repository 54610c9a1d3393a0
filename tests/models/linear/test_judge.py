"""Success means the minimum, on data made to mislead."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from steepest.models.linear.newton import hessians

TROUBLES = ["heavy tails", "rare levels", "collinear", "sharp", "outliers", "timestamps", "units", "sorted"]


def troubled(seed, shape, troubles):
    rng, (rows, columns) = np.random.default_rng(seed), shape
    X = rng.standard_normal(shape)
    if "heavy tails" in troubles:
        X = np.exp(2 * X)
    if "rare levels" in troubles:
        X[:, : columns // 2] = rng.random((rows, columns // 2)) < 10 ** rng.uniform(-3, -1, columns // 2)
    if "collinear" in troubles:
        X[:, -1] = X[:, -2] + 10 ** rng.uniform(-7, -2) * rng.standard_normal(rows)
    scores = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9) @ rng.standard_normal(columns) / np.sqrt(columns)
    y = np.append([0, 1], (scores * (50 if "sharp" in troubles else 1) > rng.logistic(size=rows))[2:])
    if "outliers" in troubles:
        X[rng.integers(rows, size=3), rng.integers(columns, size=3)] = 10 ** rng.uniform(3, 10, 3)
    if "timestamps" in troubles:
        X[:, 0] = 1.7e9 + np.round(1000 * X[:, 0])
    if "units" in troubles:
        X *= 10 ** rng.uniform(-6, 6, columns)
    order = np.argsort(y) if "sorted" in troubles else slice(None)
    return X[order], y[order]


def gain_of_more_steps(fitted, X, y, l2, weights):
    """The share of the objective that Newton's method, by QR and with steps of many lengths, still gains."""
    centre, (coefficients, bias) = np.median(X, axis=0), fitted.layers[0]
    design = np.column_stack([X - centre, np.ones(len(y))]) * (2 * y - 1)[:, None]
    ridge, shares = np.append(np.full(X.shape[1], l2), 0), weights / weights.sum()

    def value(w):
        return shares @ np.logaddexp(0, -design @ w) + ridge @ w**2 / 2

    w = first = np.append(coefficients, bias + centre @ coefficients)
    for _ in range(4):
        errors = expit(-design @ w)
        root = np.vstack([design * np.sqrt(shares * errors * (1 - errors))[:, None], np.diag(np.sqrt(ridge))])
        lengths = np.linalg.norm(root, axis=0)
        inverse = np.linalg.pinv(np.linalg.qr(root / lengths, mode="r"), 1e-11) / lengths[:, None]
        step = inverse @ (inverse.T @ (design.T @ (shares * errors) - ridge * w))
        w = min((w + length * step for length in (0, 0.01, 0.2, 1, 30, 1e4)), key=value)
    return 1 - value(w) / value(first)


@given(
    st.integers(0, 1000),
    st.sampled_from([(40, 3), (200, 8), (6000, 5), (6000, 36)]),
    st.sets(st.sampled_from(TROUBLES)),
    st.sampled_from([1e-8, 1.0, 1e4]),
    st.sampled_from([0, 8]),
)
def test_success_leaves_nothing_to_gain(fit, seed, shape, troubles, C, decades):
    X, y = troubled(seed, shape, troubles)
    weights = 10 ** np.random.default_rng(seed).uniform(-decades, decades, len(y))
    fitted = fit(X, y, "binary", 1 / (C * weights.sum()), weights)
    assert not fitted.result.success or gain_of_more_steps(fitted, X, y, fitted.penalty.l2, weights) < 1e-8


@pytest.mark.parametrize("seed", [0, 2, 5, 7])
@pytest.mark.parametrize(("shape", "largest_hessian"), [((500, 300), 5000), ((1000, 40), 10)])
def test_an_old_metric_does_not_vouch_for_the_column_of_an_outlier(
    fit, monkeypatch, seed, shape, largest_hessian
):
    monkeypatch.setattr(hessians, "MAX_HESSIAN", largest_hessian)
    X, y = troubled(seed, shape, {"rare levels", "outliers"})
    fitted = fit(X, y, "binary", 1 / len(y))
    assert fitted.result.success and gain_of_more_steps(fitted, X, y, 1 / len(y), np.ones(len(y))) < 1e-8


def test_a_wrong_outlier_of_little_weight_does_not_slow_the_fit(fit, table):
    X, y = table(200, 3, "binary")
    weights, slope = np.ones(200), fit(X, y, "binary").result.x[0]
    X[0, 0], y[0], weights[0] = 1e7 / slope, 0, 1e-8
    fitted = fit(X, y, "binary", 1 / 200, weights)
    assert fitted.result.success and fitted.result.nfev < 300
    assert gain_of_more_steps(fitted, X, y, 1 / 200, weights) < 1e-8
