"""Standard errors, tests and intervals for linear and logistic models."""

from steepest.models.inference.summarize import summarize
from steepest.models.inference.summary import Summary, Term

__all__ = ["Summary", "Term", "summarize"]
