"""Makes any direction rule respect bounds."""

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.line import Point, Vector
from steepest.descent.quasi_newton import Secant
from steepest.functions.problem.objective import Objective


class Boxed(Direction):
    """Hides from a rule the variables that a bound holds, and leaves them where they are."""

    def __init__(self, rule: Direction, objective: Objective) -> None:
        self.rule, self.objective = rule, objective
        self.last: Point | None = None

    def arrive(self, point: Point) -> None:
        self.free = ~self.objective.blocked(point.w, point.gradient)
        last, self.last = self.last, point
        if not isinstance(self.rule, Secant):
            self.rule.arrive(point)
        elif last:
            step = point.w - last.w
            self.rule.learn(step, (point.gradient - last.gradient) * (self.free | (step != 0)))

    def direction(self, gradient: Vector) -> Vector:
        assert self.last
        direction = self.rule.direction(gradient * self.free)
        return np.where(self.free & ~self.objective.blocked(self.last.w, -direction), direction, 0.0)

    def reset(self) -> None:
        self.rule.reset()


def boxed(rule: Direction, objective: Objective) -> Direction:
    return Boxed(rule, objective) if objective.bounded else rule
