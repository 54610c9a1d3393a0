"""Levenberg and Marquardt's step: the steepest way down in the metric ``JᵀJ``, within a trust region."""

from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.squares.compiled.algebra import (
    GRAM,
    UNUSED,
    VECTORS,
    add_second_order,
    dot,
    factor,
    form_normal,
    put,
    solve,
)
from steepest.functions.squares.compiled.differences import rescale
from steepest.functions.squares.compiled.state import TOLERANCE, End, Fit, Stage, clip, helper, set_value

# A step may overshoot the trust region by this factor.
SLACK = 1.3
# A full step this many times the trust region is a sign of a poor start, and so is a Jacobian with this
# error. Either is worth the search for linear parameters.
FAR, BLURRED = 4.5, 1e-4


@helper
def plan_step(fit: Fit) -> Stage:
    s, p, work = fit.s, fit.p, fit.work
    for q in p:
        if q.due or q.inferred:
            s.after_jacobian = Stage.PLAN_STEP
            return Stage.MEASURE_JACOBIAN
    rescale(s, p, len(fit.r), work[VECTORS, 0])
    linearize(s, p, fit.jacobian, fit.r, fit.root, fit.null, work, fit.columns)
    if s.learning:
        learn_second_order(p, fit.second, work)
    s.learning = False
    for i in range(len(p)):
        put(fit.step_root[i], 1.0, fit.root[i])
    if s.curved:
        add_second_order(fit.step_root, fit.second, work)
    s.gain = full_step(p, fit.step_root, work)
    # Noise that was measured may be overstated, so a gain within it is still tried until a step disappoints.
    hidden = 0.0 if s.noise_share and not s.disappointed else s.rounding
    if s.gain <= TOLERANCE * s.value + hidden or (s.noise_share and s.value <= s.noise**2):
        if s.fresh:
            return Stage.PLAN_PROBE
        for q in p:
            q.due = True
        return Stage.PLAN_STEP
    if s.steps >= s.max_steps:
        s.end = End.OUT_OF_STEPS
        return Stage.DONE
    if s.fresh and not s.searched and (reach_of(p) > FAR * s.radius or s.error > BLURRED):
        s.after_linear = Stage.PLAN_STEP
        return Stage.FIND_LINEAR
    damping, s.damped = 0.0, False
    for _ in range(12):
        reach = reach_of(p)
        if not reach > SLACK * s.radius:
            break
        damping, s.damped = damping + more_damping(p, fit.step_root, reach, s.radius, work), True
        factor(p, fit.jacobian, damping, fit.step_root, work[UNUSED], work, fit.columns)
        if s.curved:
            add_second_order(fit.step_root, fit.second, work)
        full_step(p, fit.step_root, work)
    bounded_step(s, p, fit.jacobian, damping, True, s.curved, fit.step_root, fit.second, work, fit.columns)
    s.reach = reach_of(p)
    if s.reach > SLACK * s.radius:
        for q in p:
            q.step *= s.radius / s.reach
        s.reach, s.damped = s.radius, True
    ask_step(p)
    return Stage.READ_STEP


@helper
def linearize(
    s: Any, p: Any, jacobian: Vector, r: Vector, root: Vector, null: Vector, work: Vector, columns: Vector
) -> None:
    form_normal(p, jacobian, r, work)
    factor(p, jacobian, 0.0, root, null, work, columns)
    squares = 0.0
    for i in range(len(p)):
        for j in range(len(p)):
            squares += null[i, j] ** 2 + ((root[i, j] * p[j].blur) ** 2 if root[i, j] else 0.0)
    s.error = np.sqrt(squares)


@helper
def factor_jacobian(fit: Fit) -> Stage:
    linearize(fit.s, fit.p, fit.jacobian, fit.r, fit.root, fit.null, fit.work, fit.columns)
    return Stage.DONE


@helper
def full_step(p: Any, root: Vector, work: Vector) -> float:
    """Set the step ``−WᵀWJᵀr``, and return what it promises."""
    slope, step = work[VECTORS, 0], work[VECTORS + 1, 0]
    for j in range(len(p)):
        slope[j] = 0.0 if p[j].held else p[j].gradient
    gain = solve(root, slope, step)
    for j in range(len(p)):
        p[j].step = step[j]
    return gain


@helper
def reach_of(p: Any) -> float:
    squares = 0.0
    for q in p:
        squares += 0.0 if q.linear else (q.step / q.span) ** 2
    return np.sqrt(squares)


