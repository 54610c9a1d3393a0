"""Points that are not the bottom of a plain bowl: flat minima, plateaus, curved valleys and kinks."""

import math

import numpy as np

from steepest.descent.line import Line, Point, Vector
from steepest.descent.loop import Judge, descend
from steepest.descent.steps import Search
from steepest.descent.verdict import Status, Verdict
from steepest.functions.frame import Frame
from steepest.functions.plateaus import Ray, Side
from steepest.functions.survey import FARTHEST_PROBE, Survey

# A variable takes part in a direction if it moves by this share of what the one that moves most does.
TAKES_PART = 1e-3
# A variable that has grown by this factor on the way to level ground was running off to infinity.
RAN_OFF = 1e4
# Each walk costs several descents, so only this many of the softest axes are walked.
WALKS = 12


class Settled(Judge):
    """Ends a descent across a valley."""

    def __init__(self, enough: float) -> None:
        self.enough = enough

    def check(self, line: Line) -> Verdict | None:
        return None if -line.slope > self.enough else Verdict(Status.MINIMUM, "")


class Exploration:
    """Looks farther afield than a survey, for a lower point or for the reason that there is none."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.frame, self.point = survey.frame, survey.point
        self.objective, self.gauge = survey.objective, survey.gauge
        self.size = self.gauge.size(self.point.w)
        self.visible = self.gauge.visible

    def verdict(self) -> Verdict | None:
        """None if a lower point was found."""
        survey, frame, point, say = self.survey, self.frame, self.point, self.objective.say
        free = np.flatnonzero(~frame.held).tolist()
        rays = {i: Ray.of_variable(self.gauge, point, i) for i in free}
        nearby = {i: [ray.change(0.01), ray.change(-0.01)] for i, ray in rays.items()}
        idle = [i for i in free if min(map(abs, nearby[i])) <= self.gauge.tolerance]
        sides = {i: rays[i].sides() for i in idle}
        if survey.beaten():
            frame.straighten()
            return None
        if sloping := [i for i in idle if Side.SLOPE in sides[i]]:
            return say.levels_off(point, sloping)
        flat = {i for i in idle if Side.LEVEL in sides[i]}
        if len(flat) == len(free) and not any(Side.WALL in sides[i] for i in idle) and not frame.held.any():
            return say.constant(point)
        if flat:
            for i in flat:
                frame.separate(i)
            frame.held = frame.held | np.isin(np.arange(len(point.w)), list(flat))
            if survey.bowl():
                return say.reached(point, self.gauge.tolerance, sorted(flat))
            if survey.beaten():
                return None
        if survey.walled:
            return say.edge(point, [i for i in free if math.inf in nearby[i]] or free)
        return self.follow_valleys(flat)

    def follow_valleys(self, flat: set[int]) -> Verdict | None:
        frame, point, say = self.frame, self.point, self.objective.say
        softest = [k for k in np.argsort(-frame.reach(point.w)).tolist() if not frame.held[k]]
        for k in softest[:WALKS]:
            sides = self.walk(k, 1), self.walk(k, -1)
            if self.survey.beaten():
                return None
            shares = abs(frame.axes[k]) / self.size
            moving = np.flatnonzero(shares > TAKES_PART * shares.max()).tolist()
            if Side.LEVEL in sides:
                if Side.SLOPE in sides or (self.size > RAN_OFF * self.gauge.usual)[moving].any():
                    return say.levels_off(point, moving)
                flat.update(moving)
        if len(softest) > WALKS and not flat:
            return say.rough(point, self.gauge.noise)
        return say.reached(point, self.gauge.tolerance, sorted(flat))

    def walk(self, k: int, way: int) -> Side:
        """Follow the floor of the valley that axis ``k`` points along, in ever longer strides."""
        objective, origin = self.objective, self.point
        heading = way * self.frame.axes[k] / self.frame.reach(origin.w)[k]
        stride = min(math.sqrt(2 * self.gauge.rise) * self.frame.reach(origin.w)[k], FARTHEST_PROBE / 16)
        across = Frame(self.gauge, self.frame.axes.copy(), central=True)
        across.frozen = self.frame.held.copy()
        across.frozen[k] = True
        here, gone, side = origin, 0.0, Side.LEVEL
        while gone < FARTHEST_PROBE or (self.survey.beaten() and gone < 1e3):
            there = self.floor(across, objective.project(here.w + stride * heading))
            if there.value > min(here.value, origin.value) + max(self.gauge.rise / 10, self.visible):
                side = Side.WALL if gone < FARTHEST_PROBE / 100 or side is Side.LEVEL else side
                break
            if there.value > origin.value + self.visible:
                side = Side.SLOPE
            heading, here, gone = (there.w - here.w) / stride, there, gone + stride
            stride = min(3 * stride, max(FARTHEST_PROBE / 3, gone / 2))
        objective.differences = self.frame.differences
        self.gauge.follow(origin, self.frame.spans)
        return side

    def floor(self, across: Frame, w: Vector) -> Point:
        """The lowest point that the axes across the valley lead to from ``w``."""
        start = self.objective.evaluate(w)
        if start.value == math.inf:
            return start
        across.last, across.held = None, across.frozen
        steps = 30 + 5 * len(w)
        end = descend(start, across, Search(newton=True), Settled(self.visible / 100), max_iter=steps)
        return Point(self.objective, end.x, end.fun, end.jac)
