"""The default method, in the form that ``scipy.optimize.minimize`` takes as ``method``."""

from collections.abc import Callable
from typing import Any

from steepest.descent.verdict import INTERRUPTED, Status
from steepest.functions.api.minimize import minimize

# SciPy's usual codes: 0 for success, and 2 for any failure that has no code of its own.
CODES = {Status.OUT_OF_BUDGET: 1, Status.NOT_FINITE: 3, Status.INFEASIBLE: 4, Status.STOPPED: 99}


def scipy_method(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    **options: Any,
) -> Any:
    """For ``scipy.optimize.minimize(f, x0, method=steepest.scipy_method)``. Hessians are not used.

    The result is SciPy's kind, with a number for ``status``; ``result.optimum`` is steepest's own.
    """
    from scipy.optimize import OptimizeResult

    # SciPy passes None for jac=False too, and its users do not expect stand-ins for their arrays.
    jac = jac or False
    found = minimize(
        fun, x0, args, jac=jac, bounds=bounds, constraints=constraints, callback=callback, options=options
    )
    if found.message.startswith(INTERRUPTED.message):
        # The caller may be a global search, which would go on to its next start.
        raise KeyboardInterrupt
    shared = {name: found[name] for name in ("x", "fun", "jac", "nit", "nfev", "njev", "success", "message")}
    if found.task.constraints:
        shared |= {"multipliers": found["multipliers"], "maxcv": found["violation"]}
    return OptimizeResult(**shared, status=0 if found.success else CODES.get(found.status, 2), optimum=found)
