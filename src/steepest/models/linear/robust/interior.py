"""A sum of absolute values and the like, by Mehrotra's primal-dual interior-point method."""

from typing import NamedTuple

import numpy as np

from steepest.descent.line import Vector
from steepest.models.design.chunks import Array

MAX_STEPS = 100
# A step goes this share of the way to the nearest bound.
NEARLY = 0.9999
# The gap to reach, as a share of the sum's own size, and what the slopes may leave unbalanced.
CLOSED, BALANCED = 1e-12, 1e-9
# A start keeps each slope at least this share of its range from the ends.
MARGIN = 0.1
# Added to the diagonal as a share of it, for directions that no row depends on.
DAMPING = 1e-14


class Program(NamedTuple):
    """``Σ max(low·r, high·r) + linear·x + ½·Σ ridge·x²``, where ``r = x @ columns + residuals``."""

    columns: Array
    residuals: Vector
    low: Vector
    high: Vector
    linear: Vector
    ridge: Vector


class Solution(NamedTuple):
    x: Vector
    slopes: Vector
    """Each row's, between its ``low`` and ``high``. They are the dual point."""
    gap: float
    at_kink: Array
    """Which residuals are zero."""


@np.errstate(all="ignore")
def solve_program(program: Program, slopes: Vector, floor: float) -> Solution | None:
    """From ``x = 0`` and about these slopes. None if there seems to be no minimum.

    A gap of ``floor`` is rounding. Each slope has some ``room`` above its low end and below its high one, as
    shares of its range, and each residual is the difference of two positive ``parts``. At the minimum the
    product of a room and its part is zero; every step brings all those products down together.
    """
    A, r, low, high, linear, ridge = program
    ranges, x, sides = high - low, np.zeros(len(A)), np.array([[1.0], [-1.0]])
    weighted, total, curved = A * ranges, 2 * ranges.sum(), ridge.any()
    linear, tolerance = linear + A.dot(low), BALANCED * (np.abs(weighted).sum(axis=1) + np.abs(linear))
    state, moves = np.empty((2, 2, 2, len(r)))
    (room, parts), (room_moves, part_moves) = state, moves
    room[0] = np.clip((slopes - low) / ranges, MARGIN, 1 - MARGIN)
    room[1] = 1 - room[0]
    parts[:] = np.maximum(-sides * r, 0.0) + (np.abs(r).dot(ranges) + floor) / total
    for _ in range(MAX_STEPS):
        products, imbalance = room * parts, weighted.dot(room[0]) + linear + ridge * x
        mean = float(products.dot(ranges).sum()) / total
        if not mean < np.inf:
            return None
        if mean * total <= CLOSED * np.abs(r).dot(ranges) + floor and (np.abs(imbalance) <= tolerance).all():
            gap = np.maximum(room[1] * r, -room[0] * r).dot(ranges)
            at_kink = parts.max(axis=0) < room.min(axis=0) * np.abs(r).dot(ranges) / total + floor / total
            return Solution(x, low + ranges * room[0], float(gap), at_kink)
        ratios = parts / room
        ease = 1 / (ratios[0] + ratios[1])
        eased = weighted * ease
        normal = eased.dot(A.T)
        normal.flat[:: len(x) + 1] = normal.diagonal() * (1 + DAMPING) + ridge + 1e-300
        aims = 0.0
        for correcting in False, True:
            target = r + (aims[0] - aims[1]) if correcting else r  # type: ignore[index]
            try:
                move = np.linalg.solve(normal, -imbalance - eased.dot(target))
            except np.linalg.LinAlgError:
                return None
            change = move.dot(A)
            np.multiply(ease * (change + target), sides, out=room_moves)
            np.subtract(aims - parts, ratios * room_moves, out=part_moves)
            falls = (moves / state).reshape(2, -1).min(axis=1)
            lengths = NEARLY / np.maximum(-(falls.min() + 0 * falls if curved else falls), NEARLY)
            ahead = state + lengths[:, None, None] * moves
            if not correcting:
                share = float((ahead[0] * ahead[1]).dot(ranges).sum()) / total / mean
                aims = (share**3 * mean - room_moves * part_moves) / room
        state[:] = ahead
        x, r = x + lengths[1] * move, r + lengths[1] * change
    return None
