"""Refusing a target that is outside a loss's range."""

import numpy as np

from steepest.models.losses.base import Loss
from steepest.tables.rows import Block, Rows


class TargetError(ValueError):
    """``row`` counts from 0 among the rows of the fit, so that a caller can name its own line or label."""

    def __init__(self, row: int, value: float, rule: str) -> None:
        super().__init__(row, value, rule)
        self.row, self.value, self.rule = row, value, rule

    def __str__(self) -> str:
        return f"The target y is {self.value:.15g} in row {self.row} (counting from 0), but {self.rule}."


def check_targets(rows: Rows, loss: Loss) -> None:
    """One pass, which raises ``TargetError`` for the first row that the loss does not allow.

    >>> from steepest.models.losses import Poisson
    >>> check_targets(Block(np.zeros((3, 1)), np.array([2.0, -1.0, 0.0])), Poisson())
    Traceback (most recent call last):
    steepest.models.losses.targets.TargetError: The target y is -1 in row 1 (counting from 0), but the \
Poisson loss needs targets of 0 or more.
    """
    before = 0
    for count, row, value in rows.map(_first_fault, loss):
        if row >= 0:
            raise TargetError(before + row, value, f"the {loss.title} loss needs {loss.needs}")
        before += count


def _first_fault(block: Block, loss: Loss) -> tuple[int, int, float]:
    if (allowed := np.asarray(loss.allows(block.y), bool)).all():
        return len(block.y), -1, 0
    # What is not finite is left to the fit's own check, which says so.
    faults = np.argwhere(np.isfinite(block.y) & ~allowed)
    return (len(block.y), faults[0, 0], block.y[tuple(faults[0])]) if len(faults) else (len(block.y), -1, 0)
