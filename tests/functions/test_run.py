"""Methods, rates, limits, callbacks and the forms of the arguments."""

import pickle
import time

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import rosen, rosen_der

from steepest import Direction, Status, maximize, minimize
from steepest.descent.methods import DIRECTIONS

BOWL, START = "x^2 + 10*y^2", {"x": 3, "y": 1}


def test_the_textbook_step_and_its_ascent():
    down = minimize(BOWL, START, method="gradient", learning_rate=0.05, trace=True)
    up = maximize(f"-({BOWL})", START, method="gradient", learning_rate=0.05, trace=True)
    assert down.success and down.trace.x[1] == approx([2.7, 0]) == up.trace.x[1]
    assert (down.trace.fun[0], down.trace.jac[0].tolist(), down.trace.step[0]) == (19, [6, 20], 0.05)


@pytest.mark.parametrize("method", ["gradient", "momentum", "nesterov"])
@pytest.mark.parametrize(("rate", "status"), [(0.5, Status.DIVERGED), (1e-6, Status.OUT_OF_BUDGET)])
def test_a_rate_that_fails_suggests_one_that_works(method, rate, status):
    result = minimize(BOWL, START, method=method, learning_rate=rate, max_iter=500)
    assert result.status is status and f"learning_rate={result.advised_rate:g}" in result.message
    assert minimize(BOWL, START, method=method, learning_rate=result.advised_rate).success


def test_a_slow_divergence_ends_early_on_the_last_iterate():
    result = minimize(BOWL, START, method="gradient", learning_rate=0.11)
    assert result.status is Status.DIVERGED and result.nit < 20
    assert result.x["y"] == approx((-1.2) ** result.nit)


def test_no_tolerance_takes_every_step():
    assert minimize(BOWL, START, learning_rate=0.05, tol=0, max_iter=700).nit == 700


def test_a_given_rate_does_not_call_a_saddle_a_minimum():
    assert minimize("x^2 + cos(y)", [1, 0], learning_rate=0.1).status is Status.STALLED


@pytest.mark.parametrize("bounds", [None, {"x": (1, 5)}])
@pytest.mark.parametrize("method", DIRECTIONS)
def test_every_method_finds_its_own_steps(method, bounds):
    result = minimize(BOWL, START, method=method, bounds=bounds)
    assert result.success and result.w == approx([1 if bounds else 0, 0], abs=1e-5)


def test_a_rule_of_ones_own_plugs_in():
    class Newton(Direction):
        def direction(self, gradient):
            return -gradient / [2, 20]

    result = minimize(BOWL, START, method=Newton(), learning_rate=1)
    assert result.success and result.nit == 1


@pytest.mark.parametrize("count", [3, 12, 300])
@pytest.mark.parametrize("limit", [1, 5, 25])
def test_the_calls_are_limited_and_the_best_point_is_kept(count, limit):
    seen = []
    result = minimize(
        lambda x: seen.append(rosen(x)) or seen[-1], np.zeros(count), jac=rosen_der, max_evals=limit
    )
    assert result.status is Status.OUT_OF_BUDGET and "max_evals" in result.message
    assert result.nfev == len(seen) == limit and result.fun == min(seen) == rosen(result.x)


def test_the_steps_and_the_time_are_limited():
    assert minimize(rosen, [-1.2, 1], max_iter=3).nit == 3
    result = minimize(lambda x: time.sleep(0.01) or rosen(x), [-1.2, 1], max_time=0.03)
    assert result.status is Status.OUT_OF_BUDGET and "max_time" in result.message


def test_a_callback_sees_each_step_and_can_stop_the_run():
    seen = []
    result = minimize(rosen, [-1.2, 1], callback=lambda x: seen.append(x) or len(seen) == 4, trace=True)
    assert result.status is Status.STOPPED and np.array_equal(seen, result.trace.x[1:])


def test_progress_goes_to_stderr_in_the_users_sign(capsys):
    maximize("5 - x^2", 1, progress=True)
    out, err = capsys.readouterr()
    assert not out and err.splitlines()[0].split() == ["step", "0", "f", "=", "4"]


