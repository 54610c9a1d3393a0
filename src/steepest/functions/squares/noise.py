"""Measures the noise in residuals that are rougher than rounding makes them, as with a solver inside."""

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.derivatives.noise import EPSILON, mixture
from steepest.functions.squares.batch import Batch, length

# The two lines of samples, as shares of the parameters' spans.
SHORT, LONG = 1e-5, 1e-2
# Uneven places on the line. The first is the point itself, and the middle one belongs to both halves.
PLACES = np.array([0.0, 0.113, 0.262, 0.369, 0.507, 0.621, 0.768, 0.873, 1.0])
HALVES = slice(0, 5), slice(4, 9)
# In each half, what no cubic explains is noise if it is this share of what no parabola does. Bending is less.
WHITE = 0.2


def unexplained(places: Vector, samples: Vector, degree: int) -> Vector:
    """The scatter of each problem's residuals about polynomials in the place."""
    rest = np.linalg.svd(np.vander(places, degree + 1))[0][:, degree + 1 :]
    return length(length(np.tensordot(rest.T, samples - samples[0], 1)), 0) / np.sqrt(rest.shape[1])


def measure_noise(batch: Batch) -> None:
    """A solver's error is smooth over short distances, while bending hides faint noise over long ones."""
    sample_line(batch, LONG)
    batch.where(batch.s["noise_share"] == 0, lambda smooth: sample_line(smooth, SHORT))


def sample_line(batch: Batch, share: float) -> None:
    """Both halves of the line must be rough, which one kink does not make them."""
    s, p = batch.s, batch.p
    above, below = p["upper"] - batch.w, batch.w - p["lower"]
    way = share * p["span"] * abs(mixture(p.shape[1]))
    way = np.minimum(way, np.maximum(above, below))
    way *= np.where(way <= above, 1, -1)
    samples = np.array([batch.r, *(batch.at(batch.inside(batch.w + place * way)) for place in PLACES[1:])])
    cubic, parabola = (
        np.array([unexplained(PLACES[half], samples[half], degree) for half in HALVES]) for degree in (3, 2)
    )
    noise = np.minimum(np.sqrt(np.mean(cubic**2, axis=0)), 3 * cubic.min(axis=0)) / s["magnitude"]
    # Rounding shrinks with the terms, and is estimated afresh at each point.
    rough = (cubic.sum(axis=0) > WHITE * parabola.sum(axis=0)) & (noise > 10 * EPSILON) & (noise < np.inf)
    s["noise_share"] = np.where(rough, np.maximum(noise, s["noise_share"]), s["noise_share"])
    s["noise"] = np.maximum(EPSILON, s["noise_share"]) * s["magnitude"]
