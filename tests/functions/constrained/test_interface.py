"""The forms of constraints, what a run promises on its way, and its result."""

import pickle

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import LinearConstraint, NonlinearConstraint

import steepest
from steepest import Status, maximize, minimize

TARGET = np.array([1.0, 2.0, 4.0])
BUDGET = {"type": "eq", "fun": lambda w: w.sum() - 1}


def distance(w):
    return np.sum((w - TARGET) ** 2)


@pytest.mark.parametrize(
    "constraints",
    [
        BUDGET,
        (
            {
                "type": "ineq",
                "fun": lambda w, total: total - w.sum(),
                "jac": lambda w, _: -np.ones(3),
                "args": (1,),
            },
        ),
        LinearConstraint(np.ones(3), ub=1),
        NonlinearConstraint(np.sum, -5, 1),
        NonlinearConstraint(lambda w: [w.sum(), w[0]], -np.inf, [1, 9], jac=lambda w: [[1, 1, 1], [1, 0, 0]]),
    ],
)
def test_scipys_forms_work_here_and_through_scipy(constraints):
    through = optimize.minimize(distance, np.ones(3), method=steepest.scipy_method, constraints=constraints)
    for result in minimize(distance, np.ones(3), constraints=constraints), through:
        assert result.success and result.x == pytest.approx([-1, 0, 2], abs=1e-6)
    assert abs(through.multipliers[0]) == pytest.approx(4, rel=1e-5) and through.maxcv < 1e-12


@pytest.mark.parametrize("method", ["SLSQP", "trust-constr"])
def test_scipys_names_for_constrained_methods_mean_the_default(method):
    assert minimize(distance, np.ones(3), method=method, constraints=BUDGET).fun == pytest.approx(12)


def test_text_may_chain_and_may_bring_variables_of_its_own():
    result = minimize("x", constraints=["x^2 + y^2 ≤ 25", "3 <= y < 10"])
    assert result.x == pytest.approx({"x": -4, "y": 3})
    assert [(row.name, row.binding) for row in result.constraints] == [
        ("x^2 + y^2 ≤ 25", True),
        ("3 <= y", True),
        ("y < 10", False),
    ]


def test_text_and_functions_see_named_variables():
    rules = ["a + b = 1", {"type": "ineq", "fun": lambda p: p["a"] - 0.7, "name": "floor"}]
    result = minimize(lambda p: p["a"] ** 2 + p["b"] ** 2, {"a": 0, "b": 0}, constraints=rules)
    assert result.x == pytest.approx({"a": 0.7, "b": 0.3}) and "floor" in result.message


@pytest.mark.parametrize(
    ("constraint", "words"),
    [
        ({"type": "eq", "fun": lambda w: np.log(w - 1.5)}, r"constraints\[1\]\[0\] is nan at the start"),
        ({"type": "eq", "fun": lambda w: None}, r"constraints\[1\] must return real numbers"),
        ({"type": "ineq", "fun": lambda w: w[0] > 1}, r"constraints\[1\] returns True or False"),
        (
            {"type": "eq", "fun": np.sum, "jac": lambda w: np.ones(2)},
            r"Jacobian of constraints\[1\] has the shape",
        ),
        ({"type": "less", "fun": np.sum}, r"type of constraints\[1\]"),
        ({"type": "eq", "func": np.sum}, r"constraints\[1\] has the key 'func'"),
        (LinearConstraint([1, 1], 0, 1), r"constraints\[1\] has 2 columns, but there are 3"),
        (NonlinearConstraint(lambda w: w, [0, 0], 1), r"constraints\[1\] gives 3 values, but has 2 sides"),
        (NonlinearConstraint(np.sum, 2, 1), r"sides of constraints\[1\] allow no value"),
        (np.sum, r"constraints\[1\] must be a dict"),
        ("x + y", "needs two sides"),
        ("a + b <= 1", "uses a and b, but the variables are"),
        ("2a <= 1", "In the constraint '2a <= 1'"),
    ],
)
def test_a_bad_constraint_is_named(constraint, words):
    with pytest.raises((ValueError, TypeError), match=words):
        minimize(distance, np.ones(3), constraints=[BUDGET, constraint])


def test_a_wrong_derivative_is_named():
    disc = {"type": "ineq", "fun": lambda w: 1 - w @ w, "jac": lambda w: -2 * w * [1, 1, 3], "name": "disc"}
    result = minimize(distance, np.ones(3), constraints=disc)
    assert result.status is Status.WRONG_GRADIENT and "of disc for x[2]" in result.message
    # An error across the constraint leaves the answer right, and would only spoil the multiplier.
    result = minimize(distance, np.ones(3), jac=lambda w: 2 * (w - TARGET) + 1, constraints=BUDGET)
    assert result.status is Status.WRONG_GRADIENT


