"""Robust losses, as residuals whose squares are the loss, so that the same steps and tests serve them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.squares.batch import Residuals


def huber(z: Vector) -> tuple[Vector, ...]:
    root = np.sqrt(np.maximum(z, 1))
    return np.where(z > 1, 2 * root - 1, z), 1 / root, np.where(z > 1, -0.5 / root**3, 0.0)


def soft_l1(z: Vector) -> tuple[Vector, ...]:
    root = np.sqrt(1 + z)
    return 2 * z / (root + 1), 1 / root, -0.5 / root**3


def cauchy(z: Vector) -> tuple[Vector, ...]:
    return np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2


def arctan(z: Vector) -> tuple[Vector, ...]:
    return np.arctan(z), 1 / (1 + z * z), -2 * z / (1 + z * z) ** 2


# Each gives ρ(z) and its first two derivatives, for z = (r / f_scale)².
LOSSES = {loss.__name__: loss for loss in (huber, soft_l1, cauchy, arctan)}


class Loss:
    """A robust loss ``c²ρ(r²/c²)``, where ``c`` is SciPy's ``f_scale``."""

    def __init__(self, rho: Callable[[Vector], Any], scale: float) -> None:
        self.rho, self.scale = rho, scale

    @classmethod
    def of(cls, loss: Any, f_scale: Any) -> "Loss | None":
        """None for plain squares."""
        if not (callable(loss) or loss == "linear" or loss in LOSSES):
            raise ValueError(f"loss must be linear, {', '.join(LOSSES)} or a function; got {loss!r:.60}.")
        if not 0 < f_scale < np.inf:
            raise ValueError(
                f"f_scale is the size of a residual that is no outlier, so above 0; got {f_scale}."
            )
        return None if loss == "linear" else cls(LOSSES.get(loss, loss), float(f_scale))

    def terms(self, r: Vector) -> tuple[Vector, Vector, Vector]:
        """What turns each residual into the root of its loss; and ``ψ(r)/r`` and ``ψ'(r)``."""
        z = (r / self.scale) ** 2
        value, slope, curvature = (np.reshape(part, z.shape) for part in self.rho(z.ravel()))
        return np.sqrt(np.where(z == 0, slope, value / z)), slope, slope + 2 * z * curvature

    def roots(self, r: Vector) -> Vector:
        return r * self.terms(r)[0]

    def slopes(self, r: Vector) -> Vector:
        """The derivative of each root with respect to its residual."""
        factor, slope, _ = self.terms(r)
        return slope / factor

    def is_too_narrow(self, r: Vector) -> bool:
        """Whether most residuals count as outliers."""
        return bool(np.median(abs(r)) > self.scale)

    def curvatures(self, r: Vector) -> Vector:
        """``ψ'`` at each residual; NaN if a loss that gives up on outliers has given up on most points."""
        curvature = self.terms(r)[2]
        if not self.is_too_narrow(r):
            return curvature
        if curvature.min() < -1e-9:
            return curvature * np.nan
        # The few residuals that the fit has pulled to zero would set the mean, so ψ' is smoothed.
        width = 2.5 * np.median(abs(r)) * len(r) ** -0.2
        above, below = (self.terms(r + side)[1] * (r + side) for side in (width, -width))
        return (above - below) / (2 * width)

    def variance(self, r: Vector, rank: int) -> float:
        """What multiplies ``(JᵀJ)⁻¹`` in Huber's covariance of an M-estimate, with his correction."""
        slope, curvature = self.terms(r)[1], self.curvatures(r)
        correction = 1 + rank / len(r) * curvature.var() / curvature.mean() ** 2
        return float(correction**2 * np.sum((slope * r) ** 2) / (len(r) - rank) / curvature.mean() ** 2)

    def remark(self, r: Vector) -> str:
        if not self.is_too_narrow(r):
            return ""
        return (
            f" Most residuals are beyond f_scale = {self.scale:g}, so they count as outliers"
            f"{', and there are no errors' * bool(np.isnan(self.curvatures(r)[0]))}. "
            f"For the size of a usual one, use about {2 * np.median(abs(r)):.2g}."
        )


class Robust:
    """The roots of a loss on other residuals."""

    def __init__(self, plain: Residuals, loss: Loss) -> None:
        self.plain, self.loss = plain, loss

    def __call__(self, rows: Any, w: Vector) -> Vector:
        return self.loss.roots(self.plain(rows, w))

    def jacobian(self, w: Vector) -> Any:
        return self.plain.jacobian(w) * self.loss.slopes(self.plain(np.zeros(1, dtype=int), w[None]))
