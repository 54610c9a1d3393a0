"""The compiled Gram matrices, of dense rows and of mostly empty ones. Importing this module imports Numba."""

from typing import Any

import numpy as np

from steepest.models.compiled.compile import kernel
from steepest.models.compiled.simd import differing, load, lowest_bit, onward, prefetch, spread, store
from steepest.models.linear.tiles import at, borrowing, pack, padded_copy, rows_at, tile_height, workspace

# Columns whose marks fit in one integer.
WORD = 60


@borrowing
def _mirror(gram: Any) -> None:
    for i in range(len(gram)):
        for j in range(i):
            gram[j, i] = gram[i, j]


@borrowing
def _add_block(
    tile: Any, width: int, rows: int, top: int, left: int, gram: Any, cells: Any, ahead: int
) -> None:
    """Add to four rows and eight columns of the Gram matrix, which stay in registers meanwhile."""
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = spread(0.0)
    for i in range(rows):
        row = i * width
        low, high = load(tile, row + left), load(tile, row + left + 4)
        a, b = spread(at(tile, row + top)), spread(at(tile, row + top + 1))
        c, d = spread(at(tile, row + top + 2)), spread(at(tile, row + top + 3))
        a0, a1, b0, b1 = a0 + a * low, a1 + a * high, b0 + b * low, b1 + b * high
        c0, c1, d0, d1 = c0 + c * low, c1 + c * high, d0 + d * low, d1 + d * high
        prefetch(cells, ahead + 8 * i)
    for k, (low, high) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
        place = (top + k) * width + left
        store(gram, place, load(gram, place) + low)
        store(gram, place + 4, load(gram, place + 4) + high)


@kernel
def dense_gram(source: Any, extra: Any, weights: Any, gram: Any) -> None:
    """The Gram matrix of the design and ``extra``. Its side is a multiple of eight."""
    cells, stride, by_column, centre = source
    columns, width, count = len(centre), len(gram), extra.shape[1]
    height = max(tile_height(width, by_column), 64)
    tile = np.zeros(height * width)
    for i in range(height):
        tile[i * width + columns] = 1.0
    shift = np.empty(columns)
    padded_copy(centre, 0, columns, shift)
    for top in range(0, count, height):
        rows = min(height, count - top)
        pack(source, top, rows, tile, width, shift)
        for k in range(len(extra)):
            for i in range(rows):
                tile[np.uintp(i * width + columns + 1 + k)] = extra[k, np.uintp(top + i)]
        for i in range(rows if len(weights) else 0):
            root, j = np.sqrt(at(weights, top + i)), 0
            while j < width:
                store(tile, i * width + j, load(tile, i * width + j) * spread(root))
                j = onward(j)
            tile[np.uintp(i * width + columns)] = root
        ahead = 0 if by_column else (top + height) * stride
        end = ahead + height * stride * (not by_column)
        for down in range(0, columns + 1 + len(extra), 4):
            for left in range(0, down + 1, 8):
                _add_block(tile, width, rows, down, left, gram, cells, ahead)
                ahead = min(ahead + 8 * rows, end)
    _mirror(gram)


@borrowing
def _add_pairs(places: Any, values: Any, count: int, extra: Any, i: int, weight: float, gram: Any) -> None:
    """Add row ``i``'s outer product, given its ``count`` non-zero entries, to the lower triangle."""
    first = len(gram) - len(extra) - 1
    places[count], values[count] = first, 1.0
    for k in range(len(extra)):
        places[count + 1 + k], values[count + 1 + k] = first + 1 + k, extra[k, i]
    for a in range(count + 1 + len(extra)):
        row, value = at(places, a), weight * at(values, a)
        for b in range(a + 1):
            gram[row, places[b]] += value * values[b]


@kernel
def pairs_of_dense(source: Any, extra: Any, weights: Any, gram: Any) -> None:
    """The Gram matrix of rows that mostly equal the centre, as one-hot columns do."""
    space, columns, total = workspace(source), len(source[3]), extra.shape[1]
    height, centre = space[:2]
    places, values = np.empty(len(gram), np.uint32), np.empty(len(gram))
    for top in range(0, total, height):
        cells, start, stride = rows_at(source, top, total, space)
        for i in range(top, min(top + height, total)):
            count = 0
            for left in range(0, columns, WORD):
                marks, j, span = 0, 0, min(WORD, columns - left)
                while j < span:
                    marks |= differing(load(cells, start + left + j), load(centre, left + j)) << j
                    prefetch(cells, start + left + j + 8 * stride)
                    j = onward(j)
                marks &= (1 << span) - 1
                while marks:
                    j, place = left + lowest_bit(marks), np.uintp(count)
                    places[place], values[place] = j, at(cells, start + j) - at(centre, j)
                    marks, count = marks & (marks - 1), count + 1
            _add_pairs(places, values, count, extra, i, weights[i] if len(weights) else 1.0, gram)
            start += stride
    _mirror(gram)


@kernel
def pairs_of_sparse(rows: Any, extra: Any, weights: Any, gram: Any) -> None:
    """The Gram matrix of CSR rows with sorted indices."""
    starts, indices, data = rows
    places, values = np.empty(len(gram), np.uint32), np.empty(len(gram))
    for i in range(len(starts) - 1):
        count = starts[i + 1] - starts[i]
        for a in range(count):
            places[a], values[a] = at(indices, starts[i] + a), at(data, starts[i] + a)
        _add_pairs(places, values, count, extra, i, weights[i] if len(weights) else 1.0, gram)
    _mirror(gram)
