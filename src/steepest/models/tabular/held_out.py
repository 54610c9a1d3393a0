"""Predictions for rows that a fit has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from steepest.models.assessment import Fold
from steepest.models.fitted import Fitted
from steepest.models.scoring import Array
from steepest.models.tabular.recipe import Recipe
from steepest.models.tabular.splits import Split
from steepest.models.tabular.target import Target
from steepest.tables.chunks import Table
from steepest.tables.rows import Rows

# Scores from this many predicted numbers are good to three digits, and they fit in little memory.
MAX_PREDICTIONS = 2_000_000
# Enough for a smooth curve of the loss, which takes a prediction of each at every step.
MAX_CURVE_ROWS = 10_000


def refit(recipe: Recipe, split: Split, like: Fitted) -> Fitted | None:
    """The recipe on the training rows alone, for the classes that they have; None if they have only one."""
    target = recipe.target
    if target.classes is not None:
        present = split.train.counts(target.column, len(target.classes)) or {}
        if len(present) < 2:
            return None
        target = replace(target, classes=tuple(sorted(present)))
    return replace(recipe, target=target, whole=False).fit(split.train, like)


def try_on(fitted: Fitted | None, split: Split, target: Target) -> Fold:
    """Predict the test rows, or a sample if they are very many."""
    guess = _constant_guess(split.train, target)
    ys, weights, predicted = [], [], []
    for frame in split.test.sample(MAX_PREDICTIONS // target.outputs).frames():
        y, weight = target(frame)
        ys.append(y)
        weights.append(np.ones(len(y)) if weight is None else weight)
        constant = np.broadcast_to(guess, (len(y), *guess.shape))
        predicted.append(constant if fitted is None else _predict(fitted, frame, target))
    return Fold(np.concatenate(ys), np.concatenate(weights), np.concatenate(predicted), guess)


def curve_rows(fitted: Fitted, test: Table, target: Target) -> Rows | None:
    """A sample of the test rows, encoded for the model. A class that it never saw has no loss."""
    assert fitted.encoder is not None
    if target.classes is not None:
        labels = pl.col(target.column)
        labels = labels.cast(pl.String) if test.schema[target.column] == pl.Enum else labels
        test = test.filter(labels.is_in(list(target.classes)))
    return test.sample(MAX_CURVE_ROWS).encode(fitted.encoder, target) if len(test) else None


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
