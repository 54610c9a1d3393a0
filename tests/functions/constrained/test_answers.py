"""Answers and verdicts under constraints, against closed forms and a quadratic-programming solver."""

import numpy as np
import piqp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import LinearConstraint, NonlinearConstraint

from steepest import Status, maximize, minimize


def eq(fun, **more):
    return {"type": "eq", "fun": fun, **more}


def ineq(fun, **more):
    return {"type": "ineq", "fun": fun, **more}


def test_a_saddle_along_the_constraint_is_left():
    typed = minimize("(x-3)^2 + y^2", {"x": 0.5, "y": 0}, constraints="x = y^2")
    coded = minimize(
        lambda w: (w[0] - 3) ** 2 + w[1] ** 2, [0.5, 0], constraints=eq(lambda w: w[0] - w[1] ** 2)
    )
    for result in typed, coded:
        assert result.status is Status.MINIMUM and result.fun == pytest.approx(2.75, rel=1e-10)


@pytest.mark.parametrize(
    "twice",
    [
        [eq(lambda w: w.sum() - 1)] * 2,
        LinearConstraint([[1, 1, 1], [3, 3, 3]], [1, 3], [1, 3]),
        [eq(lambda w: w.sum() - 1), eq(lambda w: np.exp(w.sum()) - np.e)],
        [ineq(lambda w: w.sum() - 1), ineq(lambda w: 1 - w.sum())],
    ],
)
def test_a_constraint_may_be_given_twice(twice):
    result = minimize(lambda w: np.sum((w - [1, 2, 4]) ** 2), np.zeros(3), constraints=twice)
    assert result.success and result.fun == pytest.approx(12, rel=1e-10)
    assert result.x == pytest.approx([-1, 0, 2], abs=1e-6)


def test_a_conflict_is_named_and_a_bystander_is_not():
    result = minimize("x^2 + y^2", constraints=["x + y >= 3", "x - y <= 10", "x + y <= 1"])
    assert result.status is Status.INFEASIBLE and result.variables == ("x + y >= 3", "x + y <= 1")
    assert -result.slack.clip(max=0).sum() == pytest.approx(2) and np.isnan(result.multipliers).all()


def test_a_conflict_with_bounds_names_the_variables():
    result = minimize("x + y + z^2", bounds=(0, 1), constraints="x + y >= 3")
    assert result.status is Status.INFEASIBLE and result.variables == ("x + y >= 3", "x", "y")
    assert result.violation == pytest.approx(1)


def test_two_discs_that_do_not_meet():
    result = minimize("x + y", constraints=["x^2 + y^2 <= 1", "(x - 3)^2 + y^2 <= 1"])
    assert result.status is Status.INFEASIBLE and len(result.variables) == 2


def test_a_small_gap_far_from_zero_is_still_a_gap():
    assert minimize("t", constraints=["t >= 1700000001", "t <= 1700000000"]).status is Status.INFEASIBLE


def test_a_local_minimum_of_the_violation_is_no_proof():
    result = minimize("x^2", {"x": 1}, constraints="x^3 - 3*x + 18 <= 0")
    assert result.success and result.x["x"] == pytest.approx(-3)


