"""Robust and clustered covariances, ``H⁻¹(Σ ggᵀ)H⁻¹``, from one pass over the rows' gradients ``g``.

``Z`` is a matrix with ``ZZᵀ = H⁻¹``. Working in its axes loses half as many digits as working with ``H⁻¹``.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steepest.models.fitted import Layer
from steepest.models.inference.passes import SLICE_ROWS, Answer, Scored, slices
from steepest.models.losses import Loss, Quantile
from steepest.models.prediction import Array
from steepest.tables.rows import Block

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
# A row whose leverage is this near to 1 is fitted exactly, whatever its noise.
FULL_LEVERAGE = 1e-8
# Rows that as a rule show a column to vary in more than one cluster.
FIRST_LOOK = 64
# A residual of this share of the values is zero.
ROUNDING = 1e-12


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
        if isinstance(self.loss, Quantile):
            # The fit passes through some rows, and the sign of their rounding must not choose their slopes.
            on_the_fit = abs(rows.scores - rows.y) <= ROUNDING * (abs(rows.y) + abs(rows.scores).mean())
            slopes = np.where(on_the_fit, 1 - self.loss.quantile, slopes)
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


class Clusters(NamedTuple):
    """One block's, or the whole table's."""

    labels: Array
    totals: Array
    """The sum of each one's gradients, flattened."""
    weights: Array
    marked: Array
    """Shape ``(2, 2, columns)``: a low and a high cluster among those where a column is not 0, and where
    it is not 1. They differ if there are several, and are −1 if there is none."""
    size: float
    exact: Array


def cluster_scatter(answer: Answer, gradients: Gradients) -> Scatter:
    """The gradients of a cluster are added before they are squared. It may have rows in many blocks."""
    blocks = filter(None, answer.rows.map(_block_clusters, answer.layer, gradients))
    found = _joined(list(blocks))
    if (count := int(np.count_nonzero(found.weights))) < 2:
        raise ValueError("Clustered errors need at least two clusters, but all the rows are in one.")
    totals = found.totals.reshape(len(found.labels), -1, len(found.exact)).swapaxes(0, 1)
    lone = ((found.marked[0] == found.marked[1]) & (found.marked[0] >= 0)).any(axis=0)
    return Scatter(totals.transpose(0, 2, 1) @ totals, found.size, found.exact, count, lone)


def _joined(blocks: list[Clusters]) -> Clusters:
    if len(blocks) == 1:
        return blocks[0]
    labels, index = _codes(np.concatenate([block.labels for block in blocks]))
    totals, weights, marked = np.zeros((len(labels), blocks[0].totals.shape[1])), np.zeros(len(labels)), []
    for block in blocks:
        places, index = np.split(index, [len(block.labels)])
        totals[places] += block.totals
        weights[places] += block.weights
        marked += list(np.where(block.marked < 0, -1, places[block.marked]))
    size, exact = sum(block.size for block in blocks), np.sum([block.exact for block in blocks], axis=0)
    return Clusters(labels, totals, weights, _ends(np.array(marked)), size, exact)


@np.errstate(all="ignore")
def _block_clusters(block: Block, layer: Layer, gradients: Gradients) -> Clusters | None:
    if block.groups is None or not block.shape[0]:
        return None
    labels, index = _codes(block.groups)
    axes = gradients.factor.shape[1]
    totals = np.zeros((len(labels), axes * (1 if gradients.loss.coupled else len(layer.bias))))
    marked, size, exact = np.full((2, 2, block.shape[1]), -1), 0.0, np.zeros((axes, axes))
    for rows in slices(replace(block, groups=index), layer, SLICE_ROWS):
        found, placed, leverages = gradients.of(rows)
        clusters = np.asarray(rows.groups)[:, None]
        # In one dimension, NumPy adds at given places many times faster.
        places = clusters * totals.shape[1] + np.arange(totals.shape[1])
        np.add.at(totals.ravel(), places.ravel(), (found * rows.weights[:, None]).swapaxes(0, 1).ravel())
        # Most columns are seen in two clusters at once, and need no further look.
        for span in slice(FIRST_LOOK), slice(FIRST_LOOK, None):
            if len(doubtful := np.flatnonzero((marked[0] == marked[1]).any(axis=0))):
                X = (
                    rows.X[span, doubtful]
                    if isinstance(rows.X, np.ndarray)
                    else rows.X[span][:, doubtful].toarray()
                )
                here = np.where(np.stack([X != 0, X != 1], axis=1), clusters[span, :, None], -1)
                marked[..., doubtful] = _ends(np.concatenate([marked[..., doubtful], here]))
        more = _size_and_exact(rows, gradients.own_weights(rows), axes, placed, leverages)
        size, exact = size + more[0], exact + more[1]
    return Clusters(labels, totals, np.bincount(index, block.weights), marked, size, exact)


def _ends(clusters: Array) -> Array:
    """The least and the greatest along the first axis, passing over −1."""
    high = clusters.max(axis=0)
    return np.array([np.where(clusters < 0, high, clusters).min(axis=0), high])


def _codes(labels: Array) -> tuple[Array, Array]:
    """The distinct labels, and each row's index among them."""
    if labels.dtype.kind in "OT":
        places: dict[Any, int] = {}
        index = np.array([places.setdefault(label, len(places)) for label in labels.tolist()])
        doubtful = distinct = np.fromiter(places, object)
    else:
        distinct, index = np.unique(labels, return_inverse=True)
        doubtful = distinct[-1:]  # That is where NaN is sorted to.
    if any(map(_is_missing, doubtful)):
        raise ValueError("cluster has missing labels. Drop those rows, or give each a cluster.")
    return distinct, index


def _is_missing(label: Any) -> bool:
    # pandas' NA is neither equal to itself nor unequal.
    return label is None or not isinstance(same := label == label, bool | np.bool_) or not same
