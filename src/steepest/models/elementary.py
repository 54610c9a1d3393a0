"""``exp`` and ``log``: NumPy on arrays, and in compiled loops polynomials, which vectorise unlike libm."""

import math
from typing import Any

import numpy as np

from steepest.models.compile import jitable

LN2 = math.log(2)
# Below this the power of two built in `_exp` would be subnormal; the result is 1e-304 instead of less.
LEAST_EXPONENT = -700.0
# Enough terms of each series for float64, highest power first: |r| ≤ ½ ln 2 and |z| ≤ 0.172.
EXP_SERIES = tuple(1 / math.factorial(k) for k in reversed(range(13)))
ATANH_SERIES = tuple(1 / k for k in reversed(range(1, 21, 2)))


def exp(x: Any) -> Any:
    """``eˣ`` for ``x ≤ 0``."""
    return np.exp(x)


def log1p(x: Any) -> Any:
    """``ln(1 + x)`` for ``x ≥ 0``."""
    return np.log1p(x)


def _exp(x: Any) -> Any:
    """``2ᵏ·eʳ``, where ``x = k ln 2 + r``."""
    x = LEAST_EXPONENT if x < LEAST_EXPONENT else np.float64(x)
    k = np.floor(x / LN2 + 0.5)
    r = x - k * LN2
    total = 0.0
    for coefficient in EXP_SERIES:
        total = total * r + coefficient
    return total * np.int64((np.int64(np.int32(k)) + 1023) << 52).view(np.float64)


def _log1p(x: Any) -> Any:
    """``k ln 2 + 2 atanh z``, where ``1 + x = 2ᵏ·(1 + z) / (1 − z)``."""
    x = np.float64(x)
    exponent = np.float64((1 + x) * math.sqrt(2)).view(np.int64) >> 52
    power = np.int64(exponent << 52).view(np.float64)
    # For k = 0 the numerator is x itself, which keeps the digits of a tiny x.
    z = (x if exponent == 1023 else x + 1 - power) / (x + 1 + power)
    total = 0.0
    for coefficient in ATANH_SERIES:
        total = total * (z * z) + coefficient
    return np.int32(exponent - 1023) * LN2 + 2 * z * total


jitable(exp, _exp, forceinline=True)
jitable(log1p, _log1p, forceinline=True)
