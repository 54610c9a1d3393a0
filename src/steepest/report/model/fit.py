"""A model of one or two inputs among its rows: the line, surface or boundary at each stage of the fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steepest.models.fitted import Fitted
from steepest.report import drawing as draw
from steepest.report.choice import Choice
from steepest.report.labels import distinct
from steepest.report.model.sample import Sample, loss_of, output_names, predictions
from steepest.report.section import Chart, Spec
from steepest.report.words import Words

CURVE_POINTS = 150
# Probabilities and surfaces are smooth between grid points; the edges between classes are not.
SMOOTH_GRID, CLASS_GRID = 41, 130
# Earlier stages of plain descent that stay in the picture, faintly.
TRAIL = 8
# A plane is drawn as a mesh of this many lines each way.
MESH = 7


def drawn_columns(fitted: Fitted) -> list[int]:
    """The one or two inputs to draw on, or none. A column that only marks another's gaps is no input."""
    described = fitted.encoder.describe() if fitted.encoder else []
    marks = {name for column in described if column.kind == "number" for name in column.names[1:]}
    columns = [k for k, name in enumerate(fitted.column_names) if name not in marks]
    outputs = len(fitted.layers[-1].bias)
    fits = outputs == 1 or (fitted.task == "multiclass" and outputs <= len(draw.PALETTE))
    return columns if fits and len(columns) <= 2 else []


