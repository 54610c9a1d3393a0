"""How far a linear fit goes along each direction."""

from typing import Any

from steepest.descent.line import Line
from steepest.descent.steps import GROWTH, Backtracking, Move
from steepest.models.linear.objective import Position

# Changes in the value below this share of it may be rounding.
VALUE_NOISE = 1e-11
# A step that leaves this share of the slope is lengthened.
STILL_STEEP = 0.8
# How far a point that is inferred from a trial may magnify that trial's rounding.
EXTRAPOLATION = 1e3


class NewtonStep(Backtracking):
    """Near the minimum the gradient still shows the way when the value no longer can."""

    def __init__(self, padding: float = 0.0) -> None:
        self.padding = padding

    def accepts(self, line: Line, move: Move) -> bool:
        noise = VALUE_NOISE * (abs(line.start.value) + self.padding)
        if -line.slope < noise and move.point.value < line.start.value + noise:
            return float(line.direction @ move.point.gradient) < -line.slope
        return super().accepts(line, move)

    def take(self, line: Line) -> Move | None:
        move = super().take(line)
        while move is not None and move.step >= 1 and self.still_steep(line, move):
            longer = Move(GROWTH * move.step, line.at(GROWTH * move.step))
            if not longer.point.value < move.point.value:
                break
            move = longer
        return move

    def still_steep(self, line: Line, move: Move) -> bool:
        return float(line.direction.dot(move.point.gradient)) < STILL_STEEP * line.slope

    def hopeless(self, line: Line, step: float) -> bool:
        return step < 0.01 and super().hopeless(line, step)


class ExactStep(NewtonStep):
    """On a quadratic, one trial gives the lowest point of the line, with its value and gradient.

    With such steps L-BFGS is the method of conjugate gradients, at one pass a step.
    """

    def take(self, line: Line) -> Move | None:
        if not line.slope < 0:
            return None
        start: Any = line.start
        trial: Any = line.at(1.0)
        change = trial.gradient - start.gradient
        if not (curvature := float(line.direction @ change)) > 0:
            return super().take(line)
        step = -line.slope / curvature
        value = trial.value - curvature * (1 - step) ** 2 / 2
        if not (trial.value < EXTRAPOLATION * value and step < EXTRAPOLATION):
            return self.shorten(line, step)
        point = Position(
            start.problem, start.w + step * line.direction, value, start.gradient + step * change
        )
        if trial.slopes is not None:
            point.slopes = start.slopes + step * (trial.slopes - start.slopes)
        return Move(step, point)
