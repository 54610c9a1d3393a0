"""``minimize`` and ``maximize``."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypedDict, Unpack

from steepest.descent.directions import Direction
from steepest.descent.rates import Rate
from steepest.descent.verdict import Status
from steepest.functions.api.result import Optimum
from steepest.functions.api.solve import solve
from steepest.functions.derivatives.libraries import delivered, warn_of_differences
from steepest.functions.problem.layout import listed
from steepest.functions.problem.task import Task


class Options(TypedDict, total=False):
    method: str | Direction | None
    learning_rate: Rate | None
    tol: float | None
    max_iter: int | None
    max_evals: int | None
    max_time: float | None
    callback: Callable[..., Any] | None
    trace: bool
    progress: bool
    workers: Any
    options: Mapping[str, Any] | None
    constraints: Any


def minimize(
    fun: Callable[..., Any] | str,
    x0: Any = None,
    args: Any = (),
    *,
    jac: Callable[..., Any] | bool | str | None = None,
    bounds: Any = None,
    **options: Unpack[Options],
) -> Optimum:
    """Find a local minimum of ``fun``, starting from ``x0``.

    >>> result = minimize("(1-x)^2 + 100*(y-x^2)^2", {"x": -1.2, "y": 1})
    >>> result.success, round(result.x["x"], 6)
    (True, 1.0)

    Args:
        fun: ``fun(x, *args)``, which returns a number; or a formula.
        x0: A number, an array, or dicts and lists of those, real or complex; ``fun`` gets ``x`` in the
            same form. PyTorch's tensors or parameters, or a JAX pytree, bring that library's gradients.
            Or an earlier result, to go on from its end with the curvature that it learnt.
        jac: ``jac(x, *args)``, the gradient; or True if ``fun`` returns ``(value, gradient)``. Optional.
        bounds: A ``(lower, upper)`` pair for each variable or for all, a dict of pairs, or a ``Bounds``.
        constraints: SciPy's dicts, ``LinearConstraint`` or ``NonlinearConstraint``, or text such as
            ``"x + 2*y <= 8"``; or a list of those. The result then has their slack and multipliers.
        method: ``"auto"``, or one of ``"gradient"``, ``"normalized"``, ``"momentum"``, ``"nesterov"``,
            ``"adam"``, ``"cg"``, ``"bfgs"`` and ``"lbfgs"``, or a ``Direction`` of your own.
        learning_rate: The step ``η``, or a function from the step count to it. By default a search finds it.
        tol: The share of the way from the start that may be left. With 0, exactly ``max_iter`` steps are run.
        max_iter, max_evals, max_time: Limits on steps, on calls of ``fun`` and on seconds.
        callback: ``callback(x)`` after each step. It stops the run by returning True.
        trace: Keep each point, value, gradient and step in ``result.trace``.
        progress: Print the value on stderr as the run goes.
        workers: A number of processes, or an executor, on which to take differences.
        options: SciPy's ``maxiter``, ``maxfun`` and ``disp``.
    """
    return optimize(fun, x0, args, jac, bounds, False, options)


def maximize(
    fun: Callable[..., Any] | str,
    x0: Any = None,
    args: Any = (),
    *,
    jac: Callable[..., Any] | bool | str | None = None,
    bounds: Any = None,
    **options: Unpack[Options],
) -> Optimum:
    """Find a local maximum of ``fun``, by ascent. The arguments are those of ``minimize``.

    >>> round(maximize("3*ln(p) + 17*ln(1-p)", bounds=(0, 1)).x["p"], 6)
    0.15
    """
    return optimize(fun, x0, args, jac, bounds, True, options)


def optimize(
    fun: Any, x0: Any, args: Any, jac: Any, bounds: Any, maximize: bool, options: Options
) -> Optimum:
    earlier = x0 if isinstance(x0, Optimum) else None
    task = Task.of(
        fun, earlier.x if earlier else x0, args, jac, bounds, maximize, options.pop("constraints", None)
    )
    result = solve(task, None, earlier, **options)
    if result.status is Status.WRONG_GRADIENT and task.traceable and not task.constraints:
        # It came from PyTorch or JAX, and part of the function is outside their graph.
        warn_of_differences("fun", f"The gradient for {listed(result.variables)} did not match its values.")
        first, result = result, solve(replace(task, traceable=False), None, earlier, **options)
        result.nfev += first.nfev
    return delivered(result, task)
