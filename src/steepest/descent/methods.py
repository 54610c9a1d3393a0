"""The methods that users name, each a direction rule and a step rule."""

from collections.abc import Callable

from steepest.descent.directions import Direction, Gradient, Normalized
from steepest.descent.steps import Backtracking, FixedRate, Step

DIRECTIONS: dict[str, type[Direction]] = {"gradient": Gradient, "normalized": Normalized}


def choose(
    method: str | Direction, learning_rate: float | Callable[[int], float] | None
) -> tuple[Direction, Step]:
    """The rules for any method but ``"auto"``, which each kind of problem builds for itself."""
    if isinstance(method, str):
        if method not in DIRECTIONS:
            raise ValueError(f"Unknown method {method!r}. Choose from auto, {', '.join(DIRECTIONS)}.")
        method = DIRECTIONS[method]()
    return method, Backtracking() if learning_rate is None else FixedRate(learning_rate)
