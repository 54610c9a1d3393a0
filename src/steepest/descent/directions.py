"""Direction rules: each turns a gradient into a way to go, and never touches ``w``."""

import numpy as np

from steepest.descent.line import Point, Vector


class Direction:
    """The base of every rule. Only ``direction`` is required."""

    def direction(self, gradient: Vector) -> Vector:
        """The way to go from the point last arrived at."""
        raise NotImplementedError

    def arrive(self, point: Point) -> None:
        """Learn from a point that the run has adopted, the start included."""

    def reset(self) -> None:
        """Forget what was learnt, because it led to a failed search."""


class Gradient(Direction):
    """Walk straight downhill, ``v = -g``.

    >>> Gradient().direction(np.array([3.0, 4.0]))
    array([-3., -4.])
    """

    def direction(self, gradient: Vector) -> Vector:
        return -gradient


class Normalized(Direction):
    """Walk downhill at unit speed, ``v = -g / |g|``.

    >>> Normalized().direction(np.array([3.0, 4.0]))
    array([-0.6, -0.8])
    """

    def direction(self, gradient: Vector) -> Vector:
        return -gradient / (np.linalg.norm(gradient) or 1.0)
