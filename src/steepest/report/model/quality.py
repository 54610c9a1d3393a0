"""How well a model predicts: residuals for numbers; ROC, calibration and confusion for classes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steepest.models import scoring
from steepest.models.fitted import Fitted
from steepest.report import drawing as draw
from steepest.report.choice import Choice, Slider
from steepest.report.model.sample import MOST_OUTPUTS, Sample, output_names
from steepest.report.section import Chart, Section, Spec
from steepest.report.words import Words, number

ROC_POINTS = 200
HISTOGRAM_BINS = 40
# Counts no longer fit in the cells of a larger confusion matrix.
MOST_NUMBERED_CLASSES = 10
HEIGHT = 360


def quality(fitted: Fitted, sample: Sample, words: Words) -> Section:
    names = output_names(fitted)
    outputs = [1] if fitted.task == "binary" else list(range(len(names)))[:MOST_OUTPUTS]

    def each(make: Callable[[int], Any]) -> Any:
        return Choice("output", [make(k) for k in outputs]) if len(outputs) > 1 else make(outputs[0])

    if fitted.task == "regression":
        section = _residuals(sample, names, each, words)
    else:
        section = _classes(fitted, sample, names, each, words)
    if len(outputs) > 1:
        title = words("target" if fitted.task == "regression" else "class")
        section.sliders = [Slider("output", title, [names[k] for k in outputs])]
    if len(names) > MOST_OUTPUTS:
        section.notes.append(words("first_outputs", count=MOST_OUTPUTS, total=len(names)))
    if sample.source == "training":
        section.notes.append(words("training_flatters"))
    return section


def _residuals(sample: Sample, names: list[str], each: Callable[..., Any], words: Words) -> Section:
    y, predicted, shown = sample.y.reshape(sample.predicted.shape), sample.predicted, sample.dots()
    residuals = y - predicted
    guess = each(lambda k: draw.rounded(predicted[shown, k]))
    reach = each(lambda k: draw.span(predicted[shown, k]))
    look: Spec = {"size": 6, "opacity": 0.55, "line": {"width": 0}}

    def scatter(name: str, values: NDArray[Any], title: Any, ideal: Any) -> Chart:
        traces = [
            draw.dots(guess, each(lambda k: draw.rounded(values[shown, k])), draw.BLUE, **look),
            draw.line(reach, ideal, draw.INK, width=1.5, dash="dash"),
        ]
        x = draw.axis(each(lambda k: words("predicted_name", name=draw.label(names[k]))))
        return Chart(name, words(f"chart_{name}"), traces, draw.layout(x, draw.axis(title)), HEIGHT)

    spread = draw.layout(draw.axis(words("residual")), draw.axis(words("rows")), bargap=0.05)
    charts = [
        scatter("predictions", y, each(lambda k: words("actual_name", name=draw.label(names[k]))), reach),
        scatter("residuals", residuals, words("residual"), [0, 0]),
        Chart("errors", words("chart_errors"), [each(lambda k: _histogram(residuals[:, k]))], spread, HEIGHT),
    ]
    notes = [words("uses_rows", rows=sample.describe(words))]
    if len(shown) < len(y):
        notes.append(words("dots_are", rows=sample.describe(words, len(shown))))
    return Section("quality", words("quality_title"), words("residuals_text"), charts, notes=notes)


def _histogram(values: NDArray[Any]) -> Spec:
    low, high = draw.span(values, 0.01)
    counts, edges = np.histogram(values, min(HISTOGRAM_BINS, 2 * int(np.sqrt(len(values)))), (low, high))
    centres = (edges[1:] + edges[:-1]) / 2
    return {"type": "bar", "x": centres, "y": counts, "marker": {"color": draw.BLUE}, "showlegend": False}


def _classes(
    fitted: Fitted, sample: Sample, names: list[str], each: Callable[..., Any], words: Words
) -> Section:
    y, predicted, weights = sample.y, sample.predicted, sample.weights

    def one_class(k: int) -> tuple[Any, Any, Any]:
        return y[:, k] if fitted.task == "multilabel" else y == k, predicted[:, k], weights

    def roc(k: int) -> Spec:
        curve = scoring.roc(*one_class(k))
        # Points evenly spread along the curve, whose two rates add up to the length walked.
        walked = curve.false_positive_rate + curve.true_positive_rate
        kept = np.unique(np.searchsorted(walked, np.linspace(0, 2, ROC_POINTS)).clip(max=len(walked) - 1))
        name = f"{draw.label(names[k])}: AUC {number(curve.auc, 3)}"
        return draw.line(curve[0][kept].round(4), curve[1][kept].round(4), draw.BLUE, name)

    def calibration(k: int) -> Spec:
        groups = scoring.calibration(*one_class(k))
        return draw.path(groups.predicted, groups.observed, draw.BLUE, draw.label(names[k]))

    def label_confusion(k: int) -> Spec:
        both = np.column_stack([1 - predicted[:, k], predicted[:, k]])
        return _confusion(scoring.confusion(y[:, k], both, weights))

    def square(name: str, curve: Any, diagonal: str, x: str, y: str) -> Chart:
        traces = [curve, draw.line([0, 1], [0, 1], draw.GREY, words(diagonal), width=1.5, dash="dash")]
        axes = (draw.axis(words(title), range=[-0.03, 1.03]) for title in (x, y))
        return Chart(name, words(f"chart_{name}"), traces, draw.layout(*axes), HEIGHT)

    if fitted.task == "multilabel":
        cells, ticks = each(label_confusion), ["0", "1"]
    else:
        cells, ticks = _confusion(scoring.confusion(y, predicted, weights)), names[:MOST_OUTPUTS]
    labels = {"tickvals": list(range(len(ticks))), "ticktext": [draw.label(tick) for tick in ticks]}
    frame = draw.layout(
        draw.axis(words("predicted_class"), showgrid=False, **labels),
        draw.axis(words("actual_class"), showgrid=False, autorange="reversed", **labels),
    )
    if len(ticks) > MOST_NUMBERED_CLASSES:
        for side in ("xaxis", "yaxis"):
            frame[side]["tickfont"] = {"size": 9}
    charts = [
        square("roc", each(roc), "chance", "false_positive_rate", "true_positive_rate"),
        square("calibration", each(calibration), "perfect", "predicted_probability", "observed_share"),
        Chart("confusion", words("chart_confusion"), [cells], frame, HEIGHT),
    ]
    notes = [words("uses_rows", rows=sample.describe(words))]
    return Section("quality", words("quality_title"), words("classes_text"), charts, notes=notes)


def _confusion(counts: NDArray[Any]) -> Spec:
    """Shaded by the share of each true class, so that a rare class is as easy to read as a common one."""
    totals = counts.sum(axis=1, keepdims=True)
    shown = np.s_[:MOST_OUTPUTS, :MOST_OUTPUTS]
    numbered = {"texttemplate": "%{text}"} if len(counts) <= MOST_NUMBERED_CLASSES else {}
    return numbered | {
        "type": "heatmap",
        "z": (counts / np.where(totals > 0, totals, 1))[shown].round(3),
        "text": [[number(float(count)) for count in row] for row in counts[shown]],
        "hovertemplate": "%{text} (%{z:.1%})<extra></extra>",
        "colorscale": [[0, "#f4f8fb"], [1, draw.BLUE]],
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "xgap": 1,
        "ygap": 1,
    }
