"""The sums over a chunk that fits are made of. ``Design.sum`` adds them over all the rows."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from steepest.models.linear.chunks import Array, Chunk, DenseChunk
from steepest.models.linear.design import Design
from steepest.models.losses import LOGISTIC, SOFTMAX

# A centre this many deviations from zero costs a product four digits if it is taken off afterwards.
FAR = 1e4
TINY = 1e-300


class Moments(NamedTuple):
    mean: Array
    variance: Array


def column_moments(design: Design) -> Moments:
    """Each column's weighted mean and variance, in one pass. Raises ValueError for NaN or infinity."""
    sums, squares = design.sum(_moment_sums)
    if not np.isfinite(squares).all():
        design.refuse_not_finite()
    offset = sums / design.weight
    variance = np.maximum(squares / design.weight - offset**2, 0.0)
    far = bool(((np.abs(design.centre) > FAR * np.sqrt(variance)) & (variance > 0)).any())
    for chunk in design.chunks or ():
        if isinstance(chunk, DenseChunk):
            chunk.far = far
    return Moments(design.centre + offset, variance)


def _moment_sums(chunk: Chunk) -> tuple[Array, Array]:
    return chunk.moments(chunk.row_weights())


def curved_moments(design: Design, loss: int, coefficients: Array) -> tuple[float, Moments]:
    """The log-loss's mean curvature, and the columns' moments with each row weighted by its own."""
    total, sums, squares = design.sum(_curved_sums, loss, coefficients)
    total += TINY
    offset = sums / total
    return total / design.weight, Moments(
        design.centre + offset, np.maximum(squares / total - offset**2, 0.0)
    )


def _curved_sums(chunk: Chunk, loss: int, coefficients: Array) -> tuple[Any, ...]:
    sizes = slope_sizes(chunk, chunk.sweep(loss, coefficients)[2])
    weights = (sizes * (1 - sizes)).mean(axis=0) * chunk.row_weights()
    return weights.sum(), *chunk.moments(weights)


def loss_sums(chunk: Chunk, loss: int, coefficients: Array) -> tuple[float, Array]:
    """The loss and its gradient."""
    return chunk.sweep(loss, coefficients, keep=False)[:2]


def gram_sums(chunk: Chunk, target_centre: Array, columns: Any = None) -> Array:
    """The weighted Gram matrix of the centred columns, the column of ones and the centred targets."""
    chunk = chunk if columns is None else chunk.select(columns)
    return chunk.gram(chunk.weights if chunk.weighted else None, chunk.y - target_centre[:, None])


def product_sums(chunk: Chunk, loss: int, coefficients: Array, v: Array) -> Array:
    """The loss's Hessian times ``v``, which is shaped like the coefficients."""
    slopes, change = np.split(chunk.sweep(loss, coefficients, v)[2], 2)
    if loss == SOFTMAX:
        chances = class_probabilities(chunk, slope_sizes(chunk, slopes))
        change = chances * (change - np.einsum("ki,ki->i", chances, change))
    elif loss == LOGISTIC:
        change *= (sizes := slope_sizes(chunk, slopes)) * (1 - sizes)
    return chunk.combine(change * chunk.row_weights())


def slope_sizes(chunk: Chunk, slopes: Array) -> Array:
    """Each ``|p − y|``, in place of the weighted slopes."""
    sizes = np.abs(slopes, out=slopes)
    if chunk.weighted:
        np.divide(sizes, chunk.weights, out=sizes, where=chunk.weights > 0)
        np.minimum(sizes, 1.0, out=sizes)
    return sizes


def hessian(chunk: Chunk, loss: int, sizes: Array, weights: Array | None) -> Array:
    """The log-loss's Hessian, from each row's ``|p − y|``."""
    if loss == LOGISTIC:
        curvature = sizes[0] * (1 - sizes[0])
        return chunk.gram(curvature if weights is None else curvature * weights)
    assert loss == SOFTMAX
    return softmax_hessian(chunk, class_probabilities(chunk, sizes), weights)


def class_probabilities(chunk: Chunk, sizes: Array) -> Array:
    probabilities, own = sizes.copy(), (chunk.y[0].astype(np.intp), np.arange(sizes.shape[1]))
    probabilities[own] = 1 - sizes[own]
    return probabilities


def softmax_hessian(chunk: Chunk, probabilities: Array, weights: Array | None) -> Array:
    """Block ``(k, l)`` is ``−Σ pₖpₗxxᵀ``, and each row of blocks adds up to zero."""
    classes, size = len(probabilities), len(chunk.centre) + 1
    roots = probabilities if weights is None else probabilities * np.sqrt(weights)
    # Tiny products would be subnormal, which slows a matrix product a hundredfold.
    roots = np.where(roots > 1e-100, roots, 0.0)
    blocks = np.zeros((classes, size, classes, size))
    if isinstance(chunk, DenseChunk) and classes > 2:
        flat = blocks.reshape(classes * size, -1)
        for span, tile in chunk.tiles(512):
            stacked = (roots[:, None, span] * np.ascontiguousarray(tile)).reshape(len(flat), -1)
            flat -= stacked @ stacked.T
    else:
        for k, m in combinations(range(classes), 2):
            blocks[k, :, m] = blocks[m, :, k] = -chunk.gram(roots[k] * roots[m])
    # Summing the other blocks avoids the cancellation in p − p².
    for k in range(classes):
        blocks[k, :, k] = 0.0
        blocks[k, :, k] = -blocks[k].sum(axis=1)
    return blocks.transpose(1, 0, 3, 2).reshape(classes * size, -1)


def row_margins(chunk: Chunk, scores: Array) -> tuple[Array, Any]:
    """How far each row's own class is ahead of each other class, and which of those pairs count."""
    present = chunk.row_weights() > 0
    if len(scores) == 1:
        return scores * (2 * chunk.y - 1), present[None]
    own = np.arange(len(scores))[:, None] == chunk.y
    return (scores * own).sum(axis=0) - scores, present & ~own
