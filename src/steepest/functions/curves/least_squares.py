"""``least_squares``."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from steepest.functions.curves.arguments import check_start, read_box, read_jac
from steepest.functions.curves.problem import Squares, read_settings
from steepest.functions.curves.result import LeastSquares
from steepest.functions.derivatives.libraries import delivered, differentiated
from steepest.functions.problem.task import Task
from steepest.functions.problem.trees import read_start
from steepest.functions.squares.losses import Loss
from steepest.functions.squares.starts import Guide, is_lazy


def least_squares(
    fun: Callable[..., Any],
    x0: Any,
    jac: Callable[..., Any] | str | None = None,
    bounds: Any = None,
    method: str | None = None,
    *,
    loss: Callable[..., Any] | str = "linear",
    f_scale: float = 1.0,
    jac_sparsity: Any = None,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    absolute_sigma: bool = False,
    **options: Any,
) -> LeastSquares:
    """Minimise the sum of the squares of the residuals ``fun(x)``, starting from ``x0``.

    >>> result = least_squares(lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1])
    >>> result.success, result.x.round(9)
    (True, array([1., 1.]))

    Args:
        fun: ``fun(x, *args, **kwargs)``, which returns an array.
        x0: An array, or dicts and lists of numbers and arrays. ``fun`` gets ``x`` in the same form.
        jac: Returns the Jacobian, dense or sparse, with a row for each residual. Optional.
        bounds: ``(lowers, uppers)``, a ``Bounds``, or a dict of pairs. Equal sides fix a variable.
        method: SciPy's names are accepted, and all mean the one method.
        loss: ``"linear"``, ``"soft_l1"``, ``"huber"``, ``"cauchy"``, ``"arctan"``, or a function as in SciPy.
        f_scale: The size of a residual at which a robust loss takes it for an outlier.
        jac_sparsity: A matrix that is zero where the Jacobian always is, so that differences take few calls.
        absolute_sigma: Whether each residual is known to have a variance of 1, for the standard errors.
        options: ``max_iter``, ``max_evals``, ``max_time``, ``callback``, ``trace``, ``progress`` and
            ``workers``, as for ``minimize``; and SciPy's.
    """
    if not callable(fun):
        raise TypeError(f"fun must be a function that returns residuals; got {fun!r:.60}.")
    layout, x0 = read_start(np.atleast_1d(x0) if np.isscalar(x0) else x0)
    traceable, jac = jac is None, read_jac(jac)
    if kwargs:
        fun, jac = partial(fun, **kwargs), jac and partial(jac, **kwargs)
    start, (lower, upper) = layout.flatten(x0), read_box(layout, bounds)
    check_start(layout, start)
    guide = Guide(is_lazy(start, lower < upper))
    start = start if bounds is None else start.clip(lower, upper)
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    task = Task(fun, jac, args, layout, start, lower, upper, maximize=False, traceable=traceable)
    task = differentiated(task, residuals=True, dense=jac_sparsity is None)
    settings = read_settings(layout.size, method, options)
    problem = Squares(
        task, layout.restore, settings, Loss.of(loss, f_scale), guide, jac_sparsity, absolute_sigma
    )
    result = LeastSquares.of(problem)
    if len(result.fun) < (free := np.count_nonzero(lower < upper)):
        result.message += f" There are more variables ({free}) than residuals ({len(result.fun)})."
    return delivered(result, task)
