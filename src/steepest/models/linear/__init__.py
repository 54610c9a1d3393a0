"""Linear models: any loss, with no penalty, an L2 one or an L1 one."""

from steepest.models.linear.fit import fit_linear

__all__ = ["fit_linear"]
