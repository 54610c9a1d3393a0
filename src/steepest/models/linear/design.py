"""Moved to ``models.design``."""

from steepest.models.design import Design

__all__ = ["Design"]
