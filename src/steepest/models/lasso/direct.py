"""Newton's steps with no working set and no search, for problems where Python would outlast the arithmetic.

It handles only a plain run to a single minimum. At any sign of trouble it declines, and the loop starts over.
"""

import math

import numpy as np

from steepest.descent.line import Point
from steepest.models.lasso.cholesky import Cholesky
from steepest.models.lasso.loss import STEADY, Loss
from steepest.models.lasso.problem import Penalised
from steepest.models.lasso.quadratic import minimize_quadratic
from steepest.models.linear.judge import USUAL
from steepest.models.linear.steps import LONGEST_FIRST_STEP, VALUE_NOISE
from steepest.models.losses import SQUARED

# Rows times coefficients squared, up to which a Hessian at every step costs less than the loop's thrift.
MAX_HESSIAN = 2**24
# Past this many columns, starting over would cost more than skipping the loop saves.
MAX_COLUMNS = 64
MAX_STEPS = 20


def suits(loss: Loss) -> bool:
    size, outputs = loss.shape
    if loss.kind == SQUARED:
        return outputs == 1 and loss.summarised and (loss.many or size <= MAX_COLUMNS)
    return outputs == 1 and size < loss.design.count <= MAX_HESSIAN // size**2 and loss.share(size) == 1


def newton_steps(
    problem: Penalised, point: Point, tol: float, limit: int
) -> tuple[list[Point], float] | None:
    """Each point on the way to a relative gap of ``tol``, and the gap left; or None to decline."""
    loss, ridged, points = problem.loss, problem.penalty.l2 > 0, [point]
    squared, everything = loss.kind == SQUARED, np.arange(len(point.w))
    hessian, factor = loss.factored_gram if squared and not ridged else (None, Cholesky.empty(len(point.w)))
    # Near the minimum a step squares the gap, so the last one needs no check.
    close = max(tol, min(math.sqrt(tol) / 10, USUAL))
    for _ in range(min(limit, MAX_STEPS)):
        if hessian is None or not squared:
            hessian = loss.gram_of(everything) if squared else loss.hessian(point.w, everything)
            factor.clear()
            if ridged:
                hessian.flat[:: len(hessian) + 1] += problem.ridge
        move = minimize_quadratic(hessian, point.gradient, point.w, problem.kinks, factor)
        gain, target = abs(move.gain), move.target
        if problem.may_tie(move):
            return None
        if squared and gain <= tol * point.value and move.settled:
            return points, gain
        last = not squared and gain <= close * point.value
        if last and not loss.largest_change(point.w, target - point.w) <= STEADY:
            return None
        if not squared and point.w is loss.null.w:
            target = point.w + (target - point.w) * first_step(move.gain)
        points.append(point := problem.evaluate(target))
        if not point.value <= (1 + VALUE_NOISE) * points[-2].value:
            return None
        if last:
            return points, gain
    return None


def first_step(gain: float) -> float:
    """From the intercept-only model, Newton's step is the least-squares fit, and gains ``½R²``.

    Discriminant analysis, which is exact for Gaussian classes, has the same direction over ``1 − R²``.
    """
    return 1 / max(1 - 2 * gain, 1 / LONGEST_FIRST_STEP)
