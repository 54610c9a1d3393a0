"""Least squares as users call it, for residuals and for curves, and what a fit says about its parameters."""
