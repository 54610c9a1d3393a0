"""Judges a step by its outcome, and decides what the next one needs.

Between differences the Jacobian is carried along by Broyden's update. A step that fails is corrected
by solving again for the linear parameters, or else for the curve in the valley. Where large residuals slow
the descent, the rest of the Hessian is learnt.
"""

from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.squares.compiled.algebra import VECTORS, add, clear, compare, dot, put, solve
from steepest.functions.squares.compiled.differences import rescale
from steepest.functions.squares.compiled.state import (
    FIRST_RADIUS,
    TOLERANCE,
    End,
    Fit,
    Stage,
    clip,
    helper,
    set_value,
)
from steepest.functions.squares.compiled.steps import adopt

# A step is poor, or good, if it delivers under, or over, this share of its promise.
POOR, GOOD = 0.25, 0.75
# The last step is one over which the Jacobian changes by less than this share, so it still serves for errors.
LAST_MISS = 3e-5
# Broyden's update serves while steps gain more than this share of what remains.
BROYDEN_GAIN = 0.03
# A step that misses its linear promise by the first share is slowed by the second-order term. One that gains
# the second share of what remains is better without it.
SLOW, FAST = 0.03, 0.2
# This many refused steps in a row, down to this share of the spans, put the Jacobian in doubt.
FAILURES, SHORT = 3, 1e-3
# A short step that misses by this many times what bending could explain shows noise, or a wrong Jacobian.
ROUGH = 10.0
# A step that fails while it promises under this share is not worth a closer look.
NEGLIGIBLE = 1e-7
# A slope is worked out from a step if that leaves the Jacobian's error under this share.
INFERRED_ERROR = 5e-5
# A parameter that has shrunk to this share of its size may be heading for zero.
VANISHING = 1e-6


@helper
def read_step(fit: Fit, reached: Vector) -> Stage:
    """Move to the step's end for now, and correct it if that is no lower."""
    s, p, miss, step = fit.s, fit.p, fit.miss, fit.work[VECTORS, 0]
    clear(miss)
    for j in range(len(p)):
        step[j] = p[j].step = p[j].asked - p[j].w
        fit.p_before[j] = p[j]
        p[j].w = p[j].asked
        add(miss, -step[j], fit.jacobian[j])
    expected, slope_along, missed, value = compare(miss, reached, fit.r)
    s.promise = s.linear_promise = 2 * slope_along - expected
    if s.curved:
        s.promise -= bending(p, fit.second)
    put(fit.r_before, 1.0, fit.r)
    put(fit.r, 1.0, reached)
    s.before, s.value, s.missed = s.value, value, np.sqrt(missed / expected)
    s.trying, s.corrected, s.projected = True, False, False
    bending_at_most = 0.0
    for q in p:
        bending_at_most += ROUGH * s.reach * abs(q.step) * q.slope
    s.rough = s.reach < 10 * SHORT and s.missed > POOR and missed > bending_at_most**2 > 0
    if not (s.fresh and s.before <= s.value < np.inf and s.reach > SHORT):
        return Stage.SNAP_TO_ZERO
    for j in range(len(p)):
        p[j].due, s.projected = p[j].linear, s.projected or p[j].linear
    if s.projected:
        for j in range(len(p)):
            put(fit.jacobian_before[j], 1.0, fit.jacobian[j])
        s.after_jacobian, s.after_linear = Stage.SOLVE_LINEAR, Stage.SNAP_TO_ZERO
        return Stage.MEASURE_JACOBIAN
    # The step followed a tangent. This takes it back to the valley, as geodesic acceleration does.
    slope, turn, squares = step, fit.work[VECTORS + 1, 0], 0.0
    for j in range(len(p)):
        slope[j] = dot(fit.jacobian[j], miss)
    solve(fit.step_root, slope, turn)
    for j in range(len(p)):
        p[j].asked, squares = (
            clip(p[j].w + turn[j], p[j].lower, p[j].upper),
            squares + (turn[j] / p[j].span) ** 2,
        )
    s.after_correction = Stage.SNAP_TO_ZERO
    return Stage.READ_CORRECTION if squares < s.reach**2 else Stage.SNAP_TO_ZERO


@helper
def bending(p: Any, second: Vector) -> float:
    total = 0.0
    for i in range(len(p)):
        for j in range(len(p)):
            total += p[i].step * second[i, j] * p[j].step
    return total


@helper
def read_correction(fit: Fit, reached: Vector) -> Stage:
    if adopt(fit.s, fit.p, fit.r, reached):
        fit.s.corrected = True
    return fit.s.after_correction


@helper
def snap_to_zero(fit: Fit) -> Stage:
    """Try zero for parameters that are heading there: steps would only approach it, until they underflow."""
    terms, new = 0.0, False
    for q in fit.p:
        q.asked = q.w
        if 0 < abs(q.w) < VANISHING * q.size and q.lower <= 0 <= q.upper:
            q.asked, terms, new = 0.0, terms + (q.w * q.slope) ** 2, new or not q.snapped
    # At a root there, the residuals are no larger than the terms that are vanishing.
    if not (new and fit.s.value < min(100 * terms, fit.s.before)):
        return Stage.REVIEW_STEP
    for q in fit.p:
        q.snapped = q.snapped or q.asked != q.w
    fit.s.after_correction = Stage.REVIEW_STEP
    return Stage.READ_CORRECTION


