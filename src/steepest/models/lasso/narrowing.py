"""Leaving columns out of the passes: for good where a bound proves them useless, or for a few steps."""

from copy import copy
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.models.compile import kernel
from steepest.models.lasso.quadratic import Indices
from steepest.models.linear.chunks import Array, Chunk, frozen
from steepest.models.linear.design import Design, split
from steepest.models.linear.objective import Objective
from steepest.models.losses import SQUARED
from steepest.models.threads import thread_map
from steepest.tables.rows import Block

# Columns are copied out, to be swept alone, once they are no more than this share.
NARROW = 0.4


def useful_columns(objective: Objective, l1: float, spreads: Vector) -> Indices:
    """The columns that can have a coefficient. In raw units most are too small ever to beat the penalty.

    The pull on a column is at most its spread times the root mean square of the rows' slopes. At the minimum
    that is at most the targets' own spread, or for the log-loss ``√(½·ln classes)``, by Pinsker's inequality.
    """
    design = objective.design
    if objective.loss == SQUARED:
        squared_slopes = design.sum(_target_squares, design.target_centre).max() / design.weight
    else:
        squared_slopes = np.log(max(objective.shape[1], 2)) / 2
    return np.flatnonzero(~(spreads[:-1] * np.sqrt(squared_slopes) <= l1 * objective.scales[:-1]))


def _target_squares(chunk: Chunk, centre: Array) -> Array:
    return np.square(chunk.y - centre[:, None]) @ chunk.row_weights()


def narrowed(design: Design, columns: Indices) -> Design:
    """A design in memory, cut down to a copy of some of its columns."""
    block: Any = design.rows
    if design.sparse or not block.X.flags.c_contiguous:
        X = block.X[:, columns]
    else:
        X = np.empty((design.count, len(columns)), block.X.dtype, order="F")
        cuts = np.linspace(0, design.count, len(design.chunks or ()) + 1).astype(int)
        thread_map(
            lambda i: _gather(frozen(block.X), columns, cuts[i], cuts[i + 1], X.T), range(len(cuts) - 1)
        )
    view = copy(design)
    view.rows, view.width, view.centre = (
        Block(X, block.y, block.weights),
        len(columns),
        design.centre[columns],
    )
    view.chunks = split(view.rows, view.centre, design.density, design.small)
    return view


@kernel
def _gather(X: Any, columns: Indices, top: int, end: int, out: Any) -> None:
    # A cache line's worth of rows at a time.
    for first in range(top, end, 8):
        for k, j in enumerate(columns):
            for i in range(first, min(first + 8, end)):
                out[k, i] = X[i, j]
