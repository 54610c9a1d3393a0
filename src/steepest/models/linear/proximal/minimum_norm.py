"""When collinear columns make many answers equally good, the one of least norm."""

import numpy as np

from steepest.descent.factor import factorize
from steepest.descent.line import Vector
from steepest.models.linear.proximal.quadratic import kkt_violation, minimize_quadratic

# What is left of a coefficient that the move cancels, as a share of the largest, is rounding.
CANCELLED = 1e-11


def minimum_norm_solution(
    hessian: Vector, x: Vector, slopes: Vector, kinks: Vector, scales: Vector
) -> Vector:
    """Of the minimisers that tie with ``x``, the one with the least ``|scales·x|``.

    They differ along flat directions of the coordinates that are non-zero or on the verge, and share signs.

    >>> kinks = np.array([[1.0, 1.0], [1.0, 1.0], [1e-9, 1e-9]])
    >>> minimum_norm_solution(np.ones((2, 2)), np.array([4.0, 0.0]), -np.ones(2), kinks, np.ones(2)).round(9)
    array([2., 2.])
    """
    above, below, noise = kinks
    # An infinite noise pins a coordinate, as it does an absent intercept.
    tied = np.flatnonzero((x != 0) | (np.isfinite(noise) & (kkt_violation(slopes, above, below) >= -noise)))
    flat = factorize(hessian[tied][:, tied]).flat
    moved = flat.any(axis=1)
    tied, flat = tied[moved], flat[moved]
    measured = (scales[tied] > 0) & (above[tied] + below[tied] > 0)
    if not measured.any():
        return x
    signs = np.where(
        x[tied] != 0, np.sign(x[tied]), np.where(np.isinf(below[tied]), 1, -np.sign(slopes[tied]))
    )
    units = (signs * scales[tied])[measured]
    sizes, moves = units * x[tied[measured]], units[:, None] * flat[measured]
    best = _shortest(sizes, moves)
    x = x.copy()
    x[tied] += flat @ np.linalg.lstsq(moves, best - sizes)[0]
    x[tied[measured]] = best / units + 0.0
    return x


def _shortest(sizes: Vector, moves: Vector) -> Vector:
    """The shortest ``sizes + moves·t`` with no negative entry, through the multipliers of those bounds."""
    axes = np.linalg.qr(moves)[0]
    along = axes @ axes.T
    free = sizes - along @ sizes
    along.flat[:: len(along) + 1] += np.finfo(float).eps
    kinks = np.array([0.0, np.inf, CANCELLED * sizes.max()]).repeat(len(sizes)).reshape(3, -1)
    best = minimize_quadratic(along, free, np.zeros(len(sizes)), kinks).slopes
    return np.where(best > CANCELLED * sizes.max(), best, 0.0)
