"""Ridge's error on each row when that row is left out, exactly, for the price of about one fit.

Leaving out a row divides its residual by ``1 − h``, where ``h`` is the row's leverage. One decomposition
gives the residuals and leverages under every strength.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from steepest.models.design import Design
from steepest.models.design.chunks import Array, Chunk
from steepest.models.design.sparse import centred_csr
from steepest.models.linear.proximal.cholesky import DAMPING
from steepest.models.linear.rank import ILL_CONDITIONED
from steepest.tables.rows import Block

# The side of the largest square matrix to decompose: 3 GB a copy, and most of an hour on two cores.
MAX_SIDE = 20_000
# Numbers in a dense piece of the columns.
PIECE = 2**20


def left_out_errors(block: Block, alphas: Array, fit_intercept: bool) -> Array:
    """Each target less its prediction without its row, shape ``(alphas, targets, rows)``.

    The penalty is ``alpha·Σw²``, added to the weighted sum of squared errors. A row of no weight gets NaN.

    >>> left_out_errors(Block(np.zeros((3, 1)), np.array([1.0, 2.0, 6.0])), np.ones(1), True).round(9)
    array([[[-3. , -1.5,  4.5]]])
    """
    if block.weights is not None and not block.weights.all():
        errors = np.full((len(alphas), block.y[0].size, len(block.y)), np.nan)
        carrying = np.flatnonzero(block.weights)
        errors[..., carrying] = left_out_errors(block.take(carrying), alphas, fit_intercept)
        return errors
    count, width = block.shape
    if count < 2:
        raise ValueError("Leave-one-out needs at least 2 rows that carry weight, but there is 1 sample.")
    if min(count, width) > MAX_SIDE:
        raise ValueError(
            f"Leave-one-out needs at most {MAX_SIDE:,} rows or columns, and X is {count:,} × {width:,}. "
            "Use cv=5."
        )
    return (_by_columns if width + 1 < count else _by_rows)(
        Design(block, fit_intercept), alphas, fit_intercept
    )


def _by_columns(design: Design, alphas: Array, fit_intercept: bool) -> Array:
    """Through ``(XᵀWX + αI)⁻¹ = A·diag(1 / (1 + (α − α₀)μ))·Aᵀ``, for a middle strength ``α₀``."""
    width, size = design.width, design.width + fit_intercept
    with design.threads():
        gram = design.gram * design.weight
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
    for span, tile in chunk.tiles(512):
        places = axes.T @ tile
        residuals = chunk.y[:, span] - centre[:, None] - fits @ places
        residuals /= 1 - (shrinkage @ np.square(places, out=places) * weights[span])[:, None]
        errors.append(residuals)
    return errors


def _by_rows(design: Design, alphas: Array, fit_intercept: bool) -> Array:
    """Through the rows' inner products ``K``: the error is ``(My)ᵢ / Mᵢᵢ``, with ``M = (K + αW⁻¹)⁻¹``."""
    block = design.block
    roots = np.ones(design.count) if block.weights is None else np.sqrt(block.weights)
    # The intercept absorbs the constant column, so only the directions across it are kept.
    across = _Across(roots, fit_intercept)
    products = _inner_products(design)
    if not np.isfinite(products).all():
        design.refuse_not_finite()
    values, vectors = np.linalg.eigh(across.of(across.of(roots[:, None] * products * roots).T))
    if products.diagonal() @ roots**2 > ILL_CONDITIONED * (values[0] + alphas.min()):
        # Columns in large units have drowned the others in K. A triangular factor of K keeps them.
        triangle: Any = np.empty((0, design.count))
        for piece in _column_pieces(design):
            triangle = np.linalg.qr(np.vstack([triangle, piece.T]), mode="r")
        vectors, singular, _ = np.linalg.svd(across.of(roots[:, None] * triangle.T), full_matrices=False)
        values = singular**2
    vectors, inverses = across.back(vectors), 1 / (values.clip(0) + alphas[:, None])
    y = (block.y.reshape(design.count, -1) - design.target_centre).T * roots
    duals = (inverses[:, None] * (y @ vectors)) @ vectors.T
    return duals / (inverses @ np.square(vectors).T * roots)[:, None]


class _Across:
    """Coordinates at right angles to ``column``, by a reflection that takes it to the first axis."""

    def __init__(self, column: Array, active: bool) -> None:
        mirror = column.copy()
        mirror[0] += np.linalg.norm(column)
        self.mirror, self.dropped = mirror * (active * np.sqrt(2) / np.linalg.norm(mirror)), int(active)

    def of(self, matrix: Array) -> Array:
        return self.reflect(matrix)[self.dropped :]

    def back(self, matrix: Array) -> Array:
        return self.reflect(np.pad(matrix, ((self.dropped, 0), (0, 0))))

    def reflect(self, matrix: Array) -> Array:
        return matrix - np.outer(self.mirror, self.mirror @ matrix)


def _inner_products(design: Design) -> Array:
    if design.sparse:
        centred = centred_csr(design.block.X, design.centre)
        return (centred @ centred.T).toarray()
    return sum(piece @ piece.T for piece in _column_pieces(design))  # type: ignore[return-value]


def _column_pieces(design: Design) -> Iterator[Array]:
    """The centred columns, dense, a few times as many at once as there are rows."""
    block = design.block
    step = max(PIECE // design.count, 2 * design.count)
    for left in range(0, design.width, step):
        piece = block.X[:, left : left + step]
        yield (piece.toarray() if design.sparse else piece) - design.centre[left : left + step]
