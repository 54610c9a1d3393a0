"""Passes over the rows of a linear model: scores, gradients, Gram matrices and moments."""

from steepest.models.design.design import Design

__all__ = ["Design"]
