"""A close look at a point where L-BFGS has come to rest, by probes of a Hessian too large to measure."""

import math
from typing import TYPE_CHECKING

import numpy as np

from steepest.descent.line import Line, Point, Vector
from steepest.descent.loop import descend
from steepest.descent.quasi_newton import LBFGS
from steepest.descent.steps import Search
from steepest.descent.verdict import Verdict
from steepest.functions.derivatives.noise import mixture
from steepest.functions.methods.bounds import boxed
from steepest.functions.optimality.dense import KINK, Probe
from steepest.functions.optimality.rays import Ray, Settled, Side

if TYPE_CHECKING:
    from steepest.functions.methods.lbfgs import Many

# Hessian products in each test of a point: at least this many, or this share of the steps that led there.
LEAST_PRODUCTS, PRODUCTS_PER_STEP = 6, 0.1
# A start that is already stationary is often a saddle, and is tested at length.
PRODUCTS_AT_START = 100
# What may be left of a random target's square, in shares of one variable; and the most that the answer to
# it may be. Rounding gives a flat direction a curvature near 1e-6, and so a far larger answer.
SOLVED, MODERATE = 1e-5, 1e3
# How many of the variables that f all but ignores are each scanned for the end of their plateau.
SCANS = 3
# A kick moves the variables by up to this share of their sizes.
KICK = 0.3
# Near the bottom of a bowl, the last gains move no variable by this share of its size. On a tail they do.
DRIFT = 0.01


