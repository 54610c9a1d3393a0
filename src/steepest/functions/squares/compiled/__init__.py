"""The descent of one least-squares problem, compiled, as stages that ask for residuals one point at a time.

Compiled code cannot call the user's function, so it returns to ask for each value (reverse communication).
That also lets one call of a NumPy model serve many problems, whatever stage each has reached.
"""
