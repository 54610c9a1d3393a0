"""The everyday table: one output, few columns, and few enough rows for one thread.

There a pass takes less time than the Python around it, so Newton's steps run in one compiled call. That
handles only a plain run to a single minimum. At any sign of trouble it declines, and the descent loop, which
can say what is wrong, starts over.
"""

import math

import numpy as np

from steepest.descent.factor import factorize
from steepest.descent.result import Result, Trace
from steepest.models.design.chunks import Array, frozen
from steepest.models.design.dense import source_of
from steepest.models.linear.judge import FINE, TIGHT, reached, stopping_gap
from steepest.models.linear.objective import Objective
from steepest.models.linear.proximal.kinks import least_slopes
from steepest.models.linear.rank import ILL_CONDITIONED
from steepest.models.linear.run import Run, error_statistics
from steepest.models.losses.blocks import compiles, handle
from steepest.models.settings import LinearSettings

# Past this many coefficients, or rows times their square, a second thread and a sample of the rows do better.
MAX_SIZE, MAX_WORK = 128, 2**26
MAX_ROWS = 2**17
# A run that takes more steps is in some trouble.
MAX_STEPS = 30
# On fewer rows than this NumPy takes under a millisecond, so not even an eager fit waits for Numba.
EAGER_ROWS = 100


def solve_narrow(
    objective: Objective, settings: LinearSettings, start: Array | None, many: bool = False
) -> Run | None:
    design, loss, penalty, (size, outputs) = (
        objective.design,
        objective.loss,
        objective.penalty,
        objective.shape,
    )
    fits = size <= MAX_SIZE and size < design.count <= min(MAX_ROWS, MAX_WORK // size**2)
    if not (fits and outputs == 1 and design.in_memory and loss.convex and compiles(loss)) or loss.quadratic:
        return None
    worthwhile = (settings.eager or many) and design.count >= EAGER_ROWS
    if settings.tol == 0 or (design.small and not (worthwhile or objective.kinked)):
        return None
    block, mean_loss = design.block, objective.mean_loss
    if design.sparse and not design.small:
        return None
    if (source := source_of(block.X.toarray() if design.sparse else block.X, design.centre)) is None:
        return None
    from steepest.models.linear.narrow_kernel import newton_steps

    bare = not (objective.penalised or objective.kinked)
    tol = stopping_gap(
        settings.tol, FINE if many or (objective.penalised and not objective.kinked) else TIGHT
    )
    limit = MAX_STEPS if settings.max_iter is None else min(settings.max_iter, MAX_STEPS)
    record, hessian, kinks = np.empty((limit + 1, 2 * size + 3)), np.empty((size, size)), np.empty((3, size))
    record[0, :size] = mean_loss.null if start is None else start.ravel()
    ceiling = math.inf if start is None else mean_loss.at_null.value
    steps, passes, gap = newton_steps(
        source,
        (frozen(block.y.reshape(1, -1)), frozen(block.weights), frozen(block.offset)),
        handle(loss),
        (design.weight, float(penalty.l1), float(penalty.l2), tol, float(loss.drift), ceiling),
        (bool(penalty.positive), bool(objective.intercept), bare and not many, not many),
        objective.scales,
        record,
        hessian,
        kinks,
    )
    design.passes += passes
    if not gap >= 0:
        return None
    points, gradients, values = (
        record[: steps + 1, :size],
        record[: steps + 1, size:-3],
        record[: steps + 1, -3],
    )
    evidence = "proximal Newton decrement" if objective.kinked else "Newton decrement"
    x, jac, fun = points[-1].copy(), gradients[-1].copy(), float(values[-1])
    result = Result(x, fun, jac, steps, *reached(fun, gap, evidence))
    if settings.trace:
        result.trace = Trace(points, values, gradients, record[1 : steps + 1, -2], record[: steps + 1, -1])
    answer = Run(result, values.tolist(), dict(enumerate(points)))
    if objective.kinked:
        result.jac, answer.statistics["gap"] = least_slopes(x, jac, kinks), np.array(gap)
    elif bare and not many:
        factor = factorize(objective.with_penalty(hessian), 1 / ILL_CONDITIONED)
        if factor.flat.size or factor.inflation > ILL_CONDITIONED:
            return None
        answer.statistics = error_statistics(objective, factor, factor.flat)
    return answer