@pytest.mark.parametrize(("assets", "jac"), [(20, True), (20, False), (400, True)])
def test_a_portfolio_matches_a_quadratic_solver(assets, jac):
    rng = np.random.default_rng(assets)
    loadings, returns = rng.normal(0.05, 0.1, (assets, 4)), rng.normal(0.06, 0.03, assets)
    covariance = loadings @ loadings.T + np.diag(rng.uniform(0.01, 0.1, assets))
    solver = piqp.DenseSolver()
    solver.settings.eps_abs = solver.settings.eps_duality_gap_abs = 1e-13
    solver.settings.eps_rel = solver.settings.eps_duality_gap_rel = 0
    solver.setup(
        2 * covariance,
        np.zeros(assets),
        np.ones((1, assets)),
        np.ones(1),
        returns[None],
        np.array([0.09]),
        None,
        np.zeros(assets),
    )
    solver.solve()
    result = minimize(
        lambda w: w @ covariance @ w,
        np.full(assets, 1 / assets),
        jac=jac and (lambda w: 2 * covariance @ w),
        bounds=(0, None),
        constraints=[eq(lambda w: w.sum() - 1), ineq(lambda w: w @ returns - 0.09)],
    )
    assert result.status is Status.ON_BOUND and result.x == pytest.approx(solver.result.x, abs=1e-6)
    assert result.multipliers == pytest.approx([-solver.result.y[0], solver.result.z_l[0]], rel=1e-4)
    assert result.bound_multipliers == pytest.approx(solver.result.z_bl, abs=1e-6)


def test_a_multiplier_is_what_loosening_gains():
    def best(budget):
        return maximize("x*y", {"x": 1, "y": 1}, constraints=[f"x + 2*y <= {budget}", "x <= 100"])

    result = best(8)
    assert result.x == pytest.approx({"x": 4, "y": 2}) and result.slack == pytest.approx([0, 96], abs=1e-6)
    assert result.multipliers == pytest.approx([(best(8.001).fun - best(7.999).fun) / 0.002, 0], rel=1e-5)
    assert "Binding: x + 2*y <= 8. Loosening x + 2*y <= 8 would raise f by 2 a unit" in result.message


@pytest.mark.parametrize(
    ("formula", "start", "constraints", "least"),
    [
        ("x + y", (0, 0), "x^2 + y^2 = 2", -2),  # The constraint has no slope at the start.
        ("x", (1, 0), "x^2 + y^2 = 1", -1),  # The start is the maximum.
        ("-x*y", (0, 0), ["x >= 0", "y >= 0", "x + y <= 2"], -1),  # A saddle in a corner.
        ("-x*y", (0, 0), ["x >= 0", "y >= 0", "x <= 2*y", "y <= 2*x", "x + y <= 2"], -1),
        ("x + y", (3, 3), ["x >= 0", "y >= 0", "x + y >= 0", "x + 2*y >= 0"], 0),
        ("(x - 1)^2 + (y - 2)^2", (0, 0), "x*y = 0", 1),
        ("(x - 3)^2 + (y - 1/2)^2", (0.1, 0.2), "abs(x) + abs(y) <= 1", 4.25),
        ("x - ln(x) + y^2", (-1, 1), "x >= 2", 2 - np.log(2)),  # f has no value at the start.
        ("x + y", (1, 1), "x*y >= 1e12", 2e6),
        ("(x/1e9 - 3)^2 + (y*1e9 - 2)^2", (1, 1), "x/1e9 + y*1e9 = 1", 8),
    ],
)
@pytest.mark.parametrize("gradients", [True, False])
def test_hard_starts_and_corners(formula, start, constraints, least, gradients):
    result = minimize(formula, start, constraints=constraints)
    if not gradients:
        task = result.task
        rows = [NonlinearConstraint(row.call, row.lower, row.upper) for row in task.constraints]
        result = minimize(task.fun.__call__, start, constraints=rows)
    # On the cross x·y = 0, each arm has a minimum of its own.
    assert result.success and result.fun in [
        pytest.approx(least, rel=1e-8, abs=1e-12),
        *[pytest.approx(4)] * (constraints == "x*y = 0"),
    ]
    assert result.violation <= 1e-11 * max(1, least**2)


@pytest.mark.parametrize(
    ("formula", "constraints", "status"),
    [
        ("x + y", "x - y = 1", Status.UNBOUNDED),
        ("-y", "y <= x^2", Status.UNBOUNDED),
        ("x + y", ["x + y >= 1", "x >= 0", "y >= 0"], Status.FLAT),
        ("x + y", "x + y = 1", Status.FLAT),
        ("x^2 + y^2", "x^2 + y^2 >= 1", Status.FLAT),
    ],
)
def test_no_single_minimum(formula, constraints, status):
    assert minimize(formula, (2, 1), constraints=constraints).status is status


