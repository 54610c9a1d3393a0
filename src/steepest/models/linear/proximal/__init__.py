"""Linear models with an L1 penalty or coefficients held at or above zero."""
