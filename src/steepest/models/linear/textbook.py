"""The named methods, run on the coefficients in the data's own units with nothing scaled or centred."""

from dataclasses import replace

import numpy as np

from steepest.descent.line import Line, Point, Problem, Vector
from steepest.descent.loop import Judge
from steepest.descent.methods import choose
from steepest.descent.result import Result
from steepest.descent.verdict import Status, Verdict
from steepest.models.design.chunks import Array
from steepest.models.fitted import Layer
from steepest.models.linear.judge import PROMISED
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import Run, run
from steepest.models.settings import LinearSettings

STEPS = 1000
# As small a relative gap as a difference of two values can show with confidence.
TOL = 1e-13
# Where the minimum is zero, gaps are measured against this share of the starting value.
FLOOR = 1e-6


class Uncentred(Problem):
    """The objective as a function of the weights and then the intercept."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def evaluate(self, w: Vector) -> Point:
        self.calls += 1
        design, raw = self.objective.design, w.reshape(self.objective.shape)
        point = self.objective.evaluate(design.coefficients(Layer(raw[:-1], raw[-1])).ravel())
        return Point(self, w, point.value, design.uncentred_gradient(point.gradient))


class KnownMinimum(Judge):
    """Measures the gap to the minimum that ``method="auto"`` found. It has no say in the steps."""

    def __init__(self, best: Result, first: float, tol: float) -> None:
        self.best, self.tol = best, tol
        self.scale = max(abs(best.fun), FLOOR * abs(first))

    def check(self, line: Line) -> Verdict | None:
        return self.within(line, self.tol) if self.tol else None

    def within(self, line: Line, tol: float) -> Verdict | None:
        gap = max(line.start.value - self.best.fun, 0.0)
        if not self.best.success or gap > tol * self.scale:
            return None
        message = f"Reached the minimum, {line.start.value:.10g}, to within {gap:.1g}."
        return Verdict(Status.MINIMUM, message)

    def ended(self, line: Line, status: Status, what: str, advice: str) -> Verdict:
        if self.best.status is Status.UNBOUNDED:
            return Verdict(Status.UNBOUNDED, self.best.message, self.best.variables)
        message = f"{what} at {line.start.value:.10g}, where the minimum is {self.best.fun:.10g}. {advice}"
        return self.within(line, max(self.tol, PROMISED)) or Verdict(status, message)

    def stuck(self, line: Line) -> Verdict:
        return self.ended(line, Status.STALLED, "Stalled", 'No step lowers it; use method="auto".')

    def unfinished(self, line: Line, steps: int) -> Verdict:
        return self.ended(line, Status.OUT_OF_BUDGET, f"Unfinished after {steps} steps,", "Raise max_iter.")


def reference_settings(settings: LinearSettings) -> LinearSettings:
    return replace(settings, method="auto", learning_rate=None, tol=TOL / 10, max_iter=None, trace=False)


def solve_by_method(objective: Objective, settings: LinearSettings, start: Array | None, best: Run) -> Run:
    """Unlike other runs, this one's start and points are in the data's own terms."""
    rule, step = choose(settings.method, settings.learning_rate, settings.tol)
    objective.request = None
    here = Uncentred(objective).evaluate((np.zeros(objective.shape) if start is None else start).ravel())
    judge = KnownMinimum(best.result, here.value, TOL if settings.tol is None else settings.tol)
    with np.errstate(all="ignore"):
        answer = run(here, rule, step, judge, settings, STEPS)
    answer.loss = best.loss
    if answer.result.success:
        answer.statistics = best.statistics
        if best.result.status is Status.FLAT:
            answer.result.status, answer.result.variables = Status.FLAT, best.result.variables
            answer.result.message += " Some columns are collinear, so other coefficients fit equally well."
    return answer
