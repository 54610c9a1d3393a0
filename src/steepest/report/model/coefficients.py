"""A linear model's coefficients, with their intervals where those hold."""

from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steepest.models.fitted import Fitted
from steepest.models.inference import Term, summarize
from steepest.report import drawing as draw
from steepest.report.choice import Choice, Slider
from steepest.report.model.sample import MOST_OUTPUTS, Sample, output_names
from steepest.report.section import Chart, Section, Spec, Table
from steepest.report.words import Words, number

MOST_SHOWN = 20
ROW_HEIGHT, AXIS_HEIGHT = 27, 105


def coefficients(fitted: Fitted, sample: Sample | None, words: Words) -> Section:
    outputs = [list(terms) for _, terms in groupby(_terms(fitted), lambda term: term.output)][:MOST_OUTPUTS]
    count, skip = len(fitted.column_names), int(fitted.fit_intercept)
    scales = _deviations(sample.X) if sample else np.ones(count)
    sizes = [np.abs([term.coefficient for term in terms[skip:]]) * scales for terms in outputs]
    orders = [np.argsort(-size, kind="stable")[:MOST_SHOWN] for size in sizes]
    shown = [[terms[skip + k] for k in order] for terms, order in zip(outputs, orders, strict=True)]
    intervals = any(term.low is not None for terms in shown for term in terms)

    def each(options: list[Any]) -> Any:
        return Choice("coefficients", options) if len(outputs) > 1 else options[0]

    places = list(range(len(shown[0])))
    names = each([[draw.label(term.name) for term in terms] for terms in shown])
    frame = draw.layout(
        draw.axis(words("per_deviation" if sample else "per_unit")),
        draw.axis("", tickvals=places, ticktext=names, range=[len(places) - 0.5, -0.5]),
        shapes=[draw.upright(0)],
    )
    marks = [_marks(terms, scales[order]) for terms, order in zip(shown, orders, strict=True)]
    bars = {"type": "bar", "orientation": "h", "x": each([mark["x"] for mark in marks]), "y": places}
    bars |= {
        "marker": {"color": draw.tint(draw.SKY, 0.4)},
        "width": 0.6,
        "hoverinfo": "skip",
        "showlegend": False,
    }
    chart = Chart(
        "coefficients",
        words("chart_coefficients"),
        [bars, each(marks)],
        frame,
        AXIS_HEIGHT + ROW_HEIGHT * len(places),
        tall=True,
    )
    text = words("coefficients_text", score=words(f"score_{fitted.task}", name=output_names(fitted)[-1]))
    section = Section("coefficients", words("coefficients_title"), text, [chart])
    if len(outputs) > 1:
        title = words("target" if fitted.task == "regression" else "class")
        section.sliders = [Slider("coefficients", title, [terms[0].output for terms in outputs])]
    else:
        section.table = _table(outputs[0][:skip], shown[0], intervals, words)
    penalised = fitted.penalty.l1 or fitted.penalty.l2
    section.notes = [
        words("intervals_note" if intervals else "penalised_note" if penalised else "no_intervals_note")
    ]
    if fitted.task == "multiclass" and len(outputs) < min(len(fitted.layers[0].bias), MOST_OUTPUTS):
        section.notes.append(words("contrast_note", name=output_names(fitted)[0]))
    if sample:
        section.notes.append(words("deviation_note", rows=sample.describe(words)))
    if count > MOST_SHOWN:
        section.notes.append(words("largest_note", count=MOST_SHOWN, total=f"{count:,}"))
    return section


def _terms(fitted: Fitted) -> list[Term]:
    try:
        return summarize(fitted).terms
    except ValueError:
        # Errors were not measured while the training rows were at hand, or the model is too wide for them.
        (weights, bias), names = fitted.layers[0], output_names(fitted)
        columns = ["intercept"] * fitted.fit_intercept + list(fitted.column_names)
        table = np.vstack([bias, weights])[-len(columns) :].T
        pairs = zip(names[-len(table) :], table.tolist(), strict=True)
        return [Term(output, *term) for output, row in pairs for term in zip(columns, row, strict=True)]


def _deviations(X: Any) -> NDArray[np.float64]:
    if isinstance(X, np.ndarray):
        return X.std(axis=0, dtype=float)
    mean, square = (np.asarray(part.mean(axis=0)).ravel() for part in (X, X.multiply(X)))
    return np.sqrt(np.maximum(square - mean**2, 0))


def _marks(terms: list[Term], scales: NDArray[np.float64]) -> Spec:
    value, high = (
        np.array([getattr(t, part) for t in terms], float) * scales for part in ("coefficient", "high")
    )
    bars = {"array": np.nan_to_num(high - value), "color": draw.INK, "thickness": 1.5, "width": 4}
    hover = [f"{draw.label(term.name)}: {number(term.coefficient)}" for term in terms]
    marks = draw.dots(value, np.arange(len(terms)), draw.BLUE, size=7, line={"width": 0})
    return marks | {"error_x": bars, "text": hover, "hoverinfo": "text"}


def _table(intercept: list[Term], terms: list[Term], intervals: bool, words: Words) -> Table:
    def row(term: Term) -> list[str]:
        interval = "—" if term.low is None else words("interval_of", low=term.low, high=term.high)
        return [term.name, number(term.coefficient), interval][: 2 + intervals]

    rows = [*terms, *(term._replace(name=words("intercept")) for term in intercept)]
    return Table(
        [words("column"), words("coefficient"), words("interval")][: 2 + intervals], list(map(row, rows))
    )
