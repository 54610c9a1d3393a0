"""What Huber and quantile fits share: their start, and the sizes of their residuals."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from steepest.descent.line import Vector
from steepest.models.design.chunks import Array, Chunk
from steepest.models.linear.mean_loss import MeanLoss
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import Run
from steepest.models.settings import Penalty

# Fits another loss from its null model, to a relative gap or to the usual one.
Inner: TypeAlias = Callable[[MeanLoss, Penalty, float | None], Run]

# Differences of the objective below this share of it are rounding.
ROUNDING = 1e-13


class Residuals(NamedTuple):
    """Weighted means over the rows."""

    inside: float
    """Of the squares of the residuals within an edge."""
    outside: float
    """The share of the others."""
    size: float
    """Of the sizes of all."""


def robust_start(objective: Objective, start: Array | None) -> tuple[Vector, float, float]:
    """The start, by default a typical target; and the residuals' mean size there and with no columns."""
    null = np.zeros(objective.shape[0])
    null[-1] = objective.design.target_centre[0]
    if not math.isfinite(baseline := residuals_at(objective, null).size):
        objective.design.refuse_not_finite()
    if start is not None and (size := residuals_at(objective, start.ravel()).size) <= baseline:
        return start.ravel(), size, baseline
    return null, baseline, baseline


def residuals_at(objective: Objective, w: Vector, edge: float = math.inf) -> Residuals:
    return Residuals(
        *(objective.design.sum(_residual_sums, w[:, None], edge) / objective.design.weight).tolist()
    )


def _residual_sums(chunk: Chunk, coefficients: Array, edge: float) -> Array:
    sizes = chunk.scores(coefficients)[0]
    np.abs(np.subtract(sizes, chunk.y[0], out=sizes), out=sizes)
    outside = sizes > edge
    total, weight = chunk.weigh(sizes).sum(), chunk.weigh(outside).sum()
    sizes *= ~outside
    return np.array([sizes.dot(chunk.weigh(sizes)), weight, total])
