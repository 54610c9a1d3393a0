"""Minimising under constraints: sequential quadratic programming, and the examination of its end."""
