"""The covariance of a fit's parameters, from the Jacobian that its last step measured."""

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.curves.problem import Squares
from steepest.functions.curves.uncertainty import Uncertainty
from steepest.functions.squares.batch import Batch
from steepest.functions.squares.compiled.state import End, Stage
from steepest.functions.squares.profiles import undetermined
from steepest.functions.squares.run import ONLY, Solution

# A sparse Jacobian is made dense for its covariance, up to this many numbers.
MAX_NUMBERS = 50_000_000
# A difference for the delta method moves each parameter by at most this share of its scale, but for noise.
REACH = 3e-5


def measure_uncertainty(problem: Squares, solution: Solution, residuals: Vector) -> Uncertainty:
    batch, task, loss, w = (
        solution.batch or made_dense(problem, solution),
        problem.task,
        problem.loss,
        solution.w,
    )
    if loss:
        # Huber's covariance rests on the Jacobian of the residuals themselves.
        batch = batch.copy()
        slopes = loss.slopes(residuals)
        batch.jacobian[0] /= np.where(slopes > 0, slopes, np.inf)
        batch.run(Stage.FACTOR_JACOBIAN)
    p, s, root, null = batch.p[0], batch.s, batch.root[0], np.zeros((0, len(w)))
    room = np.minimum(w - task.lower, task.upper - w)
    unknown = (room == 0) & (task.lower < task.upper)
    if batch.end.item() != End.MINIMUM:
        inert = np.diag(batch.free[0] & (p["slope"] == 0) & ~unknown)
        # A parameter on a tail has a slope, yet nothing holds it.
        inert |= np.diag(p["named"] & (batch.end.item() == End.PLATEAU))
        null = np.vstack([batch.null[0] / np.where(p["norm"] > 0, p["norm"], 1.0), inert])
    unknown |= p["named"] | undetermined(batch)[0] if len(null) or s["central"].item() else False
    rank = int(np.count_nonzero(root.any(axis=1)))
    freedom = float(len(residuals) - rank)
    if loss:
        variance = loss.variance(residuals, rank) if freedom > 0 else np.nan
    elif problem.absolute:
        variance, freedom = 1.0, np.inf
    else:
        variance = batch.value.item() / freedom if freedom > 0 else np.nan
    share = max(REACH, s["noise_share"].item() ** (1 / 3))
    reach = np.minimum(share * p["scale"], np.where(room > 0, room, np.inf))
    return Uncertainty(w, root, null, unknown, reach, variance, freedom)


def made_dense(problem: Squares, solution: Solution) -> Batch:
    (points, count), task = solution.jacobian.shape, problem.task
    if max(points, count) * count > MAX_NUMBERS:
        raise ValueError(
            f"A covariance needs the Jacobian as a dense matrix, and {points:,} × {count:,} is above the "
            f"limit of {MAX_NUMBERS:,} numbers. Work with result.jac, which is sparse."
        )
    batch = Batch.at_start(None, ONLY, solution.w[None], solution.r[None], task.lower, task.upper, 0)  # type: ignore[arg-type]
    batch.jacobian[0] = solution.jacobian.T.toarray()
    batch.p["slope"] = slopes = np.linalg.norm(batch.jacobian[0], axis=1)
    batch.p["blur"] = 1e-7 * slopes
    batch.run(Stage.FACTOR_JACOBIAN)
    return batch
