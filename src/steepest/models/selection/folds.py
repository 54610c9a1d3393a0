"""Folds: rows to fit and rows to score. Leaving a row out is giving it no weight, so X is not copied."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from steepest.tables.mapped import mapped
from steepest.tables.rows import Block, Rows


class Fold(NamedTuple):
    train: Rows
    test: Rows


def listed_folds(
    block: Block, splits: Iterable[tuple[Any, Any]], scored: Block | None = None
) -> Iterator[Fold]:
    """A fold for each pair of training and test indices. ``scored`` may weigh the test rows otherwise."""
    numbers = np.arange(block.shape[0])
    for train, test in splits:
        train, test = numbers[train], (scored or block).take(numbers[test])
        # Each pass still reads the rows of no weight, so a copy is better once they are the majority.
        if 2 * len(train) < len(numbers):
            yield Fold(block.take(train), test)
        else:
            yield Fold(_reweighted(block, np.bincount(train, minlength=len(numbers))), test)


def dealt_folds(rows: Rows, count: int) -> Iterator[Fold]:
    """Folds that depend on the rows' numbers alone, and so not on how the rows are cut into blocks.

    Rows that have ``groups`` are dealt by those, so that each cluster lies in one fold.
    """
    if not 2 <= count <= rows.shape[0]:
        raise ValueError(f"The number of folds must be from 2 to the {rows.shape[0]:,} rows, not {count}.")
    for fold in range(count):
        yield Fold(mapped(rows, _dealt, count, fold, False), mapped(rows, _dealt, count, fold, True))


def deal(numbers: NDArray[Any], count: int) -> NDArray[Any]:
    """The fold of each row. Each round of ``count`` rows gives one to every fold, so sorted rows are shared
    evenly; it starts at a scrambled fold, so that no cycle in the rows falls into step with the folds.

    >>> deal(np.arange(9), 3)
    array([0, 1, 2, 1, 2, 0, 0, 1, 2])
    """
    first = (numbers // count * ((5**0.5 - 1) / 2) % 1 * count).astype(np.intp)
    return (numbers + first) % count


def total_weight(rows: Rows) -> float:
    """The sum of the rows' weights."""
    return sum(rows.map(_weight))


def _weight(block: Block) -> float:
    return float(block.shape[0] if block.weights is None else block.weights.sum())


def _dealt(block: Block, count: int, fold: int, held_out: bool) -> Block:
    numbers = block.start + np.arange(block.shape[0]) if block.groups is None else _numbered(block.groups)
    return _reweighted(block, (deal(numbers, count) == fold) == held_out)


def _numbered(labels: NDArray[Any]) -> NDArray[Any]:
    """A number for each label that is the same in every block. Codes stay, so that they are dealt evenly."""
    if labels.dtype.kind in "biu":
        return labels.astype(np.int64)
    distinct, index = np.unique(
        labels if labels.dtype.kind == "f" else labels.astype(str), return_inverse=True
    )
    whole = (
        isinstance(label, float) and label.is_integer() and abs(label) < 2**53 for label in distinct.tolist()
    )
    numbers = [
        label if is_code else crc32(str(label).encode())
        for label, is_code in zip(distinct, whole, strict=True)
    ]
    return np.array(numbers, np.int64)[index]


def _reweighted(block: Block, factors: NDArray[Any]) -> Block:
    return replace(block, weights=factors * (1.0 if block.weights is None else block.weights))
