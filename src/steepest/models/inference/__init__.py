"""Standard errors, tests, intervals and measures of fit for linear models."""

from steepest.models.inference.intervals import Intervals
from steepest.models.inference.summarize import completed, own_covariance, summarize
from steepest.models.inference.summary import Summary, Term

__all__ = ["Intervals", "Summary", "Term", "completed", "own_covariance", "summarize"]
