"""Checks the given gradient and Jacobians against the values of their functions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.constrained.matrices import Matrix, as_dense
from steepest.functions.constrained.program import CLEAR, Iterate
from steepest.functions.derivatives.jacobian import Differences
from steepest.functions.derivatives.noise import EPSILON

# A derivative may be off by this share of its row, as one that is itself from differences or float32 is.
FORGIVEN = 1e-3
# The share of each variable's scale that the first, quick test moves it by.
QUICK_STEP = 1e-6
# A derivative is wrong if each of these steps says so, and says the same, as far as noise lets it speak.
STEPS = 1e-4, 1e-5, 1e-7
AGREEMENT = 0.1


class Mismatch(NamedTuple):
    row: str | None
    """None for ``f`` itself."""
    variable: int
    given: float
    measured: float


def mismatches(point: Iterate) -> Iterator[Mismatch]:
    program = point.problem
    size = program.size(point.w)
    if program.objective.exact and not program.task.formula:
        at, given = np.array([point.value]), point.gradient[None]
        for _, entry in wrong_entries(program.differences, point.w, size, at, given):
            yield Mismatch(None, *entry)
    for block, part in program.rows.parts:
        if block.function.jac and not block.typed:
            at, given = point.rows[part], point.jacobian[part]
            for row, entry in wrong_entries(block.differences, point.w, size, at, given):
                yield Mismatch(block.row_name(row), *entry)


def wrong_entries(
    differences: Differences, w: Vector, size: Vector, at: Vector, given: Matrix
) -> Iterator[tuple[int, tuple[int, float, float]]]:
    """One call tests all the variables at once. Only if that fails is each tested alone."""
    reach = abs(given) @ size
    move = differences.inward(w, QUICK_STEP * size)
    error = abs(differences.values((w + move)[None])[0] - at - given @ move)
    # Curvature adds the square of the step, which is all there is where the gradient vanishes.
    if (error <= QUICK_STEP * (FORGIVEN * reach + CLEAR * QUICK_STEP * abs(at))).all():
        return
    move = move / QUICK_STEP * STEPS[0]
    near, far = differences.values(w + np.outer([0.25, 0.5], move)) - at
    bend = abs(far - 2 * near)
    if (abs(8 * near - 2 * far - given @ move) <= FORGIVEN * STEPS[0] * reach + bend).all():
        return
    noise = CLEAR * np.maximum(differences.noise(w, size), EPSILON * (abs(at) + reach))
    for i in (differences.lower < differences.upper).nonzero()[0].tolist():
        steps = np.array(STEPS) * (size[i], size[i], abs(w[i]) or size[i])
        (coarse, fine, finest), halves = differences.parabolas(w, at, np.full(len(steps), i), steps)
        claimed, blur = as_dense(given[:, [i]]).ravel(), FORGIVEN * reach / size[i] + noise / steps[1]
        error = abs(fine - claimed)
        agreed = abs(fine - coarse) <= AGREEMENT * np.minimum(error, abs(fine) + blur)
        agreed &= abs(fine - finest) <= AGREEMENT * error + noise / steps[2]
        # At a kink the sides differ, and any slope between them is right.
        for row in (agreed & (error > blur + abs(halves[1]) * steps[1])).nonzero()[0].tolist():
            yield row, (i, float(claimed[row]), float(fine[row]))
