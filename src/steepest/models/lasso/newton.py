"""Proximal Newton: go to the minimum of a quadratic model of the loss plus the penalty itself."""

import math
from collections.abc import Callable
from typing import Any

from steepest.descent.directions import Direction
from steepest.descent.line import Point, Vector
from steepest.models.lasso.model import Model, Proposal
from steepest.models.lasso.problem import Penalised
from steepest.models.lasso.working_set import WorkingSet
from steepest.models.linear.metric import BIG_STEP, SLOW
from steepest.models.losses import LOGISTIC, SQUARED

# Up to this many coefficients, or this many entries of X, choosing among them costs more than it saves.
FEW, FEW_ENTRIES = 12, 2**15


class ProximalNewton(Direction):
    """Decides when to renew the model, and when to read the columns that the working set leaves out.

    ``goal`` gives the gain below which a model may end the run, and so must be complete and fresh.
    """

    def __init__(self, problem: Penalised, goal: Callable[[Point], float]) -> None:
        self.problem, self.loss, self.goal = problem, problem.loss, goal
        size, count = len(problem.ridge), self.loss.design.count
        few = size <= FEW or (size * count <= FEW_ENTRIES and size < count)
        self.working = WorkingSet(problem, few or self.loss.summarised)
        self.model: Model | None = None
        self.point: Any = None
        self.proposal: Proposal
        self.fresh = False
        """Whether the model's Hessian is from this point."""
        self.partial = False
        """Whether this point's gradient is only by the columns in the loss's view."""
        self.last_gain = math.inf

    def arrive(self, point: Point) -> None:
        last, self.point = self.point, point
        self.partial = last is not None and self.loss.columns is not None
        if self.model and self.loss.kind != SQUARED:
            self.fresh = False
            self.model.learn(last, point)

    def reset(self) -> None:
        self.model = None

    def direction(self, gradient: Vector) -> Vector:
        point, goal = self.point, self.goal(self.point)
        # With several classes a Hessian costs far more than a pass, so none is spent on the wrong set.
        if not self.working.complete or self.loss.kind != LOGISTIC:
            self.review()
        self.cover()
        gain = self.propose()
        if gain <= goal:
            self.review()
            if self.cover(math.sqrt(2 * max(gain, 0.0))) or not self.fresh:
                self.model = None
                gain = self.propose()
        self.prepare(gain, goal)
        return self.proposal.target - point.w

    def review(self) -> None:
        if self.partial:
            self.point.gradient = self.loss.full_gradient(self.point.w) + self.problem.ridge * self.point.w
            self.partial = False

    def cover(self, reach: float = 0.0) -> bool:
        if changed := self.working.cover(self.point, reach):
            self.model = None
            self.loss.include(self.working.columns())
        return changed

    def propose(self) -> float:
        if self.model is None:
            self.model, self.fresh = Model(self.problem, self.working, self.point.w), True
        self.explicit, self.proposal = self.model.explicit, self.model.minimize(self.point)
        return self.proposal.gain

    def prepare(self, gain: float, goal: float) -> None:
        """Drop a model that the coming step will outdate, and narrow the passes to what still matters."""
        stale = gain > BIG_STEP * self.point.value or gain > SLOW * self.last_gain
        self.last_gain = gain
        if self.loss.kind == SQUARED and self.explicit:
            return
        if stale or not self.explicit or self.loss.design.small:
            self.model = None
        if gain > goal and not self.working.whole:
            if self.model is None and not self.partial:
                self.working.prune(self.point.w, self.proposal.target, self.proposal.slopes)
            self.loss.focus(self.working.columns())
