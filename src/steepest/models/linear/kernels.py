"""The compiled loops over rows.

A dense matrix arrives as a C-ordered ``table``: ``X`` itself, or ``X.T`` with ``by_column`` set. So one
compiled kernel serves both orders, and neither is copied. ``first`` is the first row of ``X`` to read.
"""

from typing import Any

import numpy as np

from steepest.models.compile import inlined, jitable, kernel
from steepest.models.losses import loss_and_slopes

# Numbers of X that are read twice in a row, for scores and then for the gradient, so must stay in cache.
ROW_TILE = 4096
COLUMN_TILE = 32768


@jitable
def _score_rows(X: Any, centre: Any, w: Any, scores: Any) -> None:
    # Four rows at a time share each load of the centre and the weights.
    whole = len(scores) // 4 * 4
    for i in range(0, whole, 4):
        a = b = c = d = 0.0
        for j in range(len(centre)):
            a += _centred(X[i, j], centre[j]) * w[j]
            b += _centred(X[i + 1, j], centre[j]) * w[j]
            c += _centred(X[i + 2, j], centre[j]) * w[j]
            d += _centred(X[i + 3, j], centre[j]) * w[j]
        scores[i], scores[i + 1], scores[i + 2], scores[i + 3] = a + w[-1], b + w[-1], c + w[-1], d + w[-1]
    for i in range(whole, len(scores)):
        a = 0.0
        for j in range(len(centre)):
            a += _centred(X[i, j], centre[j]) * w[j]
        scores[i] = a + w[-1]


@jitable
def _add_rows(X: Any, centre: Any, slopes: Any, gradient: Any) -> None:
    whole = len(slopes) // 4 * 4
    for i in range(0, whole, 4):
        a, b, c, d = slopes[i], slopes[i + 1], slopes[i + 2], slopes[i + 3]
        for j in range(len(centre)):
            gradient[j] += (
                a * _centred(X[i, j], centre[j])
                + b * _centred(X[i + 1, j], centre[j])
                + c * _centred(X[i + 2, j], centre[j])
                + d * _centred(X[i + 3, j], centre[j])
            )
    for i in range(whole, len(slopes)):
        for j in range(len(centre)):
            gradient[j] += slopes[i] * _centred(X[i, j], centre[j])


@jitable
def _score_columns(table: Any, first: int, centre: Any, w: Any, scores: Any) -> None:
    for i in range(len(scores)):
        scores[i] = w[-1]
    for j in range(len(centre)):
        column, middle, weight = table[j, first:], centre[j], w[j]
        for i in range(len(scores)):
            scores[i] += _centred(column[i], middle) * weight


@jitable
def _add_columns(table: Any, first: int, centre: Any, slopes: Any, gradient: Any) -> None:
    for j in range(len(centre)):
        column, total = table[j, first:], 0.0
        for i in range(len(slopes)):
            total += _centred(column[i], centre[j]) * slopes[i]
        gradient[j] += total


def _centred(x: Any, centre: Any) -> Any:
    return x - centre


# Without fast math, so that the subtraction is never moved after the product, which would lose digits.
jitable(_centred, forceinline=True, fastmath=False)


@kernel
def sweep(
    table: Any, by_column: bool, first: int, centre: Any, w: Any, loss: int, y: Any, weights: Any,
    slopes: Any, gradient: Any,
) -> float:  # fmt: skip
    """Scores, loss and gradient of one output, reading each row from memory once."""
    count = len(slopes)
    height = max(COLUMN_TILE // len(w), 256) if by_column else max(ROW_TILE // len(w) // 4, 1) * 4
    value = 0.0
    for top in range(0, count, height):
        end = min(top + height, count)
        tile, shape = slopes[top:end], (1, end - top)
        if by_column:
            _score_columns(table, first + top, centre, w, tile)
        else:
            _score_rows(table[first + top :], centre, w, tile)
        value += loss_and_slopes(loss, tile.reshape(shape), y[top:end].reshape(shape), weights[top:end])
        if by_column:
            _add_columns(table, first + top, centre, tile, gradient)
        else:
            _add_rows(table[first + top :], centre, tile, gradient)
        total = 0.0
        for i in range(len(tile)):
            total += tile[i]
        gradient[-1] += total
    return value


@kernel
def block_loss(loss: int, scores: Any, targets: Any, weights: Any) -> float:
    return loss_and_slopes(loss, scores, targets, weights)


@kernel
def squared_lengths(table: Any, by_column: bool, first: int, centre: Any, scales: Any, lengths: Any) -> None:
    """Add each row's ``Σ scaleⱼ·(xⱼ − centreⱼ)²`` to ``lengths``."""
    if by_column:
        for j in range(len(centre)):
            column = table[j, first:]
            for i in range(len(lengths)):
                lengths[i] += scales[j] * _centred(column[i], centre[j]) ** 2
    else:
        X = table[first:]
        for i in range(len(lengths)):
            total = 0.0
            for j in range(len(centre)):
                total += scales[j] * _centred(X[i, j], centre[j]) ** 2
            lengths[i] += total


@inlined
def _add_pairs(places: Any, values: Any, count: int, extra: Any, weight: float, gram: Any) -> None:
    """Add one row's outer product, given its ``count`` non-zero entries, to the lower triangle."""
    for k in range(len(extra)):
        places[count + k], values[count + k] = len(gram) - len(extra) + k, extra[k]
    for a in range(count + len(extra)):
        row, value = gram[places[a]], weight * values[a]
        for b in range(a + 1):
            row[places[b]] += value * values[b]


@kernel
def pairs_of_dense(X: Any, centre: Any, extra: Any, weights: Any, gram: Any) -> None:
    """The Gram matrix of C-ordered rows that mostly equal the centre, as one-hot columns do."""
    places, values = np.empty(len(gram) + 1, np.uint32), np.empty(len(gram) + 1)
    for i in range(len(X)):
        count = np.uint32(0)
        for j in range(len(centre)):
            places[count] = j
            count = np.uint32(count + (X[i, j] != centre[j]))
        for a in range(count):
            values[a] = X[i, places[a]] - centre[places[a]]
        _add_pairs(places, values, np.int64(count), extra[:, i], weights[i], gram)


@kernel
def pairs_of_sparse(starts: Any, indices: Any, data: Any, extra: Any, weights: Any, gram: Any) -> None:
    """The Gram matrix of CSR rows with sorted indices."""
    places, values = np.empty(len(gram), np.uint32), np.empty(len(gram))
    for i in range(len(starts) - 1):
        count = starts[i + 1] - starts[i]
        for a in range(count):
            places[a], values[a] = indices[starts[i] + a], data[starts[i] + a]
        _add_pairs(places, values, count, extra[:, i], weights[i], gram)
