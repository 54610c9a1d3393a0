"""Least squares whose Gram matrix is at hand is one quadratic, which the active-set method solves exactly.

It handles only a single minimum. At a tie it declines, and the descent loop starts over.
"""

from typing import TypeAlias

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.models.linear.proximal.cholesky import Cholesky
from steepest.models.linear.proximal.kinks import least_slopes
from steepest.models.linear.proximal.problem import Kinked
from steepest.models.linear.proximal.quadratic import guess_signs, minimize_quadratic
from steepest.models.linear.proximal.view import View
from steepest.models.linear.steps import VALUE_NOISE

# Past this many columns, starting over would cost more than skipping the loop saves.
MAX_COLUMNS = 64
MAX_STEPS = 20
# A factor costs about one round of sweeps for each so many non-zeros.
COLUMNS_A_ROUND = 16
# The share of a step by which a solve may miss, before collinearity magnifies it.
ROUNDING = 1e-12

# Each point of a run, and the gap left at the last.
Steps: TypeAlias = tuple[list[Point], float]


def suits(view: View) -> bool:
    return view.summarised and view.shape[1] == 1 and (view.many or view.shape[0] <= MAX_COLUMNS)


def solve_on_gram(problem: Kinked, point: Point, tol: float, limit: int) -> Steps | None:
    """The first step is exact but for rounding, which the second measures."""
    (hessian, factor), points, many = problem.view.factored_gram, [point], problem.view.many
    if problem.penalty.l2:
        hessian, factor = hessian.copy(), Cholesky.empty(len(hessian))
        hessian.flat[:: len(hessian) + 1] += problem.ridge
        if (
            limit
            and many
            and problem.penalty.scales is None
            and (swept := _by_sweeps(problem, hessian, point, tol))
        ):
            return swept
    for _ in range(min(limit, MAX_STEPS)):
        move = minimize_quadratic(hessian, point.gradient, point.w, problem.kinks, factor)
        if problem.may_tie(move):
            return None
        if abs(move.gain) <= tol * point.value and move.settled:
            return points, abs(move.gain)
        points.append(point := problem.evaluate(move.target))
        if not point.value <= (1 + VALUE_NOISE) * points[-2].value:
            return None
        if many and (left := abs(move.gain) * (ROUNDING * move.inflation) ** 2) <= tol * point.value:
            return points, left
    return None


def _by_sweeps(problem: Kinked, hessian: Vector, start: Point, tol: float) -> Steps | None:
    """Along an elastic net's path each fit has another Hessian. A strong ridge makes its factor needless."""
    x, slopes = start.w.copy(), start.gradient.copy()
    for _ in range(np.count_nonzero(x) // COLUMNS_A_ROUND):
        guess_signs(hessian, slopes, x, problem.kinks, np.zeros(1, np.intp))
        # The intercept moves last, so it has no slope, and a ridge of λ leaves at most g²/2λ to gain.
        left = least_slopes(x, slopes, problem.kinks)[:-1]
        if (gap := float(left @ (left / problem.ridge[:-1])) / 2) <= tol * start.value / 2:
            end = problem.evaluate(x)
            return ([start, end], gap) if gap <= tol * end.value else None
    return None
