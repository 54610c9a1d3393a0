"""The two-class loss on a copy of the design that lies column by column, where that copy is small.

Every loop then runs along the rows, so it is as quick on three columns as on three hundred, and a Hessian
reads only its working set.
"""

import math
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.models.compiled.compile import kernel
from steepest.models.lasso.cholesky import Indices
from steepest.models.lasso.curvature import CERTAIN
from steepest.models.lasso.light import add, dot
from steepest.models.lasso.loss import Loss
from steepest.models.lasso.narrowing import gather
from steepest.models.linear.chunks import Array, SmallChunk, frozen
from steepest.models.linear.design import Design
from steepest.models.linear.objective import Objective
from steepest.models.losses import logistic

# Eight megabytes, which stay in the last cache.
MAX_ENTRIES = 2**20
# Rows at a time: four columns of them fill half of a level-1 cache.
BLOCK = 512
# A class with less of the weight than this is lost to rounding in one minus the other.
RAREST = 1e-6


def packs(design: Design) -> bool:
    return (
        design.chunks is not None and not design.sparse and design.count * (design.width + 1) <= MAX_ENTRIES
    )


class PackedLoss(Loss):
    def measure(self, spreads: Vector | None) -> Vector:
        design = self.design
        block: Any = design.rows
        if design.chunks and isinstance(design.chunks[0], SmallChunk):
            self.packed = design.chunks[0].design
        else:
            self.packed = np.empty((design.width + 1, design.count))
            gather(block.X, np.arange(design.width), self.packed[:-1], design.centre)
            self.packed[-1] = 1.0
        self.y, self.curvature = frozen(block.y), np.empty(design.count)
        self.weights = (self.packed[-1] if block.weights is None else block.weights) / design.weight
        if spreads is None:
            spreads = np.empty(len(self.packed))
            if not _spreads(self.packed, self.weights, spreads) < np.inf:
                design.refuse_not_finite()
        return spreads

    def null_coefficients(self, objective: Objective) -> Array:
        null, positive = np.zeros(self.shape), float(self.y.dot(self.weights))
        if self.intercept and RAREST < positive < 1 - RAREST:
            null[-1] = math.log(positive / (1 - positive))
            return null
        return super().null_coefficients(objective)

    def sweep(self, w: Vector) -> tuple[float, Vector]:
        self.design.passes += 1
        self.swept, gradient = w, np.zeros(len(w))
        return _sweep(self.packed, self.y, self.weights, w, gradient, self.curvature), gradient

    def curvature_at(self, w: Vector) -> Vector:
        if self.swept is not w:
            self.sweep(w)
        return self.curvature

    def share(self, size: int) -> float:
        return 1.0

    def hessian(self, w: Vector, working: Indices) -> Array:
        hessian = np.zeros((len(working), len(working)))
        _add_gram(self.packed, working, self.curvature_at(w), hessian)
        return hessian

    def largest_change(self, w: Vector, step: Vector) -> float:
        return np.abs(step.dot(self.packed)).max(where=self.curvature_at(w) > CERTAIN, initial=0.0)

    def focus(self, columns: Indices) -> None:
        """A pass over every column costs too little to be worth narrowing."""


@kernel
def _spreads(design: Array, weights: Vector, spreads: Vector) -> float:
    """Fill in each column's root mean square, and return their sum."""
    total = 0.0
    for j in range(len(design)):
        squares = 0.0
        for i in range(len(weights)):
            squares += weights[i] * design[j, i] * design[j, i]
        spreads[j] = np.sqrt(squares)
        total += spreads[j]
    return total


@kernel
def _sweep(
    design: Array, y: Vector, weights: Vector, w: Vector, gradient: Vector, curvature: Vector
) -> float:
    """The loss. Its gradient is added up, and each row's weighted curvature is filled in."""
    value, scores = 0.0, np.empty(BLOCK)
    for top in range(0, len(y), BLOCK):
        rows = slice(top, top + BLOCK)
        targets, shares, bends = y[rows], weights[rows], curvature[rows]
        slopes = scores[: len(targets)]
        for i in range(len(slopes)):
            slopes[i] = 0.0
        for j in range(len(w)):
            if w[j] != 0:
                add(slopes, w[j], design[j, top:])
        for i in range(len(slopes)):
            loss, slope = logistic(slopes[i], targets[i])
            value += shares[i] * loss
            slopes[i] = shares[i] * slope
            bends[i] = shares[i] * abs(slope) * (1 - abs(slope))
        for j in range(len(w)):
            gradient[j] += dot(slopes, design[j, top:])
    return value


@kernel
def _add_gram(design: Array, columns: Indices, weights: Vector, gram: Array) -> None:
    """Three by three entries at a time, whose sums stay in registers. Past the edge, a column repeats."""
    last, weighted = len(columns) - 1, np.empty((3, BLOCK))
    for top in range(0, len(weights), BLOCK):
        shares = weights[top : top + BLOCK]
        for down in range(0, len(columns), 3):
            for k in range(3):
                column = design[columns[min(down + k, last)], top:]
                for i in range(len(shares)):
                    weighted[k, i] = shares[i] * column[i]
            for left in range(0, down + 1, 3):
                u = design[columns[left], top:]
                v = design[columns[min(left + 1, last)], top:]
                w = design[columns[min(left + 2, last)], top:]
                au = av = aw = bu = bv = bw = cu = cv = cw = 0.0
                for i in range(len(shares)):
                    a, b, c = weighted[0, i], weighted[1, i], weighted[2, i]
                    au, av, aw = au + a * u[i], av + a * v[i], aw + a * w[i]
                    bu, bv, bw = bu + b * u[i], bv + b * v[i], bw + b * w[i]
                    cu, cv, cw = cu + c * u[i], cv + c * v[i], cw + c * w[i]
                sums = au, av, aw, bu, bv, bw, cu, cv, cw
                for k in range(9):
                    i, j = down + k // 3, left + k % 3
                    if j <= i <= last:
                        gram[i, j] = gram[j, i] = gram[i, j] + sums[k]
