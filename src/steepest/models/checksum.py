"""Notices when a user changes the arrays that a fitted model still refers to."""

import zlib

import numpy as np

from steepest.tables.rows import Block, Rows

# A pass over a large X would slow every fit. This many cells of each array take some microseconds.
MOST_CELLS = 2**14


def checksum(rows: Rows) -> int | None:
    """Of all the rows or, if they are many, of evenly spaced ones. None for rows that are not in memory.

    >>> rows = Block(np.eye(3), np.ones(3))
    >>> before, rows.X[2, 0] = checksum(rows), 5
    >>> checksum(rows) == before
    False
    """
    if not isinstance(rows, Block):
        return None
    total = 0
    for cells in rows.X if isinstance(rows.X, np.ndarray) else rows.X.data, rows.y, rows.weights, rows.offset:
        if cells is not None:
            total = zlib.crc32(cells[:: cells.size // MOST_CELLS + 1].tobytes("A"), total)
    return total
