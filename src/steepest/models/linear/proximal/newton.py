"""Proximal Newton: go to the minimum of a quadratic model of the loss plus the penalty itself."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.line import Point, Vector
from steepest.models.linear.newton.hessians import FLOOR, floor_at
from steepest.models.linear.newton.metric import BIG_STEP, SLOW
from steepest.models.linear.proximal.model import Model
from steepest.models.linear.proximal.problem import Kinked
from steepest.models.linear.proximal.quadratic import Proposal
from steepest.models.linear.proximal.working_set import WorkingSet
from steepest.models.linear.steps import VALUE_NOISE

# Up to this many coefficients, choosing among them costs more than it saves.
FEW = 12
# A Hessian serves for one step more for each this many coefficients, up to a limit, as it costs more passes.
COEFFICIENTS_A_STEP, OLDEST = 8, 3
# The shares of its promised gain that a good and a poor step deliver.
GOOD, POOR = 0.6, 0.3
# Damping starts and ends at these shares of the mean curvature, and stops growing at this multiple of it.
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING, DAMPING_FACTOR = 0.02, 1e-6, 4.0, 4.0
# Rough models serve until a step changes few of the signs, each of which costs a pivot, and gains little.
FEW_CHANGES, NEAR_GAIN, ROUGH_STEPS = 0.03, 2e-3, 40


class ProximalNewton(Direction):
    """Decides when to renew the model, and when to read the columns that the working set leaves out.

    ``goal`` gives the gain below which a model may end the run, and so must be complete and fresh.
    """

    def __init__(self, problem: Kinked, goal: Callable[[Point], float], padding: float) -> None:
        self.problem, self.view, self.goal, self.padding = problem, problem.view, goal, padding
        size, count = len(problem.spreads), self.view.design.count
        few = size <= FEW or (self.view.tiny and size < count)
        self.working = WorkingSet(problem, few or self.view.summarised)
        self.view.set_floor(FLOOR)
        self.model: Any = None
        self.point: Any = None
        self.proposal: Proposal
        self.age = 0
        """Steps taken since the model's Hessian was measured."""
        self.partial = False
        """Whether this point's gradient is only by the columns in the loss's view."""
        self.last_gain, self.damping = math.inf, 0.0
        self.rough_steps = ROUGH_STEPS
        """How many more steps may come from a rough model."""

    @property
    def size(self) -> float:
        """The objective's, at this point."""
        return abs(self.point.value) + self.padding

    def arrive(self, point: Point) -> None:
        last, self.point = self.point, point
        self.partial = last is not None and self.view.columns is not None
        if self.model and not self.view.loss.quadratic:
            self.age += 1
            self.model.learn(last, point)
        if last is not None and not self.view.loss.quadratic:
            self.adapt(last.value - point.value, self.size)

    def adapt(self, drop: float, value: float) -> None:
        """Levenberg and Marquardt's rule: damp a model that overshot, and ease off while it does not."""
        # A class's curvature is about its loss. Other losses are brought to the same terms.
        whole = self.view.whole
        curvature = (
            value if whole.classes else min(value / (self.view.baseline or 1.0), 1) * whole.usual_curvature
        )
        if drop > GOOD * self.proposal.gain - VALUE_NOISE * value:
            self.damping *= (self.damping > LEAST_DAMPING * curvature) / DAMPING_FACTOR
        elif drop < POOR * self.proposal.gain:
            self.damping = max(DAMPING_FACTOR * self.damping, FIRST_DAMPING * curvature)

    def reset(self) -> None:
        self.model = None

    def direction(self, gradient: Vector) -> Vector:
        point, goal = self.point, self.goal(self.point)
        # With several classes a Hessian costs far more than a pass, so none is spent on the wrong set.
        if not self.working.complete or self.view.loss.quadratic or self.view.loss.coupled:
            self.review()
        self.cover()
        gain = self.propose()
        if gain <= goal:
            self.review()
            fresh = not (self.age or self.model.damping or self.model.rough or self.model.floored)
            self.view.set_floor(0.0)
            if self.cover(math.sqrt(2 * max(gain, 0.0))) or not fresh:
                self.model, self.damping, self.rough_steps = None, 0.0, 0
                gain = self.propose()
        self.prepare(gain, goal)
        return self.proposal.target - point.w

    def review(self) -> None:
        if self.partial:
            self.point.gradient = self.problem.position(
                self.point.w, *self.view.whole.sums(self.point.w)[:2]
            ).gradient
            self.partial = False

    def cover(self, reach: float = 0.0) -> bool:
        if changed := self.working.cover(self.point, reach):
            self.model = None
            self.view.include(self.working.columns())
        return changed

    def propose(self) -> float:
        if self.model is None:
            rough = self.rough_steps > 0 and self.view.by_columns(len(self.working.indices))
            self.model, self.age = Model(self.problem, self.working, self.point.w, rough), 0
        self.explicit, self.convexified = self.model.explicit, self.model.convexified
        while True:
            if self.damping > self.model.damping:
                self.model.damp(self.damping)
            self.proposal = self.model.minimize(self.point)
            # The objective cannot fall below zero, so a model that promises as much has too little curvature.
            believable = self.proposal.gain <= self.size or not self.size > 0
            if (
                believable
                or self.view.loss.quadratic
                or self.damping > MOST_DAMPING * self.view.whole.usual_curvature
            ):
                return self.proposal.gain
            self.adapt(-math.inf, self.size)

    def prepare(self, gain: float, goal: float) -> None:
        """Drop a model that the coming step will outdate, and narrow the passes to what still matters."""
        stale = gain > BIG_STEP * self.size or gain > SLOW * self.last_gain
        self.last_gain = gain
        self.view.set_floor(floor_at(max(gain, 0.0) / (self.size or 1.0)))
        if self.model.rough:
            self.model, self.rough_steps = None, self.rough_steps - 1
            changes = np.count_nonzero((self.point.w == 0) != (self.proposal.target == 0))
            near = self.working.complete and gain < NEAR_GAIN * self.size
            if near and changes < FEW_CHANGES * len(self.working.indices):
                self.rough_steps = 0
            if not self.rough_steps:
                self.working.clear()
            return
        if self.view.loss.quadratic and self.explicit:
            return
        due = self.age >= min(len(self.working.indices) // COEFFICIENTS_A_STEP, OLDEST)
        if (stale and due) or not self.explicit or self.view.tiny:
            self.model = None
        if gain > goal and not self.working.whole and self.working.complete:
            if not self.partial:
                kept = self.working.prune(self.point.w, self.proposal.target, self.proposal.slopes)
                if self.model:
                    self.model.restrict(kept)
            self.view.focus(self.working.columns())
