"""The quick test of a point where the descent has converged: one more call confirms most minima."""

from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.derivatives.noise import mixture
from steepest.functions.squares.compiled.algebra import add, clear, dot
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
def firm_rise(value: Any, rounding: Any, noise_share: Any) -> Any:
    """A parameter that can cross its whole scale for less may be on a tail that only levels off."""
    return LOOSE * TOLERANCE * value + rounding * (1 + LOOSE * (noise_share == 0))


@helper
def plan_probe(fit: Fit) -> Stage:
    """Ask for a point in a mix of all directions, each as far as it takes to change the residuals alike."""
    s, p, n = fit.s, fit.p, len(fit.p)
    s.end = End.CONVERGED
    exact = s.value <= (EXACT * s.noise) ** 2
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
            variance += (fit.root[i, j] / q.scale) ** 2
            step += fit.root[i, j] * WEIGHTS[i % len(WEIGHTS)]
        q.step = step * distance / np.sqrt(n)
        if (q.lower < q.upper and not q.slope) or (
            variance * firm_rise(s.value, s.rounding, s.noise_share) > 1 and not (q.linear or exact)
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
    expected = dot(miss, miss)
    for i in range(len(miss)):
        miss[i] += reached[i] - fit.r[i]
    accurate = s.central or dot(miss, miss) <= PROBE_MISS**2 * expected
    mild = 2 * len(fit.p) * abs(dot(fit.r, miss)) <= MILD * expected
    if accurate and (mild or s.value <= (EXACT * s.noise) ** 2):
        s.end = End.MINIMUM
    elif abs(dot(fit.r, miss)) > expected and not s.central:
        # So sharp a minimum may be a ripple of noise.
        s.end = End.STUCK
    return Stage.DONE
