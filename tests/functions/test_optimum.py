"""Standard errors, against their closed forms."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from steepest import maximize, minimize

RNG = np.random.default_rng(0)
SAMPLE = 5e4 + 3 * RNG.standard_normal(60)
T = np.arange(30.0)
Y = 2 + 0.5 * T + RNG.standard_normal(30)
LINE = stats.linregress(T, Y)


def test_a_normal_likelihood():
    result = maximize(
        lambda p: -np.sum(np.log(p["sd"]) + ((SAMPLE - p["mean"]) / p["sd"]) ** 2 / 2),
        {"mean": 4e4, "sd": 100},
        bounds={"sd": (0, None)},
    )
    expected = {"mean": SAMPLE.std() / 60**0.5, "sd": SAMPLE.std() / 120**0.5}
    assert result.stderr("likelihood") == approx(expected, rel=1e-4)


def test_a_sum_of_squares():
    result = minimize(lambda p: np.sum((p[0] + p[1] * T - Y) ** 2), [0, 0])
    assert result.stderr("squares", 30) == approx([LINE.intercept_stderr, LINE.stderr], rel=1e-4)
    with pytest.raises(ValueError, match="number of points"):
        result.stderr("squares")


def test_a_flat_direction_has_none_and_leaves_the_rest_right():
    result = minimize(lambda p: np.sum((p[0] + p[1] + p[2] * T - Y) ** 2), [0, 0, 0])
    assert result.stderr("squares", 30) == approx([np.nan, np.nan, LINE.stderr], rel=1e-4, nan_ok=True)
    assert result.summary("squares", 30).count("(not determined)") == 2


def test_a_variable_on_a_bound_has_none_and_the_box_is_not_left():
    def fun(p):
        assert p[0] >= 5
        return np.sum((p[0] + p[1] * T - Y) ** 2) / 2

    result = minimize(fun, [6, 0], bounds=[(5, None), (None, None)])
    assert result.stderr("likelihood") == approx([np.nan, (T @ T) ** -0.5], rel=1e-4, nan_ok=True)
    assert "(on a bound)" in result.summary("likelihood")


def test_there_are_none_without_an_optimum():
    with pytest.raises(ValueError, match="without an optimum"):
        minimize("x", 0).stderr("likelihood")


@pytest.mark.parametrize("count", [2, 12])
@pytest.mark.parametrize("exact", [False, True])
def test_errors_are_those_of_the_data_that_was_fitted(count, exact):
    results, expected = [], []
    for rows in 30, 200:
        X, y = RNG.standard_normal((rows, count)), RNG.standard_normal(rows)
        jac = exact and (lambda w: (X @ w - y) @ X)  # noqa: B023
        results.append(minimize(lambda w: np.sum((X @ w - y) ** 2) / 2, np.zeros(count), jac=jac))  # noqa: B023
        expected.append(np.sqrt(np.diag(np.linalg.inv(X.T @ X))))
    for result, errors in zip(results, expected, strict=True):
        assert result.stderr("likelihood") == approx(errors, rel=1e-3)


@pytest.mark.parametrize("rate", [0.01, 0.03, -0.05])
def test_errors_in_poor_units_are_those_of_the_centred_fit(rate):
    t = np.arange(1970.0, 2021)
    y = 50 * np.exp(rate * (t - 1995)) + np.random.default_rng(0).standard_normal(len(t))
    centred = minimize(lambda p: np.sum((p[0] * np.exp(p[1] * (t - 1995)) - y) ** 2), [50, rate])
    (height, b), a = centred.x, centred.x[0] * np.exp(-1995 * centred.x[1])
    carry = np.array([[a / height, -1995 * a], [0, 1]])
    raw = minimize(lambda p: np.sum((p[0] * np.exp(p[1] * t) - y) ** 2), [a * 1.1, b])
    assert raw.stderr("likelihood") / np.sqrt(np.diag(carry @ centred.hess_inv @ carry.T)) == approx(
        1, rel=0.01
    )
