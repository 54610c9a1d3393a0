"""The spread of a fit's residuals, for losses that assume no distribution."""

import numpy as np

from steepest.models.fitted import Layer
from steepest.models.inference.passes import LONG_SLICE_ROWS, Answer, slices
from steepest.models.losses import Loss
from steepest.models.prediction import Array
from steepest.tables.rows import Block

# The shares at which the residuals' quantiles are kept.
LEVELS = np.arange(1, 400) / 400
# Quantiles of this many residuals are good to three digits.
MAX_RESIDUALS = 2**22


def residual_quantiles(answer: Answer) -> dict[str, Array]:
    """At `LEVELS`. With whole-number weights they are those of the repeated rows."""
    stride = -(-answer.rows.shape[0] // MAX_RESIDUALS)
    residuals, weights, y = np.hstack([*answer.rows.map(_residuals, answer.layer, answer.loss, stride)])
    order = np.argsort(residuals)
    residuals, ends = residuals[order], np.cumsum(weights[order] / min(weights.min(), 1.0))
    places = LEVELS * (ends[-1] - 1)
    below, above = (
        residuals.take(ends.searchsorted(np.floor(places) + k, "right"), mode="clip") for k in (0, 1)
    )
    return {
        "residual_quantiles": below + places % 1 * (above - below),
        "target_range": np.quantile(y, LEVELS[[0, -1]]),
    }


def _residuals(block: Block, layer: Layer, loss: Loss, stride: int) -> Array:
    parts = [
        np.array([rows.y[0] - loss.mean(rows.scores)[0], rows.weights, rows.y[0]])[:, ::stride]
        for rows in slices(block, layer, LONG_SLICE_ROWS)
    ]
    return np.hstack([np.zeros((3, 0)), *parts])
