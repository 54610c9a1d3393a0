"""The methods that users name, each a direction rule and a step rule."""

from copy import deepcopy

from steepest.descent.directions import (
    Adam,
    ConjugateGradient,
    Direction,
    Gradient,
    Momentum,
    Nesterov,
    Normalized,
)
from steepest.descent.quasi_newton import BFGS, LBFGS
from steepest.descent.rates import FixedRate, Rate
from steepest.descent.steps import Search, Step

DIRECTIONS: dict[str, type[Direction]] = {
    "gradient": Gradient,
    "normalized": Normalized,
    "momentum": Momentum,
    "nesterov": Nesterov,
    "adam": Adam,
    "cg": ConjugateGradient,
    "bfgs": BFGS,
    "lbfgs": LBFGS,
}


def choose(
    method: str | Direction, learning_rate: Rate | None, tol: float | None = None
) -> tuple[Direction, Step]:
    """The rules for any method but ``"auto"``, which each kind of problem builds for itself.

    With ``tol=0``, a run with a given rate takes every step that is finite, even as it blows up.
    """
    if isinstance(method, Direction):
        # A copy, so that one run's memory never leaks into the next.
        rule = deepcopy(method)
    elif isinstance(method, str) and method in DIRECTIONS:
        rule = DIRECTIONS[method]()
    else:
        raise ValueError(
            f"Unknown method {method!r}. Choose from auto, {', '.join(DIRECTIONS)}, "
            "or give an instance of a subclass of steepest.Direction."
        )
    if learning_rate is None:
        return rule, Search(rule.newton)
    return rule, FixedRate(learning_rate, rule, persist=tol == 0)
