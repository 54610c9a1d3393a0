"""The plain record of a fitted model, which estimators wrap and the command line and reports use."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steepest.descent.result import Result
from steepest.models import prediction
from steepest.models.losses import Loss
from steepest.models.pieces import Pieces
from steepest.models.settings import Penalty, Task
from steepest.tables.rows import Block, Matrix, Rows

if TYPE_CHECKING:
    from steepest.tables.encode import Encoder


class Layer(NamedTuple):
    """``scores = inputs @ weights + bias``, in the data's own units."""

    weights: NDArray[Any]
    bias: NDArray[Any]


@dataclass
class History:
    """How the fit went, by step (a linear model) or by epoch (a network)."""

    training: list[float] = field(default_factory=list)
    held_out: list[float] = field(default_factory=list)
    snapshots: dict[int, list[Layer]] = field(default_factory=dict)
    """The layers at some indices of ``training``; few or none where they are large."""


@dataclass
class Fitted:
    """A linear model is one layer; a network is several, with ``activation`` between them."""

    task: Task
    layers: list[Layer]
    result: Result
    activation: str = "identity"
    penalty: Penalty = field(default_factory=Penalty)
    fit_intercept: bool = True
    loss: Loss | None = None
    """None for the task's usual one."""
    history: History = field(default_factory=History)
    statistics: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """Sums over the training rows that outlive them, such as what standard errors need."""
    names: tuple[str, ...] = ()
    """One for each of the ``inputs``, or none for a bare array."""
    target: str = "y"
    output_names: tuple[str, ...] = ()
    """The names of several targets, if they have any."""
    classes: NDArray[Any] | None = None
    encoder: "Encoder | None" = None
    notes: dict[str, Any] = field(default_factory=dict)
    """Plain JSON that is saved with the model, such as how its file was read and its held-out scores."""
    rows: Rows | None = field(default=None, repr=False)
    """The training rows, not copied, for robust errors and reports. Never pickled or saved."""
    checksum: int | None = field(default=None, repr=False)
    """Of ``rows`` at the time of the fit, where they are the user's own arrays."""
    pieces: Pieces | None = None
    """What the first layer is given in place of the columns themselves."""

    def __post_init__(self) -> None:
        # Standard errors outlive the rows, so what they need of the weights is counted while those are here.
        if self.rows is not None and "inverse_factor" in self.statistics and "rows" not in self.statistics:
            self.statistics.update(count_weights(self.rows))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "rows": None, "checksum": None}

    @property
    def inputs(self) -> int:
        """The number of encoded columns that the model takes."""
        return self.pieces.inputs if self.pieces else len(self.layers[0].weights)

    @property
    def column_names(self) -> tuple[str, ...]:
        """``names``, or ``x0, x1, …`` for a bare array."""
        return self.names or tuple(f"x{column}" for column in range(self.inputs))

    def scores(self, X: Matrix, offset: NDArray[Any] | None = None) -> NDArray[Any]:
        """Raw scores of encoded rows, shape ``(n, outputs)``."""
        return prediction.forward(X, self.layers, self.activation, offset=offset, pieces=self.pieces)

    def probabilities(self, X: Matrix) -> NDArray[Any]:
        """One column for each class, or for each label of a multi-label task."""
        if self.task == "regression":
            raise ValueError("A regression predicts numbers, so it has no probabilities.")
        finish = prediction.PROBABILITIES[self.task]
        return prediction.forward(X, self.layers, self.activation, finish, pieces=self.pieces)

    def predict(self, X: Matrix, offset: NDArray[Any] | None = None) -> NDArray[Any]:
        """Numbers or class labels; shape ``(n,)`` for one target."""
        return prediction.forward(X, self.layers, self.activation, self._decide, offset, self.pieces)

    def _decide(self, scores: NDArray[Any]) -> NDArray[Any]:
        if self.task == "regression":
            scores = scores[:, 0] if scores.shape[1] == 1 else scores
            return scores if self.loss is None else self.loss.mean(scores)
        if self.task == "multilabel":
            return (scores > 0).astype(int)
        index = (scores[:, 0] > 0).astype(np.intp) if self.task == "binary" else scores.argmax(axis=1)
        return index if self.classes is None else self.classes.take(index)


def count_weights(rows: Rows) -> dict[str, NDArray[np.float64]]:
    """The number of rows that carry weight and of weights that are not whole, ``Σ ln w`` and ``Σwy²``."""
    names = "rows", "fractional", "log_weights", "target_squares"
    sums = zip(*rows.map(_count_weights), strict=True)
    return {name: np.asarray(sum(parts), np.float64) for name, parts in zip(names, sums, strict=True)}


def _count_weights(block: Block) -> tuple[Any, ...]:
    y, weights = block.y.T, block.weights
    if weights is None:
        return block.shape[0], 0, 0, np.vecdot(y, y)
    carried = weights[weights > 0]
    fractional = np.count_nonzero(carried != np.floor(carried))
    return len(carried), fractional, np.log(carried).sum(), np.vecdot(y * weights, y)