def test_x_comes_back_in_the_form_of_the_start():
    target = np.arange(6.0).reshape(2, 3)
    assert isinstance(minimize(lambda x: (x - 2) ** 2, 0).x, float)
    assert minimize(lambda x, goal: np.sum((x - goal) ** 2), np.ones((2, 3)), target).x == approx(target)
    result = minimize(lambda p: np.sum((p["w"] - target) ** 2) + (p["b"] - 1) ** 2, {"w": 0 * target, "b": 0})
    assert result.x["w"] == approx(target) and result.x["b"] == approx(1) and result.jac["w"].shape == (2, 3)


def test_a_result_pickles_without_its_function():
    result = minimize(lambda x: (x - 2) ** 2, 0, method="gradient", learning_rate=lambda k: 0.3)
    assert pickle.loads(pickle.dumps(result)).x == result.x == approx(2)


def test_an_error_in_the_function_is_the_users_to_see():
    with pytest.raises(KeyError):
        minimize(lambda x: (x - 5) ** 2 if x < 1 else {}["missing"], 0)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"x0": []}, "empty"),
        ({"x0": [1, np.nan]}, r"x\[1\] is nan"),
        ({"x0": "ab"}, "real number"),
        ({"fun": lambda x: x}, "one real number"),
        ({"jac": True}, r"\(value, gradient\)"),
        ({"jac": lambda x: x[:1]}, "1 numbers, but there are 2"),
        ({"bounds": [(0, 1), (3, 2)]}, r"x\[1\] allow no value"),
        ({"bounds": [(0, 1)] * 3}, "each of the 2"),
        ({"method": "newton"}, "Choose from"),
        ({"learning_rate": -1}, "positive"),
        ({"max_iter": -1}, "max_iter"),
        ({"maxiter": 5}, "Unknown option"),
    ],
)
def test_bad_arguments_are_named(given, words):
    with pytest.raises((ValueError, TypeError), match=words):
        minimize(**{"fun": rosen, "x0": [0, 0], **given})


def test_x_may_be_any_nest_of_dicts_and_lists():
    start = {"layers": [{"w": np.zeros((2, 2)), "b": 0}, {"w": np.zeros(3), "b": 0}], "rest": (0, [0, 0])}

    def fun(p):
        parts = [part for layer in p["layers"] for part in layer.values()] + list(p["rest"])
        return sum(np.sum((part - k) ** 2) for k, part in enumerate(parts))

    result = minimize(fun, start, bounds={"layers": [None, {"b": (None, 1)}]})
    assert result.variables == ("layers[1].b",) and result.x["layers"][1]["w"] == approx([2, 2, 2])
    assert result.x["rest"][0] == approx(4) and result.jac["layers"][1]["b"] == approx(-4, rel=1e-4)


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize("exact", [False, True])
def test_x_may_be_complex(count, exact):
    rng = np.random.default_rng(0)
    A, b = rng.standard_normal((3 * count, count, 2)) @ [1, 1j], rng.standard_normal((3 * count, 2)) @ [1, 1j]
    jac = (lambda z: 2 * (A @ z - b) @ A.conj()) if exact else None
    result = minimize(lambda z: np.vdot(A @ z - b, A @ z - b), np.zeros(count, complex), jac=jac)
    assert result.success and result.x == approx(np.linalg.lstsq(A, b)[0], abs=1e-5)


def test_a_budget_may_end_inside_the_first_differences():
    result = minimize(rosen, np.zeros(300), jac=False, max_evals=100)
    assert (result.status, result.nfev) == (Status.OUT_OF_BUDGET, 100)


def test_bounds_as_two_lists_are_refused_and_fixed_variables_are_named():
    with pytest.raises(ValueError, match=r"fix every variable.*zip\(lower, upper\)"):
        minimize(rosen, [1, 2], bounds=([0, 0], [10, 10]))
    assert "fix x[0] = 0" in minimize(rosen, [1, 2], bounds=([0, 0], [10, 20])).message


def test_a_verdict_and_the_path_end_at_the_result():
    for result in (
        minimize(rosen, [-1.2, 1], trace=True),
        maximize("x*exp(-x^2-y^2)", [-1.8, 1.2], trace=True),
    ):
        assert result.trace.x[-1].tolist() == result.w.tolist() and f"f = {result.fun:.9g}" in result.message
