"""Linear and logistic models with no penalty or an L2 one, and the passes over rows that all of them use."""

from steepest.models.linear.fit import fit_linear

__all__ = ["fit_linear"]
