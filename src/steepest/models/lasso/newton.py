"""Proximal Newton: go to the minimum of a quadratic model of the loss plus the penalty itself.

The model covers a working set: the non-zero coefficients, and the zeros that are pulled hardest.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.line import Point, Vector
from steepest.models.compile import kernel
from steepest.models.lasso.conjugate import Products, descend_quadratic
from steepest.models.lasso.problem import Penalised
from steepest.models.lasso.quadratic import Indices, excess_pull, minimize_quadratic
from steepest.models.lasso.ties import least_norm_tie
from steepest.models.linear.factor import DEPENDENT
from steepest.models.linear.metric import BIG_STEP, SLOW
from steepest.models.losses import SOFTMAX, SQUARED

# Up to this many coefficients, choosing among them costs more than it saves.
FEW = 24
# A working set admits as many zeros as it has non-zeros, or this many.
ADMITTED = 100
# A zero pulled this share of what would move it is admitted too, so that the set need seldom change.
NEAR = 0.8
# Past this many coefficients, products with the Hessian are quicker than forming and factoring it.
MAX_MATRIX = 3000
# The share of its first gain that a narrowed model has left when all the columns are looked at again: if
# some were left waiting, and if not.
REVIEW_SOON, REVIEW_LATER = 0.1, 1e-3
# Curvature is taken to be at least this share of a column's variance, where probabilities are 0 or 1.
LEAST_CURVATURE = 1e-14
# A move between tied answers may cost this share of the objective, which is rounding.
TIE_COST = 1e-13


class ProximalNewton(Direction):
    """After ``direction``, ``gain`` is the drop in the model, and ``slope`` the drop without its curvature."""

    def __init__(self, problem: Penalised, goal: Callable[[Point], float]) -> None:
        self.problem, self.loss, self.goal = problem, problem.loss, goal
        size, outputs = self.loss.shape
        self.whole = self.loss.gram is not None or size * outputs <= FEW
        self.working = np.arange(size * outputs if self.whole else 0)
        self.hessian: Any = None
        self.point: Any = None
        self.fresh, self.complete, self.partial = False, self.whole, False
        """Whether the Hessian is from this point; no zero waits outside; the gradient lacks some columns."""
        self.gain = self.last_gain = self.review_at = math.inf

    def arrive(self, point: Point) -> None:
        last, self.point = self.point, point
        self.partial = last is not None and self.loss.columns is not None
        if last is None or self.hessian is None or self.loss.kind == SQUARED:
            return
        self.fresh = False
        stale = self.gain > BIG_STEP * point.value or self.gain > SLOW * self.last_gain
        self.last_gain = self.gain
        if stale or self.loss.design.small or isinstance(self.hessian, Products):
            self.hessian = None
        else:
            _learn(
                self.hessian, (point.w - last.w)[self.working], (point.gradient - last.gradient)[self.working]
            )

    def reset(self) -> None:
        self.hessian, self.review_at = None, math.inf

    def direction(self, gradient: Vector) -> Vector:
        point, goal = self.point, self.goal(self.point)
        if self.partial and self.gain * SLOW <= self.review_at:
            self.review()
        target = self.propose()
        if self.gain <= goal and not self.whole:
            # What rests on this model is a verdict, so it must cover every zero that its step could move.
            if self.partial:
                self.review()
            if self.choose(math.sqrt(2 * max(self.gain, 0.0))):
                target = self.propose()
        if self.gain <= goal and not self.fresh:
            self.hessian = None
            target = self.propose()
        return target - point.w

    def review(self) -> None:
        point = self.point
        point.gradient = self.loss.widen(point.w) + self.problem.ridge * point.w
        self.partial = False

    def propose(self) -> Vector:
        """The model's minimiser."""
        changed = not self.whole and self.choose(0.0)
        if self.hessian is None:
            self.hessian, self.fresh = self.curvature(), True
        target = self.solve()
        if not self.partial:
            self.review_at = self.gain * (REVIEW_LATER * changed if self.complete else REVIEW_SOON)
        return target

    def choose(self, reach: float) -> bool:
        """Renew the working set if a zero outside it would move, given a step of this length in the scores."""
        w, problem, outputs = self.point.w, self.problem, self.loss.shape[1]
        above, below, noise = problem.kinks
        excess = excess_pull(self.point.gradient, above, below) - noise
        waiting = (excess > -reach * problem.spreads) | (w != 0)
        waiting[self.working] = False
        self.complete = not waiting.any()
        if self.complete and len(self.working):
            return False
        chosen = w != 0
        chosen[-outputs:] = True
        near = np.flatnonzero((waiting | (excess > (NEAR - 1) * above)) & ~chosen)
        if len(near) > (room := max(ADMITTED, np.count_nonzero(chosen))):
            near = near[np.argpartition(-excess[near] / problem.spreads[near], room)[:room]]
        chosen[near] = True
        columns = np.flatnonzero(chosen.reshape(-1, outputs).any(axis=1) if outputs > 1 else chosen)
        self.complete = not (waiting & ~chosen).any()
        self.working, self.hessian = np.flatnonzero(chosen), None
        if self.loss.kind == SQUARED and len(columns) <= MAX_MATRIX:
            # Targets share one Gram matrix, so each takes all its columns.
            self.working = (columns[:, None] * outputs + np.arange(outputs)).ravel()
        elif not self.partial:
            self.loss.focus(columns)
        return True

    def curvature(self) -> Vector | Products:
        """The smooth part's Hessian on the working set; for least squares, on any one target's part of it."""
        problem, loss, working, outputs = self.problem, self.loss, self.working, self.loss.shape[1]
        spreads = problem.spreads[working]
        ridge = problem.ridge[working] + (spreads == 0)
        if loss.kind != SQUARED:
            ridge += LEAST_CURVATURE * spreads**2
        if loss.gram is not None:
            hessian, ridge = loss.gram[:-outputs, :-outputs].copy(), ridge[::outputs]
        elif loss.kind == SQUARED and len(columns := np.unique(working // outputs)) <= MAX_MATRIX:
            hessian, ridge = np.ascontiguousarray(loss.gram_of(columns)), ridge[::outputs]
        elif len(working) <= MAX_MATRIX:
            hessian = loss.hessian(self.point.w, working)
        else:
            return loss.products(self.point.w, working, ridge)
        hessian.ravel()[:: len(hessian) + 1] += ridge
        if loss.kind == SOFTMAX:
            # Raising every intercept alike changes nothing, so curvature that way only keeps them from drifting.
            hessian[-outputs:, -outputs:] += hessian.diagonal()[-outputs:].mean() / outputs
        return hessian

    def solve(self) -> Vector:
        point, kinks = self.point, self.problem.kinks
        parts = 1 if isinstance(self.hessian, Products) else len(self.working) // len(self.hessian)
        target = point.w.copy()
        self.gain, self.slope, self.settled = 0.0, 0.0, True
        for part in range(parts):
            index: Any = slice(None) if self.whole and parts == 1 else self.working[part::parts]
            model = point.gradient[index], point.w[index], np.ascontiguousarray(kinks[:, index])
            target[index] = self.solve_part(index, *model)
        return target

    def solve_part(self, index: Indices, gradient: Vector, w: Vector, kinks: Vector) -> Vector:
        if isinstance(self.hessian, Products):
            x, slopes = descend_quadratic(self.hessian, gradient, w, kinks)
            gain, slope, settled, _ = _outcome(gradient, w, slopes, x, kinks)
        else:
            x, slopes, inflation = minimize_quadratic(self.hessian, gradient, w, kinks)
            gain, slope, settled, tied = _outcome(gradient, w, slopes, x, kinks)
            if not self.loss.many:
                self.problem.inflation = max(self.problem.inflation, inflation)
                if (tied or inflation * DEPENDENT > 1) and not self.problem.penalty.l2 and self.complete:
                    even = least_norm_tie(self.hessian, x, slopes, kinks, self.problem.scales[index])
                    outcome = _outcome(gradient, w, slopes + self.hessian @ (even - x), even, kinks)
                    if outcome[0] >= gain - TIE_COST * self.loss.null.value:
                        x, (slope, settled) = even, outcome[1:3]
        self.gain, self.slope, self.settled = self.gain + gain, self.slope + slope, self.settled and settled
        return x


def _learn(hessian: Vector, s: Vector, y: Vector) -> None:
    """The BFGS update, which makes ``Hs = y``."""
    expected = hessian @ s
    if (seen := s @ y) > 0 and (assumed := s @ expected) > 0:
        pair = np.array([y / math.sqrt(seen), expected / math.sqrt(assumed)])
        hessian += pair.T @ (pair * [[1.0], [-1.0]])


@kernel
def _outcome(
    gradient: Vector, w: Vector, slopes: Vector, x: Vector, kinks: Vector
) -> tuple[float, float, bool, bool]:
    """Of the move from ``w`` to ``x``: the model's gain, its first-order change, whether the zeros stay the
    same, and whether one is left on the verge of moving."""
    slope = bend = 0.0
    settled, tied = True, False
    for j in range(len(w)):
        move = x[j] - w[j]
        slope += gradient[j] * move + kinks[0, j] * (abs(x[j]) - abs(w[j]))
        bend += (slopes[j] - gradient[j]) * move / 2
        settled &= (x[j] == 0) == (w[j] == 0) or kinks[0, j] + kinks[1, j] == 0
        tied |= x[j] == 0 and np.inf > kinks[2, j] >= -excess_pull(slopes[j], kinks[0, j], kinks[1, j])
    return -slope - bend, slope, settled, tied
