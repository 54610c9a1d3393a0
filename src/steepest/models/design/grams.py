"""The compiled Gram matrix of dense rows, alone or with a loss. Importing this module imports Numba."""

from typing import Any

import numpy as np

from steepest.models.compiled.compile import jitable, kernel, leaf
from steepest.models.compiled.simd import load, prefetch, store, transposed
from steepest.models.design.tiles import at, borrowing, centred, copy_weights, padded_copy
from steepest.models.losses.loops import call_loss

# A dense tile lies column by column, so that every loop runs along the rows and is as quick on three columns
# as on a hundred. Its columns are a little further apart than they are long, or they would share cache sets.
HEIGHT, PITCH = 256, 264
# Its spare columns: the weights, scores and curvatures, and three weighted columns of the design.
SPARE = 6
# Up to this many cells stay in cache from pass to pass, and need no fetching ahead.
IN_CACHE = 2**17


@borrowing
def mirror(gram: Any) -> None:
    for i in range(len(gram)):
        for j in range(i):
            gram[j, i] = gram[i, j]


@jitable
def tile_for(size: int) -> Any:
    """Room for ``size`` columns of ``HEIGHT`` rows, up to two more to fill a block, and ``SPARE`` others."""
    room = np.zeros((size + 2 + SPARE) * PITCH + 8)
    # On a cache line, since a vector that straddles two takes twice as long to load.
    first = np.intp(-np.intp(room.ctypes.data) % 64 // 8)
    return room[first : first + len(room) - 8].reshape(-1, PITCH)


@leaf
def _pack_columns(source: Any, top: int, rows: int, tile: Any) -> None:
    """Fill in the design's columns. The last four of a kind overlap those before, so nothing else is read."""
    cells, stride, by_column, centre = source
    columns = len(centre)
    if by_column:
        for j in range(columns):
            shift = centre[j]
            for i in range(rows):
                tile[j, i] = at(cells, j * stride + top + i) - shift
    elif columns < 4 or rows < 4:
        for j in range(columns):
            shift = centre[j]
            for i in range(rows):
                tile[j, i] = at(cells, (top + i) * stride + j) - shift
    else:
        for left in range(0, columns, 4):
            j = min(left, columns - 4)
            shifts = load(centre, j)
            for first in range(0, rows, 4):
                i = min(first, rows - 4)
                for k, column in enumerate(
                    transposed(*centred(cells, (top + i) * stride + j, stride, shifts))
                ):
                    store(tile, (j + k) * PITCH + i, column)
    for i in range(HEIGHT if top == 0 else 0):
        tile[columns, i] = 1.0


@leaf
def _add_products(source: Any, top: int, tile: Any, weights: Any, rows: int, gram: Any) -> None:
    """Three by three entries at a time, whose sums stay in registers. Meanwhile the next tile is fetched."""
    cells, stride, by_column, centre = source
    size, spare, line = len(gram), len(tile) - 3, 0
    lines = len(centre) * HEIGHT // 8 * (len(cells) > IN_CACHE)
    each = 1 + lines * 18 // ((size + 2) * (size + 5))
    for down in range(0, size, 3):
        for k in range(3):
            for i in range(rows):
                tile[np.uintp(spare + k), i] = weights[i] * tile[np.uintp(down + k), i]
        for left in range(0, down + 1, 3):
            for n in range(line, min(line + each, lines)):
                ahead = n // (HEIGHT // 8) * stride + top + HEIGHT + n % (HEIGHT // 8) * 8
                prefetch(cells, ahead if by_column else (top + HEIGHT) * stride + 8 * n)
            line += each
            first, second, third = tile[spare], tile[spare + 1], tile[spare + 2]
            u, v, w = tile[left], tile[left + 1], tile[left + 2]
            au = av = aw = bu = bv = bw = cu = cv = cw = 0.0
            for i in range(rows):
                a, b, c = first[i], second[i], third[i]
                au, av, aw = au + a * u[i], av + a * v[i], aw + a * w[i]
                bu, bv, bw = bu + b * u[i], bv + b * v[i], bw + b * w[i]
                cu, cv, cw = cu + c * u[i], cv + c * v[i], cw + c * w[i]
            for k, (x, y, z) in enumerate(((au, av, aw), (bu, bv, bw), (cu, cv, cw))):
                row = np.uintp(down + k)
                if down + k < size:
                    # The columns past the edge are zeros.
                    gram[row, np.uintp(left)] += x
                    gram[row, np.uintp(min(left + 1, size - 1))] += y
                    gram[row, np.uintp(min(left + 2, size - 1))] += z


@kernel
def dense_gram(source: Any, extra: Any, weights: Any, gram: Any) -> None:
    """The Gram matrix of the design and ``extra``."""
    tile, count, first = tile_for(len(gram)), extra.shape[1], len(gram) - len(extra)
    shares = tile[len(tile) - SPARE, :HEIGHT]
    for top in range(0, count, HEIGHT):
        rows = min(HEIGHT, count - top)
        _pack_columns(source, top, rows, tile)
        for k in range(len(extra)):
            padded_copy(extra[k], top, rows, tile[first + k, :HEIGHT])
        copy_weights(weights, top, rows, shares)
        _add_products(source, top, tile, shares, _whole(rows), gram)
    mirror(gram)


@jitable
def add_newton_sums(
    source: Any,
    per_row: Any,
    loss: Any,
    w: Any,
    floor: float,
    gradient: Any,
    hessian: Any,
    tile: Any,
    step: Any,
) -> tuple[float, float]:
    """One pass for one output: fill in the gradient and, unless it is empty, the Hessian.

    Returns the loss, and the most that ``step``, unless it is empty, moves any score.
    """
    (y, weights, offset), spare, value, shift = per_row, len(tile) - SPARE, 0.0, 0.0
    shares, scores, curvatures = tile[spare, :HEIGHT], tile[spare + 1], tile[spare + 2]
    gradient[:], hessian[:] = 0.0, 0.0
    for top in range(0, y.shape[1], HEIGHT):
        rows = min(HEIGHT, y.shape[1] - top)
        whole = _whole(rows)
        _pack_columns(source, top, rows, tile)
        copy_weights(weights, top, rows, shares)
        if len(step):
            _combine_columns(tile, step, whole, scores)
            for i in range(rows):
                shift = max(shift, abs(scores[i]))
        _combine_columns(tile, w, whole, scores)
        for i in range(rows if len(offset) else 0):
            scores[i] += at(offset, top + i)
        value += call_loss(loss, tile[spare + 1 : spare + 2, :rows], y[0, top:], shares, curvatures, floor)
        for i in range(rows, whole):
            scores[i] = curvatures[i] = 0.0
        _add_gradient(tile, scores, whole, gradient)
        if len(hessian):
            for i in range(whole):
                curvatures[i] *= shares[i]
            _add_products(source, top, tile, curvatures, whole, hessian)
    mirror(hessian)
    return value, shift


@kernel
def newton_sums(
    source: Any, per_row: Any, loss: Any, w: Any, floor: float, gradient: Any, hessian: Any
) -> float:
    return add_newton_sums(source, per_row, loss, w, floor, gradient, hessian, tile_for(len(w)), w[:0])[0]


@borrowing
def _whole(rows: int) -> int:
    """Rounded up to whole vectors, which spares each loop a slow tail."""
    return (rows + 31) // 32 * 32


@leaf
def _combine_columns(tile: Any, w: Any, rows: int, scores: Any) -> None:
    last = len(w) - 1
    for i in range(rows):
        scores[i] = 0.0
    for j in range(0, len(w), 3):
        a, b, c = w[j], w[min(j + 1, last)], w[min(j + 2, last)]
        first, second, third = tile[j], tile[j + 1], tile[j + 2]
        for i in range(rows):
            scores[i] += a * first[i] + b * second[i] + c * third[i]


@leaf
def _add_gradient(tile: Any, slopes: Any, rows: int, gradient: Any) -> None:
    for j in range(0, len(gradient), 3):
        first, second, third = tile[j], tile[j + 1], tile[j + 2]
        a = b = c = 0.0
        for i in range(rows):
            a, b, c = a + slopes[i] * first[i], b + slopes[i] * second[i], c + slopes[i] * third[i]
        for k, total in enumerate((a, b, c)):
            if j + k < len(gradient):
                gradient[np.uintp(j + k)] += total
