"""Proof of a minimum under a metric that may be rough."""

import math
from collections.abc import Callable
from itertools import islice

import numpy as np

from steepest.descent.conjugate import conjugate_gradients
from steepest.descent.line import Line, Point, Vector
from steepest.descent.verdict import Status, Verdict
from steepest.models.linear.judge import FINE, PROMISED, TIGHT, USUAL, Decrement, reached, stopping_gap
from steepest.models.linear.mean_loss import STEADY, unsteady
from steepest.models.linear.newton.metric import Kind, Metric
from steepest.models.linear.objective import Objective
from steepest.models.losses.base import TINY

# With no Hessian, rounding may keep a smaller gap than this from being proved.
PROVABLE = 1e-14
# A duality gap within this factor of the goal is sooner closed by more steps than replaced by a decrement.
WITHIN_REACH = 1e5
# Conjugate gradients have found the decrement once their squared residual has shrunk by this factor.
SOLVED = 1e-6
MAX_PRODUCTS = 500
# The curvature of an exact fit must hold over this many times its last step.
STRICT = 1e3


class Certifier(Decrement):
    """The metric's own estimate of the gap only says when to look for proof."""

    def __init__(self, metric: Metric, tol: float | None, baseline: float) -> None:
        objective, nonnegative = metric.objective, metric.objective.loss.nonnegative
        exact = metric.wanted is Kind.FULL and (objective.design.small or not objective.penalised)
        # A loss that can be negative may hold any constant, beside which the usual gap would be coarse.
        default = (FINE if objective.penalised else TIGHT) if exact else USUAL if nonnegative else FINE
        super().__init__(stopping_gap(tol, default), baseline, nonnegative)
        self.metric = metric
        self.optimism = 1.0
        """How far the metric's estimate has been found to fall short."""

    def check(self, line: Line) -> Verdict | None:
        goal = self.goal(line.start, self.tol)
        self.metric.plan(abs(line.start.value) + self.padding, abs(line.slope) / 2, goal)
        if self.metric.reliable:
            return self.if_steady(super().check(line), line.start)
        self.gap, goal = abs(line.slope) / 2, self.goal(line.start, self.tol and max(self.tol, PROVABLE))
        if self.gap * self.optimism >= goal:
            return None
        return self.prove(line, goal, patient=True)

    def settle(self, line: Line) -> Verdict | None:
        if self.metric.reliable:
            return self.if_steady(super().settle(line), line.start)
        return self.prove(line, self.goal(line.start, max(self.tol, USUAL)), patient=False)

    def stuck(self, line: Line) -> Verdict:
        verdict, loss = super().stuck(line), self.metric.objective.loss
        if verdict.status.success or loss.drift < math.inf or loss.of_residual:
            return verdict
        message = (
            f"Stalled at {line.start.value:.10g}, with no proof of a minimum. The {loss.title} loss may have "
            "a kink there, curve downwards, or be least at the edge of the scores that it allows."
        )
        return Verdict(Status.STALLED, message)

    def if_steady(self, verdict: Verdict | None, point: Point, step: Vector | None = None) -> Verdict | None:
        """A decrement measures the gap only if the curvature holds from where it was measured to the minimum.

        ``step`` is Newton's, if that was found at this very point; otherwise it comes from the metric.
        """
        metric, objective = self.metric, self.metric.objective
        if verdict is None or not self.needs_steadiness(objective.loss, point):
            return verdict
        signed = step is not None or not metric.floor
        anchor, step = (metric.anchor, -metric.guess(point.gradient)) if step is None else (point.w, step)
        gap = max(-float(step.dot(point.gradient)) / 2, TINY)
        room = max(math.log(max(self.goal(point, max(self.tol, PROMISED)), gap)) - math.log(gap), STEADY)
        # With no penalty the fit is to be right even at rows that add next to nothing to the loss.
        step = (
            step
            if objective.penalised or self.tol > TIGHT or objective.loss.drift == math.inf
            else STRICT * step
        )
        if not unsteady(room, metric.farthest(step), metric.farthest(point.w - anchor)):
            return verdict
        if objective.mean_loss.steady(anchor, point.w, step, room, signed):
            return verdict
        if metric.kind is Kind.FULL and (metric.age or not signed):
            metric.ask(Kind.FULL)
        return None

    def prove(self, line: Line, goal: float, patient: bool) -> Verdict | None:
        metric, point = self.metric, line.start
        bound = min(duality_gap(metric.objective, point, metric.guess), self.at_most(point))
        if bound <= goal * PROMISED / USUAL:
            return reached(point.value, bound, "duality gap")
        if patient and (
            metric.kind is Kind.FULL or (metric.objective.penalised and bound < WITHIN_REACH * goal)
        ):
            return None
        # Conjugate gradients would overlook a column whose curvature has vanished since the metric was made.
        if metric.age and metric.kind is Kind.DIAGONAL:
            metric.renew_diagonal(point.w)
        elif metric.age and patient:
            metric.ask(metric.wanted)
            return None
        gap, step = newton_decrement(metric.objective, point, metric.guess, goal * PROMISED / USUAL)
        found = reached(point.value, gap, "Newton decrement") if gap <= goal * PROMISED / USUAL else None
        if verdict := self.if_steady(found, point, step):
            return verdict
        self.optimism, self.gap = max(10 * self.optimism, gap / (self.gap or gap or 1.0)), gap
        return None


def duality_gap(objective: Objective, point: Point, precondition: Callable[[Vector], Vector]) -> float:
    """Beside a convex loss, a penalty of curvature ``λ`` leaves at most ``g²/2λ`` to gain."""
    if not (objective.loss.convex and objective.ridge[:-1].all()):
        return math.inf
    slopes = point.gradient.reshape(objective.shape)
    bound = float((np.square(slopes[:-1]) / objective.ridge[:-1, None]).sum())
    # The intercept has no penalty, so its share comes from the metric.
    intercept = np.zeros(objective.shape)
    intercept[-1] = slopes[-1]
    return (bound + float(intercept.ravel() @ precondition(intercept.ravel()))) / 2


def newton_decrement(
    objective: Objective, point: Point, precondition: Callable[[Vector], Vector], limit: float
) -> tuple[float, Vector]:
    """``½·gᵀH⁻¹g`` and Newton's step by conjugate gradients, cut short once it is past ``limit``."""
    right, heading = -point.gradient, precondition(-point.gradient)
    if not (first := float(right @ heading)) > 0:
        return 0.0, heading
    if not objective.loss.quadratic:
        objective.mean_loss.sums_keeping(point.w)
    states = conjugate_gradients(lambda v: objective.hessian_times(point.w, v), right, precondition)
    for state in islice(states, MAX_PRODUCTS):
        if state.curvature > 0 and (state.size <= SOLVED * first or state.gain > limit):
            # What is left is too small to add to the gap, but may yet move an outlier.
            return state.gain, state.solution + precondition(state.residual)
    return math.inf, heading
