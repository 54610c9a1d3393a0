import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

from steepest import Status, least_squares

T = np.linspace(0, 10, 50)
Y = 5 * np.exp(-T / 2) + 1 + 0.05 * np.random.default_rng(0).standard_normal(50)
START = [4, 1.5, 0.5]
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}


def residuals(p, t=T, y=Y):
    return p[0] * np.exp(-t / p[1]) + p[2] - y


def test_the_result_has_scipys_fields():
    ours, theirs = least_squares(residuals, START), optimize.least_squares(residuals, START, **TIGHT)
    for name in "x", "cost", "fun", "jac", "grad", "optimality", "active_mask":
        assert ours[name] == pytest.approx(theirs[name], abs=1e-4), name


def test_scipys_arguments_are_taken():
    result = least_squares(
        residuals,
        START,
        "3-point",
        (-np.inf, np.inf),
        "lm",
        args=(T,),
        kwargs={"y": Y},
        x_scale="jac",
        **TIGHT,
    )
    assert result.x == pytest.approx(least_squares(residuals, START).x)
    assert least_squares(lambda x: x**2 - 2, 1).x == pytest.approx([2**0.5])


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy", "arctan"])
@pytest.mark.parametrize("start", [START, [1, 1, 1]])
def test_a_robust_loss_reaches_scipys_minimum(loss, start):
    options = {"args": (T, Y + 4 * (np.arange(50) % 7 == 3)), "loss": loss, "f_scale": 0.1}
    ours = least_squares(residuals, start, **options)
    theirs = optimize.least_squares(residuals, [5, 2, 1], **options, **TIGHT)
    assert ours.success and ours.cost == pytest.approx(theirs.cost, rel=1e-8)
    assert ours.fun == pytest.approx(theirs.fun, abs=1e-4)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_a_linear_fit_in_a_box_matches_an_active_set_solver_and_stays_inside(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 9)
    A, b = rng.standard_normal((20, count)) + 2 * rng.standard_normal((20, 1)), 3 * rng.standard_normal(20)
    lower, upper = (
        -rng.uniform(0, 1, count),
        np.where(rng.random(count) < 0.3, np.inf, rng.uniform(0, 1, count)),
    )
    units = 10.0 ** rng.integers(-8, 9, count)

    def fun(x):
        assert (lower * units <= x).all() and (x <= upper * units).all()
        return A @ (x / units) - b

    result = least_squares(fun, np.zeros(count), bounds=(lower * units, upper * units))
    best = optimize.lsq_linear(A, b, (lower, upper), "bvls")
    assert result.success and result.cost == pytest.approx(best.cost, rel=1e-9)
    assert result.active_mask.tolist() == best.active_mask.tolist()


def test_named_variables_keep_their_form():
    def fun(p):
        return residuals([p["height"], *p["rest"]])

    result = least_squares(fun, {"height": 4, "rest": [1.5, 0.5]}, bounds={"height": (0, 4.5)})
    assert result.status is Status.ON_BOUND and result.variables == ("height",)
    assert result.x["height"] == 4.5 and np.isnan(result.stderr()["height"])
    assert result.derived(lambda p: p["rest"][0]).stderr == pytest.approx(result.stderr()["rest"][0])


@pytest.mark.parametrize("calls", range(1, 19))
def test_a_budget_is_kept_and_the_result_is_a_point_that_was_seen(calls):
    result = least_squares(residuals, [1, 9, 3], max_evals=calls)
    assert result.status is Status.OUT_OF_BUDGET and result.nfev == calls
    assert result.fun == pytest.approx(residuals(result.x))
    assert result.cost <= np.sum(residuals([1, 9, 3]) ** 2) / 2 * (1 + 1e-12)


def test_a_callback_sees_the_trace_and_can_stop_the_run():
    seen = []
    result = least_squares(residuals, START, callback=seen.append, trace=True)
    assert np.array_equal(seen, result.trace.x[1:]) and np.array_equal(seen[-1], result.x)
    assert (np.diff(result.trace.fun) < 0).all() and result.nit == len(seen)
    assert least_squares(residuals, START, callback=lambda x: True).status is Status.STOPPED
    unfinished = least_squares(residuals, START, max_iter=1)
    assert unfinished.status is Status.OUT_OF_BUDGET and unfinished.reduced_chi2 == unfinished.chi2 / 47


def test_ctrl_c_returns_the_best_point():
    calls = iter(range(100))

    def fun(p):
        if next(calls) == 9:
            raise KeyboardInterrupt
        return residuals(p)

    result = least_squares(fun, START)
    assert result.status is Status.STOPPED and result.cost < 0.1


def test_workers_take_the_differences_and_give_the_same_answer():
    threads = []

    def fun(p):
        threads.append(threading.current_thread())
        return residuals(p)

    with ThreadPoolExecutor(2) as pool:
        shared = least_squares(fun, START, workers=pool)
    assert threads.count(threading.main_thread()) < len(threads) / 2
    alone = least_squares(residuals, START)
    assert np.array_equal(shared.x, alone.x) and shared.nfev == alone.nfev


def test_a_function_may_reuse_its_array_and_change_its_argument():
    buffer = np.empty(50)

    def fun(p):
        buffer[:] = residuals(p)
        p *= 2
        return buffer

    assert np.array_equal(least_squares(fun, START).x, least_squares(residuals, START).x)


def test_an_error_on_the_way_down_is_the_users_to_see():
    def fun(p):
        if p[0] > 4.5:
            raise KeyError("mine")
        return residuals(p)

    with pytest.raises(KeyError, match="mine"):
        least_squares(fun, START)


def test_errors_are_those_of_the_data_at_the_time_of_the_fit():
    data = [Y]
    result = least_squares(lambda p: residuals(p, T, data[0]), START)
    data[0] = 3 * Y
    assert result.stderr() == pytest.approx(least_squares(residuals, START).stderr())
    with pytest.raises(ValueError, match="data have changed"):
        result.profile()


def test_a_result_pickles_without_its_function():
    result = least_squares(lambda p: residuals(p), START, loss="huber", callback=lambda x: None)
    assert pickle.loads(pickle.dumps(result)).summary() == result.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": [(0, 9), (0, 9), (0, 9)]}, "lowers, uppers"),
        ({"bounds": (9, 0)}, "allow no value"),
        ({"loss": "l1"}, "loss must be"),
        ({"f_scale": 0}, "f_scale"),
        ({"method": "bfgs"}, "method may be"),
        ({"tolerance": 1}, "Unknown option 'tolerance'"),
        ({"jac": lambda p: np.ones((3, 50))}, r"should have \(50, 3\)"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        least_squares(residuals, START, **options)
