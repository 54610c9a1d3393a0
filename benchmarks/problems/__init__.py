"""Functions with known minima."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    """A function and a start. ``minima`` holds the value of each local minimum; it may have none."""

    name: str
    fun: Callable[[np.ndarray], float]
    start: np.ndarray
    minima: tuple[float, ...]
    bounds: Any = None
    slack: float = 0.0
    """How far above a minimum still counts as solved, if not 1e-5 of it."""

    def solved(self, x: np.ndarray) -> bool:
        value = self.fun(x)
        return any(
            abs(value - low) <= max(self.slack, 1e-5 * abs(low - self.minima[0])) for low in self.minima
        )

    def settled(self) -> "Case":
        """With its slack written out: 1e-5 of the minimum, or 1e-12 of the first value if that is about 0."""
        low = abs(self.minima[0]) if self.minima else 0.0
        return self._replace(
            slack=self.slack or (1e-5 * low if low > 1e-20 else 1e-12 * abs(self.fun(self.start)))
        )

    def rescaled(self, rng: np.random.Generator) -> "Case":
        """In other units: each variable and the value times a random power of ten."""
        units, scale = 10.0 ** rng.integers(-6, 7, len(self.start)), 10.0 ** rng.integers(-8, 9)
        bounds = None if self.bounds is None else np.array(self.bounds) * units[:, None]
        minima = tuple(scale * low for low in self.minima)
        return Case(
            self.name,
            lambda x: scale * self.fun(x / units),
            self.start * units,
            minima,
            bounds,
            scale * self.slack,
        )

    def offset(self, times: float) -> "Case":
        """With a multiple of the minimum added to the value."""
        shift = times * self.minima[0] if self.minima else 0.0
        return self._replace(
            fun=lambda x: self.fun(x) + shift, minima=tuple(low + shift for low in self.minima)
        )
