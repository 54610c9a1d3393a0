"""The points that a curve is fitted to, checked, and the weights that their errors give them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.curves.model import CurveFormula, has_columns
from steepest.functions.problem.layout import as_array


def read_x(x: Any) -> Any:
    """As in SciPy, a list, a tuple or an array becomes one of floats, and anything else is left alone."""
    if isinstance(x, np.ndarray) and x.dtype.kind == "M":
        raise TypeError("x holds dates. Make them numbers, such as (x - x[0]) / np.timedelta64(1, 'D').")
    if isinstance(x, list | tuple | np.ndarray) and (array := as_array(x)) is not None:
        return array
    return x


def read_y(y: Any, name: str) -> Vector:
    """An array of floats, with NaN for what is masked."""
    array = as_array(np.ma.filled(y.astype(float), np.nan) if isinstance(y, np.ma.MaskedArray) else y)
    if array is None or array.dtype.kind == "c":
        raise TypeError(
            f"{name} must be an array of real numbers; got {y!r:.60}. "
            "For complex data, put the real and imaginary parts one after the other."
        )
    if not array.size:
        raise ValueError(f"{name} is empty: there is nothing to fit.")
    return array


def columns_of(f: Any, x: Any, count: int) -> list[Vector]:
    """The numbers in ``x`` as columns with an entry for each point, as far as it has that form."""
    if has_columns(x):
        names = f.inputs if isinstance(f, CurveFormula) else getattr(x, "columns", x)
        parts = [as_array(x[name]) for name in names]
    else:
        parts = [as_array(x)]
    columns: list[Vector] = []
    for part in parts:
        if part is not None and part.size and part.size % count == 0 and part.dtype.kind == "f":
            by_rows = part.ndim == 2 and len(part) == count != part.shape[1]
            columns.extend(part.T if by_rows else part.reshape(-1, count))
    return columns


def check_finite(values: Vector, name: str, advice: str) -> None:
    if not (finite := np.isfinite(values)).all():
        count, first = np.count_nonzero(~finite), np.flatnonzero(~finite)[0]
        kind = "NaN" if np.isnan(values.flat[first]) else "infinity"
        more = f", and {count - 1:,} more that are not finite" if count > 1 else ""
        raise ValueError(f"{name} holds {kind} at index {first}{more}. {advice}".strip())


class Weights:
    """Turns differences from the data into residuals with a variance of 1, by ``sigma``."""

    def __init__(self, sigma: Any, shape: tuple[int, ...], kept: Any = None) -> None:
        count, self.covariance = int(np.prod(shape)), None
        sigma = read_y(sigma, "sigma")
        if sigma.size == 1 or sigma.shape in (shape, (count,)):
            self.sigma = np.broadcast_to(sigma.ravel(), count)
            check_sigma(self.sigma if kept is None else np.where(kept, self.sigma, 1.0))
            self.sigma = self.sigma if kept is None else self.sigma[kept]
        elif sigma.shape == (count, count):
            self.covariance = sigma if kept is None else sigma[np.ix_(kept, kept)]
            self.divide = whitening(self.covariance)
            self.sigma = np.sqrt(self.covariance.diagonal())
        else:
            raise ValueError(
                f"sigma has the shape {sigma.shape}. For {count} points it must be one number, {count} "
                f"standard errors, or a {count} × {count} covariance."
            )

    def __call__(self, differences: Any) -> Any:
        """On a vector, or on a matrix with a row for each point."""
        if self.covariance is not None:
            return self.divide(differences.toarray() if hasattr(differences, "toarray") else differences)
        if hasattr(differences, "multiply"):
            return differences.multiply(1 / self.sigma[:, None])
        return differences / (self.sigma if differences.ndim == 1 else self.sigma[:, None])


def check_sigma(sigma: Vector) -> None:
    if len(bad := np.flatnonzero(~(sigma > 0))):
        raise ValueError(
            f"sigma must be above 0, but it is {sigma.flat[bad[0]]} at index {bad[0]}. "
            "It holds each point's standard error; for counts, use sqrt(maximum(counts, 1))."
        )
    check_finite(sigma, "sigma", "Leave that point out.")


def whitening(covariance: Vector) -> Callable[[Vector], Vector]:
    """Multiplication by ``L⁻¹``, where the covariance is ``LLᵀ``."""
    from scipy.linalg import solve_triangular

    check_finite(covariance, "sigma", "A covariance must be finite.")
    sizes = np.sqrt(abs(covariance.diagonal()))
    if (abs(covariance - covariance.T) > 1e-6 * sizes * sizes[:, None]).any():
        raise ValueError("sigma is a matrix, and so a covariance, but it is not symmetric.")
    with suppress(np.linalg.LinAlgError):
        return partial(solve_triangular, np.linalg.cholesky(covariance), lower=True, check_finite=False)
    raise ValueError(
        "sigma is a covariance that is not positive definite: some mix of the points has no error. "
        "Leave out a point that others determine, or add a little to the diagonal."
    )
