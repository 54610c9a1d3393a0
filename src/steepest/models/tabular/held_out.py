"""Scores on rows that a fit has not seen, beside those of a constant guess."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steepest.models.fitted import Fitted, History
from steepest.models.scoring import Array, measure
from steepest.models.tabular.recipe import Recipe
from steepest.models.tabular.splits import Split
from steepest.models.tabular.target import Target
from steepest.tables.chunks import Table

# Scores from this many predicted numbers are good to three digits, and they fit in little memory.
MAX_PREDICTIONS = 2_000_000
# Enough for a smooth curve, which takes a prediction of each at every step.
MAX_CURVE_ROWS = 10_000


class Trial(NamedTuple):
    """One split's held-out rows, and what was predicted for them."""

    y: Array
    weights: Array
    predicted: Array
    guess: Array
    """The training rows' mean, or the classes' shares of them."""


def learning_curve(fitted: Fitted, split: Split, target: Target) -> History:
    """A linear fit's history, with the loss on the test rows at each step if every step was kept."""
    history = fitted.history
    if len(fitted.layers) > 1 or len(history.snapshots) < len(history.training):
        return history
    split = Split(split.train, split.test.sample(MAX_CURVE_ROWS))
    trials = (try_on(replace(fitted, layers=layers), split, target) for layers in history.snapshots.values())
    scores = (measure(target.task, trial.y, trial.predicted, trial.weights) for trial in trials)
    return replace(history, held_out=[s["rmse"] ** 2 / 2 if "rmse" in s else s["log_loss"] for s in scores])


def refit(recipe: Recipe, split: Split, like: Fitted | None) -> Fitted | None:
    """The recipe on the training rows alone, for the classes that they have; None if they have only one."""
    target = recipe.target
    if target.classes is not None:
        present = split.train.counts(target.column, len(target.classes)) or {}
        if len(present) < 2:
            return None
        target = replace(target, classes=tuple(sorted(present)))
    return replace(recipe, target=target, whole=False).fit(split.train, like)


def try_on(fitted: Fitted | None, split: Split, target: Target) -> Trial:
    """Predict the test rows, or a sample if they are very many."""
    guess = _constant_guess(split.train, target)
    ys, weights, predicted = [], [], []
    for frame in split.test.sample(MAX_PREDICTIONS // target.outputs).frames():
        y, weight = target(frame)
        ys.append(y)
        weights.append(np.ones(len(y)) if weight is None else weight)
        predicted.append(_repeated(guess, len(y)) if fitted is None else _predict(fitted, frame, target))
    return Trial(np.concatenate(ys), np.concatenate(weights), np.concatenate(predicted), guess)


def summarise(trials: list[Trial], target: Target) -> dict[str, dict[str, Any]]:
    """For each score: the mean over the splits, its range and spread, and the constant guess's mean."""
    model = [measure(target.task, t.y, t.predicted, t.weights) for t in trials]
    guess = [measure(target.task, t.y, _repeated(t.guess, len(t.y)), t.weights) for t in trials]
    return {name: dict(_figures(name, model, guess)) for name in model[0]}


def _figures(
    name: str, model: list[dict[str, float]], guess: list[dict[str, float]]
) -> Iterator[tuple[str, float | None]]:
    ours, constant = ([s[name] for s in scores if not np.isnan(s[name])] for scores in (model, guess))
    yield "model", float(np.mean(ours)) if ours else None
    yield "constant", float(np.mean(constant)) if constant else None
    if len(ours) > 1:
        spreads: dict[str, Callable[..., Any]] = {"sd": lambda v: np.std(v, ddof=1), "low": min, "high": max}
        yield from ((key, float(spread(ours))) for key, spread in spreads.items())


def _predict(fitted: Fitted, frame: Any, target: Target) -> Array:
    assert fitted.encoder is not None
    X = fitted.encoder.transform(frame)
    if target.classes is None or fitted.classes is None:
        return fitted.predict(X)
    probabilities = np.zeros((len(frame), len(target.classes)))
    probabilities[:, np.isin(target.classes, fitted.classes)] = fitted.probabilities(X)
    return probabilities


def _constant_guess(table: Table, target: Target) -> Array:
    sums: Any = 0.0
    total = 0.0
    for frame in table.frames(target.columns):
        y, weights = target(frame)
        weights = np.ones(len(y)) if weights is None else weights
        sums += (
            y @ weights
            if target.classes is None
            else np.bincount(y.astype(int), weights, len(target.classes))
        )
        total += weights.sum()
    return np.asarray(sums / total)


def _repeated(guess: Array, count: int) -> Array:
    return np.broadcast_to(guess, (count, *guess.shape))
