"""Huber regression, with the scale σ found too.

The least objective at each σ is a convex function of it, so the search is in one variable: a smooth fit,
then the σ that its residuals call for, with secant steps towards where the two agree. If most rows can be
fitted exactly the minimum is at σ = 0, where the loss is the absolute error and the fit is a median's.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.descent.verdict import Status, Verdict
from steepest.models.design.chunks import Array
from steepest.models.linear.judge import PROMISED, reached, short_of
from steepest.models.linear.mean_loss import MeanLoss
from steepest.models.linear.narrow import solve_narrow
from steepest.models.linear.newton.solver import LEAST_ROWS, ROWS_TO_START, THINNING
from steepest.models.linear.objective import Objective
from steepest.models.linear.robust.band import MAX_COLUMNS
from steepest.models.linear.robust.residuals import ROUNDING, Inner, residuals_at, robust_start
from steepest.models.linear.run import Run, run_through
from steepest.models.losses import Huber, Quantile
from steepest.models.settings import LinearSettings

MAX_STAGES = 100
# The change in ln σ that ends the search, and the most in one stage.
AGREED, LONGEST = 1e-7, math.log(30)
# While ln σ may still change by more than this, a fit needs to reach only this relative gap.
ROUGH_CHANGE, ROUGH_GAP = 0.02, 1e-5
# A σ of zero is given as this share of the targets' spread, so that rounding makes no outliers.
LEAST_SCALE = 1e-10
# Where the disagreement changes by less than this for each unit of ln σ, σ may be on its way to zero.
LEVEL = 0.02


class Stage(NamedTuple):
    scale: float
    w: Vector
    disagreement: float
    """The logarithm of the σ that the residuals call for, over this one."""


def solve_huber(
    objective: Objective, settings: LinearSettings, start: Array | None, inner: Inner, many: bool
) -> Run:
    w, size, baseline = robust_start(objective, start)
    assert isinstance(objective.loss, Huber)
    if objective.loss.epsilon > 1:
        near, scale = (start is None and _fit_to_sample(objective, settings, w, size)) or (w, size)
        if answer := solve_narrow(objective, settings, near, many, scale or 1.0):
            return answer
    search, verdict = Search(objective, inner, w, size or 1.0, baseline), None
    for _ in range(MAX_STAGES if settings.max_iter is None else max(settings.max_iter, 1)):
        if verdict := search.stage():
            break
    verdict, last = verdict or short_of(search.points[-1].value, search.gap, settings.max_iter), search.last
    if verdict.status.success and last.result.status is Status.FLAT:
        cause = last.result.message.partition("to gain. ")[2]
        verdict = Verdict(Status.FLAT, f"{verdict.message} {cause}", last.result.variables)
    answer = run_through(search.points, verdict, settings.trace)
    answer.statistics, answer.loss = last.statistics, replace(search.loss, scale=search.found)
    return answer


def _fit_to_sample(objective: Objective, settings: LinearSettings, w: Vector, scale: float) -> Any:
    """On tall data, the coefficients and the σ of a few rows; otherwise None."""
    design, count = objective.design, objective.design.count // THINNING
    if not design.in_memory or count < max(ROWS_TO_START * len(w), LEAST_ROWS):
        return None
    part = Objective(MeanLoss(design.thinned(count), objective.loss, objective.intercept), objective.penalty)
    found = solve_narrow(part, replace(settings, tol=ROUGH_GAP, trace=False), w, True, scale or 1.0)
    return found and (found.result.x, cast(Huber, found.loss).scale)


class Search:
    """``found`` is the σ of the ``last`` fit. ``w`` and ``scale`` are where the next one starts."""

    last: Run

    def __init__(self, objective: Objective, inner: Inner, w: Vector, scale: float, baseline: float) -> None:
        self.objective, self.inner, self.w, self.baseline = objective, inner, w, baseline
        self.loss = cast(Huber, objective.loss)
        self.scale = self.found = scale
        sums = MeanLoss(objective.design, replace(self.loss, scale=scale)).sums(w)
        self.points: list[Point] = [objective.checked(objective.position(w, *sums[:2]))]
        self.stages: list[Stage] = []
        self.low, self.high, self.rough, self.gap = 0.0, math.inf, True, math.inf
        self.wide = objective.design.count < 2 * objective.design.width <= 2 * MAX_COLUMNS
        self.median: Run | None = None
        self.bound = 0.0
        """The objective is nowhere below this."""

    def stage(self) -> Verdict | None:
        objective, scale, epsilon = self.objective, self.scale, self.loss.epsilon
        if epsilon == 1:
            # The loss is then never below the absolute error, so no σ does better than zero.
            self.at_zero(math.inf)
            result, gap = self.last.result, 2 * float(self.last.statistics["gap"])
            return (
                reached(2 * result.fun, gap, "duality gap")
                if result.success
                else short_of(2 * result.fun, gap)
            )
        # With about as many columns as rows, most rows can often be fitted exactly.
        if self.median is None and self.wide and self.at_zero(ROUNDING):
            return reached(self.points[-1].value, self.gap, "duality gap")
        mean_loss = objective.mean_loss.under(replace(self.loss, scale=scale), self.baseline, self.w)
        self.last, self.found = (
            self.inner(mean_loss, objective.penalty, ROUGH_GAP if self.rough else None),
            scale,
        )
        result, residuals = self.last.result, residuals_at(objective, self.last.result.x, epsilon * scale)
        self.points.append(Point(objective, result.x, result.fun, result.jac))
        room, exact = 1 - epsilon**2 * residuals.outside, result.success and not self.rough
        slope = (room - residuals.inside / scale**2) / 2
        disagreement = math.log(max(residuals.inside / room / scale**2, 1e-18)) / 2 if room > 0 else 1.0
        self.stages.append(Stage(scale, result.x, disagreement))
        change, level = _secant(self.stages)
        self.gap = abs(slope * scale * change)
        if exact and (abs(change) <= AGREED or self.high <= (1 + AGREED) * self.low):
            return reached(result.fun, self.gap, "Newton decrement")
        failed = not (self.rough or result.success)
        tol, collapsing = PROMISED if failed else ROUNDING, level and slope >= 0
        if exact and slope >= 0:
            # By convexity, no smaller σ does better than the tangent here.
            self.bound = max(self.bound, result.fun - scale * slope)
        if (failed or collapsing or residuals.size <= tol * self.baseline) and self.at_zero(tol):
            return reached(self.points[-1].value, self.gap, "duality gap")
        if failed:
            return Verdict(result.status, result.message)
        if exact:
            self.low, self.high = (self.low, scale) if slope > 0 else (scale, self.high)
        scale *= math.exp(change)
        self.scale = scale if self.low < scale < self.high else math.sqrt(self.low * self.high)
        self.w, self.rough = (
            _predicted(self.stages, self.scale),
            self.rough and abs(change) > ROUGH_CHANGE and not level,
        )
        return None

    def at_zero(self, tol: float) -> bool:
        """Adopt the fit at σ = 0 if it comes this close to the lower bound."""
        objective, factor = self.objective, 2 * self.loss.epsilon
        if self.median is None:
            penalty = replace(
                objective.penalty, l1=objective.penalty.l1 / factor, l2=objective.penalty.l2 / factor
            )
            self.median = self.inner(
                objective.mean_loss.under(Quantile(), self.baseline, self.w), penalty, None
            )
        result = self.median.result
        value = factor * result.fun
        # The loss is above each row's line by σ(1 − slope²) / 2, which here can only add to the total.
        if result.success and factor**2 * self.median.squared_slope <= 1:
            self.bound = max(self.bound, value - factor * float(self.median.statistics["gap"]))
            tol = max(tol, PROMISED)
        if (gap := max(value - self.bound, 0.0)) > tol * (self.baseline + value):
            return False
        self.points.append(Point(objective, result.x, value, factor * result.jac))
        self.last, self.found, self.gap = self.median, LEAST_SCALE * (self.baseline or 1.0), gap
        return True


def _secant(stages: list[Stage]) -> tuple[float, bool]:
    """The next change in ln σ, and whether the disagreement has stopped depending on σ."""
    change, level = stages[-1].disagreement, False
    if len(stages) > 1 and (moved := math.log(stages[-1].scale / stages[-2].scale)):
        rate = (stages[-2].disagreement - change) / moved
        level = abs(rate) < LEVEL
        change /= min(max(rate, LEVEL), 2.0) if rate > -LEVEL else 1.0
    return min(max(change, -LONGEST * (1 if level else 3)), LONGEST), level


def _predicted(stages: list[Stage], scale: float) -> Vector:
    """While the outliers stay the same, the coefficients are straight in σ."""
    if len(stages) < 2 or stages[-1].scale == stages[-2].scale:
        return stages[-1].w
    (before, old, _), (last, new, _) = stages[-2:]
    share = (scale - last) / (last - before)
    # A zero that a penalty holds stays zero.
    return (
        np.where(old * new > 0, new + share * (new - old), new)
        if abs(share) < 10 and len(stages) > 2
        else new
    )
