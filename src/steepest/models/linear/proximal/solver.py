"""The way in: the descent loop with a proximal Newton direction, and the judge of its gap."""

import math

import numpy as np

from steepest.descent.line import Line, Point
from steepest.descent.steps import Backtracking, Move
from steepest.descent.verdict import Verdict
from steepest.models.design.chunks import Array
from steepest.models.linear.judge import FINE, PROMISED, TIGHT, USUAL, Decrement, reached, stopping_gap
from steepest.models.linear.proximal.gram import solve_on_gram, suits
from steepest.models.linear.proximal.kinks import least_slopes
from steepest.models.linear.proximal.newton import ProximalNewton
from steepest.models.linear.proximal.problem import Kinked
from steepest.models.linear.proximal.view import View
from steepest.models.linear.run import Run, run, run_through
from steepest.models.linear.steps import VALUE_NOISE
from steepest.models.settings import LinearSettings, Penalty

MAX_STEPS = 1000


def solve_proximal(view: View, penalty: Penalty, settings: LinearSettings, start: Array | None) -> Run:
    """Minimise a loss, which may have served other penalties, plus this one."""
    view.widen()
    problem, loss = Kinked(view, penalty), view.loss
    # The last digits are taken where they cost little. A path's fits are only scored, and need none.
    usual = USUAL if loss.nonnegative else FINE
    tol = stopping_gap(settings.tol, TIGHT if (loss.quadratic or view.tiny) and not view.many else usual)
    first, limit = _first_point(problem, start), MAX_STEPS if settings.max_iter is None else settings.max_iter
    if suits(view) and tol and not settings.trace and (found := solve_on_gram(problem, first, tol, limit)):
        points, gap = found
        answer = run_through(points, reached(points[-1].value, gap, "duality gap"))
    else:
        judge = Gap(problem, tol)
        answer, gap = run(first, judge.rule, ProximalStep(judge.padding), judge, settings, limit), judge.gap
    answer.result.jac = least_slopes(answer.result.x, answer.result.jac, problem.kinks)
    if loss.coupled and problem.intercept:
        # Only differences between intercepts matter, so they are made to add up to zero.
        coefficients = answer.result.x.reshape(view.shape).copy()
        coefficients[-1] -= view.design.layer(coefficients).bias.mean()
        answer.result.x = coefficients.ravel()
    answer.statistics["gap"] = np.array(gap)
    return answer


def _first_point(problem: Kinked, start: Array | None) -> Point:
    view = problem.view
    if start is not None:
        here = problem.evaluate(problem.allowed(start.ravel()))
        # A start that is worse than knowing nothing may be where the curvature has vanished.
        if here.value <= (view.baseline if view.loss.quadratic else view.whole.at_null.value):
            return here
    return problem.position(view.null.w, view.null.value, view.null.gradient.copy())


class ProximalStep(Backtracking):
    """Also takes a step whose gain is too small for the value to show."""

    def __init__(self, padding: float) -> None:
        self.padding = padding

    def take(self, line: Line) -> Move | None:
        return self.shorten(line, 1.0) if line.direction.any() else None

    def accepts(self, line: Line, move: Move) -> bool:
        noise = VALUE_NOISE * (abs(line.start.value) + self.padding)
        return max(-line.slope, move.point.value - line.start.value) < noise or super().accepts(line, move)


class Gap(Decrement):
    """Takes the model's gain as the gap left, once the model can be believed.

    The rows' slopes, moved as the model says its step would move them, are a feasible dual point. For least
    squares the gain is exactly their duality gap. For other losses it is at least half of it, provided the
    curvature holds through the step.
    """

    def __init__(self, problem: Kinked, tol: float) -> None:
        super().__init__(tol, problem.view.baseline, problem.loss.nonnegative)
        self.problem, self.waited = problem, False
        self.rule = ProximalNewton(problem, self.enough, self.padding)

    def enough(self, point: Point) -> float:
        """The largest gap that may end the run."""
        return self.goal(point, max(self.tol, USUAL))

    def check(self, line: Line) -> Verdict | None:
        proposal, point = self.rule.proposal, line.start
        # The smooth part's gradient alone does not say how fast the value falls along the line.
        line.slope = proposal.slope
        last, self.gap = self.gap, min(abs(proposal.gain), self.at_most(point))
        # Newton's steps shrink a small gap many times over, unless only rounding is left.
        done = self.gap <= self.goal(point, self.tol) or self.gap >= last / 2 or not self.rule.explicit
        if not (self.tol and done and (verdict := self.settle(line))):
            return None
        # One more full step makes the last zeros exact.
        waited, self.waited = self.waited, True
        return verdict if proposal.settled or waited else None

    def settle(self, line: Line) -> Verdict | None:
        point, view, enough = line.start, self.problem.view, self.enough(line.start)
        if self.at_most(point) <= enough:
            return reached(point.value, point.value, "loss, which cannot be negative,")
        if self.gap > enough or not self.rule.working.complete or self.rule.convexified:
            return None
        # Conjugate gradients may have missed a direction, so a bound that needs no Hessian must back them.
        if not self.rule.explicit and (bound := self.problem.duality_gap(point)) < math.inf:
            self.gap = max(bound, 0.0)
            return (
                reached(point.value, self.gap, "duality gap") if bound <= enough * PROMISED / USUAL else None
            )
        if self.needs_steadiness(view.loss, point) and not view.steady(point.w, line.direction):
            return None
        exact = view.loss.quadratic and self.rule.explicit
        return reached(point.value, self.gap, "duality gap" if exact else "proximal Newton decrement")
