"""A linear model's coefficients, as its summary gives them, with their intervals where those hold."""

from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steepest.models.fitted import Fitted
from steepest.models.inference import Summary, Term
from steepest.models.losses import Binomial, Quantile
from steepest.models.losses.base import LogLink, Loss
from steepest.report import drawing as draw
from steepest.report.choice import options_of
from steepest.report.labels import width
from steepest.report.model.quality import output_menu
from steepest.report.model.sample import MOST_OUTPUTS, Sample, loss_of, output_names
from steepest.report.section import Chart, Section, Spec, Table
from steepest.report.words import TABLE, Words, digits_for, number

MOST_SHOWN = 20
ROW_HEIGHT, LINE_HEIGHT, AXIS_HEIGHT = 27, 17, 105
# Names up to the first width stand beside their bars. Longer ones stand above them, on lines of the second.
BESIDE, ABOVE = 14, 44


def coefficients(fitted: Fitted, summary: Summary, sample: Sample | None, words: Words) -> Section:
    outputs = [list(terms) for _, terms in groupby(summary.terms, lambda term: term.output)]
    names, skip = output_names(fitted), int(fitted.fit_intercept)
    contrasts = fitted.task == "multiclass" and len(outputs) < len(names)
    if contrasts:
        outputs.insert(0, [Term(names[0], term.name, 0.0) for term in outputs[0]])
    outputs = outputs[:MOST_OUTPUTS]
    spreads = fitted.statistics.get("spreads", _deviations(sample) if sample else None)
    places = {name: k for k, name in enumerate(fitted.column_names)}
    scales = np.array([1.0 if spreads is None else spreads[places[term.name]] for term in outputs[0][skip:]])
    sizes = [np.abs([term.coefficient for term in terms[skip:]]) * scales for terms in outputs]
    orders = [np.argsort(-size, kind="stable")[:MOST_SHOWN] for size in sizes]
    shown = [[terms[skip + k] for k in order] for terms, order in zip(outputs, orders, strict=True)]
    intervals = any(term.low is not None for terms in outputs for term in terms)
    # Among several classes, a coefficient is a log-odds only as a difference from the first class's.
    ratio = loss_of(fitted).ratio if contrasts or fitted.task != "multiclass" else None
    intercepts = [[term._replace(name=words("intercept")) for term in terms[:skip]] for terms in outputs]
    tables = [
        _table(terms + more, intervals, ratio, words) for terms, more in zip(shown, intercepts, strict=True)
    ]
    marks = [_marks(terms, scales[order]) for terms, order in zip(shown, orders, strict=True)]
    section = Section(
        "coefficients",
        words("coefficients_title"),
        words("coefficients_text", score=_score(fitted, words)),
        [_chart(shown, marks, words("per_unit" if spreads is None else "per_deviation"), words)],
        output_menu(fitted, "coefficients", words, tied="output"),
        table=options_of("coefficients", tables),
        remarks=summary.notes,
        readings={
            words(f"measure_{name}"): text
            for name, (_, text) in zip(summary.measures, summary.measure_rows(), strict=True)
        },
    )
    notes = section.notes
    if intervals:
        named = summary.errors in ("classical", "cluster")
        kind = words(f"errors_{summary.errors}") if named else words("errors_robust", kind=summary.errors)
        notes.append(words("intervals_note", errors=kind))
    elif words.language != "en":
        # In English the summary's own remark gives the reason.
        notes.append(
            words("penalised_note" if fitted.penalty.l1 or fitted.penalty.l2 else "no_intervals_note")
        )
    if contrasts and words.language != "en":
        notes.append(words("contrast_note", name=names[0]))
    notes += _references(fitted, {term.name for terms in shown for term in terms}, words)
    notes += [words("measures_note")] * bool(summary.measures)
    if spreads is not None:
        rows = (
            sample.describe(words)
            if sample and "spreads" not in fitted.statistics
            else words("the_training_rows")
        )
        notes.append(words("deviation_note", rows=rows))
    if len(scales) > MOST_SHOWN:
        notes.append(words("largest_note", count=MOST_SHOWN, total=f"{len(scales):,}"))
    return section


def _score(fitted: Fitted, words: Words) -> str:
    """What a coefficient adds to."""
    loss = loss_of(fitted)
    if fitted.task != "regression":
        return words(f"score_{fitted.task}", name=output_names(fitted)[-1])
    if isinstance(loss, Quantile):
        return words("score_quantile", quantile=float(loss.quantile))
    if isinstance(loss, LogLink | Binomial):
        return words("score_log" if isinstance(loss, LogLink) else "score_logit")
    return words("score_regression" if type(loss).mean is Loss.mean else "score_linked")


