"""Gradients from differences, taken along axes whose lengths make the curvature about 1."""

import math

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.functions.derivatives.noise import EPSILON, mixture
from steepest.functions.derivatives.resolution import Gauge
from steepest.functions.problem.objective import Objective
from steepest.functions.problem.task import Task

# Central differences cost twice as much as forward ones, but they also measure each axis's curvature.
CENTRAL_EVERY = 4
# A difference moves no variable by more than this share of its size.
FARTHEST_DIFFERENCE = 0.01
# A forward step, in roots of the noise: long enough to rise above it, and short enough to stay straight.
FORWARD_STEP = 30.0


class Axes:
    """One axis along each variable; ``axes`` holds their lengths. It gives the objective its differences."""

    def __init__(self, gauge: Gauge, axes: Vector, central: bool = False) -> None:
        self.gauge, self.objective = gauge, gauge.objective
        self.axes = axes
        self.central = central
        self.frozen = self.objective.lower == self.objective.upper
        """The axes that are never moved along."""
        self.countdown = CENTRAL_EVERY
        self.objective.differences = self.differences

    def spans(self, sizes: Vector) -> Vector:
        """For each axis, the greatest share of ``sizes`` by which a variable moves along it."""
        return self.axes / sizes

    def moved(self, w: Vector, k: int, step: float) -> Vector:
        w = w.copy()
        w[k] += step * self.axes[k]
        return w

    def diagonal(self, steps: Vector) -> Vector:
        """A move of about these steps along all the axes at once."""
        return steps * self.axes * mixture(len(steps))

    def combine(self, slopes: Vector) -> Vector:
        """The gradient that has these slopes along the axes."""
        return slopes / self.axes

    def stretch(self, factors: Vector) -> None:
        self.axes *= factors

    def reach(self, w: Vector) -> Vector:
        return self.spans(self.gauge.size(w))

    def differences(self, point: Point) -> Vector:
        gauge, w = self.gauge, point.w
        gauge.settle(point)
        self.countdown -= 1
        central = self.central or self.countdown <= 0 or gauge.loud
        step = math.sqrt(2 * gauge.rise) if central else FORWARD_STEP * math.sqrt(gauge.noise)
        found = [
            (0.0, 1.0) if frozen else self.slope(point, k, length, central)
            for k, (length, frozen) in enumerate(zip(self.steps(w, step), self.frozen.tolist(), strict=True))
        ]
        slopes, factors = np.array(found).T
        gradient = self.combine(slopes)
        if central:
            self.countdown = CENTRAL_EVERY
            self.stretch(factors)
        return gradient

    def steps(self, w: Vector, step: float) -> list[float]:
        """The step along each axis: this one, unless it would go too far or be lost in rounding."""
        reach = self.reach(w)
        if all(100 * EPSILON < step * share < FARTHEST_DIFFERENCE for share in reach.tolist()):
            return [step] * len(w)
        shortest = 100 * EPSILON / self.spans(abs(w) + 1e-100 * self.gauge.usual)
        return np.maximum(np.minimum(step, FARTHEST_DIFFERENCE / reach), shortest).tolist()

    def slope(self, point: Point, k: int, step: float, central: bool) -> tuple[float, float]:
        """The slope along an axis, and the factor by which the axis should stretch."""
        objective, noise = self.objective, self.gauge.noise
        ahead = self.moved(point.w, k, step)
        if objective.bounded and not objective.inside(ahead):
            step = -step
            up = objective.probe(self.moved(point.w, k, step)) - point.value
        else:
            up = objective.value(ahead) - point.value
        if not central and up < math.inf:
            # A curvature of 1 adds half the step to a forward difference.
            return up / step - step / 2, 1.0
        down = objective.probe(self.moved(point.w, k, -step)) - point.value
        if up + down == math.inf:
            return one_sided(up, down) / step, 0.1
        slope, bend = (up - down) / (2 * step), max(abs(up + down), 10 * noise)
        if bend == 10 * noise and abs(up - down) < 4 * noise:
            # Noise is no reason to wander along a flat axis.
            slope = 0.0
        if bend == 10 * noise and step * step < bend:
            return slope, 1.0
        return slope, min(max(abs(step) / math.sqrt(bend), 0.01), 10.0)

    def listen(self, point: Point) -> None:
        """Measure the noise afresh."""
        steps = np.minimum(FORWARD_STEP * math.sqrt(self.gauge.noise), 1e-3 / self.reach(point.w))
        spacing = self.diagonal(steps) / math.sqrt(len(steps))
        self.gauge.measure(point, np.copysign(np.maximum(abs(spacing), 30 * EPSILON * abs(point.w)), spacing))


