"""Small inputs on which optimisers go wrong, each with its answer in closed form."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import optimize

from steepest import Status, maximize, minimize

T = np.arange(1.0, 41)


def line_error(p):
    return np.sum((p[0] + p[1] * T - (900 + 35 * T + 200 * np.sin(T))) ** 2)


def norm_penalty(w):
    return np.sum((w - np.resize([2, 4], len(w))) ** 2) + np.linalg.norm(w) ** 2


@pytest.mark.parametrize(
    ("fun", "start", "answer"),
    [
        pytest.param(lambda v: 1e-9 * ((v[0] - 4) ** 2 + 3 * (v[1] + 1) ** 2), [0, 0], [4, -1], id="tiny"),
        pytest.param(
            lambda v: (v[0] / 2e6 - 1) ** 2 + (v[1] / 0.5 - 1) ** 2, [1e6, 1], [2e6, 0.5], id="units"
        ),
        pytest.param(line_error, [0, 0], [908.555821, 35.0456212], id="large values"),
        pytest.param(lambda x: np.sum(abs(np.array([1.3, 2, 4.7, 9, 30]) - x)), 0, 4.7, id="kink"),
        pytest.param(norm_penalty, [0, 0], [1, 2], id="NaN derivative"),
        pytest.param(norm_penalty, np.zeros(300), np.tile([1, 2], 150), id="NaN derivative, traced"),
        pytest.param(lambda v: v @ v, [0, 0], [0, 0], id="already there"),
        pytest.param(lambda x: math.cosh(x - 3), 500, 3, id="huge first value"),
        pytest.param(lambda x: x - 2 * math.log(x), 100, 2, id="domain error"),
        pytest.param(lambda x: (x - 1e7) ** 4, 1, 1e7, id="far quartic"),
    ],
)
def test_the_minimum_is_found_and_confirmed(fun, start, answer):
    result = minimize(fun, start)
    assert result.status is Status.MINIMUM
    assert result.x == approx(answer, rel=1e-6, abs=1e-9)


def test_a_function_may_be_infinite_on_its_bounds():
    result = minimize(lambda p: -(3 * np.log(p) + 17 * np.log(1 - p)), 0.5, bounds=(0, 1))
    assert result.success and result.x == approx(0.15)


def test_float32_values_are_followed_as_far_as_they_go():
    result = minimize(lambda v: np.sum((v.astype("f4") - np.float32([3, -2])) ** 2) + np.float32(1), [1, 1])
    assert result.success and result.x == approx([3, -2], abs=5e-3)


def test_a_saddle_is_left_and_a_flat_direction_named():
    result = minimize(lambda v: (v["a"] * v["b"] - 6) ** 2, {"a": 0, "b": 0})
    assert (result.status, result.variables) == (Status.FLAT, ("a", "b"))
    assert result.x["a"] * result.x["b"] == approx(6)


@pytest.mark.parametrize(("shape", "rank", "seed"), [((3, 2), 1, 2), ((3, 2), 1, 3), ((5, 4), 2, 2)])
@pytest.mark.parametrize("size", [0, 1], ids=["from the saddle", "from elsewhere"])
def test_a_product_of_factors_reaches_the_truncated_svd(shape, rank, seed, size):
    M = np.random.default_rng(seed).standard_normal(shape)
    draw = np.random.default_rng(9).standard_normal
    start = {"U": size * draw((shape[0], rank)), "V": size * draw((rank, shape[1]))}
    result = minimize(lambda p: ((p["U"] @ p["V"] - M) ** 2).sum(), start)
    assert result.success and result.fun == approx((np.linalg.svd(M)[1][rank:] ** 2).sum())


def test_the_inverse_hessian_gives_a_lines_standard_errors():
    result = minimize(lambda p: line_error(p) / 2, [0, 0])
    assert np.sqrt(np.diag(result.hess_inv)) == approx([0.322252, 0.0136974], rel=1e-4)


def test_a_function_may_change_its_argument():
    def fun(x):
        x -= (1, 2)
        return x @ x

    start = np.array([0, 0])
    assert minimize(fun, start).x == approx([1, 2])
    assert start.tolist() == [0, 0]


def test_bounds_hold_and_may_fix_a_variable():
    def fun(v):
        assert 0 <= v[0] <= 1 and v[1] == 2
        return (v[0] - 3) ** 2 + v[1] ** 2

    result = minimize(fun, [0.5, 0], bounds=[(0, 1), (2, 2)])
    assert (result.status, result.x.tolist(), result.variables) == (Status.ON_BOUND, [1, 2], ("x[0]",))


def test_a_function_that_is_never_finite_is_given_up_at_once():
    result = minimize(lambda x: math.nan, [1, 2])
    assert (result.status, result.nfev) == (Status.NOT_FINITE, 1)


@pytest.mark.parametrize(
    ("fun", "start", "status", "names"),
    [
        ("x + y^2", [0, 1], Status.UNBOUNDED, ("x",)),
        ("exp(-x)", 0, Status.STALLED, ("x",)),
        ("1 + exp(-x) + (y - 2)^2", [0, 0], Status.STALLED, ("x",)),
        (lambda x: 7.0, [1, 2], Status.STALLED, ()),
        (math.sqrt, 1, Status.NOT_FINITE, ("x",)),
    ],
)
def test_no_minimum_is_no_success(fun, start, status, names):
    result = minimize(fun, start)
    assert (result.status, result.variables) == (status, names)
    assert f"f = {result.fun:.9g}" in result.message


@pytest.mark.parametrize(
    ("fun", "start"),
    [
        pytest.param(math.log, 1, id="edge"),
        pytest.param(lambda x: (x + 1) ** 2 - (x**2 - 1.1), 2.5, id="slope lost in rounding"),
        pytest.param(lambda x: x * (10 + x + abs(x)), 20, id="slope lost in a sawtooth"),
        pytest.param(lambda x: -1 / abs(x * x - 2), 3.9, id="pole"),
        pytest.param(
            lambda v: 100 * abs(v[1] - v[0] ** 2 / 100) ** 0.5 + abs(v[0] + 10) / 100, [-1, 2], id="cusp"
        ),
        pytest.param(lambda v: np.sum(np.floor(4 * v) ** 2), [3.1, 3.4], id="stairs"),
    ],
)
def test_a_point_that_cannot_be_confirmed_is_no_success(fun, start):
    assert not minimize(fun, start).success


def test_a_leap_from_an_inflection_to_a_steep_slope_is_no_success():
    assert not minimize(lambda x: (x**2) ** 4 / np.sin(x), 2.5, bounds=(-5, 25), max_evals=3000).success


def test_a_start_at_the_edge_of_level_ground_is_flat():
    assert minimize("sqrt(x^2) + x", 0, bounds=(-5, 25)).status is Status.FLAT


def test_a_flat_minimum_is_the_point_that_was_examined():
    """Where z < 0, the same line of values is a ridge."""
    result = minimize(
        lambda v: v[0] ** 2 / (v[0] ** 2 + np.tanh(v[1])), [-1, 1], bounds=[(-5, 25), (0.1, 25)]
    )
    assert result.status is Status.FLAT and result.x[0] == approx(0, abs=1e-6)
    result = minimize(lambda v: v[0] ** 2 / (v[0] ** 2 + np.tanh(v[1])), [-1, 1], bounds=(-5, 25))
    assert result.success == (result.x[1] > 0)


def test_a_ring_of_minima_is_flat_however_it_bends():
    result = minimize(lambda v: -(1 + np.cos(12 * np.hypot(*v))) / (v @ v / 2 + 2), [0.05, 1.8])
    assert result.status is Status.FLAT


def test_a_valley_that_runs_off_to_infinity_is_no_minimum():
    """Kowalik and Osborne's fit has such valleys far from its minimum."""
    y = np.array([0.1957, 0.1947, 0.1735, 0.16, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246])
    u = np.array([4, 2, 1, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625])
    result = minimize(
        lambda b: 1 + np.sum((y - b[0] * (u**2 + u * b[1]) / (u**2 + u * b[2] + b[3])) ** 2),
        [25, 39, 41.5, 39],
    )
    assert result.success == (result.fun < 1 + 3.0751e-4)


def test_an_unfinished_run_names_the_variable_that_runs_away():
    result = minimize("x^2 + (x*y - 1)^2", [1, 1], max_iter=3000)
    assert not result.success and result.variables == ("y",)


@pytest.mark.parametrize("method", ["auto", "cg", "bfgs", "lbfgs", "gradient"])
@pytest.mark.parametrize("start", [(0.05, 6.3), (-0.05, 1.5), (-1.8, 1.2)])
def test_a_run_stays_among_the_nearby_hills(method, start):
    result = maximize("sin(x)*cos(y) + 0.05*x", start, method=method)
    assert result.success and abs(result.w - start).max() < 30


@pytest.mark.parametrize("seed", range(4))
def test_least_absolute_deviations_match_the_linear_program(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(50), rng.standard_normal((50, 2))])
    y = X @ [1, 2, -3] + rng.standard_t(2, 50)
    dual = optimize.linprog(-y, A_eq=X.T, b_eq=np.zeros(3), bounds=(-1, 1))
    result = minimize(lambda b: abs(X @ b - y).sum(), np.zeros(3))
    assert result.success and result.fun == approx(-dual.fun, rel=1e-8)
