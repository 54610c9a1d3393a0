"""The rank of the design: a factor of its Gram matrix, and which columns are sums of others."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from steepest.descent.factor import NEGLIGIBLE, Factor, factorize, least_norm, tidy
from steepest.models.design.chunks import Array, Chunk
from steepest.models.linear.objective import Objective
from steepest.models.losses import Squared

# Past this inflation a Gram matrix, which squares the condition number, gives way to a QR factor.
ILL_CONDITIONED = 1e9
# A direction found flat in the Gram matrix must move the rows' scores by less than this, relatively.
FLAT_IN_ROWS = 1e-11
CORRECTIONS = 3
# Singular values below this share of the largest are what rounding in a QR factor can leave of zero.
FLAT_IN_TRIANGLE = 3e-14
# Data is trusted to this many units in its last place.
DATA_ULPS = 4


class Rank(NamedTuple):
    """Of the design ``A`` followed by the centred targets."""

    gram: Array
    """The weighted means ``AᵀWA``."""
    factor: Factor
    """Of the least-squares Hessian, penalty included. Its axes lead to the least-norm answer."""
    triangle: Array | None = None
    """``R`` with ``RᵀR = gram``, where the Gram matrix itself is too ill-conditioned to use."""


def reveal_rank(objective: Objective) -> Rank:
    """With no penalty it is kept with the design, for the next of a sequence of fits."""
    if objective.penalised:
        return _reveal_rank(objective)
    if objective.design.rank is None:
        objective.design.rank = _reveal_rank(objective)
    return objective.design.rank


def _reveal_rank(objective: Objective) -> Rank:
    design, size = objective.design, objective.shape[0]
    gram = design.gram
    # Rounding in a long sum can hide a flat direction, so any that is nearly flat is put to the rows.
    factor = factorize(objective.with_penalty(gram[:size, :size].copy()), 1 / ILL_CONDITIONED)
    flat = None if factor.inflation > ILL_CONDITIONED else _flat_in_rows(objective, gram, factor)
    triangle = None
    if flat is None:
        triangle = design.sum(_triangle, design.target_centre, add=stacked_triangle) / np.sqrt(design.weight)
        factor = _factor_triangle(objective, gram, triangle)
    elif flat.size:
        factor = factor._replace(flat=flat)
    if factor.flat.size:
        factor = factor._replace(axes=least_norm(factor.axes, factor.flat, objective.scales))
    return Rank(gram, factor, triangle)


def _lengths(objective: Objective, gram: Array) -> tuple[Array, Array]:
    """Each column's root mean square about its centre, and the rounding in its entries."""
    design = objective.design
    lengths = np.sqrt(gram.diagonal()[: objective.shape[0]])
    rounding = (
        DATA_ULPS
        * np.finfo(f"f{design.itemsize}").eps
        * (lengths + np.append(np.abs(design.centre), 0.0))
        * (lengths > 0)
    )
    return lengths, rounding


def _flat_in_rows(objective: Objective, gram: Array, factor: Factor) -> Array | None:
    """The flat directions, corrected against the rows; None if the rows show that they are not flat."""
    if not factor.flat.size:
        return factor.flat
    lengths, rounding = _lengths(objective, gram)
    flat, dropped = factor.flat.copy(), np.flatnonzero(factor.axes.diagonal() == 0)
    # A column of zeros needs no check.
    live = lengths[dropped] > 0
    for _ in range(CORRECTIONS if live.any() else 0):
        directions = flat[:, live]
        moved, product = (
            total / objective.design.weight for total in objective.design.sum(_moves, directions)
        )
        if (np.sqrt(moved) <= (FLAT_IN_ROWS * lengths + rounding) @ np.abs(directions)).all():
            return flat
        product[-1] *= objective.intercept
        flat[:, live] = tidy(directions - factor.solve(product), dropped[live], lengths)
    return None if live.any() else flat


def _moves(chunk: Chunk, directions: Array) -> tuple[Array, Array]:
    """The weighted sum of each direction's squared scores, and the Gram matrix times it."""
    moved, products = [], []
    # A few directions at a time, since each takes a number for every row.
    for group in np.array_split(directions, -(-directions.shape[1] // 16), axis=1):
        zeros = np.zeros((group.shape[1], chunk.X.shape[0]))
        _, product, slopes, _ = chunk.with_targets(zeros).sweep(Squared(), group, "slopes")
        weights = chunk.row_weights()
        moved.append(np.square(slopes) @ np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0))
        products.append(product)
    return np.concatenate(moved), np.hstack(products)


def _triangle(chunk: Chunk, target_centre: Array) -> Array:
    roots, targets = np.sqrt(chunk.row_weights()), chunk.y - target_centre[:, None]
    tiles = chunk.tiles(max(4 * len(chunk.centre), 1024))
    return stacked_triangle((np.vstack([tile, targets[:, span]]) * roots[span]).T for span, tile in tiles)


def stacked_triangle(parts: Iterable[Any]) -> Array:
    """The triangular factor of matrices stacked on each other, taking one at a time."""
    triangle: Any = None
    for part in parts:
        triangle = np.linalg.qr(part if triangle is None else np.vstack([triangle, part]), mode="r")
    return triangle


def _factor_triangle(objective: Objective, gram: Array, triangle: Array) -> Factor:
    size = objective.shape[0]
    root = np.vstack([triangle[:, :size], np.diag(np.sqrt(objective.ridge))])
    if not objective.intercept:
        root[:, -1] = 0.0
        root[-1, -1] = 1.0
    lengths = np.linalg.norm(root, axis=0)
    lengths[lengths == 0] = 1.0
    _, values, turn = np.linalg.svd(root / lengths, full_matrices=False)
    noise = np.linalg.norm(turn * (_lengths(objective, gram)[1] / lengths), axis=1)
    kept = values > FLAT_IN_TRIANGLE * values[0] + noise
    flat = np.where(np.abs(turn[~kept]) < NEGLIGIBLE, 0.0, turn[~kept])
    axes = turn[kept].T / values[kept]
    return Factor(axes / lengths[:, None], (flat / lengths).T, float(np.square(axes).sum(axis=1).max()))
