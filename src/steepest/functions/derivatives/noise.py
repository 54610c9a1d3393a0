"""The noise in a function's values, from their scatter about a cubic along a short line."""

from functools import lru_cache
from typing import Any

import numpy as np

from steepest.descent.line import Vector

EPSILON = float(np.finfo(float).eps)
# Each draw of weights is a window on one list, which has this many to spare.
SPARE = 1009
# Uneven, so that steps in a function's values cannot fall in time with the samples.
SAMPLES = np.array([1.0, 2.13, 2.91, 4.22, 5.05, 5.83, 7.17])
# Its rows span what no cubic through the samples can explain.
RESIDUAL = np.linalg.svd(np.vander(SAMPLES, 4))[0][:, 4:].T


def scatter(values: Vector) -> Any:
    """The noise of values, or of each column of them, taken at the distances ``SAMPLES``."""
    return np.hypot.reduce(RESIDUAL @ (values - values[0])) / np.sqrt(len(RESIDUAL))


def mixture(count: int, draw: int = 0) -> Vector:
    """Weights between ½ and 1 in size, in no pattern that a function is likely to share."""
    start = 7 * draw % SPARE
    return weights(count + SPARE)[start : start + count]


@lru_cache(maxsize=1)
def weights(count: int) -> Vector:
    # Not from numpy.random, whose import takes longer than most runs.
    values = np.arange(1.0, count + 1.0) * 0.6180339887498949
    values *= values + 97.0
    values -= np.floor(values) + 0.5
    return values + np.copysign(0.5, values)