class Inspection:
    """Each test looks for a lower point, which the objective remembers, or for a sign of no minimum."""

    def __init__(self, terrain: "Many", point: Point) -> None:
        self.terrain, self.point = terrain, point
        self.objective, self.gauge = terrain.objective, terrain.gauge
        self.size, self.free = self.gauge.size(point.w), terrain.free(point)
        self.lengths = terrain.axes.axes * self.free
        # The change in f, in tolerances, when a variable moves by its own size.
        self.effects = (self.size / self.lengths) ** 2 / self.gauge.tolerance
        if not self.objective.exact:
            # Differences find the length of a level axis too slowly to rely on.
            for i in np.flatnonzero((point.gradient == 0) & (self.lengths > 0)).tolist():
                self.effects[i] *= Ray.of_variable(self.gauge, point, i).cupped()
        self.idle = np.flatnonzero(self.effects < 100)
        self.lengths[self.idle] = 0.0

    def beaten(self) -> bool:
        return self.gauge.beaten(self.point)

    def verdict(self) -> Verdict | None:
        """None if a lower point was found."""
        terrain, point, gauge, say, idle = self.terrain, self.point, self.gauge, self.objective.say, self.idle
        products = max(LEAST_PRODUCTS, int(PRODUCTS_PER_STEP * terrain.steps))
        if point is terrain.start:
            products = PRODUCTS_AT_START
        expected, _ = self.newton(-self.lengths * point.gradient, products)
        if not self.beaten():
            target = (self.lengths > 0) * mixture(len(self.size), draw=5)
            _, solved = self.newton(target, 2 * len(target) if terrain.strict else products, SOLVED)
            if terrain.strict and (len(idle) or not solved) and not self.beaten():
                return say.rough(gauge.noise)
        if not self.beaten():
            self.kick_unmoved()
        scans = {} if self.beaten() else self.scan()
        sloping = [i for i, sides in scans.items() if Side.SLOPE in sides]
        sides = {side for pair in scans.values() for side in pair}
        if not (self.beaten() or sloping):
            sloping = self.drifting()
        if self.beaten():
            return None
        if sloping:
            return say.levels_off(sloping)
        if len(idle) == len(self.size) and Side.WALL not in sides:
            return say.constant()
        if not expected <= gauge.depth or self.kinked():
            return say.rough(gauge.noise)
        return say.reached(gauge.tolerance, idle.tolist() if Side.LEVEL in sides else ())

    def newton(self, target: Vector, products: int, enough: float = 1e-12) -> tuple[float, bool]:
        """Solve ``Hu = target`` along the axes by conjugate gradients, and search where that points.

        The answer leans toward the softest directions, and the iteration meets any that curve downward.
        Returns the gain that the quadratic model expects, and whether the answer is found and moderate:
        for a random target, that rules out a flat direction.
        """
        terrain, point, lengths = self.terrain, self.point, self.lengths
        scale = lengths / self.size
        short = 1e-6 if self.objective.exact and not self.gauge.loud else 1e-3
        solution, residual, heading = np.zeros(len(target)), target, target
        square = float(target.dot(target))
        goal = enough * square / len(target)
        for _ in range(products):
            if not square > goal:
                break
            units = lengths * (step := short / abs(scale * heading).max())
            product = terrain.response(point, units * heading) * lengths
            if not (curvature := float(heading.dot(product)) / step) > 0:
                self.search(lengths * heading)
                break
            solution += square / curvature * heading
            residual = residual - square / curvature / step * product
            square, before = float(residual.dot(residual)), square
            heading = residual + square / before * heading
        direction, solved = lengths * solution, square <= goal and abs(solution).max() < MODERATE
        slope, bend = float(direction.dot(point.gradient)), float(solution.dot(target))
        if not (bend > 0 and slope):
            return 0.0, solved
        line, gain = Line(point, direction * (-slope / bend)), slope * slope / (2 * bend)
        self.gauge.insist(point, gain, abs(line.direction / self.size).max())
        if gain > self.gauge.tolerance:
            Search(newton=True).take(line)
        return gain, solved

    def search(self, direction: Vector) -> None:
        """Look both ways along a direction that curves downward, at ever greater distances."""
        direction = direction / abs(direction / self.size).max()
        for line in Line(self.point, direction), Line(self.point, -direction):
            lowest = self.point.value
            for distance in 4.0 ** np.arange(-8, 2):
                value = line.at(distance).value
                if value > lowest + self.gauge.visible:
                    break
                lowest = min(lowest, value)

    def kick(self, move: Vector) -> Vector:
        """Where a descent ends that starts this far from the point."""
        objective, terrain = self.objective, self.terrain
        start = Line(self.point, move).at(1.0)
        if start.value == math.inf:
            return self.point.w
        rule = boxed(LBFGS(terrain.lbfgs.memory, (terrain.axes.axes**2).__mul__), objective)
        judge = Settled(self.gauge.tolerance)
        return descend(start, rule, Search(newton=True), judge, max_iter=30 + terrain.steps).x

    def kick_unmoved(self) -> None:
        """Symmetry can keep a variable on a saddle, an inflection or a crest at its bound."""
        point, objective = self.point, self.objective
        unmoved = (point.w == self.terrain.start.w) & (point.gradient == 0)
        if (unmoved := unmoved & (objective.lower < objective.upper)).any():
            move = unmoved * self.size * mixture(len(unmoved))
            for way in KICK / 10, -KICK / 10:
                self.kick(way * move)

    def scan(self) -> dict[int, list[Side]]:
        """What ``f`` does far along the variables that affect it least, and some other idle ones."""
        weak = np.flatnonzero(self.effects < 1e6)
        weak = weak[np.argsort(self.effects[weak])]
        rays = {
            i: Ray.of_variable(self.gauge, self.point, i) for i in weak[:: len(weak) // SCANS + 1].tolist()
        }
        return {i: ray.sides() for i, ray in rays.items() if not ray.cupped()}

    def drifting(self) -> list[int]:
        """The variables that were still on their way when the gains died out, and stay if sent farther."""
        point, gauge = self.point, self.gauge
        drift = (point.w - self.terrain.landmark) * self.free
        shares = abs(drift) / self.size
        leader = int(shares.argmax())
        # A slope of exactly 0 is level ground, such as a hinge loss reaches, and no tail.
        if shares[leader] > DRIFT and point.gradient[leader]:
            move = drift * max(KICK / shares[leader], 1.0)
            end = self.kick(move)
            rise = self.objective.value(end) - point.value
            if (end - point.w)[leader] / move[leader] > 0.7 and rise < gauge.depth:
                return np.flatnonzero(shares > shares[leader] / 3).tolist()
        onward = Ray(gauge, point, (point.w - self.terrain.start.w) * self.free, -1.0)
        if onward.heading.any() and onward.change(0.1) <= gauge.tolerance and Side.SLOPE in onward.sides():
            return np.argsort(-abs(point.w))[:SCANS].tolist()
        return []

    def kinked(self) -> bool:
        """Whether the curvatures were measured across kinks, which pass for steep walls."""
        point, objective = self.point, self.objective
        move = self.terrain.moves(point) * mixture(len(self.size))
        if objective.bounded:
            move *= np.minimum(point.w - objective.lower, objective.upper - point.w) > 4 * abs(move)
        probe = Probe.at(point, 4 * move)
        if not probe.keeps(KINK, point, self.gauge.noise):
            return False
        self.terrain.axes.listen(point)
        return probe.keeps(KINK, point, self.gauge.noise)
