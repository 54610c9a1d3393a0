"""One table's whole job: choose the columns, fit on all rows, and score on rows held out."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from steepest.descent.verdict import Status
from steepest.models.fitted import Fitted, History
from steepest.models.tabular.held_out import Trial, learning_curve, refit, summarise, try_on
from steepest.models.tabular.recipe import Recipe
from steepest.models.tabular.splits import Plan, Split
from steepest.models.tabular.target import Target, has_value, labelled_rows
from steepest.tables.chunks import Table
from steepest.tables.roles import MAX_CODES, MIN_ROWS_PER_CODE, Roles, find_roles

# A fit that ended in one of these ways is not worth the time that scoring takes.
BROKEN = (Status.DIVERGED, Status.NOT_FINITE, Status.STOPPED)


def choose_columns(table: Table, target: Target, named: Sequence[str]) -> tuple[tuple[str, ...], Roles]:
    """Every column but the target and the weights, less the useless ones that the user did not name."""
    columns = [name for name in table.schema if name not in target.columns]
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
    values = labelled.counts(target.column, MAX_CODES) if target.classes is None else None
    if (
        values
        and all(float(value).is_integer() for value in values)
        and len(labelled) > MIN_ROWS_PER_CODE * len(values)
    ):
        fitted.notes["target_values"] = len(values)
    fitted.notes |= {
        "rows": len(labelled),
        "rows_without_target": len(table) - len(table.filter(has_value(table, target.column))),
        "weights": target.weights,
        "columns": columns,
        "left_out": roles.left_out,
        "codes": roles.codes,
        "reading": table.notes,
        "layout": table.layout | {"target": target.column},
    }


@dataclass
class Scoring:
    """Scores a fitted model's recipe, and leaves the scores in the model's notes."""

    fitted: Fitted
    recipe: Recipe
    curve: bool = False
    """Whether to follow the first split's fit from its start, for a report."""
    history: History | None = None
    trials: list[Trial] = field(default_factory=list)

    def by_plan(self, plan: Plan, announce: Callable[[int, int], None]) -> None:
        """Fit again on each split's training rows. Ctrl-C gives up the scores and keeps the model."""
        if self.fitted.result.status in BROKEN or not plan.splits:
            return
        with suppress(KeyboardInterrupt):
            self.trials = [self._trial(index, plan, announce) for index in range(len(plan.splits))]
            self._note(plan.description, self.recipe.target)

    def by_table(self, train: Table, test: Table, name: str) -> None:
        """Try the model itself on another table, which may have classes of its own."""
        target = self.recipe.target
        test = labelled_rows(test, target.column, target.weights if target.weights in test.schema else None)
        if self.fitted.result.status in BROKEN:
            return
        if target.classes is not None:
            target = target.widened(test)
        split = Split(train, test)
        self.trials = [try_on(self.fitted, split, target)]
        self.history = learning_curve(self.fitted, split, target) if self.curve else None
        self._note(f"the rows of {name}", target)

    @property
    def held_out(self) -> tuple[Any, Any] | None:
        """Targets and predictions of all the rows that were held out."""
        if not self.trials:
            return None
        return np.concatenate([t.y for t in self.trials]), np.concatenate([t.predicted for t in self.trials])

    def for_report(self) -> Fitted:
        """The model, with the history of the run that had rows held out."""
        followed = self.history and self.history.held_out and not self.fitted.history.held_out
        return replace(self.fitted, history=self.history) if self.history and followed else self.fitted

    def _trial(self, index: int, plan: Plan, announce: Callable[[int, int], None]) -> Trial:
        announce(index, len(plan.splits))
        split, follow = plan.splits[index](), self.curve and index == 0
        fitted = refit(self.recipe, split, None if follow else self.fitted)
        if fitted and fitted.result.status is Status.STOPPED:
            raise KeyboardInterrupt
        if fitted and follow:
            self.history = learning_curve(fitted, split, self.recipe.target)
        return try_on(fitted, split, self.recipe.target)

    def _note(self, method: str, target: Target) -> None:
        rows = sum(len(trial.y) for trial in self.trials)
        self.fitted.notes["held_out"] = {
            "method": method,
            "rows": rows,
            "scores": summarise(self.trials, target),
        }
