"""The default method for few variables: BFGS on a frame, and a full Hessian before any verdict."""

import math

import numpy as np

from steepest.descent.line import Line, Point
from steepest.descent.verdict import Verdict
from steepest.functions.derivatives.check import check_gradient
from steepest.functions.derivatives.resolution import Gauge
from steepest.functions.methods.bfgs import Frame
from steepest.functions.methods.line_search import CAUTION, CautiousSearch
from steepest.functions.optimality.dense import Survey
from steepest.functions.optimality.flat import Exploration
from steepest.functions.optimality.nonsmooth import Kinks

# The most that a step first moves a variable, as a share of its size, once an attempt has met a plateau.
GREAT_CAUTION = 0.05
# Every this many surveys that find a lower point, a kink is suspected.
KINK_PATIENCE = 4


class Few:
    """The terrain as a frame knows it."""

    def __init__(self, gauge: Gauge, start: Point, steering: bool, lightly: bool = False) -> None:
        self.frame = self.rule = Frame.at(gauge, start, central=not steering)
        self.objective, self.gauge = self.frame.objective, self.frame.gauge
        self.step = CautiousSearch(gauge, GREAT_CAUTION if lightly else CAUTION)
        self.setbacks = 0
        self.steering = steering
        """Whether the frame chooses the directions, or only follows a method that the user named."""
        if lightly:
            # The same relative change for every variable, and short steps, take another route.
            self.frame.axes = np.diag(gauge.usual * (np.diag(self.frame.axes) / gauge.usual).min())

    def gain(self, line: Line) -> float:
        if self.steering:
            return -line.slope / 2
        self.frame.follow(line.start)
        slopes = self.frame.slopes(line.start.gradient)
        return float(slopes @ slopes) / 2

    def sharpen(self, point: Point) -> None:
        self.frame.listen(point)
        if not self.objective.exact:
            self.frame.countdown = 0
            point.gradient = self.frame.differences(point)
            self.frame.follow(point)

    def examine(self, point: Point) -> Verdict | None:
        frame = self.frame
        # Rounding can wipe an axis out, and f would seem level along it.
        if not all(0 < reach < math.inf for reach in frame.reach(point.w).tolist()):
            frame.straighten()
        frame.listen(point)
        # A leap is not a step along the frame's direction, and must not undo what the survey measures.
        frame.last, frame.countdown = None, 0
        survey = Survey(frame, point)
        if survey.bowl():
            if (verdict := Exploration(survey).endless()) or survey.beaten():
                return verdict
            return self.objective.say.reached(self.gauge.tolerance)
        if verdict := check_gradient(self.gauge, point, doubt=True):
            return verdict
        if survey.beaten():
            self.setbacks += 1
            # BFGS copes with kinks for a while, but then needs help.
            if self.setbacks % KINK_PATIENCE == 0 and survey.kinked():
                Kinks(survey, np.flatnonzero(~frame.frozen).tolist()).settle()
            return None
        return Exploration(survey).verdict()
