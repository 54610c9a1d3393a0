"""A first look at each block: its weight, and a centre within the bulk of each column."""

from typing import Any, NamedTuple

import numpy as np

from steepest.models.design.chunks import Array
from steepest.tables.rows import Block

# The median of this many rows is within the bulk of each column, which is all that centring needs.
CENTRE_ROWS = 31


class Outline(NamedTuple):
    weight: float
    centre: Array
    target_centre: Array
    density: float
    """The share of entries that differ from their centre."""
    sparse: bool
    itemsize: int
    weighted: bool
    offset: bool
    target_spread: float
    """About the range of the middle half of the targets; of several targets, the least."""


def outline(block: Block) -> Outline | None:
    """None if no row has any weight."""
    X, weights = block.X, block.weights
    weight = float(X.shape[0] if weights is None else weights.sum())
    if not weight > 0:
        return None
    places = _PLACES * weight
    index = places.astype(int) if weights is None else weights.cumsum().searchsorted(places, "right")
    sparse = not isinstance(X, np.ndarray)
    centre, density = _sparse_centre(X, index) if sparse else _dense_centre(X[index])
    targets = block.y[index].reshape(CENTRE_ROWS, -1)
    targets.sort(axis=0)
    if np.count_nonzero(np.isfinite(centre)) < len(centre):
        centre[:] = 0.0
    middle = targets[CENTRE_ROWS // 2]
    has = weights is not None, block.offset is not None
    low, high = targets[CENTRE_ROWS // 4], targets[-1 - CENTRE_ROWS // 4]
    spread = min(top - bottom for bottom, top in zip(low.tolist(), high.tolist(), strict=True))
    return Outline(weight, centre, middle, density, sparse, X.dtype.itemsize, *has, spread)


def _dense_centre(sample: Array) -> tuple[Array, float]:
    sample.sort(axis=0)
    centre = sample[CENTRE_ROWS // 2].astype(np.float64)
    return centre, np.count_nonzero(sample != centre) / max(sample.size, 1)


def _sparse_centre(X: Any, index: Array) -> tuple[Array, float]:
    """Zero but for columns that are stored in full, so that centring fills nothing in."""
    sample, centre = X[index].tocsr(), np.zeros(X.shape[1])
    full = np.flatnonzero(np.bincount(sample.indices, minlength=len(centre)) == CENTRE_ROWS)
    centre[full] = _dense_centre(sample[:, full].toarray())[0]
    return centre, max(X.nnz, 1) / max(X.shape[0] * X.shape[1], 1)


def scattered(count: int) -> Array:
    """Places in [0, 1). Steps of the golden ratio spread evenly, and fall into step with no cycle."""
    return np.arange(1, count + 1) * ((5**0.5 - 1) / 2) % 1


_PLACES = scattered(CENTRE_ROWS)
