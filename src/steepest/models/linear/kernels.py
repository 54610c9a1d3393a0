"""The compiled loops over rows. Importing this module imports Numba.

A dense matrix arrives as a ``source``: its flat cells, the stride between rows or columns, whether it lies by
column, and the centre. So one compiled kernel serves C and Fortran order. Each kernel copies a few rows at a time into a *tile* that stays in cache: float64, row after row, less the centre, followed by
a one and padded with zeros to whole lanes. While it works on one tile it prefetches the next.
"""

from typing import Any

import numpy as np

from steepest.models.compile import inlined, jitable, kernel
from steepest.models.losses import SQUARED, loss_and_slopes
from steepest.models.simd import load, prefetch, spread, store, totals, transposed

# Numbers in a tile: most of a level-1 cache.
TILE = 2560
MAX_HEIGHT = 128


@inlined
def _height(width: int, by_column: bool) -> int:
    """Rows in a tile: whole lanes, and in Fortran order whole cache lines."""
    least = 64 if by_column else 16 if width < 4096 else 4
    return max(min(TILE // width // 16 * 16, MAX_HEIGHT), least)


@inlined
def _at(array: Any, place: int) -> Any:
    # An unsigned place spares the test for a negative one.
    return array[np.uintp(place)]


@jitable
def _pack(source: Any, first: int, rows: int, tile: Any, width: int) -> None:
    """Fill the first ``len(centre)`` places of each row of the tile, and leave the rest alone.

    The last four columns overlap those before them, so that nothing past the matrix is read.
    """
    cells, stride, by_column, centre = source
    last = len(centre) - 4
    if last < 0 or (by_column and rows % 4):
        down, across = (1, stride) if by_column else (stride, 1)
        for j in range(len(centre)):
            for i in range(rows):
                tile[np.uintp(i * width + j)] = _at(cells, (first + i) * down + j * across) - centre[j]
    elif by_column:
        for left in range(0, len(centre), 4):
            j = min(left, last)
            for i in range(0, rows, 4):
                at = j * stride + first + i
                four = (
                    load(cells, at),
                    load(cells, at + stride),
                    load(cells, at + 2 * stride),
                    load(cells, at + 3 * stride),
                )
                for k, row in enumerate(transposed(*four)):
                    store(tile, (i + k) * width + j, row - load(centre, j))
                    prefetch(cells, at + k * stride + rows)
    else:
        for i in range(rows):
            start, j = (first + i) * stride, 0
            while j < last:
                store(tile, i * width + j, load(cells, start + j) - load(centre, j))
                j += 4
            store(tile, i * width + last, load(cells, start + last) - load(centre, last))


@jitable
def _new_tile(height: int, width: int, columns: int) -> Any:
    tile = np.empty(height * width)
    for place in range(len(tile)):
        tile[place] = 0.0
    for i in range(height):
        tile[i * width + columns] = 1.0
    return tile


@inlined
def _project(
    tile: Any, width: int, height: int, vectors: Any, count: int, scores: Any, cells: Any, ahead: int
) -> None:
    """``scores = vectors @ tile.T``."""
    for i in range(0, height, 4):
        for k in range(count):
            a = b = c = d = spread(0.0)
            j = 0
            while j < width:
                w, place = load(vectors, k * width + j), i * width + j
                a += load(tile, place) * w
                b += load(tile, place + width) * w
                c += load(tile, place + 2 * width) * w
                d += load(tile, place + 3 * width) * w
                prefetch(cells, ahead + i * width // 2 + 2 * j)
                j += 4
            store(scores, k * height + i, totals(a, b, c, d))


@inlined
def _accumulate(
    tile: Any, width: int, height: int, factors: Any, count: int, sums: Any, cells: Any, ahead: int
) -> None:
    """``sums += factors @ tile``."""
    for i in range(0, height, 4):
        for k in range(count):
            a, b = spread(factors[k, i]), spread(factors[k, i + 1])
            c, d = spread(factors[k, i + 2]), spread(factors[k, i + 3])
            j = 0
            while j < width:
                place = i * width + j
                part = a * load(tile, place) + b * load(tile, place + width)
                part = part + c * load(tile, place + 2 * width) + d * load(tile, place + 3 * width)
                store(sums, k * width + j, load(sums, k * width + j) + part)
                prefetch(cells, ahead + i * width // 2 + 2 * j)
                j += 4


@kernel
def sweep(source: Any, vectors: Any, loss: int, y: Any, weights: Any, gradient: Any, out: Any) -> float:
    """Scores, loss and gradient, reading each row from memory once.

    Rows of ``vectors`` past those of ``gradient`` only get scores. ``out``, unless empty, receives the weighted
    slopes and then those scores. Empty ``weights`` are all one.
    """
    cells, stride, by_column, centre = source
    (outputs, width), count = gradient.shape, y.shape[1]
    height = _height(width, by_column)
    tile, scores = _new_tile(height, width, len(centre)), np.empty((len(vectors), height))
    tile_y, tile_weights, value = np.empty((len(y), height)), np.empty(height), 0.0
    slopes = scores[:outputs]
    for top in range(0, count, height):
        rows = min(height, count - top)
        ahead = 0 if by_column else (top + height) * stride
        _pack(source, top, rows, tile, width)
        _project(tile, width, height, vectors, len(vectors), scores, cells, ahead)
        for k in range(len(y)):
            for i in range(rows):
                tile_y[k, i] = y[k, np.uintp(top + i)]
            for i in range(rows, height):
                tile_y[k, i] = 0.0
        for i in range(rows):
            tile_weights[i] = _at(weights, top + i) if len(weights) else 1.0
        for i in range(rows, height):
            tile_weights[i] = 0.0
        value += loss_and_slopes(loss, slopes, tile_y, tile_weights)
        _accumulate(tile, width, height, scores, outputs, gradient, cells, ahead + height * width // 2)
        for k in range(len(out)):
            for i in range(rows):
                out[k, np.uintp(top + i)] = scores[k, i]
    return value


@inlined
def _add_block(
    tile: Any, width: int, rows: int, top: int, left: int, gram: Any, cells: Any, ahead: int
) -> None:
    """Add to four rows and eight columns of the Gram matrix, which stay in registers meanwhile."""
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = spread(0.0)
    for i in range(rows):
        row = i * width
        low, high = load(tile, row + left), load(tile, row + left + 4)
        a, b = spread(_at(tile, row + top)), spread(_at(tile, row + top + 1))
        c, d = spread(_at(tile, row + top + 2)), spread(_at(tile, row + top + 3))
        a0, a1, b0, b1 = a0 + a * low, a1 + a * high, b0 + b * low, b1 + b * high
        c0, c1, d0, d1 = c0 + c * low, c1 + c * high, d0 + d * low, d1 + d * high
        prefetch(cells, ahead + 8 * i)
    for k, (low, high) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
        place = (top + k) * width + left
        store(gram, place, load(gram, place) + low)
        store(gram, place + 4, load(gram, place + 4) + high)


@kernel
def lower_gram(source: Any, extra: Any, weights: Any, gram: Any) -> None:
    """The lower triangle of the Gram matrix of the design and ``extra``. Its side is a multiple of eight."""
    cells, stride, by_column, centre = source
    columns, width, count = len(centre), len(gram), extra.shape[1]
    height = max(_height(width, by_column), 64)
    tile = _new_tile(height, width, columns)
    for top in range(0, count, height):
        rows = min(height, count - top)
        _pack(source, top, rows, tile, width)
        for k in range(len(extra)):
            for i in range(rows):
                tile[np.uintp(i * width + columns + 1 + k)] = extra[k, np.uintp(top + i)]
        for i in range(rows if len(weights) else 0):
            root, j = np.sqrt(_at(weights, top + i)), 0
            while j < width:
                store(tile, i * width + j, load(tile, i * width + j) * spread(root))
                j += 4
            tile[np.uintp(i * width + columns)] = root
        ahead = 0 if by_column else (top + height) * stride
        end = ahead + height * stride * (not by_column)
        for down in range(0, columns + 1 + len(extra), 4):
            for left in range(0, down + 1, 8):
                _add_block(tile, width, rows, down, left, gram, cells, ahead)
                ahead = min(ahead + 8 * rows, end)


@kernel
def moments(source: Any, weights: Any, sums: Any, squares: Any) -> None:
    """Add the weighted sums of the design's columns, and of their squares."""
    width = len(sums)
    height = _height(width, source[2])
    tile = _new_tile(height, width, len(source[3]))
    for top in range(0, len(weights), height):
        rows = min(height, len(weights) - top)
        _pack(source, top, rows, tile, width)
        for i in range(rows):
            weight, j = spread(_at(weights, top + i)), 0
            while j < width:
                entries = load(tile, i * width + j)
                store(sums, j, load(sums, j) + weight * entries)
                store(squares, j, load(squares, j) + weight * entries * entries)
                j += 4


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
def pairs_of_dense(source: Any, extra: Any, weights: Any, gram: Any) -> None:
    """The Gram matrix of rows that mostly equal the centre, as one-hot columns do."""
    width = len(source[3])
    height = _height(width, source[2])
    tile, places, values = np.empty(height * width), np.empty(len(gram), np.uint32), np.empty(len(gram))
    for top in range(0, len(weights), height):
        rows = min(height, len(weights) - top)
        _pack(source, top, rows, tile, width)
        for i in range(rows):
            count = 0
            for j in range(width):
                places[np.uintp(count)] = j
                count += _at(tile, i * width + j) != 0
            for a in range(count):
                values[a] = _at(tile, i * width + places[a])
            _add_pairs(places, values, count, extra[:, top + i], weights[top + i], gram)


@kernel
def pairs_of_sparse(starts: Any, indices: Any, data: Any, extra: Any, weights: Any, gram: Any) -> None:
    """The Gram matrix of CSR rows with sorted indices."""
    places, values = np.empty(len(gram), np.uint32), np.empty(len(gram))
    for i in range(len(starts) - 1):
        count = starts[i + 1] - starts[i]
        for a in range(count):
            places[a], values[a] = indices[starts[i] + a], data[starts[i] + a]
        _add_pairs(places, values, count, extra[:, i], weights[i], gram)


@kernel
def block_loss(loss: int, scores: Any, targets: Any, weights: Any) -> float:
    return loss_and_slopes(loss, scores, targets, weights)


@kernel
def dual_sweep(
    rows: Any, loss: int, y: Any, order: Any, reach: Any, lengths: Any, lever: float, duals: Any, w: Any
) -> float:
    """One visit to each CSR row, which moves its duals towards minus its slopes, and ``w`` with them.

    ``w`` has a row for each column and then the intercept, padded to whole lanes. A row's duals move its
    scores by ``reach * lengths`` times as much. Returns the squared distance that the duals had to go.
    """
    starts, indices, data = rows
    outputs, width, last = duals.shape[1], w.shape[1], (len(w) - 1) * w.shape[1]
    scores, moves, target, one = np.zeros((width, 1)), np.zeros(width), np.empty((len(y), 1)), np.ones(1)
    slopes, distance = scores[:outputs], 0.0
    for turn, i in enumerate(order):
        # Rows come in random order, so the processor cannot guess what is needed next.
        following, later = order[min(turn + 1, len(order) - 1)], order[min(turn + 2, len(order) - 1)]
        for at in range(starts[later], starts[later + 1], 8):
            prefetch(data, at)
            prefetch(indices, at)
        for at in range(starts[following], starts[following + 1]):
            prefetch(w, _at(indices, at) * width)
        for k in range(0, width, 4):
            total = load(w, last + k)
            for at in range(starts[i], starts[i + 1]):
                total += spread(_at(data, at)) * load(w, _at(indices, at) * width + k)
            store(scores, k, total)
        for k in range(len(y)):
            target[k, 0] = y[k, i]
        loss_and_slopes(loss, slopes, target, one)
        # The greatest curvature on the way from the duals to their goal makes the move a safe one.
        curvature = 1.0 if loss == SQUARED else 0.0
        for k in range(outputs if loss != SQUARED else 0):
            a, b = abs(duals[i, k]), abs(slopes[k, 0])
            p = min(max(0.5, min(a, b)), max(a, b))
            curvature = max(curvature, min(outputs, 2) * p * (1 - p))
        for k in range(outputs):
            way = duals[i, k] + slopes[k, 0]
            move = -way / (1 + reach[i] * lengths[i] * curvature)
            duals[i, k] += move
            moves[k] = reach[i] * move
            distance += reach[i] * way * way
        for k in range(0, width, 4):
            push = load(moves, k)
            store(w, last + k, load(w, last + k) + spread(lever) * push)
            for at in range(starts[i], starts[i + 1]):
                place = _at(indices, at) * width + k
                store(w, place, load(w, place) + spread(_at(data, at)) * push)
    return distance
