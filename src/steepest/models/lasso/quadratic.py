"""The exact minimum of a quadratic with a kink at zero in each coordinate.

The quadratic is ``g·(x − w) + ½(x − w)ᵀH(x − w)``. Its ``kinks`` have three rows. A coordinate costs
``above·x`` when positive and ``below·|x|`` when negative, so an infinite ``below`` forbids negative values;
and a pull that beats those by less than ``noise`` may be rounding, so does not move a zero.

Coordinate descent guesses the signs cheaply. An active-set method then corrects them, and solves for the
values by a Cholesky factor, which ill-conditioning does not slow.
"""

from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from steepest.descent.line import Vector
from steepest.models.compile import inlined, jitable, kernel

Indices: TypeAlias = NDArray[np.intp]

# The share added to the diagonal before factoring. It is just above the rounding in H, so that a
# collinear column gets a long finite step, which ends at the first kink.
DAMPING = 1e-14
# A pivot costs about three sweeps, so sweeping pays while it changes a sign at least that often.
QUIET_SWEEPS = 3
MAX_SWEEPS = 200
# From this many non-zeros LAPACK factors faster than adding one column at a time.
LAPACK_SIZE = 96
# Each pivot lowers the value, so only rounding can make them cycle; this many per coordinate cuts that off.
MAX_PIVOTS = 20


def minimize_quadratic(
    hessian: Vector, gradient: Vector, w: Vector, kinks: Vector
) -> tuple[Vector, Vector, float]:
    """The minimiser, the quadratic's gradient there, and about the factor by which rounding grew.

    >>> kinks = np.array([[1.0, 1.0], [1.0, 1.0], [0.0, 0.0]])
    >>> minimize_quadratic(np.eye(2), np.array([-3.0, 0.5]), np.zeros(2), kinks)[0].round(9)
    array([2., 0.])
    """
    x, slopes = w.copy(), gradient.copy()
    if not (inflation := _solve_small(hessian, slopes, x, kinks)):
        support = np.flatnonzero(x)
        block = hessian[support][:, support]
        block.flat[:: len(block) + 1] *= 1 + DAMPING
        factor, known = np.empty_like(hessian), 0
        with suppress(np.linalg.LinAlgError):
            factor[: len(block), : len(block)] = np.linalg.cholesky(block.T).T
            known = len(block)
        inflation = _solve_large(hessian, slopes, x, kinks, factor, known)
    return x, slopes, inflation


@kernel
def _solve_small(H: Vector, slopes: Vector, x: Vector, kinks: Vector) -> float:
    """Guess the signs, then finish; or return 0 if there are enough non-zeros to call LAPACK for."""
    _sweep(H, slopes, x, kinks)
    size = np.intp(0)
    for value in x:
        size += value != 0
    return 0.0 if size >= LAPACK_SIZE else _pivot(H, slopes, x, kinks, np.empty(H.shape), size * 0)


@kernel
def _solve_large(H: Vector, slopes: Vector, x: Vector, kinks: Vector, R: Vector, known: int) -> float:
    return _pivot(H, slopes, x, kinks, R, known)


@jitable
def _sweep(H: Vector, slopes: Vector, x: Vector, kinks: Vector) -> None:
    """Coordinate descent, until the signs stop changing."""
    above, below, noise = kinks[0], kinks[1], kinks[2]
    quiet = 0
    for _ in range(MAX_SWEEPS):
        quiet += 1
        for j in range(len(x)):
            pull = H[j, j] * x[j] - slopes[j]
            new = 0.0
            if pull > above[j] + noise[j]:
                new = (pull - above[j]) / H[j, j]
            elif -pull > below[j] + noise[j]:
                new = (pull + below[j]) / H[j, j]
            if new != x[j]:
                if new * x[j] <= 0:
                    quiet = 0
                _add(slopes, new - x[j], H[j])
                x[j] = new
        if quiet == QUIET_SWEEPS:
            return


