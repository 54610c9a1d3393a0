"""``curve_fit``, and its result."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.descent.verdict import Status
from steepest.functions.curves.arguments import check_start, read_jac
from steepest.functions.curves.curve import Curve
from steepest.functions.curves.data import read_x
from steepest.functions.curves.model import CurveFormula, Model
from steepest.functions.curves.problem import Squares, read_settings
from steepest.functions.curves.result import LeastSquares
from steepest.functions.curves.uncertainty import Estimate
from steepest.functions.problem.task import Task
from steepest.functions.squares.losses import Loss
from steepest.functions.squares.starts import is_lazy

# Data this many times their range away from zero, such as dates, can outrun the digits of a float.
OFF_CENTRE = 10.0


@dataclass(kw_only=True, repr=False)
class CurveFit(LeastSquares):
    """A fitted curve. It unpacks as SciPy's ``popt, pcov``."""

    curve: Curve = field(repr=False)
    full_output: bool = field(repr=False)

    @staticmethod
    def shown(task: Task, w: Vector) -> Any:
        return w.copy()

    def as_tuple(self) -> tuple[Any, ...]:
        # Whoever unpacks the result never sees its verdict.
        if not self.success:
            raise RuntimeError(f"Optimal parameters not found. {self.message}")
        if self.status is Status.FLAT:
            warnings.warn(self.message, RuntimeWarning, stacklevel=3)
        details = ({"nfev": self.nfev, "fvec": self.fun}, self.message, 1) if self.full_output else ()
        return self.x, self.cov, *details

    def __iter__(self) -> Iterator[Any]:
        return iter(self.as_tuple())

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else self.as_tuple()[key]

    def predict(self, x: Any = None) -> Any:
        """The fitted curve at ``x``, which by default is the data's."""
        return self.curve.f(self.curve.x if x is None else read_x(x), *self.w)

    def band(
        self, x: Any = None, level: float = 0.95, kind: str = "confidence", sigma: Any = None
    ) -> Estimate:
        """The curve at ``x``, with the band that holds the true curve, or for ``"prediction"`` a new point.

        ``sigma`` is that of the new points. It is needed if the fit had one that differs among its points.
        """
        if kind not in ("confidence", "prediction"):
            raise ValueError(f'kind must be "confidence" or "prediction"; got {kind!r}.')
        curve, where = self.curve, self.curve.x if x is None else read_x(x)
        if kind == "prediction" and sigma is None:
            sigma = curve.weights.sigma if curve.weights else np.ones(1)
            if np.ptp(sigma) and (x is not None or curve.kept is not None):
                raise ValueError(
                    "The points had different errors, so a prediction band needs sigma at the new x."
                )
            sigma = sigma.reshape(np.shape(self.predict())) if np.ptp(sigma) else sigma[0]
        scatter = np.asarray(sigma, dtype=float) if kind == "prediction" else 0.0
        return self.uncertainty.of(lambda w: curve.f(where, *w), level, scatter)

    def statistics(self) -> dict[str, float]:
        from scipy.special import chdtrc

        found, y, weigh = super().statistics(), self.curve.y, self.curve.weights or np.asarray
        count, fitted, level = len(y), len(y) - self.dof, weigh(np.ones(len(y)))
        spread = weigh(y - level @ weigh(y) / (level @ level))
        with np.errstate(all="ignore"):
            deviance = self.chi2 if self.problem.absolute else count * np.log(self.chi2 / count)
            found["r_squared"] = float(1 - self.chi2 / (spread @ spread)) if spread.any() else np.nan
        if self.problem.loss:
            return found
        if self.problem.absolute:
            found["p_value"] = float(chdtrc(self.dof, self.chi2))
        return found | {"aic": float(deviance + 2 * fitted), "bic": float(deviance + np.log(count) * fitted)}


def curve_fit(
    f: Callable[..., Any] | str,
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = None,
    method: str | None = None,
    jac: Callable[..., Any] | str | None = None,
    *,
    fixed: Any = None,
    loss: Callable[..., Any] | str = "linear",
    f_scale: float = 1.0,
    jac_sparsity: Any = None,
    nan_policy: str | None = None,
    full_output: bool = False,
    **options: Any,
) -> CurveFit:
    """Fit the curve ``f(x, a, b, …)`` to data by least squares.

    >>> t = np.arange(8.0)
    >>> fit = curve_fit(lambda t, height, rate: height * np.exp(-rate * t), t, 500 * np.exp(-0.3 * t))
    >>> fit.success, round(fit.params["rate"], 9)
    (True, 0.3)

    Args:
        f: ``f(x, *parameters)``, or a formula. The parameters have the names in its signature.
        xdata: Whatever ``f`` takes. For a formula, an array or a dict or frame of named columns.
        p0: A start for each parameter, or a dict for some of them. Without one, a start is looked for.
        sigma: Each point's standard error, or the points' covariance.
        absolute_sigma: Whether ``sigma`` is the true size of the errors, and not only their ratios.
        check_finite: Accepted for SciPy's sake. The data are always checked.
        bounds: ``(lowers, uppers)``, a ``Bounds``, or a dict of pairs.
        jac: ``jac(x, *parameters)``, with a row for each point. Optional.
        fixed: A dict of parameters and the values to keep them at, or the names of those to keep at ``p0``.
        nan_policy: With ``"omit"``, points with NaN are left out.
        options: See ``least_squares``, also for ``method``, ``loss``, ``f_scale`` and ``jac_sparsity``.
    """
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit'; got {nan_policy!r}.")
    model, jac = Model.of(f, xdata, p0, bounds, fixed), read_jac(jac)
    if model.start.ndim != 1:
        raise ValueError(f"p0 must have one number for each parameter; got the shape {model.start.shape}.")
    check_start(model.layout, model.start)
    curve, free = Curve(model.f, xdata, ydata, sigma, nan_policy == "omit"), model.lower < model.upper
    check_enough(len(curve.y), np.count_nonzero(free))
    slopes = partial(curve.jacobian, jac) if callable(jac) else None
    task = Task(curve, slopes, (), model.layout, model.start, model.lower, model.upper, False, False)
    guide = curve.guide(not model.guessed or is_lazy(model.start, free), model.start)
    settings = read_settings(len(free), method, options)
    problem = Squares(task, np.asarray, settings, Loss.of(loss, f_scale), guide, jac_sparsity, absolute_sigma)
    fit = CurveFit.of(problem, curve=curve, full_output=full_output)
    if isinstance(model.f, CurveFormula):
        fit.message += model.f.formula.remark
    if fit.status is Status.STALLED and any(
        abs(x).min() > OFF_CENTRE * np.ptp(x) > 0 for x in curve.columns()
    ):
        fit.message += (
            " The data lie far from x = 0, which ties parameters together: subtract their middle from x."
        )
    return fit


def check_enough(points: int, parameters: Any) -> None:
    if points < parameters:
        raise ValueError(
            f"There are more parameters to fit ({parameters}) than points ({points}). "
            "Fix some parameters, or use a simpler curve."
        )
