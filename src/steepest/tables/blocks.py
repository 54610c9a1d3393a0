"""Encoding the frames of a table into one block in memory, or into many in a scratch file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl

from steepest.tables.ahead import ahead
from steepest.tables.encode import Encoder
from steepest.tables.rows import PER_ROW, Block, Matrix
from steepest.tables.scratch import Scratch, Stored

T = TypeVar("T")
# From a frame to its y and then, as far as it has them, its weights, offset and groups. Each may be None.
Targets: TypeAlias = Callable[[pl.DataFrame], tuple[Any, ...]]
# Frames, each after the number of rows before it.
Slices: TypeAlias = Iterable[tuple[int, pl.DataFrame]]


@dataclass(frozen=True)
class StoredRows:
    """Blocks on disk, of which only those in use take memory. The file goes when this does."""

    blocks: list[Stored]
    shape: tuple[int, int]

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: int) -> Block:
        return self.blocks[index].get()

    def map(self, task: Callable[..., T], *args: Any) -> Iterator[T]:
        for block in self.blocks:
            yield task(block.get(), *args)


def on_disk(slices: Slices, rows: int, encoder: Encoder, targets: Targets) -> StoredRows:
    scratch = Scratch()

    def store(item: tuple[int, pl.DataFrame]) -> Stored:
        start, frame = item
        X = encoder.transform(frame)
        # Row by row, since a network reads a few rows at a time from every block.
        return scratch.put(_block(X if encoder.sparse else np.ascontiguousarray(X), targets(frame), start))

    return StoredRows(list(ahead(store, slices)), (rows, len(encoder.names)))


def in_memory(slices: Slices, rows: int, encoder: Encoder, targets: Targets) -> Block:
    X = None if encoder.sparse else np.zeros((rows, len(encoder.names)), order="F")

    def encode(item: tuple[int, pl.DataFrame]) -> Block:
        start, frame = item
        part = encoder.transform(frame) if X is None else encoder.write(frame, X[start : start + len(frame)])
        return _block(part, targets(frame), start)

    blocks = list(ahead(encode, slices))
    if X is None:
        from scipy.sparse import vstack

        X = vstack([block.X for block in blocks], format="csr")
    fields = [block.per_row for block in blocks]
    joined: dict[str, Any] = {name: np.concatenate([each[name] for each in fields]) for name in fields[0]}
    return Block(X, **joined)


def _block(X: Matrix, values: tuple[Any, ...], start: int) -> Block:
    """The values are copied, so that they do not keep their whole frame alive."""
    copies = [
        None if each is None else np.array(each, None if name == "groups" else float)
        for name, each in zip(PER_ROW, values, strict=False)
    ]
    return Block.of(X, copies, start)
