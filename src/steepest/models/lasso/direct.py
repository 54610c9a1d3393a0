"""Newton's steps with no working set and no search, for problems where Python would outlast the arithmetic.

It handles only a plain run to a single minimum. At any sign of trouble it declines, and the loop starts over.
"""

import math
from typing import TypeAlias

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.models.lasso.cholesky import Cholesky
from steepest.models.lasso.loss import STEADY, Loss
from steepest.models.lasso.problem import Penalised
from steepest.models.lasso.quadratic import guess_signs, minimize_quadratic
from steepest.models.linear.judge import USUAL
from steepest.models.linear.steps import VALUE_NOISE, discriminant_length
from steepest.models.losses import SQUARED

# Rows times coefficients squared, up to which a Hessian at every step costs less than the loop's thrift.
MAX_HESSIAN = 2**24
# Past this many columns, starting over would cost more than skipping the loop saves.
MAX_COLUMNS = 64
MAX_STEPS = 20
# A factor costs about one round of sweeps for each so many non-zeros.
COLUMNS_A_ROUND = 16
# The share of a step by which a solve may miss, before collinearity magnifies it.
ROUNDING = 1e-12

# Each point of a run, and the gap left at the last.
Steps: TypeAlias = tuple[list[Point], float]


def suits(loss: Loss) -> bool:
    size, outputs = loss.shape
    if loss.kind == SQUARED:
        return outputs == 1 and loss.summarised and (loss.many or size <= MAX_COLUMNS)
    return outputs == 1 and size < loss.design.count <= MAX_HESSIAN // size**2 and loss.share(size) == 1


def newton_steps(problem: Penalised, start: Point, tol: float, limit: int) -> Steps | None:
    """The way to a relative gap of ``tol``, or None to decline."""
    steps = _on_gram if problem.loss.kind == SQUARED else _on_rows
    return steps(problem, start, tol, min(limit, MAX_STEPS))


def _on_gram(problem: Penalised, point: Point, tol: float, limit: int) -> Steps | None:
    """The first step is exact but for rounding, which the second measures."""
    (hessian, factor), points, many = problem.loss.factored_gram, [point], problem.loss.many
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
    for _ in range(limit):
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


def _by_sweeps(problem: Penalised, hessian: Vector, start: Point, tol: float) -> Steps | None:
    """Along an elastic net's path each fit has another Hessian. A strong ridge makes its factor needless."""
    x, slopes = start.w.copy(), start.gradient.copy()
    for _ in range(np.count_nonzero(x) // COLUMNS_A_ROUND):
        guess_signs(hessian, slopes, x, problem.kinks, np.zeros(1, np.intp))
        # The intercept moves last, so it has no slope, and a ridge of λ leaves at most g²/2λ to gain.
        left = problem.least_slopes(x, slopes)[:-1]
        if (gap := float(left @ (left / problem.ridge[:-1])) / 2) <= tol * start.value / 2:
            end = problem.evaluate(x)
            return ([start, end], gap) if gap <= tol * end.value else None
    return None


def _on_rows(problem: Penalised, point: Point, tol: float, limit: int) -> Steps | None:
    loss, points, everything = problem.loss, [point], np.arange(len(point.w))
    factor = Cholesky.empty(len(point.w))
    # Near the minimum a step squares the gap, so the last one needs no check.
    close = max(tol, min(math.sqrt(tol) / 10, USUAL))
    for _ in range(limit):
        hessian = loss.hessian(point.w, everything)
        if problem.penalty.l2:
            hessian.flat[:: len(hessian) + 1] += problem.ridge
        factor.clear()
        move = minimize_quadratic(hessian, point.gradient, point.w, problem.kinks, factor)
        target, last = move.target, abs(move.gain) <= close * point.value
        if problem.may_tie(move) or (last and not loss.largest_change(point.w, target - point.w) <= STEADY):
            return None
        if point.w is loss.null.w:
            target = point.w + (target - point.w) * discriminant_length(2 * move.gain)
        points.append(point := problem.evaluate(target))
        if not point.value <= (1 + VALUE_NOISE) * points[-2].value:
            return None
        if last:
            return points, abs(move.gain)
    return None
