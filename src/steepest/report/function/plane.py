"""The line or plane on which a function is drawn, and how much of it is shown."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steepest.descent.line import Vector

# Room round the points that must be seen, as a share of their extent.
MARGIN = 0.3
# Sides within this ratio are made equal, so that right angles and circles look like what they are.
SQUARE_RATIO = 5
# A bound this near, in window widths, is taken into the picture.
NEAR_BOUND = 2


@dataclass(frozen=True)
class Plane:
    """The points ``origin + coordinates @ basis``. With one free variable it is a line."""

    origin: Vector
    basis: Vector
    window: Vector
    """A row of (low, high) for each axis."""
    variables: tuple[int, ...] = ()
    """The variable on each axis, unless the plane is a cut through more of them."""

    @property
    def widths(self) -> Vector:
        return self.window[:, 1] - self.window[:, 0]

    def points(self, coordinates: Vector) -> Vector:
        return self.origin + coordinates @ self.basis

    def coordinates(self, points: Vector) -> Vector:
        return (points - self.origin) @ self.basis.T

    def shows(self, coordinates: Vector) -> Any:
        return ((self.window[:, 0] <= coordinates) & (coordinates <= self.window[:, 1])).all(axis=-1)

    def holds(self, points: Vector) -> Any:
        """As ``shows``, for points in the function's own variables."""
        return self.shows(self.coordinates(points))

    def ticks(self, count: int) -> list[Vector]:
        return [np.linspace(low, high, count) for low, high in self.window]

    def widened(self, factor: float) -> "Plane":
        return replace(self, window=self.window + np.outer(self.widths, (-0.5, 0.5)) * (factor - 1))

    def framing(self, points: Vector, lower: Vector, upper: Vector, margin: float = MARGIN) -> "Plane":
        """The same plane, with a window round these points that keeps within the bounds."""
        seen = self.coordinates(points)
        centre, extent = (seen.max(axis=0) + seen.min(axis=0)) / 2, np.ptp(seen, axis=0)
        # An axis that the path does not move along takes its size from the other, or from its own value.
        still = extent <= 1e-6 * (np.abs(centre) if self.variables else extent.max())
        extent = np.where(still, np.maximum(extent[~still].max(initial=0) or 2, 1e-3 * abs(centre)), extent)
        if extent.max() < SQUARE_RATIO * extent.min():
            extent[:] = extent.max()
        window = centre[:, None] + np.outer(extent, (-1, 1)) * (0.5 + margin)
        if self.variables:
            bounds = np.column_stack([lower, upper])[list(self.variables)]
            window = np.where(np.abs(bounds - window) < NEAR_BOUND * extent[:, None], bounds, window)
        return replace(self, window=window)


def plane_through(path: Vector, lower: Vector, upper: Vector) -> Plane:
    """The free variables themselves if they are one or two, or else a cut that holds the path's two ends."""
    free = np.flatnonzero(lower < upper)
    if len(free) > 2:
        plane = Plane(path[-1], _main_directions(path, free), np.empty(0))
    else:
        basis = (free[:, None] == np.arange(len(lower))).astype(float)
        plane = Plane(np.where(lower < upper, 0.0, lower), basis, np.empty(0), tuple(free.tolist()))
    return plane.framing(path, lower, upper)


def _main_directions(path: Vector, free: NDArray[np.intp]) -> Vector:
    """From the start to the end, and the direction in which the path strays most from that line."""
    offsets = (path - path[-1])[:, free]
    along = unit(-offsets[0]) if offsets[0].any() else unit(np.ones(len(free)))
    strays = offsets - np.outer(offsets @ along, along)
    _, sizes, directions = np.linalg.svd(strays, full_matrices=False)
    straight = sizes[0] <= 1e-9 * np.abs(offsets).max()
    basis = np.zeros((2, path.shape[1]))
    basis[:, free] = along, across(along, 0 * along if straight else directions[0])
    return basis


def unit(vector: Vector) -> Vector:
    vector = vector / np.abs(vector).max()  # First, so that the squares neither overflow nor vanish.
    return vector / np.linalg.norm(vector)


def across(along: Vector, leaning: Vector) -> Vector:
    """A unit vector at right angles to the unit vector ``along``, on the side of ``leaning`` if it has one.

    >>> across(np.array([1.0, 0, 0]), np.array([2.0, 0, -3]))
    array([ 0.,  0., -1.])
    """
    rest = leaning - (leaning @ along) * along
    if np.abs(rest).max() <= 1e-9 * np.abs(leaning).max():
        weakest = np.abs(along).argmin()
        rest = (np.arange(len(along)) == weakest) - along[weakest] * along
    return unit(rest)
