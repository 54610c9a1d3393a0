"""How well a model predicts: its scores beside a constant guess's, and the pictures behind them."""

import numpy as np

from steepest.models.assessment import Scores
from steepest.models.fitted import Fitted
from steepest.report.choice import Slider, options_of
from steepest.report.model.classes import class_charts
from steepest.report.model.residuals import residual_charts
from steepest.report.model.sample import MOST_OUTPUTS, output_names
from steepest.report.model.scored import Scored
from steepest.report.section import Section, Table
from steepest.report.words import TABLE, Words, number


def quality(fitted: Fitted, scored: Scored, words: Words) -> Section:
    section = Section("quality", words("quality_title"), words("no_rows"))
    if scored.folds:
        (residual_charts if fitted.task == "regression" else class_charts)(section, fitted, scored, words)
        section.sliders = output_menu(fitted, "output", words, tied="coefficients")
        section.notes.append(words("uses_rows", rows=scored.describe(words)))
        if np.ptp(scored.pooled.weights):
            by_class = scored.source == "training" and fitted.task != "regression"
            section.notes.append(words("rows_class_weighted" if by_class else "rows_weighted"))
        if (count := len(output_names(fitted))) > MOST_OUTPUTS:
            section.notes.append(words("first_outputs", count=MOST_OUTPUTS, total=count))
    section.table = options_of("output", [_table(scores, scored, words) for scores in scored.scores])
    if scored.cross_validated:
        section.notes.append(words("folds_note"))
    section.notes.append(words("guess_note"))
    if scored.source == "training":
        section.notes.append(words("training_flatters"))
    return section


def output_menu(fitted: Fitted, name: str, words: Words, tied: str) -> list[Slider]:
    """The selector of a class or target, if the model has several. Each section's moves with the other's."""
    if len(fitted.layers[-1].bias) == 1:
        return []
    title = words("target" if fitted.task == "regression" else "class")
    # The first class may be the one that the others are compared with, which has no coefficients to show.
    start = int(fitted.task == "multiclass")
    return [Slider(name, title, output_names(fitted)[:MOST_OUTPUTS], start, menu=True, tied=tied)]


def score_name(name: str, words: Words) -> str:
    return words(name) if name in TABLE["strings"] else name


def score_text(value: float | None, words: Words) -> str:
    return words("undefined") if value is None else number(value)


def _table(scores: Scores, scored: Scored, words: Words) -> Table:
    keys = ["model", "constant", *["low", "high"] * scored.cross_validated]
    rows = [
        [score_name(name, words), *(score_text(figures.get(key), words) for key in keys)]
        for name, figures in scores.items()
    ]
    return Table([words("score"), *(words(f"score_of_{key}") for key in keys)], rows)
