"""The benchmark's sets, and properties that hold for any function."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize

from benchmarks.problems import classics, fits, nist
from steepest import maximize, minimize

seeds = st.integers(0, 10**6)


def outcomes(cases):
    """The names of the cases that were solved, and of those that were claimed to be."""
    solved, claimed = set(), set()
    for case in cases:
        result = minimize(case.fun, case.start, bounds=case.bounds, max_iter=5000)
        with np.errstate(all="ignore"):
            solved |= {case.name} if case.solved(result.x) else set()
        claimed |= {case.name} if result.success else set()
    return solved, claimed


@pytest.mark.parametrize("change", ["none", "units", "offset", "negative offset"])
def test_nists_certified_fits_are_solved_with_no_false_success(data, change):
    rng = np.random.default_rng(7)
    changed = {
        "none": lambda case: case,
        "units": lambda case: case.rescaled(rng),
        "offset": lambda case: case.offset(1e4),
        "negative offset": lambda case: case.offset(-1e4),
    }[change]
    solved, claimed = outcomes(map(changed, nist.cases(data)))
    assert len(solved) >= (54 if change == "none" else 53) and claimed == solved


@pytest.mark.parametrize("problems", [classics, fits], ids=["classics", "fits"])
def test_every_verdict_on_the_other_sets_is_true(problems):
    cases = list(problems.cases())
    solved, claimed = outcomes(cases)
    assert solved == claimed == {case.name for case in cases if case.minima}


def convex(seed, count):
    """A random convex function, its gradient, a start, and its minimum, where the value is 0."""
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((2 * count, count)) * 10 ** rng.uniform(-1, 1, (2 * count, 1))
    centre = rng.standard_normal(count)

    def value(x):
        return np.sum(np.sqrt(1 + (A @ (x - centre)) ** 2) - 1)

    def gradient(x):
        scores = A @ (x - centre)
        return scores / np.sqrt(1 + scores**2) @ A

    return value, gradient, 3 * rng.standard_normal(count), centre


@given(seeds, st.integers(1, 16), st.booleans(), st.integers(-30, 30), st.sampled_from([0, 1, -1e4]))
def test_a_convex_problem_is_solved_in_any_units(seed, count, exact, power, offset):
    value, gradient, start, centre = convex(seed, count)
    units, scale = 10 ** np.random.default_rng(seed).uniform(-9, 9, count), 10.0**power
    jac = (lambda x: scale * gradient(x / units) / units) if exact else None
    result = minimize(lambda x: scale * (value(x / units) + offset), start * units, jac=jac)
    assert result.success
    assert result.x / units == approx(centre, abs=1e-3 if abs(offset) > 1 else 1e-5)


@given(seeds, st.integers(1, 14), st.booleans())
def test_a_box_is_never_left_and_its_lowest_point_is_found(seed, count, exact):
    rng = np.random.default_rng(seed)
    A, b = rng.standard_normal((2 * count, count)) + 1, 3 * rng.standard_normal(2 * count)
    lower, upper = -rng.random(count), rng.random(count)

    def residuals(x):
        assert (lower <= x).all() and (x <= upper).all()
        return A @ x - b

    jac = (lambda x: residuals(x) @ A) if exact else None
    bounds = optimize.Bounds(lower, upper)
    result = minimize(
        lambda x: np.sum(residuals(x) ** 2) / 2, rng.standard_normal(count), jac=jac, bounds=bounds
    )
    assert result.success
    assert result.fun == approx(optimize.lsq_linear(A, b, bounds, method="bvls").cost, rel=1e-9)


@given(seeds, st.integers(1, 12), st.sampled_from(["auto", "cg", "adam", "lbfgs"]), st.booleans())
def test_maximize_mirrors_minimize(seed, count, method, exact):
    value, gradient, start, _ = convex(seed, count)
    options = {"method": method, "max_iter": 40, "trace": True}
    low = minimize(value, start, jac=gradient if exact else None, **options)
    high = maximize(lambda x: -value(x), start, jac=(lambda x: -gradient(x)) if exact else None, **options)
    assert (high.status, high.fun, high.nfev) == (low.status, -low.fun, low.nfev)
    assert np.array_equal(high.trace.x, low.trace.x) and np.array_equal(high.jac, -low.jac)
