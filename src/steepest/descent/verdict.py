"""Why a run stopped."""

from enum import Enum
from typing import NamedTuple


class Status(Enum):
    """The kinds of verdict. The first four are successes."""

    MINIMUM = "minimum"
    ON_BOUND = "minimum on a bound"
    FLAT = "flat"
    SETTLED = "settled"
    UNBOUNDED = "unbounded"
    INFEASIBLE = "infeasible"
    DIVERGED = "diverged"
    NOT_FINITE = "not finite"
    WRONG_GRADIENT = "wrong gradient"
    STALLED = "stalled"
    OUT_OF_BUDGET = "out of budget"
    STOPPED = "stopped by the caller"

    @property
    def success(self) -> bool:
        return self in (Status.MINIMUM, Status.ON_BOUND, Status.FLAT, Status.SETTLED)


class Verdict(NamedTuple):
    """A status, and a message with the numbers behind it and what to do next."""

    status: Status
    message: str
    variables: tuple[str, ...] = ()
    """The variables or columns that the message names."""
    advised_rate: float | None = None
    """The learning rate that the message suggests."""


INTERRUPTED = Verdict(Status.STOPPED, "Stopped by Ctrl-C.")


class Halt(Exception):
    """Ends a run from inside an evaluation, as when the calls allowed are used up."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict
