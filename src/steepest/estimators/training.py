"""The arguments of ``fit``, checked and turned into rows of numbers."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from steepest.estimators import inputs, targets
from steepest.models.settings import Task
from steepest.tables.encode import Encoder
from steepest.tables.rows import Block, Rows


@dataclass
class Reading:
    """How an estimator wants its data."""

    classify: bool
    multilabel: bool = False
    class_weight: Any = None
    categorical: Any = None
    reference: bool = False
    """Whether each category column leaves out one level, as a fit with no penalty needs."""
    encoder: Encoder | None = None
    """One to use in place of learning one."""


@dataclass
class Training:
    rows: Rows
    task: Task
    outputs: int
    weight: float
    """The sum of the rows' weights, class weights included."""
    classes: NDArray[Any] | None = None
    encoder: Encoder | None = None
    target: str = "y"
    output_names: tuple[str, ...] = ()
    column: bool = False
    """Whether ``y`` came with shape ``(n, 1)``."""
    class_weights: NDArray[Any] | None = None
    offset: bool = False
    """Whether the rows have one."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.encoder.names if self.encoder else ()


def read(
    X: Any, y: Any, sample_weight: Any, how: Reading, offset: Any = None, groups: Any = None
) -> Training:
    """Data in memory. Floats in C or Fortran order, CSR and CSC are not copied."""
    encoder = how.encoder
    tabular = encoder is not None or inputs.is_frame(X) or how.categorical is not None
    X = inputs.as_frame(X, encoder.columns if encoder else None) if tabular else inputs.matrix(X)
    rows, y = X.shape[0], targets.shaped(y)
    if y.shape[:1] != (rows,):
        raise ValueError(f"Inconsistent numbers of samples: X has {rows} rows, but y has shape {y.shape}.")
    weights = targets.row_weights(sample_weight, rows)
    if weights is not None:
        targets.require_weight(weights.sum())
    if tabular:
        codes = inputs.code_columns(X, how.categorical)
        encoder = encoder or Encoder.learn(
            X, categorical=codes, all_levels=not how.reference, weights=weights
        )
        if not encoder.names:
            raise ValueError("X has nothing to fit on: it has no columns, or only text that never varies.")
        X = inputs.matrix(encoder.transform(X))
    target = (
        targets.labels(y, weights, how.class_weight, how.multilabel)
        if how.classify
        else targets.numbers(y, weights)
    )
    block = Block(
        inputs.canonical(X), target.y, target.weights, offset=targets.row_offsets(offset, rows), groups=groups
    )
    weight = float(rows if target.weights is None else target.weights.sum())
    column = y.shape[1:] == (1,)
    return Training(
        block,
        target.task,
        target.outputs,
        weight,
        target.classes,
        encoder,
        *targets.names_of(y),
        column,
        target.class_weights,
    )
