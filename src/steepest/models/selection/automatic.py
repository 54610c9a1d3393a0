"""Cross-validation with nothing to set: the grid comes from the data, and the score is the held-out loss."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steepest.models.design.chunks import Array
from steepest.models.fitted import Fitted
from steepest.models.linear.fit import checked_mean_loss
from steepest.models.selection.folds import dealt_folds
from steepest.models.selection.paths import (
    Grid,
    best_of,
    cross_validate,
    refit,
    typical_curvature,
    zeroing_strength,
)
from steepest.models.selection.scores import mean_losses
from steepest.models.settings import LinearSettings
from steepest.tables.rows import Rows

# Held-out loss changes little when the strength changes by less than a factor of two.
STRENGTHS_PER_DECADE = 4
# The weakest L1 penalty tried, as a share of the one that zeroes the column that is easiest to zero.
WEAKEST = 1e-4
# With no more rows than columns a far weaker one would only fit the rows exactly, and slowly.
WEAKEST_WHEN_WIDE = 1e-3
# An L2 strength is felt beside a column's variance; these multiples of it span "all" to "almost nothing".
RIDGE_SPAN = (1e2, 1e-6)


def fit_cross_validated(
    rows: Rows, settings: LinearSettings, *, l1_ratio: float, folds: int = 5, names: Sequence[str] = ()
) -> Fitted:
    """The fit under the strength with the least held-out loss. ``l1_ratio`` is the penalty's L1 share.

    The record's statistics hold the strengths tried, as ``cv_strengths``, and their ``cv_losses``.
    """
    if not 0 <= l1_ratio <= 1:
        raise ValueError(f"The L1 ratio must be from 0 to 1, not {l1_ratio}.")
    searching = replace(settings, method="auto", learning_rate=None, tol=None, max_iter=None, trace=False)
    grid = Grid([l1_ratio], strengths(rows, searching, l1_ratio, names)[None])
    search = cross_validate(
        dealt_folds(rows, folds),
        searching,
        grid,
        lambda test, layers: -mean_losses(settings.task, test, layers, settings.loss),
    )
    fitted = refit(rows, settings, grid, best_of(search.scores), names=names)
    fitted.statistics.update(cv_strengths=grid.strengths[0], cv_losses=-search.scores.mean(axis=0)[0])
    return fitted


def strengths(rows: Rows, settings: LinearSettings, l1_ratio: float, names: Sequence[str] = ()) -> Array:
    """From one that leaves nothing to one that changes almost nothing, whatever the columns' units."""
    penalty = settings.penalty
    scales = 1.0 if penalty.scales is None else np.where(penalty.scales > 0, penalty.scales, np.inf)
    mean_loss = checked_mean_loss(rows, settings, names)
    spreads = np.sqrt(mean_loss.design.moments.variance) / scales
    spreads = spreads[spreads > 0]
    if not len(spreads):
        return np.ones(1)
    curvature = typical_curvature(mean_loss)
    high, low = RIDGE_SPAN[0] * curvature * spreads.max() ** 2, RIDGE_SPAN[1] * curvature * spreads.min() ** 2
    if l1_ratio:
        high = zeroing_strength(rows, settings) / l1_ratio or 1.0
        tall = rows.shape[0] > rows.shape[1]
        weakest = high * (WEAKEST * spreads.min() / spreads.max() if tall else WEAKEST_WHEN_WIDE)
        low = min(weakest, low / (1 - l1_ratio)) if l1_ratio < 1 and tall else weakest
    return np.geomspace(high, low, math.ceil(STRENGTHS_PER_DECADE * math.log10(high / low)) + 1)
