"""Gradients and Jacobians, given, traced or from differences; and the noise that limits them."""
