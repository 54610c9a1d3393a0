"""The loss's Hessian on a working set: as a matrix, or as products for a set too large for one.

A working set is a sorted array of positions in the flattened coefficients.
"""

from typing import Any, TypeAlias

import numpy as np

from steepest.models.lasso.cholesky import Indices
from steepest.models.linear.chunks import Array, Chunk, DenseChunk, SparseChunk
from steepest.models.linear.objective import Request, draw, row_leverages
from steepest.models.linear.sums import class_probabilities, hessian, slope_sizes
from steepest.models.losses import LOGISTIC, SOFTMAX, SQUARED

# Copying columns out pays once they are fewer than this share.
WORTH_SELECTING = 0.5

# Chances below this count as zero. Their products would be subnormal, which is a hundred times slower.
CERTAIN = 1e-100

# Each chunk's |p − y| at the last point evaluated. Rows that are not in memory keep none.
Errors: TypeAlias = dict[Chunk, Array] | None


def sweep_sums(chunk: Chunk, loss: int, coefficients: Array, errors: Errors) -> tuple[float, Array]:
    """The loss and its gradient, leaving in ``errors`` what a Hessian at this point needs."""
    value, gradient, slopes = chunk.sweep(loss, coefficients, keep=errors is not None and loss != SQUARED)
    if errors is not None and loss != SQUARED:
        errors[chunk] = slope_sizes(chunk, slopes)
    return value, gradient


def _errors(chunk: Chunk, loss: int, coefficients: Array, errors: Errors) -> Array:
    if errors and chunk in errors:
        return errors[chunk]
    slopes = chunk.scores(coefficients)
    chunk.loss(loss, slopes)
    return slope_sizes(chunk, slopes)


def matrix_sums(
    chunk: Chunk, loss: int, coefficients: Array, errors: Errors, working: Indices, request: Request
) -> Array:
    """The log-loss's Hessian on a working set that ends with the intercepts."""
    sizes, weights = _errors(chunk, loss, coefficients, errors), chunk.weights if chunk.weighted else None
    if request.probes is not None and isinstance(chunk, DenseChunk):
        index, weights = draw(chunk, row_leverages(chunk, sizes, chunk.scores(request.probes)), request)
        chunk, sizes = chunk.take(index), sizes[:, index]
    if loss == LOGISTIC:
        if len(working) < WORTH_SELECTING * len(coefficients):
            return hessian(chunk.select(working[:-1]), loss, sizes, weights)
        matrix = hessian(chunk, loss, sizes, weights)
        return matrix if len(working) == len(matrix) else matrix.take(working, 0).take(working, 1)
    columns, classes = np.divmod(working, len(sizes))
    return _softmax_matrix(chunk, class_probabilities(chunk, sizes), weights, columns, classes)


def _softmax_matrix(chunk: Chunk, chances: Array, weights: Any, columns: Indices, classes: Indices) -> Array:
    """Between column ``i`` of class ``k`` and column ``j`` of class ``l``: ``Σ pₖ([k = l] − pₗ)xᵢxⱼ``."""
    weights = 1.0 if weights is None else weights
    chances = np.where(chances > CERTAIN, chances, 0.0)
    matrix = -_outer_sums(chunk, chances * np.sqrt(weights), columns, classes)
    for k, p in enumerate(chances):
        own = np.flatnonzero(classes == k)
        matrix[np.ix_(own, own)] = chunk.select(columns[own[:-1]]).gram(weights * p * (1 - p))
    return matrix


def _outer_sums(chunk: Chunk, roots: Array, columns: Indices, classes: Indices) -> Array:
    """The Gram matrix of the design's ``columns``, each times its class's row of ``roots``."""
    if isinstance(chunk, SparseChunk):
        X = chunk.X[:, columns[: -len(roots)]]
        X.sort_indices()
        X.data *= roots[classes[X.indices], np.arange(X.shape[0]).repeat(np.diff(X.indptr))]
        gram = SparseChunk(X, np.zeros(X.shape[1]), chunk.y, None, chunk.compiled).gram(None, roots)
        wanted = np.arange(len(gram)) != X.shape[1]
        return gram[wanted][:, wanted]
    total = np.zeros((len(columns), len(columns)))
    for span, tile in chunk.tiles(1024):
        stacked = tile[columns]
        stacked *= roots[:, span][classes]
        total += stacked @ stacked.T
    return total


def product_sums(chunk: Chunk, loss: int, coefficients: Array, errors: Errors, v: Array) -> Array:
    """The Hessian times ``v``, which is shaped like the coefficients."""
    change = chunk.scores(v)
    if loss != SQUARED:
        sizes = _errors(chunk, loss, coefficients, errors)
        if loss == SOFTMAX:
            chances = class_probabilities(chunk, sizes)
            change -= np.einsum("ki,ki->i", chances, change)
        change *= chances if loss == SOFTMAX else sizes * (1 - sizes)
    return chunk.combine(change * chunk.weights if chunk.weighted else change)


def row_curvatures(chunk: Chunk, loss: int, coefficients: Array, errors: Errors) -> list[Array]:
    """Each output's weighted curvature at each row, in a list, so that a sum joins those of the chunks."""
    if loss == SQUARED:
        return [chunk.row_weights()[None]]
    sizes = _errors(chunk, loss, coefficients, errors)
    return [chunk.row_weights() * sizes * (1 - sizes)]


def diagonal_sums(chunk: Chunk, loss: int, coefficients: Array, errors: Errors) -> Array:
    """The Hessian's diagonal, shaped like the coefficients."""
    (weights,) = row_curvatures(chunk, loss, coefficients, errors)
    diagonal = np.transpose([np.append(chunk.squares(row), row.sum()) for row in weights])
    return np.broadcast_to(diagonal, coefficients.shape).copy()


def largest_change(chunk: Chunk, loss: int, coefficients: Array, errors: Errors, step: Array) -> float:
    """The most that a step moves any log-odds that have curvature."""
    sizes, change = _errors(chunk, loss, coefficients, errors), chunk.scores(step)
    if loss == SOFTMAX:
        change -= np.einsum("ki,ki->i", class_probabilities(chunk, sizes), change)
    return np.abs(change).max(where=(sizes > CERTAIN) & (sizes < 1), initial=0.0)
