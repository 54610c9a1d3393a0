"""What the data suggest about a curve's parameters, without knowing which parameter is which."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.squares.batch import Batch, Mask

# Residuals look like noise if neighbours agree by less than this many standard errors, and none is this many
# times their spread. The test needs this many points.
AGREEMENT, OUTLIER, FEWEST = 2.5, 4.5, 15
# A fit that leaves less than this share of the data's variance is not worth a search for a better one.
NEARLY_ALL = 1e-3
# The spectrum is taken on at most this many even points, and at this many times their resolution.
SPECTRUM_POINTS, OVERSAMPLING = 4096, 8


class Clues:
    """The data of one curve or many. ``columns`` gives those of ``x``, and ``y`` has a row for each curve."""

    def __init__(self, columns: Callable[[], list[Vector]], y: Vector, sigma: Any = 1.0) -> None:
        self.columns, self.y, self.sigma = columns, y, sigma

    def leftover(self, batch: Batch) -> Mask:
        """Whether the residuals may hold a pattern that a better fit would explain."""
        r, count, value = batch.r, batch.r.shape[1], batch.value
        y = self.y[batch.rows]
        spread = (y - np.nanmean(y, axis=1, keepdims=True)) / np.broadcast_to(self.sigma, self.y.shape)[
            batch.rows
        ]
        patterned = (count < FEWEST) | ((r * r).max(axis=1) * count > OUTLIER**2 * value)
        for column in self.columns() or [np.arange(count)]:
            patterned |= neighbours_agree(r[:, column.argsort()])
        return patterned & ~((value < NEARLY_ALL * np.nansum(spread**2, axis=1)) & batch.succeeded)

    def guesses(self, rows: Any, shape: tuple[int, ...], rng: Any) -> Vector:
        """Places, widths, rates, frequencies, powers and levels, drawn at random."""
        y, size = self.y[rows], shape[1] * shape[2]
        y = np.where(np.isnan(y), np.nanmedian(y, axis=1, keepdims=True), y)

        def decades(low: float, high: float) -> Vector:
            return 10 ** rng.uniform(low, high, size)

        signs = np.where(rng.random(size) < 0.3, -1, 1)
        kinds = [
            (3.0, signs * decades(-0.7, 0.7)),
            (1.0, y[:, rng.integers(y.shape[1], size=size)] * decades(0, 0.2)),
        ]
        columns = [x for x in self.columns() if np.ptp(x) > 0] or [np.arange(y.shape[1], dtype=float)]
        for x in columns[:4]:
            anywhere, share = x[rng.integers(len(x), size=size)], 1 / len(columns[:4])
            width, far = np.ptp(x) * decades(-2.2, 0.6), abs(x).max() * decades(-0.5, 1.7)
            frequency = strongest_frequency(x, y)[:, None] / rng.choice([1, 1, 1, 2], size)
            extremes = x[np.stack([y.argmax(axis=1), y.argmin(axis=1)], axis=1)][
                :, rng.integers(2, size=size)
            ]
            squared = (width**2) ** rng.choice([-1, 1], size)
            found = [
                (2.5, anywhere),
                (1.0, extremes),
                (3.0, width * np.where(rng.random(size) < 0.1, -1, 1)),
                (3.0, signs / width),
                (0.7, signs * far),
                (0.5, signs / anywhere),
                (0.7, squared),
                (0.3, np.log(abs(anywhere)) / rng.choice([1, np.log(10)], size)),
                (0.8, 2 * np.pi * frequency),
                (0.8, frequency ** rng.choice([-1, 1], size)),
            ]
            kinds += [(share * weight, values) for weight, values in found]
        weights, drawn = np.array([weight for weight, _ in kinds]), np.ones((len(y), size))
        chosen = rng.choice(len(kinds), size, p=weights / weights.sum())
        for kind, (_, values) in enumerate(kinds):
            np.copyto(drawn, values, where=(chosen == kind) & np.isfinite(values))
        return drawn.reshape(shape)


def neighbours_agree(r: Vector) -> Mask:
    """Whether each row of residuals, in the order of their points, is correlated beyond chance."""
    return ~(np.vecdot(r[:, 1:], r[:, :-1]) * r.shape[1] ** 0.5 < AGREEMENT * np.vecdot(r, r))


def strongest_frequency(x: Vector, y: Vector) -> Vector:
    """Of each row of ``y``, in cycles for a unit of ``x``, once a straight line is taken out."""
    order = x.argsort()
    even = np.linspace(x.min(), x.max(), min(2 * len(x), SPECTRUM_POINTS))
    y = y[:, order[np.interp(even, x[order], np.arange(len(x))).round().astype(int)]]
    ramp = np.linspace(-1, 1, len(even))
    y = y - y.mean(axis=1, keepdims=True) - np.outer(y @ ramp, ramp) / (ramp @ ramp)
    power = abs(np.fft.rfft(y, OVERSAMPLING * len(even)))
    return (power[:, 1:].argmax(axis=1) + 1) / (OVERSAMPLING * len(even) * (even[1] - even[0]))