@jitable
def _pivot(H: Vector, slopes: Vector, x: Vector, kinks: Vector, R: Vector, known: int) -> float:
    """Solve on the non-zeros, drop one that reaches zero on the way, admit the zero pulled hardest; repeat.

    ``RᵀR`` is H on the ``active`` coordinates, and on entry on the first ``known`` non-zeros.
    """
    above, below = kinks[0], kinks[1]
    active, signs, step = np.empty(len(x), np.intp), np.zeros(len(x)), np.empty(len(x))
    size = 0
    for j in range(len(x)):
        if x[j] != 0:
            active[size], signs[j] = j, np.sign(x[j])
            size += 1
            if size > known:
                _extend(R, H, active[:size], step)
    for _ in range(MAX_PIVOTS * len(x)):
        for i in range(size):
            j = active[i]
            step[i] = -slopes[j] - (above[j] if signs[j] > 0 else -below[j])
        _forward(R, step[:size])
        _backward(R, step[:size])
        share, blocked = 1.0, -1
        for i in range(size):
            j = active[i]
            if above[j] + below[j] > 0 and signs[j] * (x[j] + share * step[i]) < 0:
                share, blocked = -x[j] / step[i], i
        for i in range(size):
            j = active[i]
            move = -x[j] if i == blocked else share * step[i]
            x[j] += move
            _add(slopes, move, H[j])
        if blocked >= 0:
            signs[active[blocked]] = 0
            _remove(R, active[:size], blocked)
            size -= 1
            continue
        j = _hardest_pulled(H, slopes, signs, kinks)
        if j < 0:
            break
        active[size], signs[j] = j, -np.sign(slopes[j])
        size += 1
        _extend(R, H, active[:size], step)
    inflation = 1.0
    for i in range(size):
        inflation = max(inflation, H[active[i], active[i]] / R[i, i] ** 2)
    return inflation


@jitable
def _hardest_pulled(H: Vector, slopes: Vector, signs: Vector, kinks: Vector) -> int:
    """The zero that would lower the value most by moving alone, or −1 if the kinks hold them all."""
    best, most = -1, 0.0
    for j in range(len(signs)):
        excess = excess_pull(slopes[j], kinks[0, j], kinks[1, j]) - kinks[2, j]
        if signs[j] == 0 and excess > 0 and excess * excess > most * H[j, j]:
            best, most = j, excess * excess / H[j, j]
    return best


@inlined
def excess_pull(slope: Any, above: Any, below: Any) -> Any:
    """How much harder a zero is pulled than its kink can hold."""
    return np.maximum(-slope - above, slope - below)


@jitable
def _extend(R: Vector, H: Vector, active: Indices, column: Vector) -> None:
    """Grow the factor by the last active coordinate."""
    last, j = len(active) - 1, active[-1]
    for i in range(last):
        column[i] = H[j, active[i]]
    _forward(R, column[:last])
    for i in range(last):
        R[i, last] = column[i]
    left = H[j, j] - _dot(column[:last], column[:last])
    R[last, last] = np.sqrt(max(left, 0.0) + DAMPING * H[j, j])


@jitable
def _remove(R: Vector, active: Indices, position: int) -> None:
    """Close up the factor over one column, and rotate pairs of rows to make it triangular again."""
    size = len(active) - 1
    for i in range(size + 1):
        row = R[i, max(position, i - 1) : size + 1]
        for k in range(len(row) - 1):
            row[k] = row[k + 1]
    for i in range(position, size):
        active[i] = active[i + 1]
        upper, lower = R[i, i:size], R[i + 1, i:size]
        length = np.hypot(upper[0], lower[0])
        cos, sin = upper[0] / length, lower[0] / length
        for k in range(len(upper)):
            upper[k], lower[k] = cos * upper[k] + sin * lower[k], cos * lower[k] - sin * upper[k]


@jitable
def _forward(R: Vector, v: Vector) -> None:
    """``v ← R⁻ᵀv``."""
    for i in range(len(v)):
        v[i] /= R[i, i]
        _add(v[i + 1 :], -v[i], R[i, i + 1 :])


@jitable
def _backward(R: Vector, v: Vector) -> None:
    """``v ← R⁻¹v``."""
    for i in range(len(v) - 1, -1, -1):
        v[i] = (v[i] - _dot(v[i + 1 :], R[i, i + 1 :])) / R[i, i]


@inlined
def _add(total: Vector, factor: Any, v: Vector) -> None:
    for i in range(len(total)):
        total[i] += factor * v[i]


@inlined
def _dot(u: Vector, v: Vector) -> float:
    total = 0.0
    for i in range(len(u)):
        total += u[i] * v[i]
    return total