def _references(fitted: Fitted, shown: set[str], words: Words) -> list[str]:
    """The level that has no coefficient, for each column with a level among those shown."""
    pairs = []
    for column in fitted.encoder.describe() if fitted.encoder else ():
        levels = {column.column: column.reference} | {
            f"{column.column} {part}": level for part, level in column.parts.items()
        }
        if shown.intersection(column.names):
            pairs += [f"{name} = {level}" for name, level in levels.items() if level is not None]
    return [words("reference_note", levels=words("semicolon").join(pairs))] if pairs else []


def _deviations(sample: Sample) -> NDArray[np.float64]:
    X, shares = sample.rows.X, sample.weights / sample.weights.sum()
    mean = shares @ X
    if isinstance(X, np.ndarray):
        return np.sqrt(shares @ (X - mean) ** 2)
    return np.sqrt(np.maximum(shares @ X.multiply(X) - mean**2, 0))


def _chart(shown: list[list[Term]], marks: list[Spec], unit: str, words: Words) -> Chart:
    def each(options: list[Any]) -> Any:
        return options_of("coefficients", options)

    places, widest = list(range(len(shown[0]))), max(width(term.name) for terms in shown for term in terms)
    names = [draw.labels([term.name for term in terms], ABOVE) for terms in shown]
    # In pixels: the room for a name above its bar, and for the two together.
    above = LINE_HEIGHT * (0 if widest <= BESIDE else 1 if widest <= ABOVE else 2)
    row = ROW_HEIGHT + above
    reach = [len(places) - 1 + ROW_HEIGHT / row / 2, ROW_HEIGHT / row / 2 - 1]
    up = draw.axis("", tickvals=places, ticktext=each(names), range=reach, showticklabels=not above)
    frame = draw.layout(draw.axis(unit), up, shapes=[draw.upright(0) | {"layer": "below"}])
    if above:
        place = {"xref": "paper", "x": 0, "xanchor": "left", "yanchor": "bottom", "yshift": 11, "xshift": 2}
        look = {"showarrow": False, "align": "left", "bgcolor": "white", "borderpad": 0, "borderwidth": 0}
        frame["annotations"] = each(
            [[place | look | {"y": y, "text": name} for y, name in enumerate(own)] for own in names]
        )
    bars = {"type": "bar", "orientation": "h", "x": each([mark["x"] for mark in marks]), "y": places}
    bars |= {"marker": {"color": draw.tint(draw.SKY, 0.4)}, "width": 0.6 * ROW_HEIGHT / row}
    traces = [bars | {"hoverinfo": "skip", "showlegend": False}, each(marks)]
    return Chart(
        "coefficients", words("chart_coefficients"), traces, frame, AXIS_HEIGHT + row * len(places), True
    )


def _marks(terms: list[Term], scales: NDArray[np.float64]) -> Spec:
    value, high = (
        np.array([getattr(t, part) for t in terms], float) * scales for part in ("coefficient", "high")
    )
    bars = {"array": np.nan_to_num(high - value), "color": draw.INK, "thickness": 1.5, "width": 4}
    hover = [f"{draw.label(term.name)}: {number(term.coefficient)}" for term in terms]
    marks = draw.dots(value, np.arange(len(terms)), draw.BLUE, size=7, line={"width": 0})
    return marks | {"error_x": bars, "text": hover, "hoverinfo": "text"}


def _table(terms: list[Term], intervals: bool, ratio: str | None, words: Words) -> Table:
    """``ratio`` is what the exponential of a coefficient is called, if it means anything."""
    columns = {
        words("column"): [t.name for t in terms],
        words("coefficient"): [number(t.coefficient) for t in terms],
    }
    if intervals:
        columns[words("interval")] = [
            "—" if t.low is None else words("interval_of", low=t.low, high=t.high) for t in terms
        ]
    if ratio:
        key = ratio.replace(" ", "_")
        with np.errstate(over="ignore"):
            ratios = [number(np.exp(t.coefficient), digits_for(1, t.coefficient, least=4)) for t in terms]
        columns[words(key) if key in TABLE["strings"] else ratio] = ratios
    return Table(list(columns), list(zip(*columns.values(), strict=True)))
