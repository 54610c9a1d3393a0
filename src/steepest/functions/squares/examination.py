"""Decides what the end of a descent is when the quick test has left a doubt, or finds a way on from it.

First the descent goes on with a Jacobian that is measured with care. What doubt is left after that is settled
by the second-order test and by profiles.
"""

from collections.abc import Callable

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.derivatives.noise import EPSILON
from steepest.functions.squares.batch import Batch, length
from steepest.functions.squares.compiled.algebra import LEAST_SLOPE
from steepest.functions.squares.compiled.review import NEGLIGIBLE
from steepest.functions.squares.compiled.state import End
from steepest.functions.squares.noise import measure_noise
from steepest.functions.squares.profiles import judge_by_profiles, judge_inert, take_lower, undetermined

# A given slope is wrong if it misses the differences by more than this share, beyond their error.
WRONG = 1e-3
# A problem that is still finding lower points after this many examinations is running off.
ROUNDS = 12


def solve(batch: Batch, descend: Callable[[Batch], None] = Batch.descend) -> None:
    """Descend and examine until every problem has its final ``end``."""
    batch.s["probing"] = True
    for _ in range(ROUNDS):
        descend(batch)
        if min(batch.end.tolist()) >= End.MINIMUM:
            break
        batch.where(batch.end < End.MINIMUM, examine)
        if min(batch.end.tolist()) >= End.MINIMUM:
            break
    else:
        batch.where(batch.end == End.RUNNING, give_up)
    if min(batch.value.tolist()) < LEAST_SLOPE**2:
        batch.end[(batch.value < LEAST_SLOPE**2) & batch.r.any(axis=1) & batch.succeeded] = End.UNDERFLOW


def give_up(batch: Batch) -> None:
    batch.measure()
    batch.p["named"] = named = undetermined(batch)
    batch.end[:] = np.where(named.any(axis=1), End.PLATEAU, End.ROUGH)


def examine(batch: Batch) -> None:
    careful = batch.s["central"].copy()
    # A parameter that is linear only up to a kink promises what no step delivers.
    batch.p["linear"][
        (batch.end == End.STUCK) & (batch.s["gain"] > 1e3 * batch.tolerance + 1e-3 * batch.value)
    ] = False
    batch.where(~careful, take_care)
    batch.where(careful, examine_thoroughly)


def take_care(batch: Batch) -> None:
    """Go on with central differences, whose steps suit the noise as measured."""
    stuck = batch.end == End.STUCK
    batch.where(stuck, measure_noise)
    batch.where(~batch.s["searched"] & batch.s["fresh"], Batch.find_linear)
    batch.s["central"] = True
    batch.resume()
    batch.where(batch.s["given"], check_jacobian)


def check_jacobian(batch: Batch) -> None:
    batch.measure()
    measured = batch.copy()
    measured.s["given"], measured.p["linear"], measured.p["due"] = False, False, True
    measured.measure()
    allowed = WRONG * np.maximum(batch.p["slope"], measured.p["slope"]) + 10 * measured.p["blur"]
    batch.p["named"] = wrong = (length(batch.jacobian - measured.jacobian) > allowed) & batch.free
    batch.end[wrong.any(axis=1)] = End.WRONG_JACOBIAN


def examine_thoroughly(batch: Batch) -> None:
    s = batch.s
    batch.measure()
    stuck, progressed = batch.end == End.STUCK, batch.value < s["examined"] - 100 * batch.tolerance
    s["examined"] = batch.value
    batch.where(stuck & progressed & (s["noise_share"] == 0), measure_noise)
    batch.where((batch.end != End.RUNNING) & ~batch.exact & ~batch.linear, second_order_test)
    batch.where(progressed & (batch.end == End.STUCK), Batch.resume)
    batch.where(batch.end != End.RUNNING, judge_inert)
    batch.where((batch.end == End.CONVERGED) | (batch.end == End.STUCK), judge_by_profiles)
    batch.end[batch.succeeded & s["loud"]] = End.ROUGH


def second_order_test(batch: Batch) -> None:
    """Measure the part of the Hessian that ``JᵀJ`` leaves out, and see whether it leaves a way down."""
    s, scale, count = batch.s, batch.p["scale"][:, None], batch.w.shape[1]
    # Axes that are at right angles both in JᵀJ and in the parameters' scales. Those that JᵀJ lacks come last.
    _, spans, axes = np.linalg.svd(np.nan_to_num(batch.root / scale))
    moving = ~batch.p["held"] | (batch.free & (batch.p["slope"] == 0))
    axes *= moving[:, None]
    spans[spans <= EPSILON * spans[:, :1]] = np.inf
    distance = np.sqrt(np.maximum(1e-6 * batch.value, 1e3 * s["rounding"]))
    reach = np.fmin(spans * distance[:, None], np.fmax(1e-3, np.cbrt(s["noise"] / s["magnitude"]))[:, None])
    steps = axes * reach[:, :, None] * scale

    def excess(step: Vector) -> Vector:
        w = batch.inside(batch.w + step)
        return np.where((w == batch.w + step).all(axis=1), np.vecdot(batch.r, batch.at(w) - batch.r), np.nan)

    ahead, second = [excess(steps[:, i]) for i in range(count)], np.zeros(steps.shape)
    for i in range(count):
        second[:, i, i] = ahead[i] + excess(-steps[:, i])
        for j in range(i):
            second[:, i, j] = second[:, j, i] = excess(steps[:, i] + steps[:, j]) - ahead[i] - ahead[j]
    second = np.where(np.isfinite(second) & (abs(second) > 4 * s["rounding"][:, None, None]), second, 0.0)
    duals = axes / reach[:, :, None] / scale
    batch.second[:], s["curved"] = duals.mT @ second @ duals, True
    changes = steps @ batch.jacobian
    hessian = changes @ changes.mT + second
    sizes = np.sqrt(np.maximum(abs(hessian).max(axis=2), s["rounding"][:, None]))
    curvatures, turned = np.linalg.eigh(np.nan_to_num(hessian / sizes[:, None] / sizes[:, :, None]))
    slopes = ((np.vecdot(changes, batch.r[:, None]) / sizes)[:, None] @ turned)[:, 0]
    gain = np.sum(slopes**2 / np.where(curvatures > 1e-3, curvatures, np.inf), axis=1)
    batch.end[gain > NEGLIGIBLE * batch.value + 100 * batch.tolerance] = End.STUCK
    batch.where(
        curvatures[:, 0] < -1e-3,
        leave_saddle,
        ((turned[:, :, 0] / sizes)[:, None] @ steps)[:, 0],
    )


def leave_saddle(batch: Batch, way: Vector) -> None:
    w, way = batch.w.copy(), way / length(way / batch.p["scale"])[:, None]
    shares = [sign * share for share in (1.0, 0.1, 1e-2, 1e-3) for sign in (1, -1)]
    take_lower(batch, [w + share * way for share in shares])
