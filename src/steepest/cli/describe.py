"""A fitted model in words, or as JSON."""

import textwrap
from collections.abc import Iterator
from typing import Any

from steepest.cli.terminal import print_json
from steepest.models.assessment import Assessment
from steepest.models.fitted import Fitted
from steepest.tables.names import counted, listing
from steepest.tables.text import aligned, printable

WIDTH = 100
SCORE_NAMES = {"rmse": "RMSE", "r2": "R²", "auc": "AUC", "log_loss": "log-loss", "accuracy": "accuracy"}
SCORE_NAMES |= {
    "d2": "D²",
    "mae": "MAE",
    "deviance": "deviance",
    "pinball": "pinball loss",
    "below": "share below",
}


def print_model(assessment: Assessment, as_json: bool, **more: Any) -> None:
    """``more`` is added to the JSON."""
    facts = assessment.to_dict() | {"advice": list(_advice(assessment.fitted))} | more
    if as_json:
        print_json(facts)
        return
    parts = [
        _headline(facts, assessment.fitted),
        _columns(facts),
        [str(assessment.summary or "")],
        _scores(facts),
        _wrapped(*facts["advice"]),
    ]
    print(*filter(None, ("\n".join(part) for part in parts)), sep="\n\n")


def _advice(fitted: Fitted) -> Iterator[str]:
    if codes := fitted.notes.get("codes"):
        yield f"Whole numbers that may be codes: {listing(codes)}. If so, name them in --categorical."
    if fitted.notes.get("counts"):
        yield "The target looks like counts, which a line may predict to be negative. Try --model poisson."
    if values := fitted.notes.get("target_values"):
        yield (
            f"The target has only {values} values, all whole numbers. "
            "If they stand for classes, name it in --categorical."
        )


def _headline(facts: dict[str, Any], fitted: Fitted) -> list[str]:
    loss = (
        fitted.loss.title
        if fitted.loss and fitted.task == "regression" and not fitted.loss.quadratic
        else None
    )
    kind = f"{loss or facts['model'].capitalize()} regression of"
    if facts["layers"]:
        kind = f"Network with hidden layers of {', '.join(map(str, facts['layers']))} for"
    if "networks" in fitted.statistics:
        kind = f"Mean of {fitted.statistics['networks']:.0f} networks for"
    classes = facts["classes"]
    what = "a number" if classes is None else f"{len(classes)} classes"
    what += f", by the {loss} loss" if loss and facts["layers"] else ""
    what += f", in proportion to {facts['exposure']}" if facts["exposure"] else ""
    if facts["task"] == "binary" and classes:
        what = f"{classes[1]} against {classes[0]}"
    lines = [f"{kind} {facts['target']} ({what})"]
    lines[0] += f", on {counted(facts['rows'], 'row')}" if facts["rows"] else ""
    lines[0] += f" weighted by {facts['weights']}." if facts["weights"] else "."
    for lacking in "target", "exposure":
        if rows := facts[f"rows_without_{lacking}"]:
            lines.append(f"Left out: {counted(rows, 'row')} with no {lacking}.")
    return _wrapped(*lines, *_penalty(facts), f"Verdict: {facts['status']}. {facts['message']}")


def _penalty(facts: dict[str, Any]) -> Iterator[str]:
    if facts["separation"] is not None and facts["task"] != "regression":
        yield (
            f"The classes are separated by {listing(facts['separation']) or 'the columns together'}: some "
            "rows' class follows with certainty, so with no penalty there is no minimum. "
            + ("A small one was added." if facts["penalty"]["l2"] else "A small one holds just those finite.")
        )
    penalty = facts["penalty"]
    if parts := [f"{kind.upper()} of {penalty[kind]:.3g}" for kind in ("l1", "l2") if penalty[kind]]:
        on = " on the coefficients per standard deviation" if penalty["per_sd"] else ""
        chosen = ", chosen by cross-validation" if penalty["cross_validated"] else ""
        yield f"Penalty: {' and '.join(parts)}{on}{chosen}."


def _columns(facts: dict[str, Any]) -> list[str]:
    rows = [[column["column"], _treatment(column)] for column in facts["columns"]]
    rows += [[name, f"left out: {role}"] for name, role in facts["left_out"].items()]
    return aligned([["column", "used as"], *rows], texts=2) if rows else []


def _treatment(column: dict[str, Any]) -> str:
    kind, gaps = column["kind"], counted(column["filled"], "missing cell")
    if kind == "category":
        against = "" if column["reference"] is None else f" against {column['reference']}"
        return f"category: {counted(column['levels'], 'level')}{against}" + (
            f"; {gaps} as one level" if column["filled"] else ""
        )
    if kind == "date":
        parts = [
            part if level is None else f"{part} (against {level})" for part, level in column["parts"].items()
        ]
        return f"date: {', '.join(parts)}" + (f"; {gaps} filled and marked" if column["filled"] else "")
    return f"number; {gaps} filled with the median, {column['median']:.6g}" if column["filled"] else "number"


def _scores(facts: dict[str, Any]) -> list[str]:
    if not (held_out := facts["held_out"]):
        return []

    def figure(value: float | None) -> str:
        return (
            "undefined" if value is None else f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
        )

    spread = any("low" in score for score in held_out["scores"].values())
    rows = [["score", "model", *["lowest fold", "highest fold"] * spread, "constant guess"]]
    for name, score in held_out["scores"].items():
        keys = ["model", *["low", "high"] * spread, "constant"]
        rows.append([SCORE_NAMES[name], *(figure(score.get(key)) for key in keys)])
    return [*_wrapped(f"Held out: {held_out['method']}."), "", *aligned(rows)]


def _wrapped(*paragraphs: str) -> list[str]:
    return [textwrap.fill(printable(paragraph), WIDTH, break_on_hyphens=False) for paragraph in paragraphs]
