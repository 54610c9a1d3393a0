"""Huber regression, with the scale σ found too.

The least objective at each σ is a convex function of it, so the search is in one variable: a smooth fit,
then the σ that its residuals call for, with secant steps towards where the two agree. If most rows can be
fitted exactly the minimum is at σ = 0, which the coefficients approach along a straight line.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.descent.verdict import Status, Verdict
from steepest.models.design.chunks import Array, Chunk
from steepest.models.linear.judge import PROMISED, reached, short_of
from steepest.models.linear.mean_loss import MeanLoss
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import Run, run_through
from steepest.models.settings import LinearSettings

# Fits another loss under the same penalty, from its null model, to a relative gap or to the usual one.
Smooth: TypeAlias = Callable[[MeanLoss, float | None], Run]

MAX_STAGES = 100
# The change in ln σ that ends the search, and the most in one stage.
AGREED, LONGEST = 1e-7, math.log(30)
# While ln σ may still change by more than this, a fit needs to reach only this relative gap.
ROUGH_CHANGE, ROUGH_GAP = 0.02, 1e-5
# Differences of the objective below this share of it are rounding. A σ of zero is given as this share.
ROUNDING, LEAST_SCALE = 1e-13, 1e-10
# Where the disagreement changes by less than this for each unit of ln σ, σ may be on its way to zero.
LEVEL = 0.02


class Residuals(NamedTuple):
    """Weighted means over the rows."""

    inside: float
    """Of the squares of the residuals within ``εσ``."""
    outside: float
    """The share of the others."""
    size: float
    """Of the sizes of all."""


class Stage(NamedTuple):
    scale: float
    w: Vector
    disagreement: float
    """The logarithm of the σ that the residuals call for, over this one."""


def solve_huber(objective: Objective, settings: LinearSettings, start: Array | None, smooth: Smooth) -> Run:
    loss: Any = objective.loss
    w, baseline = robust_start(objective, start)
    scale, limit = residuals_at(objective, w).size or 1.0, settings.max_iter
    points, stages = [_at_scale(objective, w, scale)], []  # type: list[Point], list[Stage]
    low, high, tol, gap = 0.0, math.inf, ROUGH_GAP, math.inf  # type: float, float, float | None, float
    for _ in range(MAX_STAGES if limit is None else max(limit, 1)):
        inner = smooth(objective.mean_loss.under(replace(loss, scale=scale), baseline, w), tol)
        w, value, found = inner.result.x, inner.result.fun, residuals_at(objective, inner.result.x, scale)
        points.append(Point(objective, w, value, inner.result.jac))
        room = 1 - loss.epsilon**2 * found.outside
        slope = (room - found.inside / scale**2) / 2
        wanted = math.sqrt(found.inside / room) if room > 0 else math.inf
        stages.append(Stage(scale, w, math.log(min(max(wanted / scale, 1e-9), 1e9)) if room > 0 else 1.0))
        change, level = _secant(stages)
        gap, verdict = abs(slope * scale * change), None
        if tol is None and inner.result.success and (abs(change) <= AGREED or high <= (1 + AGREED) * low):
            verdict = reached(value, gap, "Newton decrement")
        elif slope >= 0 and (level or found.size <= PROMISED * baseline):
            # By convexity, no smaller σ does better than the tangent here.
            exact = tol is None and inner.result.success
            end = _at_scale(objective, _predicted(stages, 0.0) if level else w, 0.0)
            gap = max(end.value - (value - scale * slope if exact else 0.0), 0.0)
            if gap <= ROUNDING * (baseline + value) or (
                not inner.result.success and gap <= PROMISED * baseline
            ):
                points.append(end)
                verdict, scale = reached(end.value, gap, "duality gap"), LEAST_SCALE * (baseline or 1.0)
        if verdict is None and tol is None and not inner.result.success:
            verdict = Verdict(inner.result.status, inner.result.message)
        if verdict is not None:
            break
        if tol is None:
            low, high = (low, scale) if slope > 0 else (scale, high)
        scale *= math.exp(change)
        scale = scale if low < scale < high else math.sqrt(low * high)
        w = _predicted(stages, scale)
        tol = ROUGH_GAP if tol and abs(change) > ROUGH_CHANGE and not level else None
    else:
        scale, verdict = stages[-1].scale, short_of(points[-1].value, gap, None if limit is None else limit)
    if verdict.status.success and inner.result.status is Status.FLAT:
        cause = inner.result.message.partition("to gain. ")[2]
        verdict = Verdict(Status.FLAT, f"{verdict.message} {cause}", inner.result.variables)
    answer = run_through(points, verdict, settings.trace)
    answer.statistics, answer.loss = inner.statistics, replace(loss, scale=scale)
    return answer


def robust_start(objective: Objective, start: Array | None) -> tuple[Vector, float]:
    """The start, by default a typical target; and the mean size of the residuals with no columns."""
    null = np.zeros(objective.shape[0])
    null[-1] = objective.design.target_centre[0]
    if not math.isfinite(baseline := residuals_at(objective, null).size):
        objective.design.refuse_not_finite()
    usable = start is not None and residuals_at(objective, start.ravel()).size <= baseline
    return start.ravel() if start is not None and usable else null, baseline


def residuals_at(objective: Objective, w: Vector, scale: float = math.inf) -> Residuals:
    edge = getattr(objective.loss, "epsilon", 1.0) * scale
    return Residuals(
        *(objective.design.sum(_residual_sums, w[:, None], edge) / objective.design.weight).tolist()
    )


def _residual_sums(chunk: Chunk, coefficients: Array, edge: float) -> Array:
    sizes = chunk.scores(coefficients)[0]
    np.abs(np.subtract(sizes, chunk.y[0], out=sizes), out=sizes)
    outside = sizes > edge
    total, weight = chunk.weigh(sizes).sum(), chunk.weigh(outside).sum()
    sizes *= ~outside
    return np.array([sizes.dot(chunk.weigh(sizes)), weight, total])


def _at_scale(objective: Objective, w: Vector, scale: float) -> Point:
    mean_loss = MeanLoss(objective.design, replace(objective.loss, scale=scale))  # type: ignore[type-var]
    return objective.checked(objective.position(w, *mean_loss.sums(w)[:2]))


def _secant(stages: list[Stage]) -> tuple[float, bool]:
    """The next change in ln σ, and whether the disagreement has stopped depending on σ."""
    change, level = stages[-1].disagreement, False
    if len(stages) > 1 and (moved := math.log(stages[-1].scale / stages[-2].scale)):
        rate = (stages[-2].disagreement - change) / moved
        level = abs(rate) < LEVEL
        change /= min(max(rate, LEVEL), 2.0) if rate > -LEVEL else 1.0
    return min(max(change, -LONGEST if level else -math.inf), LONGEST), level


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
