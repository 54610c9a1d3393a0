"""Leaving columns out of the passes: for good where a bound proves them useless, or for a few steps."""

from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.models.compiled.compile import kernel
from steepest.models.compiled.threads import thread_map
from steepest.models.lasso.cholesky import Indices
from steepest.models.linear.chunks import Array, Chunk, DenseChunk
from steepest.models.linear.design import Design, split
from steepest.models.linear.objective import Objective
from steepest.models.losses import SQUARED
from steepest.tables.rows import Block

# Columns are copied out, to be swept alone, once they are no more than this share.
NARROW = 0.4
# The entries that take long enough to read to be worth waking a thread.
THREAD_ENTRIES = 2**21
# A cache line from each of this many rows stays in the level-1 cache until its columns are all read.
GATHERED_ROWS = 64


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
    if design.sparse or design.small:
        X = block.X[:, columns]
    else:
        X = np.empty((design.count, len(columns)), block.X.dtype, order="F")
        gather(block.X, columns, X.T)
    view = copy(design)
    view.rows = Block(X, block.y, block.weights)
    view.width, view.centre = len(columns), design.centre[columns]
    view.chunks = split(view.rows, view.centre, design.density, design.small)
    far = any(isinstance(chunk, DenseChunk) and chunk.far for chunk in design.chunks or ())
    for chunk in view.chunks:
        if isinstance(chunk, DenseChunk):
            chunk.far = far
    return view


def gather(X: Any, columns: Indices, out: Any, shift: Any = 0.0, factor: Any = 1.0) -> None:
    """``out[:] = ((X[:, columns] − shift) * factor).T``."""
    shift, factor = np.full(len(columns), shift), np.full(len(columns), factor)
    pieces = min(1 + X.size // THREAD_ENTRIES, 16)
    cuts = [len(X) * piece // pieces for piece in range(pieces + 1)]
    (view := X.view()).flags.writeable = False  # Numba would compile again for an array that is not.
    thread_map(lambda rows: _gather(view, columns, shift, factor, *rows, out), pairwise(cuts))


@kernel
def _gather(X: Any, columns: Indices, shift: Vector, factor: Vector, top: int, end: int, out: Any) -> None:
    for first in range(top, end, GATHERED_ROWS):
        for k, j in enumerate(columns):
            source, line = X[first:, j], out[k, first : min(first + GATHERED_ROWS, end)]
            for i in range(len(line)):
                line[i] = (source[i] - shift[k]) * factor[k]
