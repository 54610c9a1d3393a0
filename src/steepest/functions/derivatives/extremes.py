"""The ends of a vector. On short ones ``max`` and ``min`` take four times as long, and a step needs many."""

from typing import Any

from steepest.descent.line import Vector


def largest(values: Vector) -> Any:
    """NaN if any is."""
    return values[values.argmax()]


def smallest(values: Vector) -> Any:
    return values[values.argmin()]
