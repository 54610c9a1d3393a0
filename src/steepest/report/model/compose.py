"""The report on a fitted model."""

from typing import Any

import numpy as np

from steepest.models import scoring
from steepest.models.fitted import Fitted
from steepest.report import verdict
from steepest.report.model.coefficients import coefficients
from steepest.report.model.landscape import landscape
from steepest.report.model.learning import learning
from steepest.report.model.quality import quality
from steepest.report.model.sample import Sample, encode, held_out_sample, sample_rows
from steepest.report.page import Report
from steepest.report.section import Section, Summary
from steepest.report.words import Words, number


def model_report(fitted: Fitted, X: Any, y: Any, held_out: tuple[Any, Any] | None, words: Words) -> Report:
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, as explain(model, X, y), or neither.")
    training = sample_rows(fitted, fitted.rows, "training") if fitted.rows is not None else None
    given = sample_rows(fitted, encode(fitted, X, y), "given") if X is not None else None
    tested = held_out_sample(*held_out) if held_out else given or training
    sections = [learning(fitted, training or given, words)]
    if len(fitted.layers) == 1:
        sections.append(coefficients(fitted, training or given, words))
    summary = _summary(fitted, words)
    if tested and np.isfinite(tested.predicted).all():
        sections.append(quality(fitted, tested, words))
        summary.facts |= _scores(fitted, tested, words)
    else:
        sections.append(
            Section("quality", words("quality_title"), words("not_finite_rows" if tested else "no_rows"))
        )
    if training and len(fitted.layers) == 1:
        sections += landscape(fitted, training, words)
    return Report(summary, [section for section in sections if section], words)


def _summary(fitted: Fitted, words: Words) -> Summary:
    network, result, history = len(fitted.layers) > 1, fitted.result, fitted.history
    # A linear model's curve with a held-out loss is another fit's, and would misstate this one's loss.
    losses = history.training if network or not history.held_out else []
    title = words(
        "title_network" if network else "title_linear" if fitted.task == "regression" else "title_logistic"
    )
    subject = words(
        "model_subject",
        target=fitted.target,
        names=words.listed(fitted.encoder.columns if fitted.encoder else fitted.column_names),
    )
    summary = verdict.summary(result, losses, words, title=title, subject=subject, model=True)
    summary.facts[words("epochs" if network else "steps")] = f"{result.nit:,}"
    if network:
        sizes = [len(fitted.column_names), *(len(layer.bias) for layer in fitted.layers)]
        summary.facts[words("layers")] = " → ".join(map(str, sizes))
    return summary


def _scores(fitted: Fitted, sample: Sample, words: Words) -> dict[str, str]:
    """The scores of a model with one target; several would each need their own."""
    if sample.y.ndim > 1:
        return {}
    predicted = sample.predicted[:, 0] if fitted.task == "regression" else sample.predicted
    scores = scoring.measure(fitted.task, sample.y, predicted, sample.weights)
    return {words(name): number(score) for name, score in scores.items()} | {
        words("scored_on"): sample.describe(words)
    }
