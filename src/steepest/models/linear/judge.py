"""When a linear fit is over: once a Newton decrement or a duality gap shows that little is left."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.descent.line import Line, Point, Vector
from steepest.descent.loop import Judge
from steepest.descent.verdict import Status, Verdict
from steepest.models.linear.chunks import Array, Chunk
from steepest.models.linear.metric import Kind, Metric
from steepest.models.linear.objective import Objective
from steepest.models.linear.sums import TINY, row_margins
from steepest.models.losses import SQUARED

# Relative gaps. The last digits are taken where they cost little, or where standard errors need them.
TIGHT = 1e-18
# Enough for seven digits of the coefficients.
FINE = 1e-14
# Under half of the 1e-8 that is promised, which leaves room for the error of a sampled Hessian.
USUAL = 4e-9
PROMISED = 1e-8
# With no Hessian, rounding may keep a smaller gap than this from being proved.
PROVABLE = 1e-14
# A duality gap within this factor of the goal is sooner closed by more steps than replaced by a decrement.
WITHIN_REACH = 1e5
# Conjugate gradients have found the decrement once their squared residual has shrunk by this factor.
SOLVED = 1e-6
MAX_PRODUCTS = 500
# A move in log-odds that leaves a row's curvature much as it was, and the log-odds past which it has none.
STEADY, SATURATED = 0.5, 80.0


def stopping_gap(tol: float | None, default: float) -> float:
    """The relative gap to aim for. A ``tol`` that is tighter than the usual one never loosens the default."""
    return default if tol is None else min(tol, default) if tol < USUAL else tol


class Decrement(Judge):
    """For a direction ``v = −H⁻¹g`` with the true Hessian: the gap left is about ``½·gᵀH⁻¹g``."""

    def __init__(self, tol: float, baseline: float) -> None:
        """``baseline`` is the objective with no columns, the yardstick where the minimum is zero."""
        self.tol, self.baseline = tol, baseline
        self.gap = math.inf

    def goal(self, point: Point, tol: float) -> float:
        return tol * (point.value + min(tol, USUAL) * self.baseline)

    def check(self, line: Line) -> Verdict | None:
        last, self.gap = self.gap, abs(line.slope) / 2
        # Newton's steps shrink a gap this small many times over, unless only rounding is left.
        at_floor = last / 2 <= self.gap <= self.goal(line.start, USUAL)
        if self.tol and (self.gap <= self.goal(line.start, self.tol) or at_floor):
            return self.minimum(line.start, self.gap, "Newton decrement")
        return None

    def minimum(self, point: Point, gap: float, evidence: str) -> Verdict:
        message = f"Reached the minimum, {point.value:.10g}; the {evidence} leaves about {gap:.1g} to gain."
        return Verdict(Status.MINIMUM, message)

    def settle(self, line: Line) -> Verdict | None:
        """Success, if a run that can go no further is within what is promised."""
        if self.gap <= self.goal(line.start, max(self.tol, USUAL)):
            return self.minimum(line.start, self.gap, "Newton decrement")
        return None

    def stuck(self, line: Line) -> Verdict:
        message = (
            f"Stalled at {line.start.value:.10g}, about {self.gap:.1g} above the minimum: rounding hides the "
            "way down. Some columns are nearly sums of others; drop some, or add a penalty."
        )
        return self.settle(line) or Verdict(Status.STALLED, message)

    def unfinished(self, line: Line, steps: int) -> Verdict:
        message = (
            f"Unfinished after {steps} steps, at {line.start.value:.10g}, with about {self.gap:.1g} still to "
            "gain. Raise max_iter."
        )
        return self.settle(line) or Verdict(Status.OUT_OF_BUDGET, message)


class Certifier(Decrement):
    """For a metric that may be rough, whose own estimate of the gap only says when to look for proof."""

    def __init__(self, metric: Metric, tol: float | None, baseline: float) -> None:
        objective = metric.objective
        exact = metric.wanted is Kind.FULL and (objective.design.small or not objective.penalised)
        default = (FINE if objective.penalised else TIGHT) if exact else USUAL
        super().__init__(stopping_gap(tol, default), baseline)
        self.metric = metric
        self.optimism = 1.0
        """How far the metric's estimate has been found to fall short."""

    def check(self, line: Line) -> Verdict | None:
        goal = self.goal(line.start, self.tol)
        self.metric.plan(line.start.value, abs(line.slope) / 2, goal)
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

    def if_steady(self, verdict: Verdict | None, point: Point, step: Vector | None = None) -> Verdict | None:
        """A decrement measures the gap only if the curvature holds from where it was measured to the minimum.

        An outlier's vanishing curvature can hide all that the other rows say of its column. ``step`` is
        Newton's, if that was found at this very point; otherwise it comes from the metric's Hessian.
        """
        metric, objective = self.metric, self.metric.objective
        if verdict is None or objective.loss == SQUARED:
            return verdict
        anchor, step = (metric.anchor, -metric.guess(point.gradient)) if step is None else (point.w, step)
        drift, gap = point.w - anchor, max(-float(step.dot(point.gradient)) / 2, TINY)
        # A row's curvature falls by at most eᵈ when its log-odds move by d.
        room = max(math.log(max(self.goal(point, max(self.tol, PROMISED)), gap)) - math.log(gap), STEADY)
        moves = [step, drift] if drift.any() else [step]
        if not _unsteady(room, *(metric.farthest(move, self.baseline) for move in moves)):
            return verdict
        columns = np.hstack([move.reshape(objective.shape) for move in moves])
        if not objective.design.sum(_count_unsteady, anchor.reshape(objective.shape), columns, room):
            return verdict
        if metric.age and metric.kind is Kind.FULL:
            metric.ask(Kind.FULL)
        return None

    def prove(self, line: Line, goal: float, patient: bool) -> Verdict | None:
        metric, point = self.metric, line.start
        bound = duality_gap(metric.objective, point, metric.guess)
        if bound <= goal * PROMISED / USUAL:
            return self.minimum(point, bound, "duality gap")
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
        found = self.minimum(point, gap, "Newton decrement") if gap <= goal * PROMISED / USUAL else None
        if verdict := self.if_steady(found, point, step):
            return verdict
        self.optimism, self.gap = max(10 * self.optimism, gap / (self.gap or gap)), gap
        return None


def _unsteady(room: float, step: Any, drift: Any = 0.0) -> Any:
    """Whether log-odds that a step and the drift before it move this far may have lost too much curvature."""
    return (drift > room) | (step > STEADY * np.exp(-drift))


def _count_unsteady(chunk: Chunk, anchor: Array, moves: Array, room: float) -> int:
    """The margins that have curvature at ``anchor``, and that the moves leave unsteady."""
    shifts = np.split(chunk.scores(moves), moves.shape[1] // anchor.shape[1])
    if not _unsteady(room, *(max(shift.max(), -shift.min()) * min(len(shift), 2) for shift in shifts)):
        return 0
    margins, counted = row_margins(chunk, chunk.scores(anchor))
    unsteady = _unsteady(room, *(np.abs(row_margins(chunk, shift)[0]) for shift in shifts))
    return int(np.count_nonzero(counted & (margins < SATURATED) & unsteady))


def duality_gap(objective: Objective, point: Point, precondition: Callable[[Vector], Vector]) -> float:
    """A loss is never negative, and a penalty of curvature ``λ`` leaves at most ``g²/2λ`` to gain."""
    if not objective.ridge[:-1].all():
        return point.value
    slopes = point.gradient.reshape(objective.shape)
    bound = float((np.square(slopes[:-1]) / objective.ridge[:-1, None]).sum())
    # The intercept has no penalty, so its share comes from the metric.
    intercept = np.zeros(objective.shape)
    intercept[-1] = slopes[-1]
    return min((bound + float(intercept.ravel() @ precondition(intercept.ravel()))) / 2, point.value)


def newton_decrement(
    objective: Objective, point: Point, precondition: Callable[[Vector], Vector], limit: float
) -> tuple[float, Vector]:
    """``½·gᵀH⁻¹g`` and Newton's step by conjugate gradients, cut short once it is past ``limit``."""
    residual = point.gradient
    heading = precondition(residual)
    first = size = float(residual @ heading)
    gap, step = 0.0, np.zeros_like(heading)
    for _ in range(MAX_PRODUCTS):
        if size <= SOLVED * first or gap > limit:
            break
        product = objective.hessian_times(point.w, heading)
        if not (curvature := float(heading @ product)) > 0:
            gap = math.inf
            break
        gap, step = gap + size**2 / curvature / 2, step - size / curvature * heading
        residual = residual - size / curvature * product
        turned = precondition(residual)
        last, size = size, float(residual @ turned)
        heading = turned + size / last * heading
    else:
        gap = math.inf
    # What is left is too small to add to the gap, but may yet move an outlier.
    return gap, step - precondition(residual)
