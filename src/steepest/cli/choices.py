"""From the words of ``steepest fit``'s options to a recipe."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from steepest.models.fitted import Fitted
from steepest.models.inference import completed
from steepest.models.losses import NAMED, Loss, Tweedie, tweedie_loss
from steepest.models.losses.base import LogLink
from steepest.models.tabular.recipe import Recipe, Shrinkage
from steepest.models.tabular.splits import DEFAULT_FOLDS, Holdout
from steepest.models.tabular.target import Target, find_clusters, find_target, labelled_rows
from steepest.tables.chunks import Table
from steepest.tables.encoding.features import CALENDAR
from steepest.tables.names import find, match

# Each penalty's share of L1.
PENALTIES = {"l2": 0.0, "ridge": 0.0, "l1": 1.0, "lasso": 1.0, "elastic-net": 0.5, "elasticnet": 0.5}
LOSSES = NAMED.keys() - {"squared"}
LOSS_OPTIONS = {"power": "tweedie", "quantile": "quantile", "epsilon": "huber"}
TEXTBOOK_LAYERS = (100,)
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet")


class Choices:
    """Checks all that can be checked before the file is read."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.given, model = given, given["model"]
        self.loss = _loss(given)
        self.classify = False if self.loss else {"linear": False, "logistic": True}.get(model)
        self.shrinkage = _shrinkage(model, given["penalty"], given["l1_ratio"])
        self.network = model == "network" or bool(given["layers"])
        self.layers = _layers(given) if self.network else None
        self.holdout = Holdout.parse(given["holdout"]) if given["holdout"] else None
        if self.network and model not in ("auto", "network", *LOSSES):
            raise ValueError(f"--layers is for --model network, not --model {model}.")
        for option in ("penalty", "robust", "counts", "scheduler"):
            if self.network and given[option]:
                raise ValueError(f"--{option} is for linear and logistic models, not networks.")
        if given["save"] and given["save"].suffix.lower() in TABLE_SUFFIXES:
            raise ValueError(
                f"--save writes the model, not a table like {given['save']}. Name a file such as model.npz; "
                "steepest predict then writes the predictions."
            )
        if given["counts"] and not given["weights"]:
            raise ValueError("--counts says what the weights are, so it needs --weights.")
        if given["test"] and given["holdout"]:
            raise ValueError("Give --test or --holdout, not both.")

    def target(self, table: Table) -> tuple[Table, Target]:
        """The rows to fit, and what to predict for them."""
        column, weights, exposure, cluster = (
            self.given[role] and table.name(self.given[role])
            for role in ("target", "weights", "exposure", "cluster")
        )
        if column in (exposure, cluster):
            raise ValueError(f"{column!r} is the target, so it cannot be the exposure or the cluster too.")
        codes = column in table.names(self.given["categorical"] or ())
        labelled = labelled_rows(table, column, weights, exposure, self.loss)
        target = find_target(
            labelled, column, weights, True if codes and self.classify is None else self.classify
        )
        clusters = find_clusters(labelled, cluster) if cluster else None
        return labelled, replace(target, loss=self.loss, exposure=exposure, clusters=clusters)

    def with_errors(self, fitted: Fitted) -> Fitted:
        """The record with the standard errors that were asked for, so that it can do without its rows."""
        if self.network:
            return fitted
        given = self.given
        return completed(fitted, given["robust"] or None, given["counts"] or None, bool(given["cluster"]))

    def recipe(self, table: Table, target: Target, columns: tuple[str, ...]) -> Recipe:
        given = self.given
        return Recipe(
            target,
            columns,
            reference=dict(_reference(table, columns, text) for text in given["reference"] or ()),
            layers=self.layers,
            shrinkage=self.shrinkage,
            folds=given["cv"] or DEFAULT_FOLDS,
            seed=given["seed"],
            solver={
                key: given[key] for key in ("method", "learning_rate", "max_iter") if given[key] is not None
            },
            place=partial(_on_cluster, given["scheduler"]) if given["scheduler"] else nullcontext,
        )


