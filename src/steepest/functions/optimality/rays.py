"""Tells level ground, which is a flat minimum, from the tail of a slope, which is not."""

from enum import Enum, auto

import numpy as np

from steepest.descent.line import Line, Point, Vector
from steepest.descent.loop import Judge
from steepest.descent.verdict import Status, Verdict
from steepest.functions.derivatives.resolution import Gauge

# Where to look for the end of a plateau, in lengths of the ray's heading: finely at first.
DISTANCES = np.concatenate([2.0 ** np.arange(-4, 4, 0.5), 4.0 ** np.arange(2, 16)])
# And ever closer to where a variable is 0, since its size there is unknown.
SHARES = 1 - 2.0 ** -np.arange(1, 40)
# The three rises whose onsets are compared are this factor apart.
RUNG = 1e3
BISECTIONS = 30


class Settled(Judge):
    """Ends a descent that only tests a point, once it expects to gain less than ``enough``."""

    def __init__(self, enough: float) -> None:
        self.enough = enough

    def check(self, line: Line) -> Verdict | None:
        return None if -line.slope > self.enough else Verdict(Status.MINIMUM, "")


class Side(Enum):
    """What ``f`` does on one side of a point."""

    LEVEL = auto()
    WALL = auto()
    SLOPE = auto()
    """It changes so gradually that the point is on the tail of a slope."""


class Ray:
    """The values of ``f`` far along a heading on which it hardly changes at first."""

    def __init__(self, gauge: Gauge, point: Point, heading: Vector, origin: float) -> None:
        self.gauge, self.point, self.heading = gauge, point, heading
        self.origin = origin
        """The distance at which the variables that move are 0, or back at the start."""

    @classmethod
    def of_variable(cls, gauge: Gauge, point: Point, i: int) -> "Ray":
        heading = np.zeros(len(point.w))
        heading[i] = max(abs(point.w[i]), gauge.usual[i])
        return cls(gauge, point, heading, -point.w[i] / heading[i])

    def change(self, distance: float) -> float:
        objective = self.gauge.objective
        return objective.value(objective.project(self.point.w + distance * self.heading)) - self.point.value

    def cupped(self) -> bool:
        """Whether ``f``, where it first clearly rises, rises on both sides alike. This takes few calls."""
        for distance in (0.1 * 10.0 ** np.arange(9)).tolist():
            low, high = sorted([self.change(distance), self.change(-distance)])
            if high > self.gauge.tolerance:
                return low > high / 10
        return False

    def sides(self) -> list[Side]:
        """Both sides. The objective remembers any lower point that they hold."""
        inward = np.sort(np.concatenate([DISTANCES, abs(self.origin) * SHARES])) if self.origin else DISTANCES
        way = -1 if self.origin < 0 else 1
        return [self.side((way * inward).tolist()), self.side((-way * DISTANCES).tolist())]

    def side(self, distances: list[float]) -> Side:
        visible, level, lowest = self.gauge.visible, 0.0, 0.0
        for distance in distances:
            change = self.change(distance)
            if change > RUNG**2 * visible or (lowest < -self.gauge.tolerance and change > lowest / 2):
                break
            lowest = min(lowest, change)
            level = distance if change <= visible else level
        else:
            return Side.LEVEL if level == distances[-1] else Side.SLOPE
        if self.gauge.beaten(self.point):
            return Side.SLOPE
        # Ever lower rises begin ever closer to a true edge, while down a tail they keep their distance.
        low, middle, high = (self.onset(level, distance, visible * RUNG**k) for k in range(3))
        return Side.WALL if middle - low <= 0.4 * (high - middle) or high - low < 1e-7 * high else Side.SLOPE

    def onset(self, near: float, far: float, rise: float) -> float:
        """How far away ``f`` has risen by ``rise``, by bisection."""
        for _ in range(BISECTIONS):
            middle = (near + far) / 2
            near, far = (near, middle) if self.change(middle) > rise else (middle, far)
        return abs(far)
