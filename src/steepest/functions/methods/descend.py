"""The default descent, apart from any examination of where it ends."""

from steepest.descent import loop
from steepest.descent.line import Line, Point
from steepest.descent.verdict import Status, Verdict
from steepest.functions.derivatives.resolution import DEFAULT_TOL, Gauge
from steepest.functions.methods.dense import Few
from steepest.functions.methods.lbfgs import Many
from steepest.functions.problem.objective import Objective

LocalModel = Few | Many


def local_model(objective: Objective, start: Point, tol: float = DEFAULT_TOL) -> LocalModel:
    return (Few if len(start.w) <= 200 else Many)(Gauge(objective, start, tol), start, steering=True)


class AtRest(loop.Judge):
    def __init__(self, model: LocalModel) -> None:
        self.model = model

    def check(self, line: Line) -> Verdict | None:
        return None if self.model.gain(line) > self.model.gauge.tolerance else Verdict(Status.SETTLED, "")


def descend(model: LocalModel, start: Point, max_iter: int = 20_000) -> Point:
    """Go down until the model expects no gain, or no step gives one."""
    end = loop.descend(start, model.rule, model.step, AtRest(model), max_iter=max_iter)
    return Point(model.objective, end.x, end.fun, end.jac)
