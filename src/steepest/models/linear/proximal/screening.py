"""Safe screening: leaving out the columns that a bound proves can never have a coefficient."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steepest.models.design.chunks import Array
from steepest.models.design.narrowing import NARROW, narrowed
from steepest.models.linear.mean_loss import MeanLoss
from steepest.models.linear.null import constant_means
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import SNAPSHOT_COEFFICIENTS, Run
from steepest.models.settings import Penalty

# Up to this many columns, their Gram matrix costs little more than the pass that would screen them.
SCREENED_WIDTH = 32


class Screened(NamedTuple):
    mean_loss: MeanLoss
    penalty: Penalty
    kept: Array
    """The rows of the coefficients that are left, the intercept's last."""

    def widen(self, answer: Run) -> Run:
        """A run on the columns that are left, as one on all of them."""
        shape = self.kept[-1] + 1, self.mean_loss.shape[1]

        def whole(flat: Array) -> Array:
            points = np.zeros((*flat.shape[:-1], *shape))
            points[..., self.kept, :] = flat.reshape(*flat.shape[:-1], len(self.kept), -1)
            return points.reshape(*flat.shape[:-1], -1)

        records: tuple[Any, ...] = answer.result, answer.result.trace
        for record in filter(None, records):
            record.x, record.jac = whole(record.x), whole(record.jac)
        small = math.prod(shape) <= SNAPSHOT_COEFFICIENTS
        answer.snapshots = {step: whole(w) for step, w in answer.snapshots.items() if small}
        return answer


def screened(objective: Objective) -> Screened | None:
    """None unless most columns go, as in raw units they often do.

    A column's gradient is at most its spread times the root mean square of the rows' slopes, which the loss
    bounds wherever it is below the null model's.
    """
    design, mean_loss, loss = objective.design, objective.mean_loss, objective.loss
    if design.width <= SCREENED_WIDTH or not design.in_memory or loss.slope_bound(1.0) == math.inf:
        return None
    # Any constant's loss is above the minimum, and least squares has one at hand.
    above = constant_means(design, loss, design.target_centre) if loss.quadratic else mean_loss.at_null
    reach = spreads_of(mean_loss)[:-1] * math.sqrt(loss.slope_bound(above.value))
    useful = np.flatnonzero(~(reach <= objective.penalty.l1 * objective.scales[:-1]))
    if not 0 < len(useful) <= NARROW * design.width:
        return None
    penalty = replace(objective.penalty, scales=objective.scales[useful])
    return Screened(mean_loss.on(narrowed(design, useful)), penalty, np.append(useful, design.width))


def spreads_of(mean_loss: MeanLoss) -> Array:
    """The root mean square of each column of the design."""
    design = mean_loss.design
    if (gram := design.known("gram")) is not None:
        return np.sqrt(gram.diagonal()[: design.width + 1])
    mean, variance = design.moments
    return np.sqrt(np.append(variance + (mean - design.centre) ** 2, 1.0))
