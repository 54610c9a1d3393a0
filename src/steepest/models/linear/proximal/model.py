"""The quadratic model of the objective on a working set, and where it leads."""

import math
from functools import partial
from typing import Any

import numpy as np

from steepest.descent.factor import DEPENDENT
from steepest.descent.line import Point, Vector
from steepest.models.linear.judge import TIGHT
from steepest.models.linear.newton.hessians import LEAST_FLOOR
from steepest.models.linear.proximal.cholesky import Cholesky, Indices
from steepest.models.linear.proximal.minimum_norm import minimum_norm_solution
from steepest.models.linear.proximal.problem import Kinked
from steepest.models.linear.proximal.products import descend_quadratic
from steepest.models.linear.proximal.quadratic import Proposal, minimize_quadratic, propose
from steepest.models.linear.proximal.working_set import WorkingSet
from steepest.models.losses.base import TINY

# Past this many coefficients, products with the Hessian are quicker than forming and factoring it.
MAX_MATRIX = 3000
# Curvature is taken to be at least this share of a column's variance, where probabilities are 0 or 1.
LEAST_CURVATURE = 1e-30
# A move between tied answers may cost this share of the loss with no columns, which is rounding.
TIE_COST = 1e-13
# Once nothing is left to gain, a true tie is settled within this many steps. Others only look flat.
LATE_TIES = 4
# Ties are settled once a step gains no more than this share of the loss with no columns.
LATE_GAIN = 1e-7
# A smaller move between ties than this share of the coefficients is not worth a step.
TIE_NOISE = 1e-9


def curves_down(hessian: Vector, among: Any = slice(None)) -> bool:
    hessian = hessian[among][:, among]
    sizes = np.sqrt(np.abs(hessian.diagonal())) + TINY
    return bool(hessian.size) and np.linalg.eigvalsh(hessian / sizes / sizes[:, None])[0] < -DEPENDENT * len(
        sizes
    )


class Model:
    """Targets of least squares share one ``hessian``, which is then that of any one of them.

    Where there is none, ``descend`` finds a point near the minimiser. A ``rough`` one may not end a run.
    """

    def __init__(self, problem: Kinked, working: WorkingSet, w: Vector, rough: bool) -> None:
        self.problem, self.working, self.rough = problem, working, rough
        view, outputs = problem.view, working.outputs
        shared = view.loss.quadratic and (working.whole or len(working.columns()) <= MAX_MATRIX)
        if shared and outputs > 1:
            working.fill_columns()
        self.parts = outputs if shared else 1
        index = working.indices[:: self.parts]
        self.spreads, ridge = problem.spreads[index], problem.each(problem.ridge)[index]
        self.ridge = (
            ridge + LEAST_CURVATURE * view.whole.usual_curvature * self.spreads**2 + (self.spreads == 0)
        )
        self.explicit = not rough and (shared or len(ridge) <= MAX_MATRIX)
        self.damping, self.floored = 0.0, view.floor > LEAST_FLOOR
        self.convexified = False
        """Whether the true Hessian curves downwards, so that its negative parts were left out."""
        self.factor: Cholesky | None = None
        self.evened = False
        """Whether an earlier step went to the least-norm one of tied answers."""
        if rough:
            self.descend = partial(view.store.descend, working.indices, view.row_curvatures(w))
        elif not self.explicit:
            self.descend = partial(descend_quadratic, view.products(w, working.indices))
        else:
            hessian = view.gram_of(working.columns()) if shared else view.hessian(w, working.indices)
            if not view.loss.convex and curves_down(hessian + np.diag(ridge), w[index] != 0):
                self.convexified = True
            if not view.loss.convex and (self.convexified or curves_down(hessian + np.diag(ridge))):
                hessian = view.hessian(w, working.indices, LEAST_FLOOR)
            self.hessian = np.ascontiguousarray(hessian)
            self.hessian.flat[:: len(ridge) + 1] += self.ridge
            if view.loss.coupled:
                # Raising every intercept alike changes nothing. Curvature that way keeps them from drifting.
                self.hessian[-outputs:, -outputs:] += self.hessian.diagonal()[-outputs:].mean() / outputs

    def damp(self, damping: float) -> None:
        """Give every row this much more curvature, which shortens the step where there is little."""
        added = (damping - self.damping) * self.spreads**2
        self.ridge, self.damping, self.factor = self.ridge + added, damping, None
        if self.explicit:
            self.hessian.flat[:: len(added) + 1] += added

    def restrict(self, kept: Indices) -> None:
        if len(kept) < len(self.hessian):
            self.hessian, self.factor = self.hessian.take(kept, 0).take(kept, 1), None
            self.spreads, self.ridge = self.spreads[kept], self.ridge[kept]

    def learn(self, last: Point, point: Point) -> None:
        """The BFGS update, which makes ``Hs = y`` for the step ``s`` and the change of gradient ``y``."""
        index = self.working.indices
        s, y = (point.w - last.w)[index], (point.gradient - last.gradient)[index]
        expected = self.hessian @ s
        if (seen := s @ y) > 0 and (assumed := s @ expected) > 0:
            pair = np.array([y / math.sqrt(seen), expected / math.sqrt(assumed)])
            self.hessian += pair.T @ (pair * [[1.0], [-1.0]])
            self.factor = None

    def minimize(self, point: Point) -> Proposal:
        kinks, scales = self.problem.kinks, self.problem.each(self.problem.scales)
        if self.working.whole and self.parts == 1:
            return self._minimize(point.gradient, point.w, kinks, scales)
        target, moves = point.w.copy(), []
        for part in range(self.parts):
            index = self.working.indices[part :: self.parts]
            moves.append(
                self._minimize(point.gradient[index], target[index], kinks.take(index, 1), scales[index])
            )
            target[index] = moves[-1].target
        _, slopes, gains, slope, settled, *_ = zip(*moves, strict=True)
        return Proposal(target, np.transpose(slopes).ravel(), sum(gains), sum(slope), all(settled))

    def _minimize(self, gradient: Vector, w: Vector, kinks: Vector, scales: Vector) -> Proposal:
        if not self.explicit:
            x, slopes = self.descend(gradient, w, kinks, self.ridge)
            return propose(gradient, w, slopes, x, kinks)
        self.factor = self.factor or Cholesky.empty(len(w))
        move = minimize_quadratic(self.hessian, gradient, w, kinks, self.factor)
        baseline = self.problem.view.baseline
        # Another loss's steps would undo a move between ties, until they are nearly over.
        late = move.gain <= (math.inf if self.problem.view.loss.quadratic else LATE_GAIN * baseline)
        if not (self.problem.may_tie(move) and self.working.complete and late):
            return move
        if self.evened and move.gain <= TIGHT * baseline / 1000:
            return Proposal(w, gradient, move.gain, 0.0, True)
        self.evened = True
        self.problem.late_ties += move.gain <= TIE_COST * baseline
        if self.problem.late_ties > LATE_TIES * self.parts:
            return move
        x = minimum_norm_solution(self.hessian, move.target, move.slopes, kinks, scales)
        even = propose(gradient, w, move.slopes + self.hessian @ (x - move.target), x, kinks)
        if not even.gain >= move.gain - TIE_COST * baseline:
            return move
        moved = np.abs(x - move.target) @ self.spreads > TIE_NOISE * (np.abs(x) @ self.spreads)
        return even._replace(gain=move.gain, settled=even.settled and not moved)
