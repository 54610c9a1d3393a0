"""Everything that is learnt from rows, in one step, so that scoring can repeat it on training rows alone."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from steepest.descent.verdict import Status
from steepest.models.design import Design
from steepest.models.fitted import Fitted, Layer
from steepest.models.inference.separation import held_finite
from steepest.models.linear import fit_linear
from steepest.models.settings import LinearSettings, Penalty
from steepest.models.tabular.target import Target
from steepest.tables.chunks import Table
from steepest.tables.rows import Rows


class Shrinkage(NamedTuple):
    """A penalty on the coefficients per standard deviation, so that it does not depend on units."""

    l1_ratio: float
    strength: float | None = None
    """None lets cross-validation choose."""


@dataclass(frozen=True)
class Recipe:
    target: Target
    columns: tuple[str, ...]
    reference: Mapping[str, str] = field(default_factory=dict)
    layers: tuple[int, ...] | None = None
    """The widths of a network's hidden layers; none to leave them to the fit, and None for a linear model."""
    shrinkage: Shrinkage | None = None
    folds: int = 5
    """For choosing the strength."""
    seed: int = 0
    solver: Mapping[str, Any] = field(default_factory=dict)
    """``method``, ``learning_rate`` and ``max_iter``, where the user gave them."""
    place: Callable[[Rows], AbstractContextManager[Rows]] = nullcontext
    """Puts the rows where a linear model's passes are to run."""
    whole: bool = True
    """False for the rows of a split, which may lack a rare reference level."""

    def fit(self, table: Table, like: Fitted | None = None) -> Fitted:
        """Learn the encoding and the model.

        ``like`` is this recipe's fit on rows that include these. It saves steps and cannot change the answer.
        """
        encoder = table.learn_encoder(
            self.columns,
            weights=self.target.weights,
            reference=self.reference,
            strict=self.whole,
            # A penalty pulls each level towards the reference, so one is left out only on request.
            all_levels=self.shrinkage is not None and not self.reference,
        )
        rows = table.encode(encoder, self.target)
        if self.layers is None:
            with self.place(rows) as placed:
                fitted = self._linear(placed, encoder.names, like, table.memory)
        else:
            fitted = self._network(rows, self.layers)
        classes = None if self.target.classes is None else np.array(self.target.classes)
        return replace(
            fitted,
            names=encoder.names,
            target=self.target.column,
            classes=classes,
            encoder=encoder,
            rows=rows,
        )

    def _network(self, rows: Rows, layers: tuple[int, ...]) -> Fitted:
        from steepest.models.network import NetworkSettings, fit_ensemble, fit_network

        task, outputs = self.target.task, self.target.outputs
        return (fit_network if layers else fit_ensemble)(
            rows, NetworkSettings(task, outputs, layers, seed=self.seed, loss=self.target.loss, **self.solver)
        )

    def _linear(self, rows: Rows, names: tuple[str, ...], like: Fitted | None, memory: int) -> Fitted:
        design = Design(rows, True, names)
        spreads = np.sqrt(design.moments.variance)
        settings = LinearSettings(
            self.target.task, self.target.outputs, loss=self.target.loss, memory=memory, **self.solver
        )
        clusters = self.target.clusters
        # A split's training rows may lack half of the clusters.
        folds = self.folds if clusters is None else max(min(self.folds, len(clusters) // 2), 2)

        def solve(l1_ratio: float, strength: float | None) -> Fitted:
            scales = np.where(spreads > 0, spreads, 1.0)
            if strength is None:
                from steepest.models.selection import fit_cross_validated

                unset = replace(settings, penalty=Penalty(scales=scales))
                return fit_cross_validated(rows, unset, l1_ratio=l1_ratio, folds=folds, names=names)
            penalty = (
                Penalty(l1_ratio * strength, (1 - l1_ratio) * strength, scales) if strength else Penalty()
            )
            start = None if self.solver else _start(like, names, self.target.outputs)
            return fit_linear(rows, replace(settings, penalty=penalty), start=start, names=names)

        # Classes that all the rows separate are separated in any part of them too.
        penalised = bool(like and "separation" in like.notes and like.penalty.l2)
        fitted = like if like and penalised else solve(*self.shrinkage or Shrinkage(0.0, 0.0))
        if penalised or (fitted.result.status is Status.UNBOUNDED and not self.shrinkage):
            separation = list(fitted.result.variables)
            # As strong as a standard normal prior on each coefficient per standard deviation.
            shrunk = solve(0.0, 1 / design.weight)
            fitted = shrunk if penalised else held_finite(replace(fitted, rows=rows), shrunk, spreads)
            fitted.notes.setdefault("separation", separation)
        fitted.statistics["spreads"] = spreads
        return fitted


def _start(like: Fitted | None, names: tuple[str, ...], outputs: int) -> Layer | None:
    """The other fit's coefficients, where they are for the same columns and the minimum is unique."""
    if like is None or like.names != names or like.result.status is not Status.MINIMUM:
        return None
    return like.layers[0] if len(like.layers[0].bias) == outputs else None
