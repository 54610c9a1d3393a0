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
