"""Proximal Newton with an exact Hessian at every step, compiled whole. Importing this imports Numba."""

import math
from typing import Any

import numpy as np

from steepest.descent.steps import SUFFICIENT_DROP
from steepest.models.compiled.compile import jitable, kernel, leaf
from steepest.models.design.grams import add_newton_sums, tile_for
from steepest.models.linear.judge import PROMISED, USUAL
from steepest.models.linear.mean_loss import STEADY
from steepest.models.linear.newton.hessians import LEAST_FLOOR, floor_at
from steepest.models.linear.proximal.kinks import fill_kinks
from steepest.models.linear.proximal.quadratic import outcome, pivot, sweep_signs
from steepest.models.linear.rank import ILL_CONDITIONED
from steepest.models.linear.steps import VALUE_NOISE

MAX_TRIALS = 12


@kernel
def newton_steps(
    source: Any,
    per_row: Any,
    loss: Any,
    numbers: Any,
    flags: Any,
    scales: Any,
    record: Any,
    hessian: Any,
    kinks: Any,
) -> tuple[int, int, float]:
    """Returns the steps, the passes, and the gap that was left before the last step; −1 to decline.

    Each row of ``record`` gets a point, its gradient, its value, the step to it and the passes so far. The
    first holds the start, whose value may not pass the ``ceiling``. With ``errors``, the ``hessian`` is left
    as it is at the end. With ``unique``, answers that tie are declined.
    """
    (weight, l1, l2, tol, drift, ceiling), (positive, intercept, errors, unique) = numbers, flags
    size, kinked, smooth = len(scales), l1 > 0 or positive, drift < np.inf
    room, R, active = np.zeros((8, size)), np.empty((size, size)), np.zeros(size + 1, np.intp)
    x, slopes, move, spreads, none = room[2], room[3], room[4], room[5], room[6, :0]
    fit = source, per_row, loss, tile_for(size), scales, weight, l1, l2, intercept
    least = 0.0 if smooth else LEAST_FLOOR
    first = _evaluate(fit, record[0], least, hessian, none)[0]
    record[0, -1] = passes = 1
    if not first <= ceiling:
        return 0, passes, -1.0
    for j in range(size):
        spreads[j] = math.sqrt(max(hessian[j, j] - l2 * scales[j] * scales[j], 0.0))
        if (positive and record[0, j] < 0 and j < size - 1) or not (spreads[j] > 0 or record[0, j] == 0):
            return 0, passes, -1.0
    for steps in range(len(record) - 1):
        here, there = record[steps], record[steps + 1]
        w, gradient, value = here[:size], here[size : 2 * size], here[-3]
        for j in range(size):
            x[j], slopes[j], room[0, j] = w[j], gradient[j], 0.0
            spreads[j] = math.sqrt(hessian[j, j])
            if not (spreads[j] < np.inf and (spreads[j] > 0 or gradient[j] == 0)):
                return steps, passes, -1.0
        fill_kinks(kinks, scales, spreads, l1, math.sqrt(2 * first), (size - 1) * positive, 1 - intercept)
        active[-1] = 0
        if kinked:
            sweep_signs(hessian, slopes, x, kinks, active)
        inflation = pivot(hessian, slopes, x, kinks, R, active, room[:2])
        gain, slope, settled, verge = outcome(gradient, w, slopes, x, kinks)
        if not (inflation < ILL_CONDITIONED and abs(gain) < np.inf) or (
            verge and unique and kinked and not l2
        ):
            return steps, passes, -1.0
        scale = value + USUAL * first
        if gain <= tol * scale and (tol > PROMISED or (settled and not smooth)):
            return steps, passes, abs(gain)
        # Near the minimum a step squares the gap, so the last needs no Hessian to check it.
        last = smooth and gain <= max(tol, min(math.sqrt(tol) / 10, USUAL)) * scale
        step, floor = 1.0, max(floor_at(gain / scale), least) if not last else 0.0
        for trial in range(MAX_TRIALS + 1):
            if trial == MAX_TRIALS:
                return steps, passes, -1.0
            for j in range(size):
                there[j] = x[j] if step == 1 else w[j] + step * (x[j] - w[j])
                move[j] = there[j] - w[j]
            wanted = hessian[:0] if last and not errors else hessian
            found, shift = _evaluate(fit, there, floor, wanted, move if last else none)
            passes += 1
            change, noise = found - value, VALUE_NOISE * scale
            if change <= SUFFICIENT_DROP * step * slope or (change < noise and -slope < noise):
                break
            if last:
                return steps, passes, -1.0
            share = 0.5 * step * slope / (step * slope - change)
            step *= min(share, 0.5) if share > 0.1 else 0.1
        there[-2], there[-1] = step, passes
        if last:
            # The curvature held, which also proves that there is a minimum.
            if shift * drift <= STEADY:
                return steps + 1, passes, abs(gain)
            _evaluate(fit, there, 0.0, hessian, none)
            passes += 1
    return 0, passes, -1.0


@jitable
def _evaluate(fit: Any, row: Any, floor: float, hessian: Any, move: Any) -> tuple[float, float]:
    """Complete a row of the record. Returns its value, and the most that ``move`` shifts any score."""
    source, per_row, loss, tile, scales, weight, l1, l2, intercept = fit
    w, gradient = row[: len(scales)], row[len(scales) : 2 * len(scales)]
    total, shift = add_newton_sums(source, per_row, loss, w, floor, gradient, hessian, tile, move)
    row[-3] = total / weight + _penalise(w, gradient, hessian, scales, 1 / weight, l1, l2)
    gradient[-1] *= intercept
    return row[-3], shift


@leaf
def _penalise(w: Any, gradient: Any, hessian: Any, scales: Any, share: float, l1: float, l2: float) -> float:
    """Turn sums into means and add the penalty to them, in place. Returns the penalty."""
    total = 0.0
    for j in range(len(w)):
        ridge = l2 * scales[j] * scales[j]
        total += l1 * scales[j] * abs(w[j]) + ridge * w[j] * w[j] / 2
        gradient[j] = gradient[j] * share + ridge * w[j]
        for k in range(len(w) if len(hessian) else 0):
            hessian[j, k] = hessian[j, k] * share + ridge * (j == k)
    return total
