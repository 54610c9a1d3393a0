"""The pictures of a regression's errors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steepest.models.fitted import Fitted
from steepest.models.losses import Quantile
from steepest.report import drawing as draw
from steepest.report.choice import options_of
from steepest.report.labels import distinct
from steepest.report.model.sample import MOST_OUTPUTS, loss_of, some_of
from steepest.report.model.scored import Scored
from steepest.report.section import Chart, Section, Spec
from steepest.report.words import Words

HISTOGRAM_BINS = 40
HEIGHT = 360


def residual_charts(section: Section, fitted: Fitted, scored: Scored, words: Words) -> None:
    loss, weights = loss_of(fitted), scored.pooled.weights
    y, predicted = (part.reshape(len(weights), -1) for part in (scored.pooled.y, scored.pooled.predicted))
    residuals, kind, shown = y - predicted, "residual", some_of(len(y))
    if isinstance(loss, Quantile):
        below = np.average(residuals[:, 0] <= 0, weights=weights)
        section.text = words("quantile_text", aim=f"{100 * loss.quantile:.4g}%", share=f"{below:.1%}")
    elif loss.ratio:
        # Such a model expects larger errors where it predicts more, so plain residuals would always fan out.
        with np.errstate(all="ignore"):
            residuals = np.sign(residuals) * np.sqrt(np.maximum(loss.deviance(loss.link(predicted), y), 0))
        kind, section.text = "deviance_residual", words("deviance_residuals_text")
    else:
        section.text = words("residuals_text")
    names = distinct(scored.names[:MOST_OUTPUTS], draw.NAME_IN_PHRASE)

    def each(make: Callable[[int], Any]) -> Any:
        return options_of("output", [make(k) for k in range(len(names))])

    def titled(key: str) -> Any:
        return each(lambda k: draw.label(words(key, name=names[k])))

    across = each(lambda k: draw.rounded(predicted[shown, k]))
    reach = each(lambda k: draw.span(predicted[shown, k]))
    look: Spec = {"size": draw.sizes(weights[shown], 6), "opacity": 0.55, "line": {"width": 0}}

    def scatter(name: str, values: NDArray[Any], title: Any, ideal: Any) -> Chart:
        traces = [
            draw.dots(across, each(lambda k: draw.rounded(values[shown, k])), draw.BLUE, **look),
            draw.line(reach, ideal, draw.INK, width=1.5, dash="dash"),
        ]
        frame = draw.layout(draw.axis(titled("predicted_name")), draw.axis(title))
        return Chart(name, words(f"chart_{name}"), traces, frame, HEIGHT)

    counted = words("weight_of_rows" if np.any(weights != 1) else "rows")
    spread = draw.layout(draw.axis(words(kind)), draw.axis(counted), bargap=0.05)
    section.charts = [
        scatter("predictions", y, titled("actual_name"), reach),
        scatter("residuals", residuals, words(kind), [0, 0]),
        Chart(
            "errors",
            words("chart_errors"),
            [each(lambda k: _histogram(residuals[:, k], weights))],
            spread,
            HEIGHT,
        ),
    ]
    if len(shown) < len(y):
        section.notes.append(words("dots_are", rows=scored.describe(words, len(shown))))


def _histogram(values: NDArray[Any], weights: NDArray[Any]) -> Spec:
    bins = min(HISTOGRAM_BINS, 2 * int(np.sqrt(len(values))))
    counts, edges = np.histogram(values, bins, draw.span(values, 0.01), weights=weights)
    centres = (edges[1:] + edges[:-1]) / 2
    return {"type": "bar", "x": centres, "y": counts, "marker": {"color": draw.BLUE}, "showlegend": False}