@dataclass
class FitPicture:
    """``stages`` and ``plain`` have a model for each position of the slider; ``plain`` may be empty."""

    stages: list[Fitted]
    plain: list[Fitted]
    sample: Sample
    words: Words

    def __post_init__(self) -> None:
        self.model, rows = self.stages[-1], self.sample.rows
        self.columns = drawn_columns(self.model)
        whole = ~np.delete(rows.X, self.columns, axis=1).any(axis=1)
        self.gaps = len(whole) - int(whole.sum())
        self.X = np.column_stack([draw.rounded(column) for column in rows.X[whole][:, self.columns].T])
        self.y, self.weights = rows.y[whole], self.sample.weights[whole]
        self.names = [self.model.column_names[k] for k in self.columns]
        self.classes = output_names(self.model)
        self.target = self.model.target
        if rows.offset is not None:
            # The line is drawn for an offset of zero, so each row is moved to where that would put it.
            loss = loss_of(self.model)
            with np.errstate(all="ignore"):
                self.y = loss.mean(loss.link(self.y) - rows.offset[whole])
            self.target = self.words("without_offset", name=self.target)

    def chart(self) -> Chart:
        regression = self.model.task == "regression"
        make = self._curve if len(self.columns) == 1 else self._surface if regression else self._regions
        title = "chart_boundary" if make == self._regions else "chart_fit"
        return Chart("fit", self.words(title), *make())

    def _predicted(self, stages: list[Fitted], *axes: NDArray[Any]) -> list[NDArray[Any]]:
        """Each stage's predictions on the grid that the axes span."""
        grid = np.meshgrid(*axes)
        X = np.zeros((grid[0].size, len(self.model.column_names)))
        X[:, self.columns] = np.column_stack([part.ravel() for part in grid])
        return [predictions(stage, X).reshape(*grid[0].shape, -1) for stage in stages]

    def _axes(self, points: int) -> list[NDArray[Any]]:
        return [np.linspace(*draw.span(column), points) for column in self.X.T]

    def _curve(self) -> tuple[list[Spec], Spec]:
        (x,), words, y, task = self._axes(CURVE_POINTS), self.words, self.y, self.model.task
        curves = self._predicted(self.stages, x)

        def line(curves: list[NDArray[Any]], k: int, colour: str, name: str, **look: Any) -> Spec:
            heights = Choice("epoch", [draw.rounded(each[:, k]) for each in curves])
            return draw.line(x, heights, colour, name, width=3, **look)

        if task == "regression":
            size = draw.sizes(self.weights, 6)
            rows = draw.dots(self.X[:, 0], draw.rounded(y), draw.BLUE, words("rows"), size=size, opacity=0.6)
            traces = [rows, line(curves, 0, draw.VERMILION, words("model"))]
            target, across = draw.labels([self.target, *self.names])
            up = draw.axis(target, range=draw.span(y, 0.15))
        elif task == "binary":
            traces = [*self._dots(self.X[:, 0], y), line(curves, 1, draw.INK, words("model"))]
            title = words("probability_of", name=distinct(self.classes, draw.NAME_IN_PHRASE)[1])
            up, across = draw.axis(draw.label(title), range=[-0.08, 1.08]), draw.label(self.names[0])
        else:
            # Each class's rows stand on a shelf of their own, under the curves.
            traces = self._dots(self.X[:, 0], -0.05 * (y + 1))
            traces += [line(curves, k, draw.PALETTE[k], "") for k in range(len(self.classes))]
            reach, across = [-0.05 * (len(self.classes) + 1), 1.05], draw.label(self.names[0])
            up = draw.axis(words("probability"), range=reach, tickvals=[0, 0.5, 1])
        if self.plain:
            curves, faint = self._predicted(self.plain, x), draw.tint(draw.GREEN, 0.4)
            trail = [draw.rounded(curves[k][:, -1]) for k in draw.spaced(len(curves), TRAIL)]
            traces += [draw.line(x, each, faint, width=1) | {"hoverinfo": "skip"} for each in trail]
            traces.append(line(curves, -1, draw.GREEN, words("plain_descent"), dash="dash"))
        return traces, draw.layout(draw.axis(across, range=[x[0], x[-1]]), up)

    def _surface(self) -> tuple[list[Spec], Spec]:
        (across, up), (first, second) = self._axes(SMOOTH_GRID), self.X.T
        surface = {"type": "surface", "x": across, "y": up, "showscale": False, "opacity": 0.75}
        heights = self._predicted(self.stages, across, up)
        surface["z"] = Choice("epoch", [draw.rounded(each[..., 0], 4) for each in heights])
        surface["colorscale"] = [[0, draw.YELLOW], [1, draw.VERMILION]]
        rows = draw.dots(first, second, draw.BLUE, size=2.5, line={"width": 0})
        traces = [surface, draw.in_space(rows, draw.rounded(self.y))]
        if self.plain:
            axes = self._axes(MESH)
            x, y = map(_mesh, np.meshgrid(*axes))
            z = [draw.rounded(_mesh(each[..., 0]), 4) for each in self._predicted(self.plain, *axes)]
            traces.append(draw.in_space(draw.line(x, y, draw.GREEN, width=4), Choice("epoch", z)))
        ranges = draw.span(first), draw.span(second), draw.span(self.y, 0.15)
        return traces, draw.scene([*self.names, self.target], ranges)

    def _regions(self) -> tuple[list[Spec], Spec]:
        binary = self.model.task == "binary"
        across, up = self._axes(SMOOTH_GRID if binary else CLASS_GRID)
        grid = {"x": across, "y": up, "hoverinfo": "skip", "showscale": False}

        def chances(stages: list[Fitted]) -> Spec:
            return {"z": Choice("epoch", [z[..., 1].round(3) for z in self._predicted(stages, across, up)])}

        def boundary(name: str, colour: str, dash: str) -> Spec:
            half = {"type": "constraint", "operation": "=", "value": 0.5}
            look = {"contours": half, "line": {"color": colour, "width": 2.5, "dash": dash}, "zorder": 1}
            return grid | {"type": "contour", "showlegend": True, "name": self.words(name)} | look

        if binary:
            scale = [[0, draw.tint(draw.BLUE, 0.35)], [0.5, "white"], [1, draw.tint(draw.ORANGE, 0.45)]]
            shades = {"type": "heatmap", "zsmooth": "best", "zmin": 0, "zmax": 1, "colorscale": scale}
            z = chances(self.stages)
            traces = [grid | shades | z, boundary("boundary", draw.INK, "solid") | z]
            if self.plain:
                traces.append(boundary("plain_descent", draw.GREEN, "dash") | chances(self.plain))
        else:
            grid["z"] = Choice("epoch", [z.argmax(axis=-1) for z in self._predicted(self.stages, across, up)])
            colours = [draw.tint(colour, 0.3) for colour in draw.PALETTE[: len(self.classes)]]
            traces = [grid | {"type": "heatmap"} | draw.bands(colours)]
        sides = zip(draw.labels(self.names), (across, up), strict=True)
        axes = (draw.axis(name, range=[side[0], side[-1]], showgrid=False) for name, side in sides)
        return traces + self._dots(*self.X.T), draw.layout(*axes)

    def _dots(self, across: NDArray[Any], up: NDArray[Any]) -> list[Spec]:
        """The rows, class by class."""
        sizes, traces = np.broadcast_to(draw.sizes(self.weights, 7), self.y.shape), []
        for k, name in enumerate(draw.labels(self.classes)):
            own = self.y == k
            size = sizes[own] if np.ptp(sizes) else sizes[0]
            traces.append(
                draw.dots(across[own], up[own], draw.PALETTE[k], name, size=size, symbol=draw.SYMBOLS[k])
            )
        return traces


def _mesh(grid: NDArray[Any]) -> NDArray[Any]:
    """A grid's rows and then its columns, as one line with a gap after each."""
    return np.pad(np.vstack([grid, grid.T]), ((0, 0), (0, 1)), constant_values=np.nan).ravel()
