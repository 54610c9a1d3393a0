"""Jacobians by differences, with steps that suit each parameter whatever its units and its start."""

from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.derivatives.noise import EPSILON
from steepest.functions.squares.compiled.algebra import LEAST_SLOPE, VECTORS, add, clear, dot, put, secant
from steepest.functions.squares.compiled.state import LOUD, Fit, Stage, helper, set_value

# A difference is taken again if its step was this many times off the one that its result calls for.
MISSED = 100.0
# A step that changed nothing grows by at least this factor, and ever faster, up to this length.
GROWTH, LONGEST, TRIES = 1e5, 1e100, 16
# A linear parameter's slope is exact from any step, and one this many times its size shows in most units.
LONG = 1e15
# Most differences miss the jumps that measured noise consists of, so it blurs a slope by at most this share.
MOST_BLUR = 2e-3
# Residuals are taken to bend before one parameter has changed them by this many times a typical term. A step
# is trusted to change them by the second number.
SCALE, SPAN = 30.0, 1.5
# For that, the residuals themselves count as a term of this share of their size.
FAR_SHARE = 0.1
# A parameter's scale is never so short that a change over it would stand out from the noise by less.
LEAST_CLARITY = 1e6


@helper
def rescale(s: Any, p: Any, count: int, terms: Vector) -> None:
    """Estimate the noise of the residuals, and each parameter's scale, from the slopes."""
    distance, squares, first = np.sqrt(s.value), 0.0, s.first
    for i in range(len(p)):
        # At a root that is zero too, only the way there has any size.
        term, place = (abs(p[i].w) if distance else p[i].size) * p[i].slope, i
        squares, first = squares + term * term, first + (p[i].start * p[i].slope) ** 2
        while place and terms[place - 1] > term:
            terms[place] = terms[place - 1]
            place -= 1
        terms[place] = term
    s.magnitude = np.sqrt(squares) + distance
    s.noise = max(EPSILON * s.magnitude, min(s.measured_noise, s.noise_share * s.magnitude))
    s.loud = s.noise > LOUD * min(np.sqrt(first), s.magnitude)
    set_value(s, s.value, count)
    # The size of a parameter far from zero, such as a date, says nothing of its scale. Its effect does.
    middle = terms[(len(p) - 1) // 2]
    # A curve that is far below its data still bends within its own size.
    typical, trusted = middle + distance, middle + distance * (FAR_SHARE if middle > 1e-6 * distance else 1.0)
    least = min(LEAST_CLARITY * s.noise, 0.01 * s.magnitude)
    for q in p:
        if q.slope and 0 < least < np.inf:
            own = q.size * q.slope if q.size else typical
            q.scale = max(min(own, SCALE * typical), least) / q.slope
            q.span = max(min(own, SPAN * trusted), least) / q.slope
        if q.bend:
            # Noise can pass for bending.
            q.scale = max(q.bend, 0.1 * q.span) if s.noise_share else q.bend


@helper
def wanted_step(s: Any, q: Any) -> float:
    """The step at which noise and bending spoil a difference about equally."""
    if not (q.slope and s.noise):
        return 0.1 * q.bend if q.bend else q.scale * (LONG if q.linear else EPSILON**0.5)
    if q.linear:
        return s.magnitude / q.slope
    if not s.central:
        return np.sqrt(s.noise / q.slope) * np.sqrt(q.scale)
    return min((s.noise / q.slope / q.scale) ** (1 / 3), 0.1) * q.scale


@helper
def within_bounds(q: Any, step: float) -> float:
    """A step that leaves room for another as long, and that adding to ``w`` does not round.

    A positive ``step`` leads away from zero, where a parameter's domain often ends.
    """
    length, above, below = max(abs(step), 4 * EPSILON * abs(q.w)), q.upper - q.w, q.w - q.lower
    up = (step > 0) == (q.w >= 0)
    if (above if up else below) < 2 * length:
        up = above >= below
    return (q.w + (min(length, above / 2) if up else -min(length, below / 2))) - q.w


@helper
def ask_alone(p: Any, column: int, step: float) -> None:
    """Ask for the residuals with one parameter moved."""
    for q in p:
        q.asked = q.w
    p[column].asked += step


@helper
def measure_jacobian(fit: Fit) -> Stage:
    """Measure the slopes that are due, and go on to ``after_jacobian``."""
    s = fit.s
    if s.given:
        return Stage.READ_JACOBIAN
    if s.central:
        rescale(s, fit.p, len(fit.r), fit.work[VECTORS, 0])
    for j in range(len(fit.p)):
        q = fit.p[j]
        if q.lower == q.upper:
            q.due, q.slope = False, 0.0
            clear(fit.jacobian[j])
        q.difference, q.unseen = within_bounds(q, wanted_step(s, q)) if q.due else q.difference, 0.0
    s.column = s.tries = 0
    return Stage.NEXT_DIFFERENCE


@helper
def read_jacobian(fit: Fit) -> Stage:
    for j in range(len(fit.p)):
        q = fit.p[j]
        q.slope = np.sqrt(dot(fit.jacobian[j], fit.jacobian[j]))
        # A formula for a slope can be 0/0 where the residual itself is fine.
        q.due, q.blur = not q.slope < np.inf, 4 * EPSILON * q.slope
        if q.due or q.slope < LEAST_SLOPE:
            q.slope = 0.0
        q.difference, q.unseen = within_bounds(q, wanted_step(fit.s, q)), 0.0
    fit.s.column = fit.s.tries = 0
    return Stage.NEXT_DIFFERENCE


@helper
def next_difference(fit: Fit) -> Stage:
    s, p = fit.s, fit.p
    while s.column < len(p):
        if p[s.column].due:
            ask_alone(p, s.column, p[s.column].difference)
            return Stage.READ_DIFFERENCE
        s.column += 1
    rescale(s, p, len(fit.r), fit.work[VECTORS, 0])
    again, dropped = False, False
    s.column, s.tries = 0, s.tries + 1
    for j in range(len(p)):
        q = p[j]
        if q.due:
            undefined, had = not np.isfinite(q.blur), q.slope
            q.blur = (0.7 if s.central and not q.linear else 2.0) * s.noise / abs(q.difference)
            if s.noise_share and q.slope:
                q.blur = min(q.blur, MOST_BLUR * q.slope)
            q.due = s.tries < TRIES and retry(s, q, undefined)
            again, dropped = again or q.due, dropped or had != q.slope
            if not q.slope:
                clear(fit.jacobian[j])
    if again:
        return Stage.NEXT_DIFFERENCE
    if dropped:
        rescale(s, p, len(fit.r), fit.work[VECTORS, 0])
    for j in range(len(p)):
        q = p[j]
        if q.inferred:
            infer_slope(p, j, fit.jacobian, fit.miss)
        if q.slope and not q.size:
            q.size = q.scale
    s.fresh = True
    return s.after_jacobian


@helper
def infer_slope(p: Any, column: int, jacobian: Vector, along_step: Vector) -> None:
    """From the slope along the last step, and those of the other parameters."""
    q, slopes = p[column], jacobian[column]
    put(slopes, 1 / q.step, along_step)
    for j in range(len(p)):
        if j != column:
            add(slopes, -p[j].step / q.step, jacobian[j])
    q.inferred, q.slope = False, np.sqrt(dot(slopes, slopes))


@helper
def retry(s: Any, q: Any, undefined: bool) -> bool:
    """Whether to take a difference again. If so, this sets its step."""
    old, wanted = abs(q.difference), wanted_step(s, q)
    if undefined:
        if old < GROWTH * q.unseen:
            return False
        # Back towards the step that changed nothing, or else the other way.
        wanted = np.sqrt(q.unseen) * np.sqrt(old) if q.unseen else q.difference * (-0.1 if q.w >= 0 else 0.1)
    elif not (q.slope or q.bend):
        wanted = old * max(GROWTH, min(old / (EPSILON**0.5 * q.scale), LONGEST))
        # The whole range of floats is tried at the start, and again once there is a doubt.
        brief = s.steps > 0 and not s.central and wanted > 1e3 * q.scale
        if brief or old <= q.unseen or old > LONGEST:
            return False
        q.unseen = old
    elif wanted < old:
        # A change that shows only from some step on is one of rounding, as in float32, if that step is short.
        if q.linear or wanted * MISSED > old or (q.unseen and old < 0.01 * q.size):
            return False
        if wanted < q.unseen:
            q.slope = 0.0
            return False
    elif wanted < old * (3.0 if s.central and not s.noise_share and q.blur > 1e-9 * q.slope else MISSED):
        return False
    before, q.difference = q.difference, within_bounds(q, wanted)
    return q.difference != before


@helper
def read_difference(fit: Fit, reached: Vector) -> Stage:
    s = fit.s
    q = fit.p[s.column]
    # The blur is set once the noise is known. Until then it marks a difference that has no value.
    q.blur = slope = secant(fit.jacobian[s.column], reached, fit.r, 1 / q.difference)
    q.slope = slope if LEAST_SLOPE < slope < np.inf else 0.0
    if s.central and not q.linear and slope < np.inf:
        inside = q.lower <= q.w - q.difference <= q.upper
        ask_alone(fit.p, s.column, q.difference * (-1 if inside else 2))
        return Stage.READ_SECOND_DIFFERENCE
    s.column += 1
    return Stage.NEXT_DIFFERENCE


@helper
def read_second_difference(fit: Fit, reached: Vector) -> Stage:
    """Correct one-sided slopes with a second point, which also shows how soon the residuals bend."""
    s = fit.s
    q, slopes = fit.p[s.column], fit.jacobian[s.column]
    s.column += 1
    step, other, squares = q.difference, q.asked - q.w, 0.0
    if not dot(reached, reached) < np.inf:
        return Stage.NEXT_DIFFERENCE
    for i in range(len(slopes)):
        correction = (slopes[i] - (reached[i] - fit.r[i]) / other) * (step / (step - other))
        slopes[i] -= correction
        squares += correction * correction
    slope, second, floor = (
        np.sqrt(dot(slopes, slopes)),
        2 * np.sqrt(squares) / abs(step),
        8 * s.noise / step / step,
    )
    q.slope = slope if LEAST_SLOPE < slope < np.inf else 0.0
    # Bending that is lost in the noise only shows that the scale is longer than this.
    bend = min(slope / max(second, floor), SCALE * s.magnitude / slope) if q.slope else 0.0
    if second > floor:
        # Where the slope vanishes, the scale is the distance at which bending alone makes a clear change.
        bend = max(bend, np.sqrt(min(LEAST_CLARITY * s.noise, 0.01 * s.magnitude) / second))
    q.bend = bend if (second > floor or bend > q.scale) and bend < np.inf else 0.0
    return Stage.NEXT_DIFFERENCE
