"""The quick test of a point where the descent has converged: one more call confirms most minima."""

from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.derivatives.noise import mixture
from steepest.functions.squares.compiled.algebra import add, clear, compare, dot
from steepest.functions.squares.compiled.state import EXACT, TOLERANCE, End, Fit, Stage, helper
from steepest.functions.squares.compiled.steps import ask_step, full_step

# The probe changes the residuals by this share of their length: above the tolerance, and still local.
PROBE = 3e-5
# The Jacobian is good enough for a verdict and for errors if it predicts the probe within this share.
PROBE_MISS = 2e-4
# A saddle needs a direction in which the second-order term outweighs JᵀJ. Spread over all directions, a
# share below this makes that unlikely.
MILD = 0.25
# A rise is beyond doubt at this many times the tolerance.
LOOSE = 1e3
WEIGHTS = mixture(97) / 0.75


@helper
def firm_rise(value: Any, rounding: Any) -> Any:
    """A parameter that can cross its whole scale for less may be on a tail that only levels off."""
    # Loud noise leaves no room for a margin.
    return LOOSE * TOLERANCE * value + np.minimum(LOOSE * rounding, np.maximum(rounding, value / LOOSE))


@helper
def plan_probe(fit: Fit) -> Stage:
    """Ask for a point in a mix of all directions, each as far as it takes to change the residuals alike."""
    s, p, n = fit.s, fit.p, len(fit.p)
    s.end = End.CONVERGED
    exact = s.value <= (EXACT * s.noise) ** 2 and not s.noise_share
    if not (s.probing and s.error < (0.3 if s.noise_share else 0.01 if s.central else PROBE_MISS)) or s.loud:
        return Stage.DONE
    if (
        s.curved
        and not s.noise_share
        and full_step(p, fit.root, fit.work) > LOOSE * (TOLERANCE * s.value + s.rounding)
    ):
        # Only the second-order term holds the point, and that was learnt and not measured.
        return Stage.DONE
    distance = np.sqrt(max(PROBE**2 * s.value + s.gain, 100 * n * s.rounding))
    if not s.central:
        distance = max(distance, 20 / PROBE_MISS * s.noise)
    for j in range(n):
        q, variance, step = p[j], 0.0, 0.0
        for i in range(n):
            variance += (fit.root[i, j] / (max(q.scale, q.span) if s.noise_share else q.scale)) ** 2
            step += fit.root[i, j] * WEIGHTS[i % len(WEIGHTS)]
        q.step = step * distance / np.sqrt(n)
        if (q.lower < q.upper and not q.slope) or (
            variance * firm_rise(s.value, s.rounding) > 1 and not (q.linear or exact)
        ):
            return Stage.DONE
    if exact and not s.given:
        s.end = End.MINIMUM
        return Stage.DONE
    ask_step(p)
    return Stage.READ_PROBE


@helper
def read_probe(fit: Fit, reached: Vector) -> Stage:
    """It is a minimum if the residuals followed their linear model."""
    s, miss = fit.s, fit.miss
    clear(miss)
    for j in range(len(fit.p)):
        add(miss, fit.p[j].w - fit.p[j].asked, fit.jacobian[j])
    expected, _, missed, _ = compare(miss, reached, fit.r)
    accurate, second = s.central or missed <= PROBE_MISS**2 * expected, abs(dot(fit.r, miss))
    mild = 2 * len(fit.p) * second <= MILD * expected
    if accurate and (mild or s.value <= (EXACT * s.noise) ** 2):
        s.end = End.MINIMUM
    elif second > expected and not s.central:
        # So sharp a minimum may be a ripple of noise.
        s.end = End.STUCK
    return Stage.DONE
