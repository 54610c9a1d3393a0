"""The minimum of a quadratic with kinks, approximately, when its Hessian is known only through products."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from steepest.descent.conjugate import conjugate_gradients
from steepest.descent.line import Vector
from steepest.models.linear.proximal.quadratic import kkt_violation

# The share of the squared residual that a solve may leave. Newton's next step deals with the rest.
LEFT = 1e-3
# Conjugate gradients stop to revise the signs after this many steps, if they have crossed a kink.
PATIENCE = 12
MAX_PRODUCTS = 2000
MAX_HALVINGS = 30


class Products(NamedTuple):
    times: Callable[[Vector], Vector]
    diagonal: Vector


def descend_quadratic(
    products: Products, gradient: Vector, w: Vector, kinks: Vector, ridge: Vector
) -> tuple[Vector, Vector]:
    """A point near the minimiser, and the quadratic's gradient there.

    Each round fixes the signs, runs conjugate gradients, and sets to zero what they took across a kink.
    """
    hessian = Products(lambda v: products.times(v) + ridge * v, products.diagonal + ridge)
    above, below, noise = kinks
    kinked = above + below > 0
    x, slopes, budget, goal = w, gradient, MAX_PRODUCTS, None
    while budget > 0:
        signs = np.where(x != 0, np.sign(x), -np.sign(slopes) * (kkt_violation(slopes, above, below) > noise))
        inverse = ((signs != 0) | ~kinked) / hessian.diagonal
        residual = -slopes - above * signs
        size = residual**2 @ inverse
        goal = LEFT * size if goal is None else goal
        if size <= goal:
            break
        signs *= kinked
        step, used = _step_on_signs(hessian, residual, inverse, x, signs, goal / 2, budget)
        budget -= used
        for _ in range(MAX_HALVINGS):
            trial = np.where(signs * (x + step) < 0, 0.0, x + step)
            change, budget = hessian.times(trial - x), budget - 1
            if (residual - change / 2) @ (trial - x) > 0:
                break
            step /= 2
        else:
            break
        x, slopes = trial, slopes + change
    return x, slopes


def _step_on_signs(
    hessian: Products, residual: Vector, inverse: Vector, x: Vector, signs: Vector, goal: float, budget: int
) -> tuple[Vector, int]:
    """The step on the coordinates where ``inverse`` is not zero, and the number of products used."""
    step, used = residual * inverse, 0
    states = conjugate_gradients(hessian.times, residual, lambda left: left * inverse)
    for used, state in enumerate(islice(states, budget), 1):
        step = state.solution if used > 1 or state.curvature > 0 else step
        if state.size <= goal or (used >= PATIENCE and (signs * (x + step) < 0).any()):
            break
    return step, used
