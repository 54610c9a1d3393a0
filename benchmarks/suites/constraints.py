"""Constrained minimisation, beside SLSQP, trust-constr and IPOPT."""

import re
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from statistics import geometric_mean
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.optimize._optimize import MemoizeJac

import steepest
from benchmarks.problems import cutest
from benchmarks.timing import best_time

SECONDS_A_RUN = 8.0
# With more rows, one step of SLSQP, which is also the judge, takes minutes.
MOST_ROWS = 1000
# The most that a solution may miss a constraint by, and the share of its value that may be left to gain.
FEASIBLE = OPTIMAL = 1e-6


@dataclass
class Case:
    """Minimise ``fun`` in a box, with ``0 ≤ rows ≤ ceiling``. ``x / units`` is in the problem's own units."""

    fun: Callable
    jac: Callable | None
    rows: Callable
    rows_jac: Callable | None
    ceiling: np.ndarray
    start: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    units: np.ndarray | float = 1.0

    @classmethod
    def of(cls, p: cutest.Problem) -> "Case":
        ceiling = np.where(np.arange(len(p.rows(p.start))) < p.equalities, 0.0, np.inf)
        return cls(p.fun, p.jac, p.rows, p.rows_jac, ceiling, p.start, p.lower, p.upper)

    def rescaled(self, seed: int) -> "Case":
        """With each variable, each constraint and the value times a power of ten from 1e-6 to 1e6."""
        rng = np.random.default_rng(seed)
        u, r, k = (10.0 ** rng.integers(-6, 7, size) for size in (len(self.start), len(self.ceiling), None))
        return Case(
            lambda x: k * self.fun(x / u),
            lambda x: k * self.jac(x / u) / u,
            lambda x: r * self.rows(x / u),
            lambda x: r[:, None] * self.rows_jac(x / u) / u,
            self.ceiling,
            *(u * side for side in (self.start, self.lower, self.upper, 1.0)),
        )

    def dicts(self) -> list[dict]:
        def part(kind: str, mask: np.ndarray) -> dict:
            jac = {"jac": lambda x: self.rows_jac(x)[mask]} if self.rows_jac else {}
            return {"type": kind, "fun": lambda x: self.rows(x)[mask], **jac}

        equal = self.ceiling == 0
        return [part(kind, mask) for kind, mask in (("eq", equal), ("ineq", ~equal)) if mask.any()]

    def violation(self, x: np.ndarray) -> float:
        rows = self.rows(x)
        return np.concatenate([-rows, rows - self.ceiling, self.lower - x, x - self.upper]).max()

    def solved(self, x: np.ndarray) -> bool:
        """Whether ``x`` is feasible, and SLSQP with exact derivatives gains nothing from there."""
        if not self.violation(x) <= FEASIBLE:
            return False
        polished = through_scipy("SLSQP", replace(self, start=x), maxiter=200, ftol=1e-14).x
        gain = self.fun(x) - self.fun(polished) if self.violation(polished) <= FEASIBLE**2 else 0.0
        return not gain > OPTIMAL * max(abs(self.fun(x)), 1.0)


def through_scipy(method: str, case: Case, **options):
    box = optimize.Bounds(case.lower, case.upper)
    return optimize.minimize(
        case.fun,
        case.start,
        method=method,
        jac=case.jac,
        bounds=box,
        constraints=case.dicts(),
        options=options,
    )


def ipopt(case: Case):
    from cyipopt import minimize_ipopt

    box = optimize.Bounds(case.lower, case.upper)
    quiet = {"print_level": 0, "sb": "yes"}
    return minimize_ipopt(
        case.fun, case.start, jac=case.jac, bounds=box, constraints=case.dicts(), options=quiet
    )


def ours(case: Case):
    box = optimize.Bounds(case.lower, case.upper)
    jac = case.jac or False
    return steepest.minimize(case.fun, case.start, jac=jac, bounds=box, constraints=case.dicts())


SOLVERS = {
    "steepest": ours,
    "SLSQP": partial(through_scipy, "SLSQP"),
    "trust-constr": partial(through_scipy, "trust-constr"),
    "IPOPT": ipopt,
}


class Outcome(NamedTuple):
    claimed: bool
    solved: bool
    calls: int
    """Of the function and its gradient."""
    seconds: float
    found: object


def attempt(solve: Callable, case: Case, posed: Case) -> Outcome:
    """Solve the problem as it is ``posed``, and judge the answer in its own units."""
    calls, start = 0, time.process_time()

    def counted(function: Callable, x: np.ndarray):
        nonlocal calls
        calls += 1
        if time.process_time() > start + SECONDS_A_RUN:
            raise TimeoutError
        return function(x)

    watched = replace(posed, fun=partial(counted, posed.fun), jac=posed.jac and partial(counted, posed.jac))
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            found = solve(watched)
        except (TimeoutError, ValueError, np.linalg.LinAlgError) as error:
            return Outcome(False, False, calls, SECONDS_A_RUN, error)
        seconds, claimed = time.process_time() - start, bool(found.success)
        return Outcome(claimed, claimed and case.solved(found.x / posed.units), calls, seconds, found)


def pose(form: str, name: str, case: Case) -> Case:
    case = case.rescaled(zlib.crc32(name.encode())) if "rescaled" in form else case
    return replace(case, jac=None, rows_jac=None) if "no gradients" in form else case


FORMS = "gradients", "no gradients", "gradients, rescaled", "no gradients, rescaled"


