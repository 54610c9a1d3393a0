"""The plain record of a fitted model, which estimators wrap and the command line and reports use."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steepest.descent.result import Result
from steepest.models.settings import Penalty, Task
from steepest.tables.rows import Matrix, Rows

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
    history: History = field(default_factory=History)
    statistics: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """Sums over the training rows that outlive them, such as what standard errors need."""
    names: tuple[str, ...] = ()
    """One for each row of the first layer's weights."""
    target: str = "y"
    classes: NDArray[Any] | None = None
    encoder: "Encoder | None" = None
    rows: Rows | None = field(default=None, repr=False)
    """The training rows, not copied, for robust errors and reports. Never pickled or saved."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "rows": None}

    def scores(self, X: Matrix) -> NDArray[Any]:
        """Raw scores of encoded rows, shape ``(n, outputs)``."""
        raise NotImplementedError

    def probabilities(self, X: Matrix) -> NDArray[Any]:
        """One column for each class, or for each label of a multi-label task."""
        raise NotImplementedError

    def predict(self, X: Matrix) -> NDArray[Any]:
        """Numbers or class labels; shape ``(n,)`` for one target."""
        raise NotImplementedError
