"""Each rule against its textbook formula, on the bare loop."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steepest.descent.directions import ConjugateGradient, Gradient
from steepest.descent.line import Line, Point, Problem
from steepest.descent.loop import Judge, descend
from steepest.descent.methods import choose
from steepest.descent.quasi_newton import BFGS, LBFGS
from steepest.descent.steps import Backtracking, Search
from steepest.descent.verdict import Status

A = np.array([[3.0, 1.0, 0.0], [1.0, 2.0, 0.5], [0.0, 0.5, 9.0]])
START = np.array([1.0, -2.0, 0.5])


class Bowl(Problem):
    def __init__(self, hessian=A):
        self.hessian = hessian

    def evaluate(self, w):
        return Point(self, w, w @ self.hessian @ w / 2, self.hessian @ w)


def path(method, rate, steps=12):
    rules = choose(method, rate, tol=0)
    return descend(Bowl().evaluate(START), *rules, Judge(), max_iter=steps, trace=True).trace.x


def test_gradient_and_normalized_descent_are_exactly_the_formulas():
    plain, normalized = path("gradient", 0.1), path("normalized", 0.1)
    for k in range(12):
        assert np.array_equal(plain[k + 1], plain[k] - 0.1 * (A @ plain[k]))
        slopes = A @ normalized[k]
        assert np.array_equal(normalized[k + 1], normalized[k] - 0.1 * (slopes / np.linalg.norm(slopes)))


def test_momentum_is_polyaks_heavy_ball():
    x = path("momentum", 0.05)
    assert x[2:] == pytest.approx(x[1:-1] - 0.05 * x[1:-1] @ A + 0.9 * (x[1:-1] - x[:-2]))


def test_nesterov_steps_to_the_points_that_it_looks_ahead_to():
    x = path("nesterov", 0.05)
    landed = x - 0.05 * x @ A
    assert x[2:] == pytest.approx(landed[1:-1] + 0.9 * (landed[1:-1] - landed[:-2]))


def test_adam_is_kingma_and_bas_algorithm():
    w, mean, square = START, 0.0, 0.0
    for t, found in enumerate(path("adam", 0.1)[1:], 1):
        mean, square = 0.9 * mean + 0.1 * (A @ w), 0.999 * square + 0.001 * (A @ w) ** 2
        w = w - 0.1 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
        assert found == pytest.approx(w)


def test_a_schedule_gets_the_step_count_from_zero():
    x = path("gradient", lambda k: 0.1 / (k + 1), steps=2)
    assert x[1] == pytest.approx(START - 0.1 * A @ START)
    assert x[2] == pytest.approx(x[1] - 0.05 * A @ x[1])


def test_conjugate_gradients_finish_a_quadratic_in_about_one_step_a_variable():
    assert descend(Bowl().evaluate(START), ConjugateGradient(), Search(), Judge(), max_iter=6).fun < 1e-10


def dense_bfgs(inverse, pairs):
    for s, y in pairs:
        turn = np.eye(len(s)) - np.outer(s, y) / (s @ y)
        inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ y)
    return inverse


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 15))
def test_lbfgs_and_bfgs_apply_the_dense_update(seed, memory, count):
    rng = np.random.default_rng(seed)
    root = rng.standard_normal((8, 8))
    bowl, limited, full = Bowl(root @ root.T + np.eye(8)), LBFGS(memory), BFGS()
    points = [bowl.evaluate(w) for w in rng.standard_normal((count + 1, 8))]
    for point in points:
        limited.arrive(point)
        full.arrive(point)
        direction = limited.direction(point.gradient)
    pairs = [(s, bowl.hessian @ s) for s in np.diff([point.w for point in points], axis=0)]
    first, last = (s @ y / (y @ y) * np.eye(8) for s, y in (pairs[0], pairs[-1]))
    assert direction == pytest.approx(-dense_bfgs(last, pairs[-memory:]) @ point.gradient)
    assert full.direction(point.gradient) == pytest.approx(-dense_bfgs(first, pairs) @ point.gradient)


@pytest.mark.parametrize("step", [Backtracking(), Search(), Search(newton=True)])
def test_a_search_goes_down_however_long_the_direction_and_refuses_to_go_up(step):
    start = Bowl().evaluate(START)
    assert step.take(Line(start, -1e12 * start.gradient)).point.value < start.value
    assert step.take(Line(start, start.gradient)) is None


def test_a_failed_search_resets_the_rule_once_and_then_stalls():
    class Uphill(Gradient):
        resets = 0

        def direction(self, gradient):
            return gradient

        def reset(self):
            self.resets += 1

    rule = Uphill()
    result = descend(Bowl().evaluate(START), rule, Search(), Judge(), max_iter=9)
    assert (result.status, result.nit, rule.resets) == (Status.STALLED, 0, 2)
