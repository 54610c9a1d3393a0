"""Student's t distribution in NumPy, because importing SciPy's takes longer than fitting a small table."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from steepest.models.prediction import Array

# Offsets exp(½π·sinh v) at even steps of v turn an integral out to infinity into a sum with 12 right digits.
_V = np.arange(-4, 6, 1 / 32)
_OFFSETS = np.exp(math.pi / 2 * np.sinh(_V))
_WEIGHTS = _OFFSETS * np.cosh(_V)


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")


def p_value(t: Array, freedom: float | None) -> Array:
    """The chance of a statistic further from zero than ``t``. With no ``freedom``, it is normal.

    >>> p_value(np.array([0.0, 1.0, np.inf]), freedom=1).round(12)
    array([1. , 0.5, 0. ])
    """
    if freedom is None:
        return np.vectorize(math.erfc)(np.abs(t) / math.sqrt(2))
    return _tail(np.minimum(np.abs(t), 1e100), freedom) / _tail(np.zeros(1), freedom) * ~np.isinf(t)


@lru_cache
def critical(chance: float, freedom: float | None) -> float:
    """The ``t`` whose p-value is ``chance``, by bisection on its logarithm."""
    if freedom is None:
        return -NormalDist().inv_cdf(chance / 2)
    low, high, wanted = -40.0, 200.0, chance * _tail(np.zeros(()), freedom)
    while high - low > 1e-12:
        middle = (low + high) / 2
        low, high = (middle, high) if _tail(np.exp(middle), freedom) > wanted else (low, middle)
    return math.exp(low)


def _tail(t: Array, freedom: float) -> Array:
    """The integral of ``(1 + u²/ν)^(−(ν+1)/2)`` from ``t`` up, but for a constant factor."""
    reach = (freedom + t * t) / ((freedom + 1) * (t + 1))  # About how far the density takes to fall by e.
    with np.errstate(over="ignore"):
        u = t[..., None] + reach[..., None] * _OFFSETS
        return reach * (np.exp(-(freedom + 1) / 2 * np.log1p(u * u / freedom)) @ _WEIGHTS)
