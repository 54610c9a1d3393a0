"""Least squares, whose Hessian is the same everywhere."""
