"""Rows of numbers, wherever they are kept: in memory, in scratch files or on a cluster."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

# A float32 or float64 array in C or Fortran order, or a SciPy CSR or CSC matrix.
Matrix: TypeAlias = Any
T = TypeVar("T")


class Rows(Protocol):
    """One or more blocks of rows. A fit sees its data only as sums over them."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def map(self, task: Callable[..., T], *args: Any) -> Iterator[T]:
        """Yield ``task(block, *args)`` for each block, in row order.

        The task may run in another process: it must pickle, and must keep no state between calls.
        """
        ...


@dataclass(frozen=True, eq=False)
class Block:
    """Rows in memory. A block is also the simplest ``Rows``."""

    X: Matrix
    y: NDArray[np.float64]
    """Shape ``(n,)`` or ``(n, targets)``. A class is its index in the sorted classes."""
    weights: NDArray[np.float64] | None = None
    start: int = 0
    """The number of rows in earlier blocks."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def map(self, task: Callable[..., T], *args: Any) -> Iterator[T]:
        yield task(self, *args)

    def take(self, index: slice | NDArray[Any]) -> "Block":
        return Block(self.X[index], self.y[index], None if self.weights is None else self.weights[index])
