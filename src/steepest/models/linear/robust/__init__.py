"""Huber and quantile regression, each a sequence of smooth fits that a last step makes exact."""