@pytest.mark.parametrize("seed", range(6))
def test_bounds_are_never_crossed_and_linear_rows_hold_once_met(seed):
    rng, seen = np.random.default_rng(seed), []
    matrix, centre = rng.normal(size=(3, 6)), rng.uniform(0.2, 0.8, 6)
    lower, upper = matrix @ centre - [0, 0.1, np.inf], matrix @ centre + [0, 0.1, 0.1]

    def watched(fun):
        return lambda w: seen.append(w) or fun(w)

    ball = NonlinearConstraint(watched(lambda w: np.sum((w - centre) ** 2)), 0.05, 0.4)
    rows = [LinearConstraint(matrix, lower, upper), ball]
    result = minimize(watched(optimize.rosen), rng.random(6), bounds=(0, 1), constraints=rows, trace=True)
    assert result.success and np.min(seen) >= 0 and np.max(seen) <= 1
    values = result.trace.x @ matrix.T
    holds = (lower - 1e-9 <= values) & (values <= upper + 1e-9)
    assert holds[-1].all() and (holds == np.maximum.accumulate(holds)).all()


def test_errors_are_those_of_a_multinomial():
    counts = np.array([30.0, 50.0, 120.0])
    result = maximize(lambda p: counts @ np.log(p), np.ones(3), bounds=(0, 1), constraints=BUDGET)
    shares = counts / 200
    assert result.stderr("likelihood") == pytest.approx(np.sqrt(shares * (1 - shares) / 200), rel=1e-4)
    assert result.hess_inv == pytest.approx((np.diag(shares) - np.outer(shares, shares)) / 200, rel=1e-3)


def test_errors_follow_a_bent_constraint_and_leave_out_what_it_fixes():
    """On the unit circle f is 13 − 5·cos(θ − θ₀), so the angle's error is 1/√5."""
    rules = ["x^2 + y^2 <= 1", "z >= 2", "x <= 7"]
    errors = minimize("((x - 3)^2 + (y - 4)^2)/2 + z^2", constraints=rules).stderr("likelihood")
    assert errors == pytest.approx({"x": 0.8 / 5**0.5, "y": 0.6 / 5**0.5, "z": np.nan}, rel=1e-4, nan_ok=True)


def test_each_equality_gives_back_a_degree_of_freedom():
    result = minimize(distance, np.ones(3), constraints=BUDGET)
    assert result.stderr("squares", points=3) == pytest.approx(np.full(3, np.sqrt(12 * 2 / 3)), rel=1e-4)


@pytest.mark.parametrize("limit", [{"max_evals": 2}, {"max_evals": 25}, {"max_iter": 2}, {"max_time": 0}])
def test_a_limit_ends_the_run_and_says_what_is_missed(limit):
    ring = NonlinearConstraint(lambda w: w @ w, 1, 1)
    result = minimize(optimize.rosen, [-3.0, 2.0, 5.0], constraints=ring, **limit)
    assert result.status is Status.OUT_OF_BUDGET and result.nfev <= limit.get("max_evals", np.inf)
    assert result.fun == optimize.rosen(result.x) and result.violation == abs(result.x @ result.x - 1)
    assert "misses constraints[0]" in result.message or result.violation < 1e-12


def test_an_interrupt_at_any_call_gives_a_result():
    total = minimize(distance, np.ones(3), constraints=BUDGET).nfev
    for last in range(2, total, 3):
        calls = iter(range(1, 10**6))

        def fun(w, calls=calls, last=last):
            if next(calls) == last:
                raise KeyboardInterrupt
            return distance(w)

        result = minimize(fun, np.ones(3), constraints=BUDGET)
        assert result.status is Status.STOPPED and result.fun == distance(result.x)


def test_a_result_pickles_without_the_users_code():
    stored = pickle.loads(pickle.dumps(minimize(lambda w: distance(w), np.ones(3), constraints=BUDGET)))
    assert stored.multipliers == pytest.approx([-4], rel=1e-5)


def test_many_starts_find_each_constrained_minimum_once():
    found = steepest.find_minima("x*y", (-2, 2), constraints="x^2 + y^2 = 2", starts=12)
    assert sorted(result.x["x"] for result in found) == pytest.approx([-1, 1])
    # These two are as low as each other, and the straight way between them is lower still.
    found = steepest.find_minima("x^2", (-2, 2), constraints="x^2 >= 1", starts=12)
    assert sorted(result.x["x"] for result in found) == pytest.approx([-1, 1])


def test_a_textbook_method_is_refused():
    with pytest.raises(ValueError, match="default method"):
        minimize(distance, np.ones(3), constraints=BUDGET, learning_rate=0.1)
