"""Rows of numbers, wherever they are kept: in memory, in scratch files or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

# A float32 or float64 array in C or Fortran order, or a SciPy CSR or CSC matrix.
Matrix: TypeAlias = Any
T = TypeVar("T")
# The fields of a block, besides X, that have an entry for each row.
PER_ROW = ("y", "weights", "offset", "groups")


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
    """Rows in memory. A block is also the simplest ``Rows``.

    Change one with ``dataclasses.replace``, which keeps every other field.
    """

    X: Matrix
    y: NDArray[np.float64]
    """Shape ``(n,)`` or ``(n, targets)``. A class is its index in the sorted classes."""
    weights: NDArray[np.float64] | None = None
    start: int = 0
    """The number of rows in earlier blocks."""
    offset: NDArray[np.float64] | None = None
    """A known part of each row's score, such as the logarithm of its exposure."""
    groups: NDArray[Any] | None = None
    """Each row's cluster. A label, of any type, means the same in every block."""

    @classmethod
    def of(cls, X: Matrix, values: Sequence[Any], start: int = 0) -> "Block":
        """``values`` are the first few of ``PER_ROW``."""
        return cls(X, start=start, **dict(zip(PER_ROW, values, strict=False)))

    @property
    def per_row(self) -> dict[str, Any]:
        """Those of ``PER_ROW`` that this block has."""
        return {name: values for name in PER_ROW if (values := getattr(self, name)) is not None}

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def map(self, task: Callable[..., T], *args: Any) -> Iterator[T]:
        yield task(self, *args)

    def weighted_rows(self) -> NDArray[np.intp]:
        """The positions of the rows that carry weight."""
        return np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)

    def take(self, index: slice | NDArray[Any]) -> "Block":
        chosen = {name: values[index] for name, values in self.per_row.items()}
        return replace(self, X=self.X[index], start=0, **chosen)


def joined(blocks: Sequence[Block]) -> Block:
    """The rows of all the blocks, in one."""
    stack: Any = np.concatenate
    if not isinstance(blocks[0].X, np.ndarray):
        from scipy.sparse import vstack

        stack = partial(vstack, format="csr")
    per_row: dict[str, Any] = {
        name: np.concatenate([block.per_row[name] for block in blocks]) for name in blocks[0].per_row
    }
    return Block(stack([block.X for block in blocks]), **per_row)
