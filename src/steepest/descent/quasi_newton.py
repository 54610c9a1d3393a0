"""Direction rules that learn a metric from how the gradient changes: ``v = −Hg``, with ``H ≈ (∇²f)⁻¹``."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.line import Point, Vector


class Secant(Direction):
    """The base of rules that learn from each step ``s`` and the change of gradient ``y`` over it."""

    newton = True
    last: Point | None = None

    def arrive(self, point: Point) -> None:
        last, self.last = self.last, point
        if last is not None:
            self.learn(point.w - last.w, point.gradient - last.gradient)

    def learn(self, s: Vector, y: Vector) -> None:
        """Make ``Hy = s``, unless the step shows no positive curvature."""
        raise NotImplementedError

    def good_rate(self, curvature: float, distance: float, steps: int) -> float:
        return 0.5


def unit_scale(gradient: Vector) -> float:
    """The metric before anything is known, in which the step has length 1."""
    return 1 / (float(np.linalg.norm(gradient)) or 1.0)


class BFGS(Secant):
    """BFGS in factor form, ``H = ZZᵀ``, which rounding cannot make indefinite.

    >>> rule = BFGS()
    >>> rule.learn(np.array([1.0]), np.array([4.0]))
    >>> rule.direction(np.array([8.0]))
    array([-2.])
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.axes: Vector | None = None

    def direction(self, gradient: Vector) -> Vector:
        if self.axes is None:
            return -unit_scale(gradient) * gradient
        return -(self.axes @ gradient) @ self.axes

    def learn(self, s: Vector, y: Vector) -> None:
        if not (sy := float(s @ y)) > 0:
            return
        if self.axes is None:
            self.axes = math.sqrt(sy / (y @ y)) * np.eye(len(s))
        along: Any = np.linalg.solve(self.axes.T, s)
        if (turn := bfgs_turn(along, self.axes @ y)) is not None:
            self.axes += np.outer(turn, s)


def bfgs_turn(s: Vector, y: Vector) -> Vector | None:
    """The ``u`` of the update ``Z ← Z(I + suᵀ)``, with ``s`` and ``y`` measured along ``Z``'s columns.

    None if the step shows no positive curvature that floats can hold.
    """
    sy, ss = float(s.dot(y)), float(s.dot(s))
    if not (0 < sy < math.inf and ss > 0):
        return None
    turn = s / (math.sqrt(sy) * math.sqrt(ss)) - y / sy
    return turn if math.isfinite(turn.dot(turn)) else None


class LBFGS(Secant):
    """BFGS from the last ``memory`` steps only, in time and space linear in the variables.

    ``precondition(g)`` applies a first guess at ``H``, and may be replaced between steps. With ``rescale``,
    that guess is multiplied by ``s·y / y·Hy`` of the latest step; turn it off if its size is already right.

    >>> rule = LBFGS(precondition=lambda g: g / np.array([2.0, 20.0]), rescale=False)
    >>> rule.direction(np.array([6.0, 20.0]))
    array([-3., -1.])
    """

    def __init__(
        self, memory: int = 10, precondition: Callable[[Vector], Vector] | None = None, rescale: bool = True
    ) -> None:
        self.memory = memory
        self.precondition = precondition
        self.rescale = rescale
        self.store = np.empty((2, memory, 0))
        self.reset()

    def reset(self) -> None:
        self.count = 0
        self.scale = 1.0
        self.curvatures = np.zeros(0)
        # The inverse of the triangle R[i, j] = sᵢ·yⱼ, i no later than j. It turns the usual two loops over
        # the memory into four matrix products.
        self.inverse = np.zeros((0, 0))
        self.projected: tuple[Vector | None, Vector] = None, self.curvatures
        """The latest gradient, and its product with each step."""

    def learn(self, s: Vector, y: Vector) -> None:
        slot = self.vacate(len(s))
        self.steps[slot], self.changes[slot] = s, y
        self.link(slot, self.steps.dot(y))
        self.projected = None, self.curvatures

    def arrive(self, point: Point) -> None:
        """As ``learn``, with no copies, and one pass over the steps for both this and the direction."""
        last, self.last = self.last, point
        if last is None:
            return
        gradient, (known, before) = point.gradient, self.projected
        slot = self.vacate(len(gradient))
        np.subtract(point.w, last.w, self.steps[slot])
        y = np.subtract(gradient, last.gradient, self.changes[slot])
        after = self.steps.dot(gradient)
        self.projected = gradient, after
        reusable = known is last.gradient and len(before) == len(after)
        self.link(slot, after - before if reusable else self.steps.dot(y))

    def vacate(self, size: int) -> int:
        """The row for a new pair: one more, or that of the oldest once the memory is full."""
        slot = self.count % self.memory
        if slot < len(self.inverse):
            self.inverse[slot] = 0.0
            return slot
        if self.store.shape[2] != size:
            self.store = np.empty((2, self.memory, size))
        self.steps, self.changes = self.store[0, : slot + 1], self.store[1, : slot + 1]
        inverse, self.inverse = self.inverse, np.zeros((slot + 1, slot + 1))
        self.inverse[:slot, :slot] = inverse
        self.curvatures = np.concatenate([self.curvatures, [0.0]])
        return slot

    def link(self, slot: int, overlaps: Vector) -> None:
        """Extend the triangle's inverse by the new pair, given each step's product with its ``y``."""
        y, inverse = self.changes[slot], self.inverse
        if not 0 < (sy := float(self.steps[slot].dot(y))) < math.inf:
            self.store[:, slot], self.projected = 0.0, (None, self.curvatures)
            return
        self.count += 1
        self.curvatures[slot], overlaps[slot] = sy, 0.0
        inverse[:, slot] = inverse.dot(overlaps) / -sy
        inverse[slot, slot] = 1 / sy
        if self.rescale:
            self.scale = sy / y.dot(self.guess(y))

    def guess(self, gradient: Vector) -> Vector:
        return gradient if self.precondition is None else self.precondition(gradient)

    def direction(self, gradient: Vector) -> Vector:
        if not self.count:
            return -self.guess(gradient) if self.precondition else -unit_scale(gradient) * gradient
        if self.projected[0] is not gradient:
            self.projected = gradient, self.steps.dot(gradient)
        alpha = self.inverse.dot(self.projected[1])
        rest = alpha.dot(self.changes)
        rest -= gradient
        direction = self.guess(rest)
        direction *= self.scale
        beta = self.changes.dot(direction)
        beta += self.curvatures * alpha
        direction -= beta.dot(self.inverse).dot(self.steps)
        return direction
