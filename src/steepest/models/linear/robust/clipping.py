"""Keeping a few huge targets, such as codes for a missing value, from drowning the others' digits.

Far from the fit a robust loss is a straight line, so the minimum does not depend on how far out a target
is. It is moved in to a limit, and if the fit then stays clear of it, that fit is the true one.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from steepest.models.design.chunks import Array, Chunk
from steepest.models.design.passes import greatest
from steepest.models.linear.mean_loss import MeanLoss
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import Run
from steepest.models.losses import Loss
from steepest.tables.rows import Block

# The first limit, in typical distances from the targets' centre, and its growth if the fit comes near it.
FAR = 1e3


def solve_clipped(objective: Objective, solve: Callable[[Objective], Run]) -> Run:
    design, centre = objective.design, float(objective.design.target_centre[0])
    farthest = design.sum(_farthest, centre, add=greatest)
    if not FAR * design.target_spread < farthest < math.inf:
        return solve(objective)
    logs, weight = design.sum(_log_distances, centre)
    limit = FAR * (design.target_spread or math.exp(logs / weight))
    while limit < farthest:
        clipped = MeanLoss(design.changed(_clipped, centre, limit), objective.loss, objective.intercept)
        answer = solve(Objective(clipped, objective.penalty))
        design.passes, result = clipped.design.passes, answer.result
        near, beyond = design.sum(_beyond, answer.loss or objective.loss, result.x[:, None], centre, limit)
        if not near:
            extra, before = beyond / design.weight, f"{result.fun:.10g}"
            result.fun, answer.values = result.fun + extra, [value + extra for value in answer.values]
            result.message = result.message.replace(before, f"{result.fun:.10g}", 1)
            if result.trace is not None:
                result.trace.fun = result.trace.fun + extra
            return answer
        limit *= FAR
    return solve(objective)


def _farthest(chunk: Chunk, centre: float) -> float:
    return np.maximum(chunk.y.max() - centre, centre - chunk.y.min())


def _log_distances(chunk: Chunk, centre: float) -> Array:
    """For a geometric mean, where most targets equal their centre."""
    distances = np.abs(chunk.y[0] - centre)
    return np.array([np.log(distances[distances > 0]).sum(), np.count_nonzero(distances)])


def _clipped(block: Block, centre: float, limit: float) -> Block:
    return replace(block, y=block.y.clip(centre - limit, centre + limit))


def _beyond(chunk: Chunk, loss: Loss, coefficients: Array, centre: float, limit: float) -> Array:
    """Of the rows past the limit: how many are not on the straight part there, and the loss left out."""
    far = np.flatnonzero(chunk.weigh(np.abs(chunk.y[0] - centre) > limit))
    y, scores, weights = chunk.y[0, far], chunk.scores(coefficients)[0, far], chunk.row_weights()[far]
    # A little inside the limit, since a row that the fit passes through may lie on either side by rounding.
    edges, slopes = y.clip(centre - limit, centre + limit), loss.terms(scores, y)[1]
    inside = loss.terms(scores, edges + (centre - edges) / FAR)[1]
    return np.array([np.count_nonzero(inside != slopes), weights @ (slopes * (edges - y))])
