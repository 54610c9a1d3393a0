"""A model as it learns: its loss and, with one or two inputs, its fitted line or decision boundary."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steepest.models.fitted import Fitted
from steepest.report import drawing as draw
from steepest.report.choice import Choice, Slider
from steepest.report.model.sample import Sample, output_names, predictions
from steepest.report.section import Chart, Section, Spec
from steepest.report.words import Words, number

MOST_FRAMES = 30
MOST_LOSSES = 1000
CURVE_POINTS = 150
# Probabilities and surfaces are smooth between grid points; the edges between classes are not.
SMOOTH_GRID, CLASS_GRID = 45, 130


def learning(fitted: Fitted, sample: Sample | None, words: Words) -> Section | None:
    history, network = fitted.history, len(fitted.layers) > 1
    if not history.training:
        return None
    unit = words("epoch" if network else "step")
    loss = _loss(fitted, unit, words)
    section = Section("learning", words("learning_title"), words("learning_text"), [loss])
    source = "loss_held_out" if network else "loss_scored_fit"
    section.notes = [words(source if history.held_out else "loss_training")]
    if network and fitted.task == "regression":
        section.notes.append(words("loss_scaled"))
    if not (sample and history.snapshots and _drawable(fitted)):
        section.charts += [] if network else _gap(history.training, unit, words)
        return section
    saved = sorted(history.snapshots)
    steps = [saved[k] for k in draw.spaced(len(saved), MOST_FRAMES)]
    stages, labels = [replace(fitted, layers=history.snapshots[k]) for k in steps], list(map(str, steps))
    # A network keeps its best weights, which need not be its last. The slider ends on the model itself.
    if not all(map(np.array_equal, stages[-1].layers[-1], fitted.layers[-1])):
        stages, labels = [*stages, fitted], [*labels, words("kept")]
    spare = len(stages) - len(steps)
    section.sliders = [Slider("epoch", unit, labels, len(labels) - 1, plays=True)]
    section.charts.insert(0, _fit(stages, sample, words))
    loss.layout["shapes"] = Choice("epoch", [[draw.upright(k)] for k in steps] + [[]] * spare)
    for name, losses in (("training_loss", history.training), ("held_out_loss", history.held_out)):
        if len(losses) > steps[-1] and not spare:
            section.readings[words(name)] = Choice("epoch", [number(losses[k], 6) for k in steps])
    section.notes.append(words("dots_are", rows=sample.describe(words, len(sample.dots()))))
    return section


def _drawable(fitted: Fitted) -> bool:
    inputs, outputs = len(fitted.layers[0].weights), len(fitted.layers[-1].bias)
    return inputs in (1, 2) and (
        outputs == 1 or (fitted.task == "multiclass" and outputs <= len(draw.PALETTE))
    )


def _loss(fitted: Fitted, unit: str, words: Words) -> Chart:
    history, traces = fitted.history, []
    for name, losses, colour, dash in (
        ("training_loss", history.training, draw.BLUE, "solid"),
        ("held_out_loss", history.held_out, draw.VERMILION, "dash"),
    ):
        if losses:
            at = draw.spaced(len(losses), MOST_LOSSES)
            traces.append(draw.curve(at, np.asarray(losses)[at], colour, words(name), dash))
    scale = draw.log_scale([*history.training, *history.held_out])
    title = words("squared_loss" if fitted.task == "regression" else "log_loss")
    axes = draw.counting_axis(unit, len(history.training)), draw.axis(title, **scale)
    return Chart("loss", words("chart_loss"), traces, draw.layout(*axes))


def _gap(losses: list[float], unit: str, words: Words) -> list[Chart]:
    """The last digits of the loss, which the plain curve hides."""
    gaps = np.asarray(losses) - losses[-1]
    at = draw.spaced(len(gaps), MOST_LOSSES)
    at = at[gaps[at] > 0]
    if len(at) < 2:
        return []
    axes = draw.counting_axis(unit, len(gaps)), draw.axis(words("loss_gap"), **draw.log_scale(gaps[at]))
    return [Chart("gap", words("chart_gap"), [draw.curve(at, gaps[at], draw.BLUE)], draw.layout(*axes))]


def _fit(stages: list[Fitted], sample: Sample, words: Words) -> Chart:
    shown = sample.dots()
    X = np.column_stack([draw.rounded(column) for column in sample.inputs(shown).T])
    regression = stages[0].task == "regression"
    make = _curve if X.shape[1] == 1 else _surface if regression else _regions
    with np.errstate(all="ignore"):
        traces, layout = make(stages, X, sample.y[shown], words)
    return Chart("fit", words("chart_boundary" if make is _regions else "chart_fit"), traces, layout)


def _curve(stages: list[Fitted], X: NDArray[Any], y: NDArray[Any], words: Words) -> tuple[list[Spec], Spec]:
    model, x = stages[0], np.linspace(*draw.span(X), CURVE_POINTS)
    curves, names = [predictions(stage, x[:, None]) for stage in stages], output_names(model)

    def fitted_line(k: int, colour: str, name: str) -> Spec:
        return draw.line(
            x, Choice("epoch", [draw.rounded(each[:, k]) for each in curves]), colour, name, width=3
        )

    if model.task == "regression":
        rows = draw.dots(X[:, 0], draw.rounded(y), draw.BLUE, words("rows"), size=6, opacity=0.6)
        traces = [rows, fitted_line(0, draw.VERMILION, words("model"))]
        up = draw.axis(draw.label(model.target), range=draw.span(y, 0.15))
    elif model.task == "binary":
        traces = [*_classes(X[:, 0], y, y, names), fitted_line(1, draw.INK, words("model"))]
        up = draw.axis(words("probability_of", name=draw.label(names[1])), range=[-0.08, 1.08])
    else:
        # Each class's rows stand on a shelf of their own, under the curves.
        traces = _classes(X[:, 0], -0.05 * (y + 1), y, names)
        traces += [fitted_line(k, draw.PALETTE[k], "") for k in range(len(names))]
        up = draw.axis(words("probability"), range=[-0.05 * (len(names) + 1), 1.05], tickvals=[0, 0.5, 1])
    return traces, draw.layout(draw.axis(draw.label(model.column_names[0]), range=[x[0], x[-1]]), up)


def _surface(stages: list[Fitted], X: NDArray[Any], y: NDArray[Any], words: Words) -> tuple[list[Spec], Spec]:
    model, (across, up, heights) = stages[0], _over_plane(stages, X, SMOOTH_GRID)
    surface = {"type": "surface", "x": across, "y": up, "showscale": False, "opacity": 0.75}
    surface["z"] = Choice("epoch", [draw.rounded(each[..., 0], 4) for each in heights])
    surface["colorscale"] = [[0, draw.YELLOW], [1, draw.VERMILION]]
    rows = draw.in_space(draw.dots(X[:, 0], X[:, 1], draw.BLUE, size=2.5, line={"width": 0}), draw.rounded(y))
    ranges = draw.span(X[:, 0]), draw.span(X[:, 1]), draw.span(y, 0.15)
    return [surface, rows], draw.scene([*model.column_names, model.target], ranges)


def _regions(stages: list[Fitted], X: NDArray[Any], y: NDArray[Any], words: Words) -> tuple[list[Spec], Spec]:
    model, names = stages[0], output_names(stages[0])
    across, up, chances = _over_plane(stages, X, SMOOTH_GRID if model.task == "binary" else CLASS_GRID)
    grid = {"x": across, "y": up, "hoverinfo": "skip", "showscale": False}
    if model.task == "binary":
        grid["z"] = Choice("epoch", [each[..., 1].round(3) for each in chances])
        scale = [[0, draw.tint(draw.BLUE, 0.35)], [0.5, "white"], [1, draw.tint(draw.ORANGE, 0.45)]]
        half = {"type": "constraint", "operation": "=", "value": 0.5}
        edge = {"contours": half, "line": {"color": draw.INK, "width": 2.5}, "name": words("boundary")}
        traces = [
            grid | {"type": "heatmap", "zsmooth": "best", "zmin": 0, "zmax": 1, "colorscale": scale},
            grid | {"type": "contour", "showlegend": True, "zorder": 1} | edge,
        ]
    else:
        grid["z"] = Choice("epoch", [each.argmax(axis=-1) for each in chances])
        colours = [draw.tint(colour, 0.3) for colour in draw.PALETTE[: len(names)]]
        traces = [grid | {"type": "heatmap"} | draw.bands(colours)]
    sides = zip(model.column_names, (across, up), strict=True)
    axes = (draw.axis(draw.label(name), range=[side[0], side[-1]], showgrid=False) for name, side in sides)
    return traces + _classes(X[:, 0], X[:, 1], y, names), draw.layout(*axes)


def _over_plane(stages: list[Fitted], X: NDArray[Any], side: int) -> tuple[Any, Any, list[NDArray[Any]]]:
    """A grid over the two inputs, and each stage's predictions on it."""
    across, up = (np.linspace(*draw.span(column), side) for column in X.T)
    points = np.column_stack([part.ravel() for part in np.meshgrid(across, up)])
    return across, up, [predictions(stage, points).reshape(side, side, -1) for stage in stages]


def _classes(across: NDArray[Any], up: NDArray[Any], y: NDArray[Any], names: list[str]) -> list[Spec]:
    return [
        draw.dots(
            across[y == k], up[y == k], draw.PALETTE[k], draw.label(name), size=7, symbol=draw.SYMBOLS[k]
        )
        for k, name in enumerate(names)
    ]
