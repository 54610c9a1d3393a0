"""The coefficients' variances: classical ones from the fit's Hessian, robust ones from one more pass.

A fit leaves ``statistics["inverse_factor"]``, a matrix ``Z`` with ``ZZᵀ = H⁻¹``. Working with ``Z`` loses
half as many digits as working with ``H⁻¹``. Results have one row for each output, and the intercept last.
"""

from typing import Any

import numpy as np

from steepest.models.fitted import Fitted, Layer
from steepest.models.losses import LOSSES, loss_and_slopes
from steepest.models.prediction import Array, forward
from steepest.models.settings import Task
from steepest.tables.rows import Block, Rows

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
SLICE_ROWS = 2048
EPSILON = np.finfo(float).eps
# The share of its terms' size by which a long sum may differ when it is added in another order.
ROUNDING = 1000 * EPSILON


def classical(fitted: Fitted) -> Array:
    """The diagonal of ``H⁻¹``."""
    return np.square(_by_output(fitted, fitted.statistics["inverse_factor"])).sum(axis=-1)


def robust(fitted: Fitted, rows: Rows, kind: str, counts: bool) -> Array:
    """The diagonal of ``H⁻¹(Σ ggᵀ)H⁻¹`` over the rows' gradients ``g``."""
    factor = fitted.statistics["inverse_factor"]
    if rows.shape[1] != len(fitted.layers[0].weights):
        raise ValueError(f"These rows have {rows.shape[1]} columns, not those of the fit.")
    weight = loss = rounding = scatter = 0.0
    for part in rows.map(_sums, fitted.task, fitted.layers[0], factor, LEVERAGE_POWERS[kind], counts):
        weight, loss, rounding, scatter = (
            weight + part[0],
            loss + part[1],
            rounding + part[2],
            scatter + part[3],
        )
    _confirm_rows(fitted, weight, loss, rounding)
    axes = _by_output(fitted, factor)
    return (axes @ scatter * axes).sum(axis=-1)


def tied(fitted: Fitted) -> Array:
    """For each column and the intercept, whether collinearity leaves its coefficient undetermined."""
    return np.count_nonzero(fitted.statistics["flat"], axis=1) > 0


def _by_output(fitted: Fitted, vectors: Array) -> Array:
    """Shape ``(outputs, coefficients, vectors)``. Several classes each count from the first."""
    weights = fitted.layers[0].weights
    if fitted.task != "multiclass":
        return vectors[None]
    classes = vectors.reshape(len(weights) + 1, weights.shape[1], vectors.shape[1]).transpose(1, 0, 2)
    return classes[1:] - classes[0]


def _confirm_rows(fitted: Fitted, weight: float, loss: float, rounding: float) -> None:
    """The fit recorded its loss to full precision, so that loss is a checksum of the rows."""
    then = float(fitted.statistics["weight"])
    if abs(weight - then) > ROUNDING * then:
        fault = f"their weights add up to {weight:.12g}, not {then:.12g}"
    elif not abs(loss - fitted.result.fun * weight) <= ROUNDING * loss + rounding:
        fault = f"their mean loss is {loss / weight:.12g}, not {fitted.result.fun:.12g}"
    else:
        return
    raise ValueError(
        f"These are not the rows of the fit: {fault}. If X, y or the weights were changed after the fit, "
        "pass the original ones to summary(X, y, sample_weight), or fit again."
    )


def _sums(block: Block, task: Task, layer: Layer, factor: Array, power: int, counts: bool) -> list[Any]:
    """A block's weight, its loss and that loss's rounding error, and ``Σ ggᵀ`` in the factor's axes."""
    if not isinstance(block.X, np.ndarray):
        block = Block(block.X.tocsr(), block.y, block.weights)
    sums: list[Any] = [0.0] * 4
    for start in range(0, block.shape[0], SLICE_ROWS):
        part = _slice_sums(block.take(slice(start, start + SLICE_ROWS)), task, layer, factor, power, counts)
        sums = [total + term for total, term in zip(sums, part, strict=True)]
    return sums


def _slice_sums(block: Block, task: Task, layer: Layer, factor: Array, power: int, counts: bool) -> list[Any]:
    X, weights = block.X, np.ones(block.shape[0]) if block.weights is None else block.weights
    slopes = forward(X, [layer], "identity").T.copy()
    loss = loss_and_slopes(LOSSES[task], slopes, np.atleast_2d(block.y.T), weights)
    slopes /= np.where(weights > 0, weights, 1)
    noise = ROUNDING * (abs(X) @ np.abs(layer.weights) + np.abs(layer.bias)).T
    rounding = (noise * (np.abs(slopes) + noise)).sum(axis=0) @ weights

    # A row that stands for several adds its gradient that many times; a precise one has a larger gradient.
    own = np.ones_like(weights) if counts else weights
    if task == "multiclass":
        axes = factor.reshape(len(layer.weights) + 1, len(slopes), -1)
        gradients = [sum(slope[:, None] * (X @ axes[:-1, k] + axes[-1, k]) for k, slope in enumerate(slopes))]
    else:
        placed = X @ factor[:-1] + factor[-1]
        # Where the Hessian is the identity, a row's leverage is its squared length.
        room = np.maximum(1 - own * np.square(placed).sum(axis=1), EPSILON) if power else 1.0
        gradients = [placed * (slope / room ** (power / 2))[:, None] for slope in slopes]
    roots = [np.sqrt(weights * own)[:, None] * gradient for gradient in gradients]
    return [weights.sum(), loss, rounding, np.array([root.T @ root for root in roots])]
