"""A model as it learns: its own loss at each step and, with one or two inputs, its fit."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steepest.models.fitted import Fitted
from steepest.models.losses import Binomial, Softmax
from steepest.models.losses.base import LogLink
from steepest.report import drawing as draw
from steepest.report.choice import Choice, Slider
from steepest.report.model.fit import FitPicture, drawn_columns
from steepest.report.model.objective import (
    Objective,
    PlainDescent,
    held_finite,
    is_smooth,
    mean_loss,
    plain_descent,
)
from steepest.report.model.sample import Sample, loss_of
from steepest.report.section import Chart, Section
from steepest.report.words import Words, number

MOST_FRAMES = 30
MOST_LOSSES = 1000
# A run of fewer steps is over before one can see it learn, and gets plain gradient descent beside it.
QUICK_STEPS = 15


class Curve(NamedTuple):
    """A loss at some steps."""

    name: str
    losses: dict[int, float]
    colour: str
    dash: str = "solid"

    def at(self, step: int) -> str:
        """A run that has ended stays where it ended."""
        return number(self.losses.get(min(step, max(self.losses)), np.nan), 6)


def kept_step(fitted: Fitted) -> int:
    """The step whose weights the model has. A network keeps its best epoch, which need not be its last."""
    return int(fitted.statistics.get("kept_epoch", len(fitted.history.training) - 1))


def learning(fitted: Fitted, training: Sample | None, other: Sample | None, words: Words) -> Section | None:
    """``other`` holds rows that are not known to be the training rows."""
    history, network = fitted.history, len(fitted.layers) > 1
    if not history.training:
        return None
    unit, kept, sample = words("epoch" if network else "step"), kept_step(fitted), training or other
    drawn = bool(sample and history.snapshots and drawn_columns(fitted))
    plain = None
    if drawn and training and is_smooth(fitted) and fitted.result.success and 0 < kept < QUICK_STEPS:
        plain = plain_descent(fitted, Objective(fitted, training))
    curves = _curves(fitted, other, plain, words)
    known = sorted({*(history.snapshots or curves[0].losses), *range(len(plain.losses) if plain else 0)})
    steps = sorted({kept, *(known[k] for k in draw.spaced(len(known), MOST_FRAMES))})
    labels = [words("kept", step=step) if network and step == kept else str(step) for step in steps]
    loss = _loss(fitted, curves, unit, words)
    loss.layout["shapes"] = Choice("epoch", [[draw.upright(step)] for step in steps])
    section = Section(
        "learning",
        words("learning_title"),
        words("learning_text") + (words("space") + words("learning_noise")) * bool(history.held_out),
        [loss],
        [Slider("epoch", unit, labels, steps.index(kept) if network else len(steps) - 1, plays=True)],
        {curve.name: Choice("epoch", [curve.at(step) for step in steps]) for curve in curves},
        _comparison(kept, plain, words) if plain else "",
        notes=_notes(fitted, other, words),
    )
    if sample and drawn:
        last = max(history.snapshots)
        stages = [replace(fitted, layers=history.snapshots[min(step, last)], rows=None) for step in steps]
        others = [plain.stages[min(step, len(plain.stages) - 1)] for step in steps] if plain else []
        picture = FitPicture(stages, others, sample.thinned(), words)
        section.charts.insert(0, picture.chart())
        section.notes += _picture_notes(picture, words)
    elif not network:
        section.charts += (gap := _gap(history.training, unit, words))
        section.notes += [words("gap_note")] * bool(gap)
    return section


def _curves(fitted: Fitted, other: Sample | None, plain: PlainDescent | None, words: Words) -> list[Curve]:
    history = fitted.history
    curves = [Curve(words("training_loss"), dict(enumerate(history.training)), draw.BLUE)]
    if history.held_out:
        curves.append(
            Curve(words("held_out_loss"), dict(enumerate(history.held_out)), draw.VERMILION, "dash")
        )
    elif other and len(fitted.layers) == 1 and history.snapshots:
        loss, steps = loss_of(fitted), sorted(history.snapshots)
        losses = {step: mean_loss(other.rows, loss, history.snapshots[step][0])[0] for step in steps}
        curves.append(Curve(words(f"{other.source}_loss"), losses, draw.VERMILION, "dash"))
    if plain:
        curves.append(Curve(words("plain_descent"), dict(enumerate(plain.losses)), draw.GREEN, "dot"))
    return curves


def _loss(fitted: Fitted, curves: list[Curve], unit: str, words: Words) -> Chart:
    traces, every = [], [value for curve in curves for value in curve.losses.values()]
    for name, losses, colour, dash in curves:
        steps, values = np.array(list(losses)), np.array(list(losses.values()))
        at = draw.spaced(len(steps), MOST_LOSSES)
        traces.append(draw.curve(steps[at], values[at], colour, name, dash))
    if len(fitted.layers) > 1 and "kept_epoch" in fitted.statistics:
        kept = kept_step(fitted)
        point = [kept], [curves[-1].losses[kept]]
        traces.append(draw.dots(*point, draw.INK, words("kept_epoch"), symbol="star", size=14))
    count = max(max(curve.losses) for curve in curves) + 1
    axes = draw.counting_axis(unit, count), draw.axis(words(_loss_name(fitted)), **draw.log_scale(every))
    return Chart("loss", words("chart_loss"), traces, draw.layout(*axes))


def _loss_name(fitted: Fitted) -> str:
    loss = loss_of(fitted)
    if isinstance(loss, Binomial | Softmax):
        return "log_loss"
    return "squared_loss" if loss.quadratic else "half_deviance" if isinstance(loss, LogLink) else "mean_loss"


def _gap(losses: list[float], unit: str, words: Words) -> list[Chart]:
    """The last digits of the loss, which the plain curve hides."""
    gaps = np.asarray(losses) - losses[-1]
    at = draw.spaced(len(gaps), MOST_LOSSES)
    at = at[gaps[at] > 0]
    if len(at) < 2:
        return []
    axes = draw.counting_axis(unit, len(gaps)), draw.axis(words("loss_gap"), **draw.log_scale(gaps[at]))
    return [Chart("gap", words("chart_gap"), [draw.curve(at, gaps[at], draw.BLUE)], draw.layout(*axes))]


def _comparison(steps: int, plain: PlainDescent, words: Words) -> str:
    figures: dict[str, Any] = {"rate": plain.rate, "count": len(plain.stages) - 1}
    sentences = [
        words("took_one_step") if steps == 1 else words("took_steps", count=steps),
        words("plain_arrived" if plain.arrived else "plain_unfinished", **figures),
        words("plain_standardised" if plain.standardised else "plain_own_units"),
    ]
    return words("space").join(sentences)


def _notes(fitted: Fitted, other: Sample | None, words: Words) -> list[str]:
    if len(fitted.layers) == 1:
        followed = (
            [words("loss_other", rows=other.describe(words))] if other and fitted.history.snapshots else []
        )
        return [words("loss_training"), *followed] + [words("loss_held_finite")] * held_finite(fitted)
    source = "loss_folds" if fitted.statistics.get("loss_from_folds") else "loss_held_out"
    source = "loss_members" if fitted.pieces else source
    notes = [words("loss_epochs"), words(source if fitted.history.held_out else "loss_none_held_out")]
    return notes + [words("loss_scaled")] * (fitted.task == "regression" and loss_of(fitted).of_residual)


def _picture_notes(picture: FitPicture, words: Words) -> list[str]:
    notes = [words("dots_are", rows=picture.sample.describe(words))]
    notes += [words("dots_gaps", count=picture.gaps)] * bool(picture.gaps)
    notes += [words("dots_offset")] * (picture.sample.rows.offset is not None)
    solid = len(picture.columns) == 2 and picture.model.task == "regression"
    notes += [words("dots_weighted")] * bool(np.ptp(picture.weights) and not solid)
    return notes + [words("plain_mesh")] * bool(picture.plain and solid)