def collection(only: str) -> Iterator[dict]:
    wanted = {form: [s for s in SOLVERS if re.search(only, f"CUTEst, {form}: {s}")] for form in FORMS}
    cases = {p.name: Case.of(p) for p in cutest.problems("constrained")} if any(wanted.values()) else {}
    cases = {name: case for name, case in cases.items() if 0 < len(case.ceiling) <= MOST_ROWS}
    for form, solvers in wanted.items():
        runs: dict[str, list[Outcome]] = {}
        for solver in solvers:
            runs[solver] = [attempt(SOLVERS[solver], c, pose(form, name, c)) for name, c in cases.items()]
            pairs = zip(runs[solver], runs[solvers[0]], strict=True)
            both = [(one, first) for one, first in pairs if one.solved and first.solved]
            yield {
                "CUTEst": form,
                "solver": solver,
                f"solved of {len(cases)}": sum(run.solved for run in runs[solver]),
                "false successes": sum(run.claimed and not run.solved for run in runs[solver]),
                "calls": geometric_mean(one.calls for one, _ in both),
                "calls / ours": geometric_mean(one.calls / first.calls for one, first in both),
                "time / ours": geometric_mean(one.seconds / first.seconds for one, first in both),
            }


def portfolio(assets: int) -> tuple[Callable, np.ndarray, dict]:
    """The least variance for a given return, with no short sales, in a market of 20 factors."""
    rng = np.random.default_rng(assets)
    loadings = rng.normal(0, 0.04, (assets, 20)) + np.eye(20)[0] * rng.uniform(0.05, 0.25, (assets, 1))
    covariance = loadings @ loadings.T + np.diag(rng.uniform(0.1, 0.4, assets) ** 2)
    returns = rng.normal(0.06, 0.03, assets)

    def variance(w: np.ndarray) -> tuple[float, np.ndarray]:
        product = covariance @ w
        return w @ product, 2 * product

    rows = optimize.LinearConstraint([np.ones(assets), returns], [1, 0.09], [1, np.inf])
    return variance, np.full(assets, 1 / assets), {"bounds": optimize.Bounds(0, 1), "constraints": [rows]}


def chain(links: int) -> tuple[Callable, np.ndarray, dict]:
    """A hanging chain: the lowest centre of mass, with a sparse constraint on the length of each link."""
    steps = sparse.eye_array(links, links - 1) - sparse.eye_array(links, links - 1, k=-1)
    last = np.eye(1, links, links - 1)[0]
    weights = np.repeat([0.0, 1.0], links - 1) / links

    def spans(w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return steps @ w[: links - 1] + last, steps @ w[links - 1 :]

    lengths = optimize.NonlinearConstraint(
        lambda w: sum(span**2 for span in spans(w)),
        (1.5 / links) ** 2,
        (1.5 / links) ** 2,
        jac=lambda w: sparse.hstack([sparse.diags_array(2 * span) @ steps for span in spans(w)]).tocsr(),
    )
    x = np.arange(1, links) / links
    return lambda w: (weights @ w, weights), np.concatenate([x, 2 * x * (x - 1)]), {"constraints": [lengths]}


def ipopt_sparse(fun: Callable, start: np.ndarray, constraints: list, bounds=None):
    from cyipopt import Problem

    (rows,) = constraints
    values, jac = (rows.A.dot, lambda w: rows.A) if hasattr(rows, "A") else (rows.fun, rows.jac)
    pattern, fun = sparse.coo_array(jac(start + np.linspace(0, 1, len(start)))).coords, MemoizeJac(fun)
    callbacks = SimpleNamespace(
        objective=fun,
        gradient=fun.derivative,
        constraints=values,
        jacobian=lambda w: np.ravel(jac(w)[pattern]),
        jacobianstructure=lambda: pattern,
    )
    box, count = bounds or optimize.Bounds(), len(values(start))
    sides = [
        np.full(size, side) for size, it in ((len(start), box), (count, rows)) for side in (it.lb, it.ub)
    ]
    problem = Problem(len(start), count, callbacks, *sides)
    for option in ("print_level", 0), ("sb", "yes"), ("mu_strategy", "adaptive"):
        problem.add_option(*option)
    x, info = problem.solve(start)
    return optimize.OptimizeResult(x=x, fun=info["obj_val"], success=info["status"] in (0, 1))


MANY = {
    "steepest": partial(steepest.minimize, jac=True),
    "IPOPT": ipopt_sparse,
    "trust-constr": partial(optimize.minimize, jac=True, method="trust-constr"),
    "SLSQP": partial(optimize.minimize, jac=True, method="SLSQP", options={"ftol": 1e-12, "maxiter": 1000}),
}
SECONDS_A_LARGE_RUN = 10.0


def many_variables(only: str) -> Iterator[dict]:
    for make, size in (portfolio, 200), (portfolio, 2000), (chain, 300):
        if not re.search(only, name := f"{make.__name__} of {size:,}"):
            continue
        fun, start, limits = make(size)
        for solver, solve in MANY.items():
            end, found = time.perf_counter() + SECONDS_A_LARGE_RUN, []

            def timed(w: np.ndarray, fun: Callable = fun, end: float = end):
                if time.perf_counter() > end:
                    raise TimeoutError
                return fun(w)

            try:
                with warnings.catch_warnings(action="ignore"):
                    job = partial(solve, timed, start, **limits)
                    seconds = best_time(
                        lambda job=job, found=found: found.append(job()), 0, 1 + (size <= 300)
                    )
                row = {"seconds": seconds, "value": f"{found[0].fun:.9g}", "success": found[0].success}
            except TimeoutError:
                row = {"seconds": f"over {SECONDS_A_LARGE_RUN:g}", "value": "", "success": False}
            yield {"problem": name, "solver": solver, **row}


def run(only: str) -> Iterator[dict]:
    yield from collection(only)
    yield from many_variables(only)
