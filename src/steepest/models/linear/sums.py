"""Moved to ``Design.moments``."""

from typing import Any


def column_moments(design: Any) -> Any:
    return design.moments