def _loss(given: dict[str, Any]) -> Loss | None:
    """None for least squares and for classes. An exposure, or an option of one loss, is enough to name it."""
    owners = {name: option for option, name in LOSS_OPTIONS.items() if given[option] is not None}
    model = given["model"]
    if model in ("auto", "network", *PENALTIES):
        model = next(iter(owners), "poisson" if given["exposure"] else model)
    for name, option in owners.items():
        if name != model:
            raise ValueError(f"--{option} is for --model {name}, not --model {model}.")
    loss = NAMED[model](*(given[option] for option in owners.values())) if model in LOSSES else None
    if isinstance(loss, Tweedie):
        if loss.power < 1:
            raise ValueError(f"--power takes 1 or more, such as 1.5, not {loss.power:g}.")
        loss = tweedie_loss(loss.power)
    if given["exposure"] and not isinstance(loss, LogLink):
        raise ValueError(f"--exposure is for --model poisson, gamma or tweedie, not --model {model}.")
    return loss


def _shrinkage(model: str, penalty: str | None, l1_ratio: float | None) -> Shrinkage | None:
    """
    >>> _shrinkage("auto", "l1:0.1", None), _shrinkage("ridge", None, None).strength
    (Shrinkage(l1_ratio=1.0, strength=0.1), None)
    """
    kind, _, strength = (penalty or "").lower().partition(":")
    if kind[:1] in set("0123456789.-"):
        kind, strength = model if model in PENALTIES else "l2", kind
    kind = match(kind or (model if model in PENALTIES else "none"), ["none", *PENALTIES], "penalty")
    if model in PENALTIES and PENALTIES.get(kind) != PENALTIES[model]:
        raise ValueError(f"--model {model} and --penalty {penalty} disagree. Give one of them.")
    if l1_ratio is not None and not kind.startswith("elastic"):
        raise ValueError("--l1-ratio is for --penalty elastic-net.")
    if kind == "none":
        return None
    return Shrinkage(
        PENALTIES[kind] if l1_ratio is None else l1_ratio, _strength(strength) if strength else None
    )


def _strength(text: str) -> float:
    try:
        strength = float(text)
    except ValueError:
        strength = math.nan
    if not 0 < strength < math.inf:
        raise ValueError(f"A penalty's strength is a number above zero, as in l1:0.01, not {text!r}.")
    return strength


def _layers(given: dict[str, Any]) -> tuple[int, ...]:
    """No layers stand for the network for tables, which chooses its own steps too."""
    if (text := given["layers"]) is None:
        own_steps = given["method"] in (None, "auto") and given["learning_rate"] is None
        return () if own_steps else TEXTBOOK_LAYERS
    widths = [width.strip() for width in text.split(",")]
    if not all(width.isdecimal() and int(width) for width in widths):
        raise ValueError(f"--layers takes the hidden layers' widths, such as 64,64, not {text!r}.")
    return tuple(map(int, widths))


def _reference(table: Table, columns: Sequence[str], text: str) -> tuple[str, str]:
    # A level may hold an equals sign, as "<=50K" does.
    name, equals, level = text.partition("=")
    if not equals:
        raise ValueError(f"--reference takes COLUMN=LEVEL, not {text!r}.")
    if find(name, (f"{column} {part}" for column in columns for part in CALENDAR)):
        return name, level
    if (column := table.name(name)) not in columns:
        raise ValueError(f"--reference names {column!r}, which is not an input of the model.")
    return column, level


def _on_cluster(address: str, rows: Any) -> Any:
    try:
        from steepest.tables.cluster import on_cluster
    except ModuleNotFoundError as error:
        raise ValueError("--scheduler needs Dask. Install steepest with its dask extra.") from error
    return on_cluster(rows, address)
