"""One table's whole job: choose the columns, fit on all rows, and score on rows held out."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import polars as pl

from steepest.descent.verdict import Status
from steepest.models.assessment import HeldOut, score
from steepest.models.fitted import Fitted
from steepest.models.tabular.held_out import curve_rows, refit, try_on
from steepest.models.tabular.recipe import Recipe
from steepest.models.tabular.splits import Plan, Split
from steepest.models.tabular.target import Target, has_value, labelled_rows
from steepest.tables.chunks import Table
from steepest.tables.reading.options import Layout
from steepest.tables.roles import MAX_CODES, MIN_ROWS_PER_CODE, Roles, find_roles

# A fit that ended in one of these ways is not worth the time that scoring takes.
BROKEN = (Status.DIVERGED, Status.NOT_FINITE, Status.STOPPED)
# The share of zeros from which a target of whole numbers is taken for counts.
MANY_ZEROS = 0.05


def choose_columns(
    table: Table, target: Target, named: Sequence[str], inputs: Sequence[str] = ()
) -> tuple[tuple[str, ...], Roles]:
    """Every column but the target's and the clusters', less the useless ones that the user did not name.

    The clusters' column is used only if it is among the ``inputs`` that the user listed.
    """
    cluster = [] if target.clusters is None or target.clusters.name in inputs else [target.clusters.name]
    columns = [name for name in table.schema if name not in target.columns + cluster]
    roles = find_roles(table, columns) if columns else Roles({}, [])
    left_out = {name: role for name, role in roles.left_out.items() if name not in named}
    used = tuple(name for name in columns if name not in left_out)
    if not used:
        reasons = "".join(f" {name!r} is {role}." for name, role in left_out.items())
        advice = " Name a column in --columns to use it all the same." if left_out else ""
        raise ValueError(f"There is no column to predict {target.column!r} from.{reasons}{advice}")
    return used, Roles(left_out, [name for name in roles.codes if name not in named])


def record(fitted: Fitted, table: Table, labelled: Table, target: Target, roles: Roles) -> None:
    """Keep with the model what was read and what was done with it."""
    assert fitted.encoder is not None
    columns = [dict(vars(column)) for column in fitted.encoder.describe()]
    for column in columns:
        del column["names"]
        column["levels"] = len(column["levels"])
    values = labelled.counts(target.column, MAX_CODES) if target.classes is None and not target.loss else None
    if (
        values
        and all(float(value).is_integer() for value in values)
        and len(labelled) > MIN_ROWS_PER_CODE * len(values)
    ):
        fitted.notes["target_values"] = len(values)
    if target.classes is None and not target.loss and _are_counts(labelled, target.column):
        fitted.notes["counts"] = True
    if target.exposure:
        unexposed = table.filter(has_value(table, target.column) & (pl.col(target.exposure) == 0))
        fitted.notes |= {"offset": True, "exposure": target.exposure, "rows_without_exposure": len(unexposed)}
    layout = Layout.from_dict(table.layout)
    if target.clusters is not None:
        fitted.notes["cluster"] = cluster = target.clusters.name
        # The labels are often people's, and predictions do not need them.
        layout = layout.only(
            name for name in layout.readings if name != cluster or name in fitted.encoder.columns
        )
    fitted.notes |= {
        "rows": len(labelled),
        "rows_without_target": len(table) - len(table.filter(has_value(table, target.column))),
        "weights": target.weights,
        "columns": columns,
        "left_out": roles.left_out,
        "codes": roles.codes,
        "reading": table.notes,
        "layout": layout.to_dict() | {"target": target.column},
    }


def _are_counts(table: Table, column: str) -> bool:
    """Whole numbers that often stop at zero, which a line would run through."""
    y = next(table.frames([column])).to_series().cast(pl.Float64).to_numpy()
    return bool((y >= 0).all() and (y % 1 == 0).all() and (y == 0).mean() > MANY_ZEROS and y.max() > 1)


def score_splits(
    fitted: Fitted, recipe: Recipe, plan: Plan, announce: Callable[[int, int], None]
) -> HeldOut | None:
    """Fit again on each split's training rows. Ctrl-C gives up the scores and keeps the model."""
    if fitted.result.status in BROKEN or not plan.splits:
        return None
    folds = []
    with suppress(KeyboardInterrupt):
        for index, make in enumerate(plan.splits):
            announce(index, len(plan.splits))
            again = refit(recipe, split := make(), fitted)
            if again and again.result.status is Status.STOPPED:
                return None
            folds.append(try_on(again, split, recipe.target))
        return _noted(fitted, plan.description, HeldOut(folds, recipe.target.classes))
    return None


def score_table(fitted: Fitted, target: Target, split: Split, name: str, curve: bool) -> HeldOut | None:
    """Try the model itself on another table, which may have classes of its own.

    ``curve`` keeps some of its rows, so that a report can follow their loss step by step.
    """
    weights = target.weights if target.weights in split.test.schema else None
    test = labelled_rows(split.test, target.column, weights, target.exposure, target.loss)
    if fitted.result.status in BROKEN:
        return None
    wider = target if target.classes is None else target.widened(test)
    fold = try_on(fitted, Split(split.train, test), wider)
    rows = curve_rows(fitted, test, target) if curve else None
    return _noted(fitted, f"the rows of {name}", HeldOut([fold], wider.classes, rows))


def _noted(fitted: Fitted, method: str, held_out: HeldOut) -> HeldOut:
    """Leave the scores in the model's notes, to be saved with it."""
    rows = sum(len(fold.y) for fold in held_out.folds)
    fitted.notes["held_out"] = {"method": method, "rows": rows, "scores": score(fitted, held_out.folds)}
    return held_out
