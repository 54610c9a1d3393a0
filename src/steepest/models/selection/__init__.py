"""Choosing the strength of a penalty by how well the fit predicts rows that it has not seen."""

from steepest.models.selection.automatic import fit_cross_validated

__all__ = ["fit_cross_validated"]
