"""Rows seen through a change to each block, which is made where the block is kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from steepest.tables.rows import Block, Rows, T


def mapped(rows: Rows, change: Callable[..., Block], *args: Any) -> Rows:
    """The blocks ``change(block, *args)``, which must keep the shape of ``X``."""
    return change(rows, *args) if isinstance(rows, Block) else _Mapped(rows, change, args)


@dataclass(frozen=True)
class _Mapped:
    rows: Rows
    change: Callable[..., Block]
    args: tuple[Any, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    def map(self, task: Callable[..., T], *args: Any) -> Iterator[T]:
        return self.rows.map(_after_change, self.change, self.args, task, *args)


def _after_change(
    block: Block, change: Callable[..., Block], how: tuple[Any, ...], task: Callable[..., T], *args: Any
) -> T:
    return task(change(block, *how), *args)
