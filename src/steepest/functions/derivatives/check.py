"""Checks a gradient that was given or traced against the function's own values."""

import math
from copy import copy

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.descent.verdict import Verdict
from steepest.functions.derivatives.noise import mixture
from steepest.functions.derivatives.resolution import Resolution
from steepest.functions.problem.messages import Messages

# A gradient may be off by this share, as one that is itself from differences or float32 is.
FORGIVEN = 1e-3
# Up to this many variables are each checked alone; more are halved to find a culprit.
ONE_BY_ONE = 20
TRIES = 3


def check_gradient(resolution: Resolution, point: Point) -> Verdict | None:
    """A verdict if the gradient is wrong at this point."""
    if not wrong_slopes(resolution, point):
        return None
    # Noise that has not been measured here could explain it.
    resolution = copy(resolution)
    resolution.measure(point, 1e-6 * resolution.size(point.w) * mixture(len(point.w)))
    slopes = wrong_slopes(resolution, point)
    return Messages(resolution.objective.task, point).wrong_gradient(point, slopes) if slopes else None


def wrong_slopes(resolution: Resolution, point: Point) -> dict[int, float]:
    """The true slopes of variables whose gradient is wrong."""
    objective, count = resolution.objective, len(point.w)
    steps = np.minimum(1e-5 * resolution.size(point.w), (objective.upper - objective.lower) / 1e3)
    steps *= mixture(count) * (100 if resolution.loud else 1)

    def search(low: int, high: int) -> dict[int, float]:
        move = np.zeros(count)
        move[low:high] = steps[low:high]
        if (change := disagreement(resolution, point, move)) is None:
            return {}
        if high - low == 1:
            return {low: change / steps[low]}
        return search(low, (low + high) // 2) or search((low + high) // 2, high)

    if count > ONE_BY_ONE:
        return search(0, count)
    return {i: slope for low in range(count) for i, slope in search(low, low + 1).items()}


def disagreement(resolution: Resolution, point: Point, move: Vector) -> float | None:
    """The change of ``f`` per move, if two lengths of move agree on it and the gradient does not.

    Curvature can hide a disagreement from a long move, so ever shorter ones are tried.
    """
    claimed, longer = float(point.gradient @ move), None
    noise = max(resolution.measured, resolution.objective.task.precision * abs(point.value))
    for k in range(TRIES + 1):
        if k == TRIES and longer is None:
            break
        share = 0.1**k
        up = (resolution.objective.probe(point.w + share * move) - point.value) / share
        down = (point.value - resolution.objective.probe(point.w - share * move)) / share
        change, blur = (
            (up + down) / 2,
            30 * noise / share + FORGIVEN * abs(claimed),
        )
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
