"""Ridge's error on each row when that row is left out, exactly, for the price of about one fit.

Leaving out a row divides its residual by ``1 − h``, where ``h`` is the row's leverage. One decomposition
gives the residuals and leverages under every strength.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from steepest.models.lasso.quadratic import DAMPING
from steepest.models.linear.chunks import Array, Chunk, DenseChunk
from steepest.models.linear.design import Design
from steepest.models.linear.sums import gram_sums
from steepest.tables.rows import Block

# The side of the largest square matrix to decompose: 3 GB a copy, and most of an hour on two cores.
MAX_SIDE = 20_000
# Numbers in a dense piece of the rows or columns.
PIECE = 2**20


def left_out_errors(block: Block, alphas: Array, fit_intercept: bool) -> Array:
    """Each target less its prediction without its row, shape ``(alphas, targets, rows)``.

    The penalty is ``alpha·Σw²``, added to the weighted sum of squared errors.

    >>> left_out_errors(Block(np.zeros((3, 1)), np.array([1.0, 2.0, 6.0])), np.ones(1), True).round(9)
    array([[[-3. , -1.5,  4.5]]])
    """
    count, width = block.shape
    carrying = count if block.weights is None else np.count_nonzero(block.weights)
    if carrying < 2:
        raise ValueError(
            "Leaving one row out needs at least 2 rows that carry weight, but there is 1 sample."
        )
    if min(count, width) > MAX_SIDE:
        raise ValueError(
            f"Leave-one-out needs at most {MAX_SIDE:,} rows or columns, and X is {count:,} × {width:,}. "
            "Use cv=5."
        )
    design = Design(block, fit_intercept)
    return (_by_columns if width < count else _by_rows)(design, block, alphas, fit_intercept)


def _by_columns(design: Design, block: Block, alphas: Array, fit_intercept: bool) -> Array:
    """Through ``(XᵀWX + αI)⁻¹ = A·diag(1 / (1 + (α − α₀)μ))·Aᵀ``, for a middle strength ``α₀``."""
    width, size = design.width, design.width + fit_intercept
    with design.threads():
        gram = design.sum(gram_sums, design.target_centre)
    if not np.isfinite(gram).all():
        design.refuse_not_finite()
    # Whitening first keeps the digits of columns in small units, which eigenvalues of XᵀWX would lose.
    middle = np.sqrt(alphas.min()) * np.sqrt(alphas.max())
    penalised = gram[:size, :size].copy()
    penalised[np.diag_indices(width)] += middle + DAMPING * width * gram.diagonal()[:width]
    whitening = np.linalg.inv(np.linalg.cholesky(penalised, upper=True))
    sensitivities, rotation = np.linalg.eigh(whitening[:width].T @ whitening[:width])
    axes = np.zeros((width + 1, size))
    axes[:size] = whitening @ rotation
    shrinkage = 1 / (1 + np.outer(alphas - middle, sensitivities.clip(0, 1 / middle)))
    fits = shrinkage[:, None] * (gram[width + 1 :, : width + 1] @ axes)
    args = axes, shrinkage, fits, design.target_centre
    return np.concatenate(design.sum(_errors, *args), axis=2)


def _errors(chunk: Chunk, axes: Array, shrinkage: Array, fits: Array, centre: Array) -> list[Array]:
    weights, errors = chunk.row_weights(), []
    for span, places in _rotated(chunk, axes):
        residuals = chunk.y[:, span] - centre[:, None] - fits @ places
        residuals /= 1 - (shrinkage @ np.square(places, out=places) * weights[span])[:, None]
        errors.append(residuals)
    return errors


def _rotated(chunk: Chunk, axes: Array) -> Iterator[tuple[slice, Array]]:
    """Spans of rows, with their coordinates along the axes."""
    if isinstance(chunk, DenseChunk):
        yield from ((span, axes.T @ tile) for span, tile in chunk.tiles(512))
        return
    height = PIECE // len(axes) + 1
    for top in range(0, chunk.X.shape[0], height):
        yield slice(top, top + height), (chunk.X[top : top + height] @ axes[:-1] + axes[-1]).T


def _by_rows(design: Design, block: Block, alphas: Array, fit_intercept: bool) -> Array:
    """Through the rows' inner products ``K``: the error is ``(My)ᵢ / Mᵢᵢ``, with ``M = (K + αW⁻¹)⁻¹``."""
    count = block.shape[0]
    weights = np.ones(count) if block.weights is None else block.weights
    products = _inner_products(design, block.X)
    if not np.isfinite(products).all():
        design.refuse_not_finite()
    y = block.y.reshape(count, -1) - design.target_centre
    kept = weights > 0
    roots = np.sqrt(weights[kept])
    scaled = roots[:, None] * products[kept][:, kept] * roots
    if fit_intercept:
        # A reflection that takes the constant column to the first axis; the intercept absorbs that axis.
        mirror = roots.copy()
        mirror[0] += np.linalg.norm(roots)
        values, vectors = np.linalg.eigh(_reflect(mirror, _reflect(mirror, scaled).T)[1:, 1:])
        vectors = _reflect(mirror, np.pad(vectors, ((1, 0), (0, 0))))
    else:
        values, vectors = np.linalg.eigh(scaled)
    inverses = 1 / (values.clip(0) + alphas[:, None])
    duals = (inverses[:, None] * ((y[kept].T * roots) @ vectors)) @ vectors.T
    errors = np.empty((len(alphas), y.shape[1], count))
    errors[..., kept] = duals / (inverses @ np.square(vectors).T * roots)[:, None]
    # A row of no weight is left out already, so its error is its residual.
    residuals = y.T - (duals * roots) @ products[kept]
    bias = (residuals @ weights)[..., None] / weights.sum() * fit_intercept
    errors[..., ~kept] = (residuals - bias)[..., ~kept]
    return errors


def _inner_products(design: Design, X: Any) -> Array:
    if design.sparse:
        from scipy import sparse

        centred = sparse.vstack([chunk.X for chunk in design.chunks or ()])
        return (centred @ centred.T).toarray()
    step = max(PIECE // len(X), 2048)
    pieces = (
        X[:, left : left + step] - design.centre[left : left + step] for left in range(0, X.shape[1], step)
    )
    return sum(piece @ piece.T for piece in pieces)  # type: ignore[return-value]


def _reflect(mirror: Array, matrix: Array) -> Array:
    return matrix - np.outer(mirror, 2 / (mirror @ mirror) * (mirror @ matrix))