def one_sided(up: float, down: float) -> float:
    """The change over one step, from whichever side is finite."""
    return up if up < math.inf else -down if down < math.inf else 0.0


def first_lengths(gauge: Gauge, start: Point) -> Vector:
    """For each variable, the length in which its curvature is 1. Sets the usual sizes and the gradient."""
    objective = gauge.objective
    gauge.measure(start)
    slopes, lengths = np.zeros(len(start.w)), gauge.usual.copy()
    level = []
    for i in np.flatnonzero(objective.lower < objective.upper).tolist():
        step, up, down = first_probe(gauge, start, i)
        if not up + down < math.inf:
            slopes[i] = one_sided(up, down) / step
            up, down = slopes[i] * step, -slopes[i] * step
        slopes[i], bend = (up - down) / (2 * step), abs(up + down)
        if start.w[i] == 0 and bend > 100 * gauge.noise:
            gauge.usual[i] = min(max(100 * step, step * abs(up - down) / bend), 1e8 * step)
        elif bend > 100 * gauge.noise:
            gauge.usual[i] = max(gauge.usual[i], step)
        if bend > 100 * gauge.noise:
            gauge.least_drop = min(gauge.least_drop or bend, bend)
            lengths[i] = step / math.sqrt(bend)
        elif abs(up - down) > 100 * gauge.noise:
            lengths[i] = math.sqrt(max(gauge.usual[i], step) / abs(slopes[i]))
        else:
            level.append(i)
    gauge.usual = np.minimum(
        gauge.usual, np.where(objective.lower < objective.upper, objective.upper - objective.lower, np.inf)
    )
    lengths[level] = gauge.usual[level] / math.sqrt(abs(start.value) or 1.0)
    if not objective.exact:
        start.gradient = slopes
    return lengths


def first_probe(gauge: Gauge, start: Point, i: int) -> tuple[float, float, float]:
    """A step of variable ``i`` over which ``f`` bends clearly, yet little, and the change to either side."""
    objective = gauge.objective
    room = float(objective.upper[i] - objective.lower[i]) / 4
    step = min(1e-4 * float(gauge.usual[i]), room)
    # A variable that starts at 0 gives no hint of its size.
    farthest = min(room, 1e12 if start.w[i] == 0 else 1e3 * step)
    shrinking = False
    for _ in range(12):
        ahead, behind = start.w.copy(), start.w.copy()
        ahead[i] += step
        behind[i] -= step
        up, down = objective.probe(ahead) - start.value, objective.probe(behind) - start.value
        found, bend = (step, up, down), abs(up + down)
        if (
            bend > 1e4 * gauge.rise
            and (start.value or bend == math.inf)
            and step > 1e4 * EPSILON * abs(start.w[i])
        ):
            step, shrinking = step / 100, True
        elif (
            bend < 1e3 * gauge.noise
            and not shrinking
            and step < farthest
            and abs(up - down) < 1e6 * gauge.rise
        ):
            step = min(step * 30, farthest)
        else:
            break
    return found


def differentiable(task: Task, start: Vector) -> Objective:
    """The task as something to descend, with a gradient that is ready for use near ``start``."""
    objective = Objective(task)
    if not objective.exact:
        with np.errstate(all="ignore"):
            first = objective.begin(start)
            gauge = Gauge(objective, first)
            Axes(gauge, first_lengths(gauge, first), central=True)
    return objective