def test_a_limit_that_is_never_reached_is_no_success():
    assert not minimize("y", (2, 1), constraints=["x*y = 1", "x >= 0"]).success


def test_any_feasible_point_will_do_for_a_constant():
    result = minimize(lambda w: 0.0, [3.0, 4.0], constraints=eq(lambda w: w @ w - 1))
    assert result.status is Status.FLAT and result.x @ result.x == pytest.approx(1)


def test_float32_is_solved_to_its_own_precision():
    result = minimize(
        lambda w: np.sum((w.astype("f4") - np.float32([3, 4])) ** 2),
        [0.3, 0.1],
        constraints=ineq(lambda w: 1 - np.sum(w.astype("f4") ** 2)),
    )
    assert result.success and result.x == pytest.approx([0.6, 0.8], abs=5e-3)


@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_a_planted_minimum_is_found_in_any_units(seed, gradients, from_zero):
    """A convex problem, built round a point and multipliers that meet the optimality conditions."""
    rng = np.random.default_rng(seed)
    count, rows = rng.integers(2, 7), rng.integers(1, 6)
    best, root, normals = (
        rng.normal(size=count),
        rng.normal(size=(count, count)),
        rng.normal(size=(rows, count)),
    )
    hessian, bends = root @ root.T + np.eye(count), rng.uniform(0, 1, rows)
    binds = (np.arange(rows) < count) & (rng.random(rows) < 0.6)
    multipliers, room = binds * rng.uniform(0.5, 2, rows), ~binds * rng.uniform(0.1, 1, rows)
    units, weights, scale = (10.0 ** rng.integers(-9, 10, size) for size in (count, rows, None))

    def fun(x):
        d = x / units - best
        return scale * (multipliers @ normals @ d + d @ hessian @ d / 2), scale * (
            multipliers @ normals + hessian @ d
        ) / units

    constraint = ineq(
        lambda x: weights * (room + normals @ (x / units - best) - bends * np.sum((x / units - best) ** 2)),
        jac=gradients
        and (lambda x: weights[:, None] * (normals - 2 * np.outer(bends, x / units - best)) / units),
    )
    start = units * rng.normal(0, 3, count) * (not from_zero)
    result = minimize(fun if gradients else lambda x: fun(x)[0], start, jac=gradients, constraints=constraint)
    assert result.status is Status.MINIMUM and result.x / units == pytest.approx(best, abs=1e-5)
    assert result.multipliers * weights / scale == pytest.approx(multipliers, abs=1e-3)


def test_many_variables_and_many_sparse_rows():
    """The nearest rising sequence, for which pooling adjacent violators is exact."""
    from scipy.optimize import isotonic_regression

    y = np.linspace(0, 1, 1000) + np.random.default_rng(0).normal(0, 0.1, 1000)
    rising = LinearConstraint(sparse.eye_array(999, 1000, k=1) - sparse.eye_array(999, 1000), 0, np.inf)
    result = minimize(lambda w: (np.sum((w - y) ** 2), 2 * (w - y)), y, jac=True, constraints=rising)
    assert result.status is Status.MINIMUM and result.x == pytest.approx(isotonic_regression(y).x, abs=1e-6)


def test_a_saddle_on_a_sphere_of_many_variables_is_left():
    values = np.concatenate([[1.0, 2.0], np.linspace(3, 9, 298)])
    sphere = eq(lambda w: w @ w - 1, jac=lambda w: 2 * w)
    result = minimize(lambda w: (values @ w**2, 2 * values * w), np.eye(300)[1], jac=True, constraints=sphere)
    assert result.success and result.fun == pytest.approx(1)
