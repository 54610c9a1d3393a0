"""Robust and clustered covariances, ``H⁻¹(Σ ggᵀ)H⁻¹``, from one pass over the rows' gradients ``g``.

``Z`` is a matrix with ``ZZᵀ = H⁻¹``. Working in its axes loses half as many digits as working with ``H⁻¹``.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from steepest.models.fitted import Layer
from steepest.models.inference.passes import SLICE_ROWS, Answer, Scored, slices
from steepest.models.losses import Loss
from steepest.models.prediction import Array
from steepest.tables.rows import Block

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
# A row whose leverage is this near to 1 is fitted exactly, whatever its noise.
FULL_LEVERAGE = 1e-8


class Gradients(NamedTuple):
    """How to find the rows' gradients in the axes of ``factor``."""

    loss: Loss
    factor: Array
    curvature: Callable[[Array, Array], Array] | None
    counts: bool
    class_weights: Array | None

    def of(self, rows: Scored) -> tuple[Array, Array, Array | None]:
        """Shape ``(targets, rows, axes)``, for a weight of 1; the rows in those axes; and their leverages."""
        _, slopes, curvatures = self.loss.terms(rows.scores, rows.y)
        if self.loss.coupled:
            axes = self.factor.reshape(rows.X.shape[1] + 1, len(slopes), -1)
            parts = (slope[:, None] * (rows.X @ axes[:-1, k] + axes[-1, k]) for k, slope in enumerate(slopes))
            return np.array([sum(parts)]), slopes.T[:, :0], None
        placed = rows.X @ self.factor[:-1] + self.factor[-1]
        curvatures = self.curvature(rows.scores, rows.y) if self.curvature else curvatures
        # Where the Hessian is the identity, a row's leverage is its squared length.
        leverages = np.broadcast_to(curvatures, slopes.shape)[0] * np.square(placed).sum(axis=1)
        return slopes[:, :, None] * placed, placed, leverages

    def own_weights(self, rows: Scored) -> Array:
        """The part of each weight that is not a number of repeats."""
        if not self.counts:
            return rows.weights
        classes = rows.y[0].astype(np.intp)
        return np.ones(len(classes)) if self.class_weights is None else self.class_weights[classes]


class Scatter(NamedTuple):
    """``Σ ggᵀ`` for each target, and where it sees no noise."""

    sums: Array
    size: float
    """The number of rows, repeats included."""
    exact: Array
    """``Σ uuᵀ`` over the directions ``u`` in which one row alone decides the fit."""
    clusters: int = 0
    lone: Any = False
    """Which columns tell one cluster from the rest."""


def scatter(answer: Answer, gradients: Gradients, kind: str) -> Scatter:
    return Scatter(*answer.sum(_row_sums, gradients, LEVERAGE_POWERS[kind], height=SLICE_ROWS))


def _row_sums(rows: Scored, gradients: Gradients, power: int) -> list[Any]:
    found, placed, leverages = gradients.of(rows)
    own = gradients.own_weights(rows)
    # A row that stands for several adds its gradient that many times; a precise one has a larger gradient.
    squares = rows.weights * own
    if power and leverages is not None:
        squares = squares / np.maximum(1 - own * leverages, FULL_LEVERAGE) ** power
    found *= np.sqrt(squares)[:, None]
    return [found.transpose(0, 2, 1) @ found, *_size_and_exact(rows, own, found.shape[2], placed, leverages)]


def _size_and_exact(rows: Scored, own: Array, axes: int, placed: Array, leverages: Any) -> list[Any]:
    alone = np.zeros((0, axes)) if leverages is None else placed[rows.weights * leverages > 1 - FULL_LEVERAGE]
    return [(rows.weights / own).sum(), alone.T / np.square(alone).sum(axis=1) @ alone]


def cluster_scatter(answer: Answer, gradients: Gradients) -> Scatter:
    """The gradients of a cluster are added before they are squared. It may have rows in many blocks."""
    labels, totals, tallies, sizes, exacts = zip(
        *filter(None, answer.rows.map(_block_clusters, answer.layer, gradients)), strict=True
    )
    distinct, index = _codes(np.concatenate(labels))
    if len(distinct) < 2:
        raise ValueError("Clustered errors need at least two clusters, but all the rows are in one.")
    total, tally = (_by_cluster(index, np.concatenate(parts)).swapaxes(0, 1) for parts in (totals, tallies))
    filled, unlike_one, count = tally
    # A 0/1 column marks a cluster by its zeros as well.
    lone = np.count_nonzero(filled, axis=0) == 1
    lone |= (np.count_nonzero(count - filled, axis=0) == 1) & (unlike_one == count - filled).all(axis=0)
    return Scatter(total.transpose(0, 2, 1) @ total, sum(sizes), np.sum(exacts, axis=0), len(distinct), lone)


@np.errstate(all="ignore")
def _block_clusters(block: Block, layer: Layer, gradients: Gradients) -> tuple[Any, ...] | None:
    if block.groups is None or not block.shape[0]:
        return None
    labels, index = _codes(block.groups)
    block = Block(block.X, block.y, block.weights, offset=block.offset, groups=index)
    totals = np.zeros(
        (len(labels), 1 if gradients.loss.coupled else len(layer.bias), gradients.factor.shape[1])
    )
    tallies, size, exact = np.zeros((len(labels), 3, block.shape[1]), np.int32), 0.0, 0.0
    for rows in slices(block, layer, SLICE_ROWS):
        found, placed, leverages = gradients.of(rows)
        present, index = np.unique(np.asarray(rows.groups), return_inverse=True)
        totals[present] += _by_cluster(index, found.swapaxes(0, 1) * rows.weights[:, None, None])
        X = rows.X if isinstance(rows.X, np.ndarray) else rows.X.toarray()
        tallies[present] += _by_cluster(index, np.stack([X != 0, X != 1, X == X], axis=1).astype(np.int32))
        more = _size_and_exact(rows, gradients.own_weights(rows), found.shape[2], placed, leverages)
        size, exact = size + more[0], exact + more[1]
    used = tallies[:, 2, 0] > 0
    return labels[used], totals[used], tallies[used], size, exact


def _codes(labels: Array) -> tuple[Array, Array]:
    """The distinct labels, and each row's index among them."""
    cells = labels.tolist() if labels.dtype.kind in "OT" else None
    distinct = np.unique(labels) if cells is None else np.fromiter(dict.fromkeys(cells), object)
    if any(map(_is_missing, distinct if cells else distinct[-1:])):
        raise ValueError("cluster has missing labels. Drop those rows, or give each a cluster.")
    if cells is None:
        return distinct, distinct.searchsorted(labels)
    places = {label: place for place, label in enumerate(distinct)}
    return distinct, np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))


def _is_missing(label: Any) -> bool:
    # pandas' NA is neither equal to itself nor unequal.
    return label is None or not isinstance(same := label == label, bool | np.bool_) or not same


def _by_cluster(index: Array, values: Array) -> Array:
    """The sums of the rows of ``values`` that share an index, all of which occur."""
    order = np.argsort(index, kind="stable")
    return np.add.reduceat(values[order], np.flatnonzero(np.diff(index[order], prepend=-1)))