@helper
def review_step(fit: Fit) -> Stage:
    s, p = fit.s, fit.p
    gained, fresh = s.before - s.value, s.fresh
    accepted = gained > 0
    if not accepted:
        for j in range(len(p)):
            p[j] = fit.p_before[j]
            if s.projected:
                put(fit.jacobian[j], 1.0, fit.jacobian_before[j])
        put(fit.r, 1.0, fit.r_before)
    set_value(s, s.value if accepted else s.before, len(fit.r))
    if s.projected:
        rescale(s, p, len(fit.r), fit.work[VECTORS, 0])
    ratio = gained / max(s.promise, s.rounding)
    s.trying, s.steps, s.fresh = False, s.steps + accepted, fresh and not accepted
    s.failures = 0 if accepted else s.failures + fresh
    carried = (
        accepted
        and gained > BROYDEN_GAIN * s.value
        and not (s.corrected or s.projected or s.central or s.given)
    )
    for q in p:
        q.size, q.due = max(q.size, abs(q.w)), not (carried or s.fresh or (s.projected and q.linear))
    s.fresh = s.fresh or s.projected
    # The next step would gain about the square of this one's error.
    left = s.promise * max((1 - ratio) ** 2, s.missed**2)
    if (
        fresh
        and not s.damped
        and s.missed < LAST_MISS
        and left < TOLERANCE * s.value > 1e4 * TOLERANCE * s.promise
    ):
        return Stage.PLAN_PROBE
    if carried:
        broyden_update(p, fit.jacobian, fit.miss)
    elif fresh and accepted and not (s.corrected or s.projected or s.central or s.given):
        spare_a_difference(s, p, fit.jacobian, fit.miss)
    if fresh and not s.corrected:
        slow = abs(gained - s.linear_promise) > SLOW * s.linear_promise and not carried
        s.learning = accepted and not s.projected and (slow or (s.curved and not carried))
        better = abs(gained - s.linear_promise + bending(p, fit.second)) <= abs(gained - s.linear_promise)
        s.curved = (s.learning or s.curved) and better
        if s.learning:
            for j in range(len(p)):
                p[j].old_gradient = dot(fit.jacobian[j], fit.r)
    s.curved = s.curved and not gained > FAST * s.value
    s.disappointed, s.jump = not ratio > GOOD, s.jump * (not gained > FAST * s.value)
    if ratio > GOOD:
        s.radius = max(s.radius, 2 * s.reach)
    if ratio > POOR or not fresh:
        return Stage.PLAN_STEP
    if s.rough and s.noise_share and not s.corrected:
        s.jump = max(s.jump, np.sqrt(dot(fit.miss, fit.miss) / 2))
        set_value(s, s.value, len(fit.r))
    if not accepted and s.noise_share and s.gain <= s.rounding:
        return Stage.PLAN_PROBE
    if not accepted and s.gain < NEGLIGIBLE * s.value and s.error < 1e-3 and not s.central:
        return Stage.PLAN_PROBE
    if s.rough and not s.central:
        s.end = End.STUCK
        return Stage.DONE
    s.radius = min(s.reach, s.radius) * (clip(1 / (2 - ratio), 0.3, 0.5) if ratio > -np.inf else 0.2)
    if accepted:
        s.radius = s.radius or FIRST_RADIUS
        return Stage.PLAN_STEP
    doubted = s.failures >= FAILURES and s.reach < SHORT and not s.central
    if doubted or not (s.promise > s.rounding and s.reach > 0):
        s.end = End.STUCK
        return Stage.DONE
    s.after_linear = Stage.PLAN_STEP
    return Stage.FIND_LINEAR if s.reach > SHORT and not s.searched else Stage.PLAN_STEP


@helper
def spare_a_difference(s: Any, p: Any, jacobian: Vector, miss: Vector) -> None:
    """The slope along a short step, at its end, is to second order twice its secant less the old slope.

    That is left in ``miss``, and stands in for the difference of the parameter with most part in the step.
    """
    most, error, clearest = 0, 4 * s.noise + s.reach * np.sqrt(dot(miss, miss)), 1.0
    for j in range(len(p)):
        most = j if abs(p[j].step) * p[j].slope > abs(p[most].step) * p[most].slope else most
        error += 2 * abs(p[j].step) * p[j].blur
        clearest = min(clearest, p[j].blur / p[j].slope) if p[j].slope and not p[j].linear else clearest
    q = p[most]
    if s.error * error / abs(q.step) < INFERRED_ERROR * clearest * q.slope and clearest < 1:
        q.due, q.inferred, q.blur = False, True, error / abs(q.step)
        put(miss, 2.0, miss)
        for j in range(len(p)):
            add(miss, p[j].step, jacobian[j])


@helper
def broyden_update(p: Any, jacobian: Vector, miss: Vector) -> None:
    """The least change to the Jacobian, in units of the slopes, that makes it agree with the step."""
    squares = 0.0
    for q in p:
        squares += (q.step * q.slope) ** 2
    for j in range(len(p)):
        add(jacobian[j], p[j].step * p[j].slope / squares * p[j].slope, miss)
