"""Points that are not the bottom of a plain bowl: flat minima, plateaus, curved valleys and kinks."""

import math
from copy import copy
from typing import Any

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.descent.loop import descend
from steepest.descent.steps import Search
from steepest.descent.verdict import Verdict
from steepest.functions.derivatives.noise import EPSILON, mixture
from steepest.functions.methods.bfgs import Frame
from steepest.functions.optimality.dense import FARTHEST_PROBE, Survey
from steepest.functions.optimality.nonsmooth import Kinks
from steepest.functions.optimality.rays import DISTANCES, Ray, Settled, Side

# A variable takes part in a direction if it moves by this share of what the one that moves most does.
TAKES_PART = 1e-3
# A variable that has grown by this factor on the way to level ground was running off to infinity.
RAN_OFF = 1e6
# And one that has grown by this factor may have been.
GROWN = 1e3
# Only a slope that never ends takes f, and so its noise, down to where floats give out.
UNDERFLOW = 1e-290
# Each walk costs several descents. The softest axes go first, until this many have met walls.
WALLED_WALKS = 3
MAX_STRIDES = 400
# A floor has risen once it is this many times as high as after the first stride.
ROUGHNESS = 10
# Random mixes of the variables that do nothing alone; a saddle such as xy falls along half of them.
# Once one has risen there is almost surely another that falls, so the search goes on for longer.
KICKS, MOST_KICKS = 6, 40


class Valley(Ray):
    """The values of ``f`` along a valley's floor: at each distance, the lowest that the other axes reach."""

    def __init__(self, frame: Frame, point: Point, heading: Vector, frozen: Any) -> None:
        super().__init__(frame.gauge, point, heading, origin=0.0)
        self.frame, self.frozen, self.axes = frame, frozen, frame.axes.copy()

    def change(self, distance: float) -> float:
        self.axes = self.frame.axes.copy()
        return self.floor(self.point.w + distance * self.heading).value - self.point.value

    def floor(self, w: Vector) -> Point:
        objective = self.gauge.objective
        start = objective.evaluate(objective.project(w))
        if start.value == math.inf or self.frozen.all():
            return start
        differences, across = objective.differences, Frame(copy(self.gauge), self.axes, central=True)
        across.frozen = across.held = self.frozen
        try:
            end = self.descend(start, across)
            if end.value > self.point.value + self.gauge.visible:
                # A floor that was not reached would pass for a wall, so go on with the noise measured here.
                across.listen(end)
                across.last = None
                end = self.descend(Point(objective, end.w, end.value), across)
        finally:
            objective.differences = differences
        return end

    def descend(self, start: Point, across: Frame) -> Point:
        settled = Settled(self.gauge.visible / 10)
        end = descend(start, across, Search(newton=True), settled, max_iter=30 + 5 * len(start.w))
        return Point(start.problem, end.x, end.fun, end.jac)

    def walk(self) -> Side:
        """Follow the floor in ever longer strides: some way, and on while it falls or leads back in."""
        gauge, origin = self.gauge, self.point
        here, heading, gone, side = origin, self.heading, 0.0, Side.LEVEL
        least, rough = gauge.size(origin.w), 0.0
        stride, growth = (
            min(math.sqrt(2 * gauge.depth), FARTHEST_PROBE / 16 / self.share(heading, here)),
            10.0,
        )
        for _ in range(MAX_STRIDES):
            self.turn(heading, here)
            axes, length = self.axes.copy(), stride * self.share(heading, here)
            there = self.floor(here.w + stride * heading)
            if there.value > min(here.value, origin.value) + max(gauge.depth / 10, gauge.visible):
                if not 0 < gone < length:
                    return Side.WALL if side is Side.LEVEL or gone < FARTHEST_PROBE / 100 else side
                # Too long a stride can lose a narrow valley.
                self.axes, stride, growth = axes, stride / 4, 2.0
                continue
            if not gone:
                # A floor that is flat several ways is found only roughly. The first stride shows how roughly.
                rough = max(ROUGHNESS * (there.value - origin.value), gauge.tolerance, gauge.visible)
            risen = there.value - origin.value > rough
            side = Side.SLOPE if risen else Side.LEVEL
            # Against the least sizes so far, or a valley that closes on itself would be walked for ever.
            inward = (gauge.size(there.w) / least).min() < 0.99
            least = np.minimum(least, gauge.size(there.w))
            falling = there.value < here.value - gauge.visible
            heading, here, gone = (there.w - here.w) / stride, there, gone + length
            if not heading.any() or (gone > FARTHEST_PROBE and not (inward or falling)):
                break
            stride = min(growth * stride, FARTHEST_PROBE / 2 / self.share(heading, here))
        return side

    def turn(self, heading: Vector, point: Point) -> None:
        """Keep the other axes square to the valley as it bends, or they would come to miss its floor."""
        weighted = heading / self.gauge.size(point.w) ** 2
        if 0 < (square := heading @ weighted) < math.inf:
            shares = self.axes @ weighted / square
            # An axis that is longer than the heading would no longer fit f.
            self.axes = self.axes - np.outer(shares * (~self.frozen & (abs(shares) < 1)), heading)

    def share(self, move: Vector, point: Point) -> float:
        return max(float((abs(move) / self.gauge.size(point.w)).max()), 1e-300)


