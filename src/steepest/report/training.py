"""The report on a PyTorch training run: its loss, and the rate that each layer was given."""

import math
from typing import TYPE_CHECKING

import numpy as np

from steepest.report import drawing as draw
from steepest.report.page import Report
from steepest.report.section import Chart, Section, Summary, Table
from steepest.report.words import Words, number

if TYPE_CHECKING:
    from steepest.torch import Optimizer

# Beyond this many layers, lines cannot be told apart and only the map is drawn.
MOST_LINES = 12
DASHES = ("solid", "dash")
ROW_HEIGHT, MOST_HEIGHT = 18, 1400


def training_report(optimizer: "Optimizer", words: Words) -> Report:
    history, verdict = optimizer.history, optimizer.verdict
    if not history.steps:
        raise ValueError("This optimizer has taken no step yet, so there is nothing to draw.")
    counts = {
        "steps": history.steps,
        "train_skipped": history.skipped,
        "train_spikes": history.spikes,
        "train_rollbacks": history.rollbacks,
    }
    summary = Summary(
        words("train_title"),
        words("train_subject", count=len(optimizer.rates)),
        verdict.success,
        words(f"train_verdict_{verdict.status}"),
        words(f"train_finding_{verdict.status}"),
        words(f"train_advice_{verdict.status}"),
        {words(name): f"{count:,}" for name, count in counts.items()},
        verdict.message,
    )
    return Report(summary, [_loss(optimizer, words), _rates(optimizer, words)], words)


def _loss(optimizer: "Optimizer", words: Words) -> Section:
    history, losses = optimizer.history, optimizer.history.losses()
    if not losses:
        return Section("loss", words("train_loss_title"), words("train_no_loss"))
    values = list(losses.values())
    traces = [draw.curve(list(losses), values, draw.BLUE, words("training_loss"))]
    if history.recent_spikes:
        # Marked on the curve, since their own heights would flatten it.
        steps, heights = zip(*history.recent_spikes, strict=True)
        at = np.interp(steps, list(losses), values)
        marks = draw.dots(list(steps), at, draw.VERMILION, words("train_spikes"), symbol="triangle-up")
        traces.append(marks | {"text": [number(height) for height in heights], "hoverinfo": "x+text"})
    axes = _steps(optimizer, words), draw.axis(words("training_loss"), **draw.log_scale(values))
    chart = Chart("loss", words("chart_loss"), traces, draw.layout(*axes))
    return Section("loss", words("train_loss_title"), words("train_loss_text", width=history.width), [chart])


def _rates(optimizer: "Optimizer", words: Words) -> Section:
    history, names = optimizer.history, list(optimizer.rates)
    # A group that was added later has no rates at the earlier steps.
    rates = np.array([row + [0.0] * (len(names) - len(row)) for row in history.rates]).T
    moved = rates.any(axis=1)
    section = Section("rates", words("train_rates_title"), words("train_rates_text"))
    if not moved.all():
        section.notes.append(words("train_still", names=words.listed(np.array(names)[~moved])))
    if not moved.any():
        return section
    names, rates = np.array(names)[moved].tolist(), np.where(rates > 0, rates, math.nan)[moved]
    labels, across = draw.labels(names), _steps(optimizer, words)
    if len(names) <= MOST_LINES:
        colours = draw.PALETTE  # In pairs, since a bias follows its matrix and often has its rate.
        traces = [
            draw.line(history.ends, row, colours[k // 2], label, width=2, dash=DASHES[k % 2])
            for k, (label, row) in enumerate(zip(labels, rates, strict=True))
        ]
        up, height = draw.axis(words("train_rate"), **draw.log_scale(rates)), 460
    else:
        one_line = [label.replace("<br>", "") for label in labels]
        bar = {"title": {"text": f"log₁₀ {words('train_rate')}", "side": "right"}}
        look = {"type": "heatmap", "colorscale": "Viridis", "colorbar": bar}
        traces = [look | {"x": history.ends, "y": one_line, "z": np.log10(rates).round(2)}]
        up = draw.axis("", type="category", autorange="reversed", tickfont={"size": 10})
        height = min(120 + ROW_HEIGHT * len(names), MOST_HEIGHT)
    layout = draw.layout(across, up)
    section.charts.append(Chart("rates", words("train_rates_title"), traces, layout, height, tall=True))
    rows = [
        [name, number(np.nanmax(row), 2), number(row[-1], 2)] for name, row in zip(names, rates, strict=True)
    ]
    section.table = Table([words(key) for key in ("train_layer", "train_highest", "train_latest")], rows)
    return section


def _steps(optimizer: "Optimizer", words: Words) -> dict[str, object]:
    return draw.counting_axis(words("step"), optimizer.history.steps)