@helper
def more_damping(p: Any, root: Vector, reach: float, radius: float, work: Vector) -> float:
    """One step of Moré's iteration for the damping at which the step just fits the trust region."""
    slope = work[VECTORS, 0]
    for j in range(len(p)):
        slope[j] = 0.0 if p[j].linear else p[j].step / p[j].span / reach / p[j].span
    return (reach / radius - 1) / solve(root, slope, work[VECTORS + 1, 0])


@helper
def bounded_step(
    s: Any,
    p: Any,
    jacobian: Vector,
    damping: float,
    planned: bool,
    curved: bool,
    root: Vector,
    second: Vector,
    work: Vector,
    columns: Vector,
) -> float:
    """Follow the step to the first bound, hold that parameter there, solve for the others, and go on.

    Unless the step is ``planned`` already, this starts by solving for it, and returns what it promises.
    """
    n, gain = len(p), 0.0
    if not planned:
        factor(p, jacobian, damping, root, work[UNUSED], work, columns)
        gain = full_step(p, root, work)
    taken, slope, rest = work[VECTORS + 4, 0], work[VECTORS, 0], work[VECTORS + 1, 0]
    for j in range(n):
        taken[j] = 0.0
    for _ in range(n + 1):
        share = 1.0
        for j in range(n):
            share = min(share, share_inside(p[j], taken[j]))
        if share >= 1:
            break
        s.damped = True
        for j in range(n):
            q = p[j]
            if share_inside(q, taken[j]) <= share:
                taken[j], q.held = clip(q.step, q.lower - q.w, q.upper - q.w), True
            else:
                taken[j] += share * (q.step - taken[j])
        factor(p, jacobian, damping, root, work[UNUSED], work, columns)
        if curved:
            add_second_order(root, second, work)
        for j in range(n):
            slope[j] = p[j].gradient + dot(work[GRAM, j], taken) + (dot(second[j], taken) if curved else 0.0)
            slope[j] += 0.0 if p[j].linear else damping * taken[j] / p[j].span / p[j].span
            slope[j] = 0.0 if p[j].held else slope[j]
        solve(root, slope, rest)
        for j in range(n):
            p[j].step = taken[j] + rest[j]
    return gain


@helper
def share_inside(q: Any, taken: float) -> float:
    """How much of the way from ``taken`` to the step lies inside the bounds."""
    edge = clip(q.step, q.lower - q.w, q.upper - q.w)
    return max((edge - taken) / (q.step - taken), 0.0) if edge < q.step or edge > q.step else 1.0


@helper
def ask_step(p: Any) -> None:
    """Ask for the residuals at ``w + step``. A step to a bound lands on it exactly."""
    for q in p:
        inside = clip(q.w + q.step, q.lower, q.upper) if abs(q.step) < np.inf else q.w
        q.asked = (
            q.lower
            if q.step <= q.lower - q.w > -np.inf
            else q.upper
            if q.step >= q.upper - q.w < np.inf
            else inside
        )


@helper
def adopt(s: Any, p: Any, r: Vector, reached: Vector) -> bool:
    """Move to the point that was asked for, if it is lower."""
    value = dot(reached, reached)
    if not value < s.value:
        return False
    put(r, 1.0, reached)
    set_value(s, value, len(r))
    for q in p:
        q.w = q.asked
    return True


@helper
def learn_second_order(p: Any, second: Vector, work: Vector) -> None:
    """Dennis, Gay and Welsch's update, so that the term explains how the last step changed the Jacobian."""
    n, step, wanted, total, given = (
        len(p),
        work[VECTORS, 0],
        work[VECTORS + 1, 0],
        work[VECTORS + 2, 0],
        work[VECTORS + 3, 0],
    )
    for j in range(n):
        step[j], wanted[j] = p[j].step, p[j].gradient - p[j].old_gradient
    for j in range(n):
        total[j], given[j] = wanted[j] + dot(work[GRAM, j], step), dot(second[j], step)
    curvature, known, needed = dot(total, step), abs(dot(given, step)), abs(dot(wanted, step))
    if not (0 < curvature < np.inf and known < np.inf):
        return
    # What was learnt where the residuals were larger is scaled down.
    sizing = needed / known if needed < known else 1.0
    for j in range(n):
        wanted[j], total[j] = wanted[j] - sizing * given[j], total[j] / curvature
    along = dot(wanted, step)
    for i in range(n):
        for j in range(n):
            second[i, j] *= sizing
            second[i, j] += wanted[i] * total[j] + total[i] * (wanted[j] - along * total[j])
