"""Finds the parameters in which the residuals are linear, and solves for them (variable projection).

They need no start and no trust region, and long steps give their slopes exactly.
"""

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.squares.compiled.algebra import add, dot, form_normal, put, secant
from steepest.functions.squares.compiled.differences import within_bounds
from steepest.functions.squares.compiled.state import Fit, Stage, helper
from steepest.functions.squares.compiled.steps import adopt, ask_step, bounded_step

# A linear parameter may miss its line by this share, beyond the error of its slope, but never by more than
# the second.
LINEARITY, MOST_MISS = 1e-5, 0.03
# A step this many times a parameter's scale is only taken once a modest one has stayed on the line.
FAR = 20.0
# A solution that leaves less than this share is mostly the rounding of the step there, and is solved again.
ROUNDED = 1e-24


@helper
def find_linear(fit: Fit) -> Stage:
    """Take a long step in each parameter in turn, keep those that stay on the line, and solve for them."""
    put(fit.r_before, 1.0, fit.r)
    for q in fit.p:
        q.step, q.linear = 0.0, False
    fit.s.column, fit.s.far, fit.s.searched = 0, False, True
    return Stage.NEXT_LONG_STEP


@helper
def next_long_step(fit: Fit) -> Stage:
    s, p = fit.s, fit.p
    while s.column < len(p):
        q = p[s.column]
        if q.slope and q.lower < q.upper:
            far = max(s.magnitude / q.slope, q.scale)
            s.far = s.far or far < FAR * q.scale
            q.step = within_bounds(q, far if s.far else 0.6 * q.scale)
            for each in p:
                each.asked = each.w + each.step
            return Stage.READ_LONG_STEP
        s.column += 1
    return Stage.SOLVE_LINEAR


@helper
def read_long_step(fit: Fit, reached: Vector) -> Stage:
    s = fit.s
    q, slopes = fit.p[s.column], fit.jacobian[s.column]
    secant(fit.miss, reached, fit.r_before, 1 / q.step)
    add(fit.miss, -1.0, slopes)
    blur = 4 * s.noise / abs(q.step)
    straight = np.sqrt(dot(fit.miss, fit.miss)) <= min(
        LINEARITY * q.slope + 3 * q.blur + blur, MOST_MISS * q.slope
    )
    if straight and not s.far:
        s.far = True
        return Stage.NEXT_LONG_STEP
    if straight:
        if not s.given:
            secant(slopes, reached, fit.r_before, 1 / q.step)
            q.blur = blur
        put(fit.r_before, 1.0, reached)
    q.linear, q.step, q.bend = straight, q.step * straight, q.bend * (not straight)
    s.column, s.far = s.column + 1, False
    return Stage.NEXT_LONG_STEP


@helper
def solve_linear(fit: Fit) -> Stage:
    """Move the linear parameters to their best values, and go on to ``after_linear``."""
    s, p, work = fit.s, fit.p, fit.work
    form_normal(p, fit.jacobian, fit.r, work)
    for q in p:
        q.held = q.held or not q.linear
    gain = bounded_step(s, p, fit.jacobian, 0.0, False, False, fit.step_root, fit.second, work, fit.columns)
    if not gain > s.rounding:
        return s.after_linear
    ask_step(p)
    return Stage.READ_LINEAR_SOLUTION


@helper
def read_linear_solution(fit: Fit, reached: Vector) -> Stage:
    s, before = fit.s, fit.s.value
    if not adopt(s, fit.p, fit.r, reached):
        return s.after_linear
    terms = 0.0
    for q in fit.p:
        q.due, q.size, terms = not q.linear, max(q.size, abs(q.w)), terms + (q.w * q.slope) ** 2
    s.corrected, s.steps = True, s.steps + (not s.trying)
    if 1e-30 * terms < s.value < ROUNDED * before:
        s.rounding = 0.0
        return Stage.SOLVE_LINEAR
    return s.after_linear
