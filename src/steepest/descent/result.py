"""What a run returns."""

from dataclasses import dataclass, field
from typing import Any

from steepest.descent.line import Vector
from steepest.descent.verdict import Status


@dataclass
class Trace:
    """Row ``k`` is the state after ``k`` steps; ``step[k]`` is the ``η`` that left it."""

    x: Vector
    fun: Vector
    jac: Vector
    step: Vector
    calls: Vector | None = None
    """How many evaluations had been made when each row was reached."""


@dataclass
class Result:
    """The point reached, and the verdict on it."""

    x: Any
    fun: float
    jac: Any
    nit: int
    status: Status
    message: str
    variables: tuple[str, ...] = ()
    """The variables or columns that the message names."""
    advised_rate: float | None = None
    """The learning rate that the message suggests."""
    nfev: int = 0
    njev: int = 0
    trace: Trace | None = field(default=None, repr=False)

    @property
    def success(self) -> bool:
        return self.status.success
