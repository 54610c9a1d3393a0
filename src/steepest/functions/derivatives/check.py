"""Checks a gradient that was given or traced against the function's own values."""

import math

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.descent.verdict import Verdict
from steepest.functions.derivatives.noise import mixture
from steepest.functions.derivatives.resolution import Gauge

# A gradient may be off by this share, as one that is itself from differences or float32 is.
FORGIVEN = 1e-3
# Up to this many variables are each checked alone when there is a doubt; more are halved to find a culprit.
ONE_BY_ONE = 20


def check_gradient(gauge: Gauge, point: Point, doubt: bool = False) -> Verdict | None:
    """A verdict if a given or traced gradient is wrong at this point."""
    objective = gauge.objective
    if not ((objective.task.jac or objective.traced) and wrong_slopes(gauge, point, doubt)):
        return None
    # Noise that has not been measured yet could explain it.
    gauge.measure(point)
    slopes = wrong_slopes(gauge, point, doubt=True)
    return objective.say.wrong_gradient(point, slopes) if slopes else None


def wrong_slopes(gauge: Gauge, point: Point, doubt: bool) -> dict[int, float]:
    """The true slopes of variables whose gradient is wrong."""
    objective, count = gauge.objective, len(point.w)
    steps = np.minimum(1e-5 * gauge.size(point.w), (objective.upper - objective.lower) / 1e3) * mixture(count)
    if gauge.loud:
        steps *= 100

    def search(low: int, high: int) -> dict[int, float]:
        move = np.zeros(count)
        move[low:high] = steps[low:high]
        if (change := disagreement(gauge, point, move, 3 if doubt else 1)) is None:
            return {}
        if high - low == 1:
            return {low: change / steps[low]}
        return search(low, (low + high) // 2) or search((low + high) // 2, high)

    if count > ONE_BY_ONE or not doubt:
        return search(0, count)
    return {i: slope for low in range(count) for i, slope in search(low, low + 1).items()}


def disagreement(gauge: Gauge, point: Point, move: Vector, tries: int) -> float | None:
    """The change of ``f`` per move, if two lengths of move agree on it and the gradient does not.

    Curvature can hide a disagreement from a long move, so this many ever shorter ones are tried.
    """
    claimed, longer = float(point.gradient @ move), None
    for k in range(tries + 1):
        if k == tries and longer is None:
            break
        share = 0.1**k
        up = (gauge.objective.probe(point.w + share * move) - point.value) / share
        down = (point.value - gauge.objective.probe(point.w - share * move)) / share
        change, blur = (up + down) / 2, 30 * gauge.noise / share + FORGIVEN * abs(claimed)
        if not blur < (error := abs(change - claimed)) < math.inf:
            break
        # At a kink, any slope between those of the two sides is right.
        if error <= blur + abs(up - down) / 2:
            longer = None
        elif longer is not None and abs(longer - change) < error / 4:
            return change
        else:
            longer = change
    return None
