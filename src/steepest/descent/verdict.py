"""Why a run stopped."""

from enum import Enum
from typing import NamedTuple


class Status(Enum):
    """The kinds of verdict. The first three mean that a minimum was reached."""

    MINIMUM = "minimum"
    ON_BOUND = "minimum on a bound"
    FLAT = "flat"
    UNBOUNDED = "unbounded"
    DIVERGED = "diverged"
    NOT_FINITE = "not finite"
    WRONG_GRADIENT = "wrong gradient"
    STALLED = "stalled"
    OUT_OF_BUDGET = "out of budget"
    STOPPED = "stopped by the caller"

    @property
    def success(self) -> bool:
        return self in (Status.MINIMUM, Status.ON_BOUND, Status.FLAT)


class Verdict(NamedTuple):
    """A status, and a message with the numbers behind it and what to do next."""

    status: Status
    message: str
    variables: tuple[str, ...] = ()
    """The variables or columns that the message names."""
