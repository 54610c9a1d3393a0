"""Least squares with more columns than rows.

The minimum is a combination of the rows, ``w = Aᵀα`` with ``(AAᵀ + λ)α = y``, where ``A`` is the weighted
rows less their mean. The error of that equation is the duality gap, and its matrix the best metric.
"""

from typing import Any

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.line import Line, Problem, Vector
from steepest.descent.verdict import Status, Verdict
from steepest.models.design.chunks import Array, Chunk
from steepest.models.linear.judge import TIGHT, USUAL, Decrement, reached
from steepest.models.linear.objective import Objective
from steepest.models.linear.rank import FLAT_IN_ROWS
from steepest.models.linear.row_products import RowFactor, factor_rows
from steepest.models.linear.run import Run, run
from steepest.models.linear.steps import ExactStep
from steepest.models.losses import Squared
from steepest.models.settings import LinearSettings

# A gap of this share of the intercept-only loss leaves the coefficients six or seven digits.
SETTLED = 1e-13
# A run is given up for a better metric if its pace, after a few steps, would not finish in this many.
FAIR_TRIAL, MOST_STEPS = 5, 40
# With no factor, steps are quick if the variance is spread over this many times more columns than rows.
SPREAD = 3


class WithSlopes(Problem):
    """The objective, at points that carry each row's weighted slopes."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def evaluate(self, w: Vector) -> Any:
        objective, weight = self.objective, self.objective.design.weight
        value, gradient, slopes = objective.design.sum(_sums_and_slopes, w.reshape(objective.shape))
        point = objective.position(w, value / weight, gradient.ravel() / weight)
        point.problem, point.slopes = self, np.hstack(slopes)
        return point


def _sums_and_slopes(chunk: Chunk, coefficients: Array) -> tuple[float, Array, list[Array]]:
    value, gradient, slopes, _ = chunk.sweep(Squared(), coefficients, "slopes")
    return value, gradient, [slopes]


class RowConjugate(Direction):
    """Conjugate directions, each kept both as weights and as the combination of rows that it is."""

    factor: RowFactor | None = None

    def __init__(self, objective: Objective, strength: float) -> None:
        design, (mean, variance) = objective.design, objective.design.moments
        block = design.block
        self.objective, self.strength, self.squares = objective, strength, objective.scales[:-1, None] ** 2
        self.roots = np.sqrt(
            (np.ones(design.count) if block.weights is None else block.weights) / design.weight
        )
        self.offset = (mean - design.centre) * objective.intercept
        self.sizes = (variance + (mean - design.centre - self.offset) ** 2) / self.squares[:, 0]
        self.null = np.zeros(objective.shape)
        self.null[-1] = self.roots**2 @ block.y.reshape(design.count, -1) * objective.intercept
        self.last: Any = None

    def combine(self, duals: Array) -> Array:
        """``Aᵀα``, in one pass."""
        sums = self.objective.design.combine((self.roots[:, None] * duals).T)
        return sums[:-1] - np.outer(self.offset, sums[-1])

    def arrive(self, point: Any) -> None:
        last, self.last, self.change = self.last, point, None
        if last is None:
            self.duals = np.zeros(point.slopes.T.shape)
        else:
            self.duals += (
                (point.w - last.w) @ self.heading / (self.heading @ self.heading) * self.dual_heading
            )
            self.change = point.gradient - last.gradient
        scales = self.roots * self.objective.design.weight
        residuals = np.divide(-point.slopes, scales, out=np.zeros_like(point.slopes), where=scales > 0)
        self.errors = residuals.T - self.strength * self.duals
        if self.factor is not None:
            self.errors -= self.factor.repeats @ (self.factor.repeats.T @ self.errors)

    def reset(self) -> None:
        self.change = None

    def direction(self, gradient: Vector) -> Vector:
        if self.factor is None:
            # The gradient is minus the errors' combination, so this takes no pass.
            slopes = gradient.reshape(self.objective.shape)
            unit = self.sizes.sum() / len(self.roots) + self.strength or 1.0
            duals, weights = self.errors / unit, (np.outer(self.offset, slopes[-1]) - slopes[:-1]) / unit
        else:
            weights = self.combine(duals := self.factor.solve(self.errors))
        weights /= self.squares
        heading = np.vstack([weights, -self.offset @ weights]).ravel()
        if self.change is not None and (curvature := self.heading @ self.change) > 0:
            share = heading @ self.change / curvature
            heading, duals = heading - share * self.heading, duals - share * self.dual_heading
        self.heading: Vector = heading
        self.dual_heading: Array = duals
        return heading


class DualityGap(Decrement):
    def __init__(self, rule: RowConjugate, tol: float, baseline: float) -> None:
        super().__init__(tol, baseline)
        self.rule, self.steps = rule, 0

    def check(self, line: Line) -> Verdict | None:
        last, self.gap = self.gap, float(np.square(self.rule.errors).sum()) / 2
        if not self.tol:
            return None
        goal = min(self.tol, SETTLED) * self.baseline
        if self.rule.strength:
            goal = min(goal, self.tol * (line.start.value + TIGHT * self.baseline))
        if self.gap <= goal:
            return reached(line.start.value, self.gap, "duality gap")
        self.steps += 1
        on_course = self.baseline * (goal / self.baseline) ** (self.steps / MOST_STEPS)
        return self.stuck(line) if self.steps > FAIR_TRIAL and self.gap > min(last, on_course) else None


def solve_by_rows(objective: Objective, settings: LinearSettings, dear: bool) -> Run | None:
    """By ever better metrics; None where the rows are too nearly dependent for any of them.

    A ``dear`` factor is first done without, if the columns' sizes allow.
    """
    if not objective.scales[:-1].all():
        return None
    rule = RowConjugate(objective, objective.penalty.l2)
    start, total = objective.checked(WithSlopes(objective).evaluate(rule.null.ravel())), rule.sizes.sum()
    tol = USUAL if settings.tol is None else min(settings.tol, USUAL)

    def attempt() -> Run | None:
        rule.last = None
        answer = run(start, rule, ExactStep(), DualityGap(rule, tol, start.value), settings)
        return None if answer.result.status is Status.STALLED else answer

    count = objective.design.count
    even = total < count * rule.strength or np.square(rule.sizes / (total or 1)).sum() < 1 / (SPREAD * count)
    if dear and even and tol and (answer := attempt()):
        return answer
    for rough in (True, False) if tol else (False,):
        rule.factor = factor_rows(objective, rule.roots, rule.sizes, rule.strength, rough)
        if rule.factor is not None and _truly_repeat(rule, rule.factor.repeats) and (answer := attempt()):
            return answer
    return None


def _truly_repeat(rule: RowConjugate, repeats: Array) -> bool:
    rounding = FLAT_IN_ROWS * np.sqrt(rule.sizes[:, None] * rule.squares)
    return not repeats.size or bool((np.abs(rule.combine(repeats)) <= rounding).all())
