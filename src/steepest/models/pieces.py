"""Columns cut into pieces, on which a network's first layer is piecewise linear in each column."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steepest.tables.rows import Matrix


class Pieces(NamedTuple):
    """Each piece follows one of the ``inputs`` columns from ``low`` to ``high``, and is level outside.

    >>> pieces = Pieces(1, np.array([0, 0]), np.array([0.0, 2.0]), np.array([2.0, 5.0]))
    >>> pieces.of(np.array([[1.0], [3.0], [1e9]])).tolist()
    [[1.0, 0.0], [2.0, 1.0], [2.0, 3.0]]
    """

    inputs: int
    columns: NDArray[np.intp]
    low: NDArray[np.float64]
    high: NDArray[np.float64]

    @property
    def origin(self) -> NDArray[np.float64]:
        """Each piece is measured from its point nearest to 0, so that a sparse matrix stays sparse."""
        return np.clip(0.0, self.low, self.high)

    def of(self, X: Matrix) -> Matrix:
        """A column for each piece, in float64."""
        if isinstance(X, np.ndarray):
            cells: Any = X.take(self.columns, axis=1).astype(float, copy=False)
            np.minimum(np.maximum(cells, self.low, out=cells), self.high, out=cells)
            cells -= self.origin
            return cells
        cells = X.tocsr()[:, self.columns].astype(float)
        cells.sum_duplicates()
        at = cells.indices
        cells.data = cells.data.clip(self.low[at], self.high[at]) - self.origin[at]
        cells.eliminate_zeros()
        return cells

    def beside(self, other: "Pieces") -> "Pieces":
        parts: Any = map(np.concatenate, zip(self[1:], other[1:], strict=True))
        return Pieces(self.inputs, *parts)
