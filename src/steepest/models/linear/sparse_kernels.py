"""The compiled passes over CSR rows. Importing this module imports Numba."""

from typing import Any

import numpy as np

from steepest.models.compile import kernel
from steepest.models.linear.tiles import at
from steepest.models.losses import SQUARED, loss_and_slopes
from steepest.models.simd import load, prefetch, spread, store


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
        for n in range(starts[later], starts[later + 1], 8):
            prefetch(data, n)
            prefetch(indices, n)
        for n in range(starts[following], starts[following + 1]):
            prefetch(w, at(indices, n) * width)
        for k in range(0, width, 4):
            total = load(w, last + k)
            for n in range(starts[i], starts[i + 1]):
                total += spread(at(data, n)) * load(w, at(indices, n) * width + k)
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
            for n in range(starts[i], starts[i + 1]):
                place = at(indices, n) * width + k
                store(w, place, load(w, place) + spread(at(data, n)) * push)
    return distance
