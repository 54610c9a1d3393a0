"""The coefficients that a step may move: the non-zero ones, and the zeros with the largest KKT violations."""

import math

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.models.linear.newton.hessians import ENTRY_COST
from steepest.models.linear.proximal.cholesky import Indices
from steepest.models.linear.proximal.problem import Kinked
from steepest.models.linear.proximal.quadratic import kkt_violation

# A set admits as many zeros as it has non-zeros, or at least this many.
ADMITTED = 100
# With several classes a large Hessian costs many passes, and short early steps leave many violations.
SLOW_GROWTH = 0.5
# A zero with this share of the gradient that would move it is admitted too, so that the set seldom changes.
NEAR = 0.7
# In a large set, those are no more than this share.
SPARE = 0.15
# A set is cut down only if that leaves at most this share, since taking a zero back costs a Hessian.
WORTH_PRUNING = 0.7


class WorkingSet:
    """``indices`` are sorted positions in the flattened coefficients, so they end with the intercepts."""

    def __init__(self, problem: Kinked, whole: bool) -> None:
        self.problem, self.whole, self.outputs = problem, whole, problem.view.shape[1]
        self.indices: Indices = np.arange(len(problem.spreads) if whole else 0)
        design = problem.view.design
        # As many as make a Hessian cost about half of the pass that another round would take.
        entries = design.width * (design.density if design.sparse else 1.0)
        self.admitted = max(ADMITTED, int(math.sqrt(ENTRY_COST * entries / 2)))
        if design.sparse and problem.view.by_columns(design.width):
            # A sweep over them all costs only a pass, and a fit grown confident on a few would overshoot.
            self.admitted = design.width
        self.complete = whole
        """Whether no zero that would move is left outside."""

    def columns(self) -> Indices:
        return self.indices if self.outputs == 1 else np.unique(self.indices // self.outputs)

    def cover(self, point: Point, reach: float = 0.0) -> bool:
        """Renew the set, and say so, if it lacks a zero that moves now or might after a step of this length.

        A step of length ``reach`` in the Hessian's metric changes a gradient by at most so many spreads.
        """
        if self.whole:
            return False
        (above, below, noise), spreads = self.problem.kinks, self.problem.spreads
        reach *= (
            1.0 if self.problem.view.whole.classes else math.sqrt(self.problem.view.whole.usual_curvature)
        )
        excess, chosen = kkt_violation(point.gradient, above, below) - noise, point.w != 0
        chosen[-self.outputs :] = True
        waiting = chosen | (excess > (-reach * spreads if reach else 0))
        waiting[self.indices] = False
        self.complete = not waiting.any()
        if self.complete:
            return False
        near = np.flatnonzero((waiting | (excess > (NEAR - 1) * above)) & ~chosen)
        size, violated = np.count_nonzero(chosen), np.count_nonzero(waiting[near] | (excess[near] > 0))
        growth = size if self.outputs == 1 or size < ADMITTED * 2 else int(SLOW_GROWTH * size)
        room = max(ADMITTED, min(max(growth, self.admitted), violated + int(SPARE * size)))
        if len(near) > room:
            near = near[np.argpartition(-excess[near] / spreads[near], room)[:room]]
        chosen[near] = True
        self.indices, self.complete = np.flatnonzero(chosen), not (waiting & ~chosen).any()
        return True

    def clear(self) -> None:
        """Have the next ``cover`` choose afresh, with none of the zeros that have piled up."""
        if not self.whole:
            self.indices, self.complete = self.indices[:0], False

    def fill_columns(self) -> None:
        """Take in every output's coefficient for the columns in the set."""
        self.indices = (self.columns()[:, None] * self.outputs + np.arange(self.outputs)).ravel()

    def prune(self, w: Vector, target: Vector, slopes: Vector) -> Indices:
        """Drop the zeros that stay well held at the model's minimiser, where its gradient is ``slopes``.

        Returns where in the set the others were.
        """
        above, below, _ = self.problem.kinks[:, self.indices]
        kept = (w[self.indices] != 0) | (target[self.indices] != 0)
        kept |= kkt_violation(slopes, above, below) >= (NEAR - 1) * above
        kept |= np.count_nonzero(kept) > WORTH_PRUNING * len(kept)
        self.indices = self.indices[kept]
        return np.flatnonzero(kept)
