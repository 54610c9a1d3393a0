"""Momentum and Adam as plain formulas.

They work on whole arrays, as the direction rules call them, and on single numbers, as compiled training
loops do. Each returns the direction first, then its new state.
"""

from typing import Any

import numpy as np


def momentum(gradient: Any, velocity: Any, decay: Any) -> tuple[Any, Any]:
    """Heavy ball: ``u ← βu + g``, ``v = −u``."""
    velocity = decay * velocity + gradient
    return -velocity, velocity


def nesterov(gradient: Any, velocity: Any, decay: Any) -> tuple[Any, Any]:
    """Momentum that looks one step ahead: ``u ← βu + g``, ``v = −(g + βu)``."""
    velocity = decay * velocity + gradient
    return -(gradient + decay * velocity), velocity


def adam(
    gradient: Any, mean: Any, square: Any, beta1: Any, beta2: Any, unbias1: Any, unbias2: Any, epsilon: Any
) -> tuple[Any, Any, Any]:
    """``v = −m̂ / (√ŝ + ε)``, where at step ``t`` the caller gives ``unbias = 1 / (1 − βᵗ)``."""
    # Written without a literal 1, which would widen float32 to float64 in compiled code.
    mean = gradient + beta1 * (mean - gradient)
    square = gradient * gradient + beta2 * (square - gradient * gradient)
    return -(mean * unbias1) / (np.sqrt(square * unbias2) + epsilon), mean, square
