"""Minima and maxima of Python functions and typed formulas."""
