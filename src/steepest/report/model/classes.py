"""The pictures of a classifier's predictions: ROC, calibration and confusion."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steepest.models import scoring
from steepest.models.assessment import Fold
from steepest.models.fitted import Fitted
from steepest.report import drawing as draw
from steepest.report.choice import options_of
from steepest.report.labels import distinct, width
from steepest.report.model.sample import MOST_OUTPUTS, output_names
from steepest.report.model.scored import Scored
from steepest.report.section import Chart, Section, Spec
from steepest.report.words import Words, number

ROC_POINTS = 400
# Counts no longer fit in the cells of a larger confusion matrix.
MOST_COUNTED_CLASSES = 10
# A longer name would leave the matrix no room on a phone, so the classes are numbered instead.
WIDEST_TICK = 11
HEIGHT = 360


def class_charts(section: Section, fitted: Fitted, scored: Scored, words: Words) -> None:
    own = output_names(fitted)[1:] if fitted.task == "binary" else output_names(fitted)[:MOST_OUTPUTS]
    names = distinct(scored.names, draw.NAME_IN_PHRASE)

    def each(make: Callable[[int], Any]) -> Any:
        return options_of("output", [make(scored.names.index(name)) for name in own])

    def against_the_rest(fold: Fold, k: int) -> tuple[Any, Any, Any]:
        return (
            fold.y[:, k] if fitted.task == "multilabel" else fold.y == k,
            fold.predicted[:, k],
            fold.weights,
        )

    def roc(k: int) -> Spec:
        curves = [scoring.roc(*against_the_rest(fold, k)) for fold in scored.folds]
        x, y, area = _mean_roc([curve for curve in curves if not np.isnan(curve.auc)])
        return draw.line(x, y, draw.BLUE, draw.label(f"{names[k]}: AUC {number(area)}"))

    def calibration(k: int) -> Spec:
        groups = scoring.calibration(*against_the_rest(scored.pooled, k))
        return draw.path(groups.predicted, groups.observed, draw.BLUE, draw.label(names[k]))

    def label_confusion(k: int) -> Spec:
        positive, chance, weights = against_the_rest(scored.pooled, k)
        return _confusion(scoring.confusion(positive, np.column_stack([1 - chance, chance]), weights))

    def square(name: str, curve: Any, diagonal: str, x: str, y: str) -> Chart:
        traces = [curve, draw.line([0, 1], [0, 1], draw.GREY, words(diagonal), width=1.5, dash="dash")]
        axes = (draw.axis(words(title), range=[-0.03, 1.03]) for title in (x, y))
        return Chart(name, words(f"chart_{name}"), traces, draw.layout(*axes), HEIGHT)

    if fitted.task == "multilabel":
        cells, ticks = each(label_confusion), ["0", "1"]
    else:
        pooled, ticks = scored.pooled, scored.names[:MOST_OUTPUTS]
        cells = _confusion(scoring.confusion(pooled.y, pooled.predicted, pooled.weights))
    if max(map(width, ticks)) > WIDEST_TICK:
        key = words("semicolon").join(f"{k} = {name}" for k, name in enumerate(ticks, 1))
        section.notes.append(words("class_key", key=key))
        ticks = [str(k + 1) for k in range(len(ticks))]
    section.text = words("classes_text")
    section.charts = [
        square("roc", each(roc), "chance", "false_positive_rate", "true_positive_rate"),
        square("calibration", each(calibration), "perfect", "predicted_probability", "observed_share"),
        Chart(
            "confusion",
            words("chart_confusion"),
            [cells],
            _matrix_layout(ticks, words),
            HEIGHT + 6 * len(ticks) * (len(ticks) > MOST_COUNTED_CLASSES),
            tall=True,
        ),
    ]
    if len(ticks) > MOST_COUNTED_CLASSES:
        section.notes.append(words("confusion_shaded_note"))
    if len(scored.folds) > 1:
        section.notes.append(words("roc_folds_note"))
    if len(scored.names) > 2 and fitted.task != "multilabel":
        section.notes.append(words("auc_classes_note"))
    if unseen := [name for name in scored.names if name not in output_names(fitted)]:
        section.notes.append(words("unseen_classes_note", names=words.listed(unseen)))


def _mean_roc(curves: list[scoring.Roc]) -> tuple[Any, Any, float]:
    """The folds' mean rate of true positives at each rate of false ones. Its area is their mean AUC.

    One curve through all the folds' rows would rank one fold's predictions against another's.
    """
    if not curves:
        return [], [], np.nan
    corners = np.unique(np.concatenate([curve.false_positive_rate for curve in curves]))
    # A curve may go straight up at a corner, so it is read just before and just after each.
    x = np.column_stack([np.nextafter(corners, -1), np.nextafter(corners, 2)]).ravel()
    y = np.mean([np.interp(x, *curve) for curve in curves], axis=0)
    # Points evenly spread along the curve, whose two rates add up to the length walked.
    kept = np.unique(np.searchsorted(x + y, np.linspace(-1e-9, 2, ROC_POINTS)).clip(max=len(x) - 1))
    return x[kept].round(4) + 0.0, y[kept].round(4), float(np.mean([curve.auc for curve in curves]))


def _matrix_layout(ticks: list[str], words: Words) -> Spec:
    labels: Spec = {"tickvals": list(range(len(ticks))), "ticktext": draw.labels(ticks), "showgrid": False}
    if len(ticks) > MOST_COUNTED_CLASSES:
        labels["tickfont"] = {"size": 8}
    across = draw.axis(words("predicted_class"), autotickangles=[0, 90], **labels)
    return draw.layout(across, draw.axis(words("actual_class"), autorange="reversed", **labels))


def _confusion(counts: NDArray[Any]) -> Spec:
    """Shaded by the share of each true class, so that a rare class is as easy to read as a common one."""
    totals = counts.sum(axis=1, keepdims=True)
    shown = np.s_[:MOST_OUTPUTS, :MOST_OUTPUTS]
    counted = {"texttemplate": "%{text}"} if len(counts) <= MOST_COUNTED_CLASSES else {}
    return counted | {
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