class Exploration:
    """Looks farther afield than a survey, for a lower point or for the reason that there is none."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.frame, self.point, self.gauge = survey.frame, survey.point, survey.gauge
        self.size, self.say = self.gauge.size(self.point.w), survey.objective.say
        self.growth = self.size / self.gauge.usual

    def verdict(self) -> Verdict | None:
        """None if a lower point was found."""
        survey, frame, point, say = self.survey, self.frame, self.point, self.say
        rays = {i: Ray.of_variable(self.gauge, point, i) for i in np.flatnonzero(~frame.held).tolist()}
        nearby = {i: [ray.change(0.01), ray.change(-0.01)] for i, ray in rays.items()}
        idle = {i: ray.sides() for i, ray in rays.items() if min(map(abs, nearby[i])) <= self.gauge.tolerance}
        flat = [i for i, sides in idle.items() if Side.LEVEL in sides]
        if flat and not survey.beaten():
            self.set_aside(flat)
        if survey.beaten():
            frame.straighten()
            return None
        sloping = [i for i, sides in idle.items() if Side.SLOPE in sides]
        sloping = sloping or [i for i in flat if self.growth[i] > RAN_OFF]
        if not sloping and (self.gauge.noise < UNDERFLOW < self.gauge.drop or self.growth.max() > RAN_OFF**2):
            sloping = [int(self.growth.argmax())]
        if sloping:
            return say.levels_off(sloping)
        if len(flat) == len(point.w) and not any(Side.WALL in sides for sides in idle.values()):
            return say.constant()
        if flat and survey.bowl():
            return self.reached(self.gauge.tolerance, flat)
        if survey.beaten():
            return None
        if (verdict := self.endless()) or survey.beaten():
            return verdict
        walled = [i for i in rays if math.inf in nearby[i]]
        if survey.walled or any(rays[i].change(way) == math.inf for i in walled for way in (1e-12, -1e-12)):
            return say.edge(walled or list(rays))
        if survey.kinked():
            return self.follow_kinks(
                [i for i in np.flatnonzero(~frame.frozen).tolist() if i not in flat], flat
            )
        return say.rough(self.gauge.noise) if self.illegible() else self.follow_valleys(set(flat))

    def reached(self, tolerance: float, flat: list[int]) -> Verdict:
        """A success. A far probe that is lower only by rounding was not examined, so it is not the answer."""
        objective = self.survey.objective
        far = (abs(objective.lowest.w - self.point.w) > 0.01 * self.size).any()
        if flat and far and not self.survey.beaten():
            objective.lowest = self.point
        return self.say.reached(tolerance, flat)

    def illegible(self) -> bool:
        """Whether ``f`` jumps here, or is so noisy that all the run's gain may be noise."""
        gauge = self.gauge
        next_float = Ray(gauge, self.point, self.point.w, origin=-1.0).change(4 * EPSILON)
        return (
            self.survey.jumped
            or next_float > 100 * gauge.depth
            or (gauge.loud and gauge.visible > gauge.drop)
        )

    def endless(self) -> Verdict | None:
        """A verdict if a variable has come far down a valley, and its double does as well."""
        i = int(np.where(self.frame.held, 0.0, self.growth).argmax())
        if self.frame.held[i] or self.growth[i] < GROWN:
            return None
        frame, chosen = copy(self.frame), np.arange(len(self.size)) == i
        frame.axes = frame.axes.copy()
        frame.separate(i)
        valley = Valley(frame, self.point, chosen * self.point.w, frame.held | chosen)
        if valley.change(1.0) > self.gauge.depth:
            return None
        # Halfway back, by ratio, a valley that is truly flat is as low as here.
        sloping = valley.change(self.growth[i] ** -0.5 - 1) > self.gauge.visible or self.growth[i] > RAN_OFF
        return self.say.levels_off([i]) if sloping and not self.survey.beaten() else None

    def follow_kinks(self, free: list[int], flat: list[int]) -> Verdict | None:
        kinks = Kinks(self.survey, free)
        surrounded, lowest = kinks.settle(), self.survey.objective.lowest
        if lowest.value < self.point.value - 1e3 * kinks.finest:
            return None
        return self.reached(kinks.finest, flat) if surrounded else self.say.rough(self.gauge.noise)

    def set_aside(self, flat: list[int]) -> None:
        """Hold variables that do nothing alone, after trying them together and with the others."""
        frame, chosen = self.frame, np.isin(np.arange(len(self.size)), flat)
        for i in flat:
            frame.separate(i)
        frame.held = frame.held | chosen
        rose = False
        for draw in range(MOST_KICKS if len(flat) > 1 else 1):
            if draw == KICKS and not rose:
                return
            valley = Valley(frame, self.point, chosen * self.size * mixture(len(chosen), draw), frame.held)
            for distance in (0.01, -0.01, 1.0, -1.0):
                if (change := valley.change(distance)) < -self.gauge.tolerance:
                    return
                rose |= abs(distance) < 1 and change > self.gauge.tolerance

    def follow_valleys(self, flat: set[int]) -> Verdict | None:
        frame, point, say = self.frame, self.point, self.say
        softest = [k for k in np.argsort(-frame.reach(point.w)).tolist() if not frame.held[k]]
        walled, level = 0, list(self.survey.level)
        for k in softest:
            sides = self.sides(k, level)
            if self.survey.beaten():
                return None
            shares = abs(frame.axes[k]) / self.size
            moving = np.flatnonzero(shares > TAKES_PART * shares.max()).tolist()
            # Far out, rounding grows loud enough to pass for a wall.
            unwalled = set(sides) != {Side.WALL} or self.gauge.loud
            if set(sides) == {Side.LEVEL, Side.SLOPE} or (unwalled and (self.growth[moving] > RAN_OFF).any()):
                return say.levels_off(moving)
            if Side.LEVEL in sides:
                flat.update(moving)
                level.append(k)
            else:
                walled += 1
            if walled == WALLED_WALKS or len(flat) == len(self.size):
                break
        return self.reached(self.gauge.tolerance, sorted(flat))

    def sides(self, k: int, level: list[int]) -> list[Side]:
        """What the valley that axis ``k`` points along does, each way. ``level`` axes would only wander."""
        frame, frozen = self.frame, self.frame.held.copy()
        frozen[[k, *level]] = True
        valleys = [Valley(frame, self.point, way * frame.axes[k], frozen) for way in (1, -1)]
        sides = [valley.walk() for valley in valleys]
        if set(sides) == {Side.LEVEL, Side.WALL}:
            distances = DISTANCES[:10] / frame.reach(self.point.w)[k]
            return [Side.LEVEL, valleys[sides.index(Side.WALL)].side(distances.tolist())]
        return sides
