"""The report on a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np

from steepest.models.assessment import Assessment
from steepest.models.fitted import Fitted, History
from steepest.report.guard import Guard
from steepest.report.model.coefficients import coefficients
from steepest.report.model.effects import effects
from steepest.report.model.given import encode, encode_predicted
from steepest.report.model.headline import headline
from steepest.report.model.landscape import landscape
from steepest.report.model.learning import kept_step, learning
from steepest.report.model.quality import quality
from steepest.report.model.sample import Sample, predictions, rows_intact, training_sample
from steepest.report.model.scored import Scored
from steepest.report.page import Report
from steepest.report.section import Section
from steepest.report.words import Words

# Coefficients that were rounded to single precision are still the fit's.
ROUNDING = 1e-6


def model_report(
    assessment: Assessment, given: dict[str, Any], predicted: tuple[Any, Any] | None, words: Words
) -> Report:
    """``given`` holds the arguments of `encode`, which are all None if the user gave no rows.

    ``predicted`` holds some rows' targets and the predictions made for them, to be judged in their place.
    """
    fitted, held_out, guard = assessment.fitted, assessment.held_out, Guard(words)
    has_rows = any(value is not None for value in given.values())
    if has_rows and (given["X"] is None or given["y"] is None):
        raise ValueError("Give both X and y, as explain(model, X, y), or neither.")
    if edited := _edited(fitted):
        fitted = replace(fitted, history=History())
    other = Sample.of(encode(fitted, **given), "given") if has_rows else None
    training = None if other and not rows_intact(fitted) else training_sample(fitted)
    scored = None if other or edited else Scored.held_out(assessment)
    if predicted:
        scored = Scored.on(fitted, *encode_predicted(fitted, *predicted), training)
    elif not scored and (sample := other or training):
        scored = Scored.on(fitted, sample, predictions(fitted, sample.rows.X, sample.rows.offset), training)
    if held_out and held_out.rows is not None and not other:
        other = Sample.of(held_out.rows, "held_out")

    sections: list[Section | None] = []
    with guard(words("learning_title")):
        sections.append(learning(fitted, training, other, words))
    if assessment.summary:
        with guard(words("coefficients_title")):
            sections.append(coefficients(fitted, assessment.summary, training or other, words))
    if fitted.pieces and (sample := training or other):
        with guard(words("effects_title")):
            sections.append(effects(fitted, sample, words))
    with guard(words("quality_title")):
        why_not = words("not_finite_rows" if training or other else "no_rows")
        sections.append(
            quality(fitted, scored, words) if scored else Section("quality", words("quality_title"), why_not)
        )
    if training:
        with guard(words("hill_title")):
            sections += landscape(fitted, training, words, guard)
    return Report(
        headline(fitted, scored, edited, words), [*filter(None, sections), *guard.sections()], words
    )


def _edited(fitted: Fitted) -> bool:
    """Whether the weights are not those that the run ended on, as after an assignment to ``coef_``."""
    ended = fitted.history.snapshots.get(kept_step(fitted))
    then = np.concatenate([np.vstack(layer).ravel() for layer in ended]) if ended else fitted.result.x
    now = np.concatenate([np.vstack(layer).ravel() for layer in fitted.layers])
    if then is None or np.shape(then) != now.shape:
        return False
    return not np.allclose(now, then, rtol=ROUNDING, atol=0, equal_nan=True)
