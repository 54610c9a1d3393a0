"""Encoded blocks put together: into one in memory, or side by side in a scratch file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from steepest.tables.rows import Block
from steepest.tables.scratch import Scratch, Stored

T = TypeVar("T")


@dataclass(frozen=True)
class StoredRows:
    """Blocks on disk, of which only the one in use takes memory. The file goes when this does."""

    blocks: list[Stored]
    shape: tuple[int, int]

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: int) -> Block:
        return self.blocks[index].get()

    def map(self, task: Callable[..., T], *args: Any) -> Iterator[T]:
        for block in self.blocks:
            yield task(block.get(), *args)


def spill(blocks: Iterable[Block]) -> StoredRows:
    scratch, stored, rows, columns = Scratch(), [], 0, 0
    for block in blocks:
        # Row by row, since a network reads a few rows at a time from every block.
        X = np.ascontiguousarray(block.X) if isinstance(block.X, np.ndarray) else block.X
        stored.append(scratch.put(Block(X, block.y, block.weights, rows)))
        rows, columns = rows + block.shape[0], block.shape[1]
    return StoredRows(stored, (rows, columns))


def gather(blocks: Iterator[Block], rows: int) -> Block:
    """One block from several that have so many rows in all. A dense matrix is never held twice."""
    first = next(blocks)
    if first.shape[0] == rows:
        return first
    dense = isinstance(first.X, np.ndarray)
    X: Any = np.empty((rows, first.shape[1]), first.X.dtype, order="F") if dense else []
    ys, weights, start = [], [], 0
    for block in chain([first], blocks):
        if dense:
            X[start : start + len(block.y)] = block.X
        else:
            X.append(block.X)
        ys.append(block.y)
        weights.append(block.weights)
        start += len(block.y)
    if not dense:
        from scipy.sparse import vstack

        X = vstack(X, format="csr")
    return Block(X, np.concatenate(ys), None if first.weights is None else np.concatenate(weights))
