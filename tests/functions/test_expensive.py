"""What a function needs whose every call is dear: workers, Ctrl-C, a loose tolerance, and going on."""

import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import basinhopping, rosen, rosen_der

from benchmarks.problems import classics
from steepest import Status, find_minima, minimize, scipy_method

START = [-1.2, 1, 0.5, 2]


def himmelblau(v):
    return (v[0] ** 2 + v[1] - 11) ** 2 + (v[0] + v[1] ** 2 - 7) ** 2


@pytest.mark.parametrize("bounds", [None, (-1.2, 0.8)])
def test_an_executor_takes_most_calls_and_changes_nothing(bounds):
    threads = []
    with ThreadPoolExecutor(3) as pool:
        shared = minimize(
            lambda x: threads.append(threading.get_ident()) or rosen(x), START, bounds=bounds, workers=pool
        )
    alone = minimize(rosen, START, bounds=bounds)
    assert shared.success and (shared.x.tolist(), shared.nfev) == (alone.x.tolist(), alone.nfev)
    assert threads.count(threading.get_ident()) < len(threads) / 2


def test_a_count_of_workers_runs_a_closure_in_other_processes():
    home, here = os.getpid(), []

    def fun(x):
        here.extend([x] * (os.getpid() == home))
        return np.sum((x - np.arange(6)) ** 2)

    result = minimize(fun, np.zeros(6), workers=2)
    assert result.success and result.x == approx(np.arange(6), abs=1e-8) and len(here) < result.nfev / 3
    found = find_minima(lambda v: (v**2 - 1) ** 2 + v / 4, (-2, 2), starts=6, workers=2)
    assert [np.sign(one.x) for one in found] == [-1, 1] and found[0].stderr("likelihood") > 0


def test_dask_serves_as_the_workers():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        processes=False, protocol="inproc://", dashboard_address=None, n_workers=1
    ) as client:
        result = minimize(lambda x: np.sum((x - 3) ** 2), [0, 1], workers=client.get_executor())
        found = find_minima(himmelblau, [(-5, 5)] * 2, starts=12, workers=client)
    assert result.x == approx([3, 3]) and len(found) == 4


def test_workers_keep_to_the_budget():
    with ThreadPoolExecutor(2) as pool:
        result = minimize(rosen, START, workers=pool, max_evals=30)
    assert result.status is Status.OUT_OF_BUDGET and 20 < result.nfev <= 30


def interrupted(fun, after, seen):
    def wrapped(x):
        if len(seen) == after:
            seen.append(np.inf)
            raise KeyboardInterrupt
        seen.append(fun(x))
        return seen[-1]

    return wrapped


@pytest.mark.parametrize("share", [0.01, 0.5, 0.98])
def test_ctrl_c_returns_the_best_point_with_no_more_calls(share):
    after, seen = int(share * minimize(rosen, START).nfev), []
    result = minimize(interrupted(rosen, after, seen), START)
    assert result.status is Status.STOPPED and "Ctrl-C" in result.message
    assert result.fun == min(seen) == rosen(result.x) and len(seen) == after + 1


def test_ctrl_c_ends_a_whole_search():
    seen = []
    with pytest.warns(UserWarning, match="Ctrl-C"):
        assert find_minima(interrupted(himmelblau, 200, seen), [(-5, 5)] * 2)
    assert len(seen) < 220, "only the calls that tell the optima apart may follow"
    with pytest.raises(KeyboardInterrupt):
        basinhopping(interrupted(rosen, 20, []), START, minimizer_kwargs={"method": scipy_method})


def test_ctrl_c_in_any_call_keeps_the_optima_found():
    for after in range(150, 200):
        with pytest.warns(UserWarning, match="Ctrl-C"):
            assert find_minima(interrupted(himmelblau, after, []), [(-5, 5)] * 2)


def test_a_looser_tolerance_never_costs_more_calls():
    cases = [
        (case.name, case.fun, case.start, None) for case in classics.least_squares() if len(case.start) <= 10
    ]
    cases += [("gradient", rosen, np.zeros(count), rosen_der) for count in (2, 5, 12, 210)]
    saved = 0
    for name, fun, start, jac in cases:
        results = [minimize(fun, start, jac=jac, tol=tol) for tol in (1e-1, 1e-2, 1e-4, 1e-6, None)]
        calls = [result.nfev + result.njev for result in results]
        assert calls == sorted(calls) and all(result.success for result in results), name
        saved += calls[0] < calls[-1]
    assert saved > len(cases) / 2


@pytest.mark.parametrize("count", [8, 300])
def test_a_run_goes_on_from_a_result_with_its_metric(count):
    rng = np.random.default_rng(0)
    mix = np.eye(count) + (count < 10) * 3 + rng.standard_normal((count, count)) / count
    X, y = mix * 10 ** rng.uniform(-3, 3, count), rng.standard_normal(count)

    def fun(w, y):
        return np.sum((X @ w - y) ** 2) + 1, 2 * (X @ w - y) @ X

    first = minimize(fun, np.zeros(count), y, jac=True)
    warm, cold = (minimize(fun, start, 1.1 * y, jac=True) for start in (first, first.x))
    assert warm.success and warm.x == approx(1.1 * first.x, rel=1e-3) and warm.nfev < cold.nfev


def test_an_unfinished_run_can_be_finished():
    first = minimize(rosen, START, max_iter=15)
    assert not first.success and minimize(rosen, first).fun == approx(minimize(rosen, START).fun, abs=1e-9)
    with pytest.raises(ValueError, match="variables"):
        minimize("x^2", first)


def test_runs_on_threads_leave_the_warnings_as_they_were():
    before = list(warnings.filters)
    jobs = [(lambda x: np.sum((x - 1) ** 4 + x**2), np.zeros(80))] * 8 + [("x^2 + (y - 1)^2",)] * 8
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda job: minimize(*job), jobs))
    assert all(result.success and result.njev for result in results) and warnings.filters == before
