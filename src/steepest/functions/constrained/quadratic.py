"""Convex quadratic programs, by DAQP when they are dense and by PIQP when they are sparse."""

from typing import Any, NamedTuple

import daqp
import numpy as np
import piqp
from scipy import sparse

from steepest.descent.line import Vector
from steepest.functions.constrained.matrices import Matrix

# DAQP's code for an equality, and what it takes for infinity.
EQUALITY, FAR = 5, 1e30
# Programs come scaled so that their solutions are about 1.
TOLERANCE, REMOTE = 1e-12, 1e5
# Squared angles under which rows count as dependent. The finer is for variables of very unlike scales.
SINGULAR = 1e-11, 1e-15


class Solution(NamedTuple):
    step: Vector
    multipliers: Vector
    """One for each variable and then each row: positive at an upper side, and negative at a lower one."""


def solve_quadratic(
    hessian: Matrix, gradient: Vector, matrix: Matrix, lower: Vector, upper: Vector
) -> Solution | None:
    """The least ``½dᵀHd + gᵀd`` with ``lower ≤ (d, Ad) ≤ upper``, or None if none was found."""
    if not isinstance(matrix, np.ndarray):
        return by_interior_point(hessian, gradient, matrix, lower, upper)
    sense = (lower == upper).astype(np.intc) * EQUALITY
    sides = np.minimum(upper, FAR), np.maximum(lower, -FAR)
    for singular in SINGULAR:
        step, _, flag, info = daqp.solve(
            hessian,
            gradient,
            np.ascontiguousarray(matrix),
            *sides,
            sense,
            primal_tol=TOLERANCE,
            sing_tol=singular,
        )
        if flag > 0 and np.isfinite(step).all():
            return Solution(step, info["lam"])
    return None


def by_interior_point(
    hessian: Any, gradient: Vector, matrix: Any, lower: Vector, upper: Vector
) -> Solution | None:
    count = len(gradient)
    # Sides that far off cannot bind, and would spoil the first interior point.
    lower, upper = np.where(lower < -REMOTE, -np.inf, lower), np.where(upper > REMOTE, np.inf, upper)
    low, high = lower[count:], upper[count:]
    equal = low == high
    sided = ~equal & (np.isfinite(low) | np.isfinite(high))
    solver = piqp.SparseSolver()
    for name in "eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel":
        setattr(solver.settings, name, 100 * TOLERANCE)
    hessian, equalities, inequalities = map(sparse.csc_matrix, (hessian, matrix[equal], matrix[sided]))
    solver.setup(
        hessian,
        gradient,
        equalities,
        low[equal],
        inequalities,
        low[sided],
        high[sided],
        lower[:count],
        upper[:count],
    )
    if solver.solve() != piqp.PIQP_SOLVED:
        return None
    found, multipliers = solver.result, np.zeros(len(lower))
    multipliers[:count] = found.z_bu - found.z_bl
    multipliers[count:][equal], multipliers[count:][sided] = found.y, found.z_u - found.z_l
    # An interior point leaves every slack and every multiplier a little above zero: the smaller one is zero.
    reached = np.concatenate([found.x, matrix @ found.x])
    multipliers[(np.minimum(reached - lower, upper - reached) > abs(multipliers)) & (lower < upper)] = 0.0
    return Solution(np.array(found.x), multipliers)
