"""The examination of a point."""

from steepest.descent.line import Point
from steepest.descent.verdict import Verdict
from steepest.functions.methods.descend import LocalModel


def examine(model: LocalModel, point: Point) -> Verdict | Point:
    """The verdict on a point, or a clearly lower point to go on from."""
    return model.examine(point) or model.objective.lowest
