"""The peers of the linear models, and the search for the fastest one that reaches the optimum.

The search does not depend on our speed, so it is cached. It forks, to end runs that crawl, and so needs a
Unix system.
"""

import json
import multiprocessing
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

from benchmarks.datasets import CACHE

GAP = 1e-6
# A peer is given up at this many seconds of processor time, or at this many times the best so far.
MAX_SECONDS, MAX_BEHIND = 60.0, 1.7
QUICK = 0.05
# A gap from which a tolerance a third as large may reach the optimum.
NEAR = 300 * GAP
STEPS = 100_000
TOLERANCES = [10.0**-power for power in range(1, 15)]

# From a tolerance to a fit's weights, shape (columns, outputs), and intercepts.
Solver = Callable[[float], tuple[np.ndarray, np.ndarray]]


@dataclass
class Case:
    """The mean loss plus ``l1·|w|₁ + ½·l2·|w|²``. ``name`` keys the cache, so it must tell cases apart."""

    name: str
    task: str
    X: Any
    y: np.ndarray
    l1: float = 0.0
    l2: float = 0.0

    def solvers(self) -> dict[str, Solver]:
        return solvers(self)

    def objective(self, weights: np.ndarray, bias: Any) -> float:
        weights = np.reshape(weights, (self.X.shape[1], -1))
        scores = self.X @ weights + bias
        if self.task == "regression":
            loss = np.mean((scores[:, 0] - self.y) ** 2) / 2
        elif self.task == "binary":
            loss = np.mean(np.logaddexp(0, scores[:, 0] * (1 - 2 * self.y)))
        else:
            loss = np.mean(logsumexp(scores, axis=1) - scores[np.arange(len(self.y)), self.y])
        return float(loss + self.l1 * np.abs(weights).sum() + self.l2 / 2 * np.square(weights).sum())

    def gap(self, value: float, optimum: float) -> float:
        """Relative to the optimum, or to the intercept-only loss where the optimum is zero."""
        null = self.y.var() / 2 if self.task == "regression" else 1.0
        return (value - optimum) / (optimum if optimum > 1e-14 * null else null)


def solvers(case: Case) -> dict[str, Solver]:
    """Every peer that minimises this objective, the likeliest winners first."""
    found = dict(_scikit_learn(case))
    if case.task != "multiclass":
        found |= _glum(case) | _skglm(case)
    if case.task == "binary" and not (case.l1 and case.l2):
        found["LIBLINEAR"] = lambda tol: _liblinear(case, tol)
    likeliest = ["glum irls-cd", "LIBLINEAR", "skglm"] if case.l1 and case.task == "binary" else []
    if not case.l1 and case.task == "regression":
        likeliest = ["scikit-learn cholesky", "glum auto", "scikit-learn lstsq"]
        likeliest = likeliest if case.l2 or len(case.y) < case.X.shape[1] else likeliest[1:]
    return {name: found[name] for name in likeliest if name in found} | found


def fitter(case: Case, build: Callable[[float], Any]) -> Solver:
    def fit(tol: float) -> tuple[np.ndarray, np.ndarray]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = build(tol).fit(case.X, case.y)
        return model.coef_.T, model.intercept_

    return fit


def _scikit_learn(case: Case) -> Iterator[tuple[str, Solver]]:
    from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression, Ridge

    (rows, columns), strength = case.X.shape, case.l1 + case.l2
    ratio, dense = case.l1 / (strength or 1), not sparse.issparse(case.X)
    builds: dict[str, Callable[[float], Any]] = {}
    if case.task != "regression":
        names = ["saga"] if case.l1 else ["newton-cg", "lbfgs", "sag", "saga"]
        if not case.l1 and columns * (case.y.max() + 1 if case.task == "multiclass" else 1) < 10_000:
            names.insert(0, "newton-cholesky")
        common = {"C": 1 / (rows * strength), "l1_ratio": ratio, "max_iter": STEPS, "random_state": 0}
        for name in names:
            builds[name] = lambda tol, name=name: LogisticRegression(solver=name, tol=tol, **common)
        if case.task == "binary" and ratio in (0, 1):
            # Its intercept is penalised, which a large scaling all but undoes.
            for scale in 1, 100, 10_000:
                builds[f"liblinear, scaling {scale}"] = lambda tol, scale=scale: LogisticRegression(
                    solver="liblinear", intercept_scaling=scale, tol=tol, **common
                )
    elif case.l1:
        for gram in [True, False] if dense and rows > columns else [False]:
            builds["cd, Gram" if gram else "cd"] = lambda tol, gram=gram: ElasticNet(
                strength, l1_ratio=ratio, precompute=gram, tol=tol, max_iter=STEPS
            )
    else:
        for name in ["cholesky"] * dense + ["lsqr", "sparse_cg", "sag"] + ["svd"] * dense:
            builds[name] = lambda tol, name=name: Ridge(case.l2 * rows, solver=name, tol=tol, max_iter=STEPS)
        if not case.l2:
            builds["lstsq"] = lambda tol: LinearRegression(tol=tol)
    return ((f"scikit-learn {name}", fitter(case, build)) for name, build in builds.items())


def _glum(case: Case) -> dict[str, Solver]:
    from glum import GeneralizedLinearRegressor

    strength = case.l1 + case.l2
    family = "normal" if case.task == "regression" else "binomial"
    common = {"alpha": strength, "l1_ratio": case.l1 / (strength or 1), "family": family, "max_iter": STEPS}
    names = ["irls-cd"] if case.l1 else ["auto"] * (case.X.shape[1] < 10_000) + ["lbfgs"]
    return {
        f"glum {name}": fitter(
            case, lambda tol, name=name: GeneralizedLinearRegressor(solver=name, gradient_tol=tol, **common)
        )
        for name in names
    }


def _skglm(case: Case) -> dict[str, Solver]:
    if not case.l1:
        return {}  # Its L2 solver is SciPy's L-BFGS-B, as scikit-learn's is.
    from skglm import ElasticNet, SparseLogisticRegression

    model = ElasticNet if case.task == "regression" else SparseLogisticRegression
    strength = case.l1 + case.l2
    return {
        "skglm": fitter(
            case, lambda tol: model(strength, l1_ratio=case.l1 / strength, tol=tol, max_iter=1000)
        )
    }


def _liblinear(case: Case, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """From the same array as everyone else, with an unpenalised intercept."""
    from liblinear.liblinearutil import train

    cost = 1 / (len(case.y) * (case.l1 + case.l2))
    options = f"-q -s {6 if case.l1 else 0} -B 1 -R -c {cost!r} -e {tol!r}"
    model = train(case.y.astype(float), sparse.csr_matrix(case.X), options)
    found = np.ctypeslib.as_array(model.w, (case.X.shape[1] + 1,)) * (1 if model.label[0] == 1 else -1)
    return found[:-1], found[-1]


def fastest(
    case: Case, optimum: Callable[[], float], seconds: float = MAX_SECONDS, among: Any = None
) -> dict[str, Any]:
    """``{"optimum": …, "peers": [{"name", "tol", "seconds"}, …]}``, fastest first on one thread.

    ``optimum`` is called only if the search is not cached. A peer that does better corrects it. ``among``
    names the peers to try, by default all.
    """
    path = CACHE / "linear" / f"{case.name}.json"
    if path.exists():
        return json.loads(path.read_text())
    search: dict[str, Any] = {"optimum": optimum(), "peers": [], "limit": seconds}
    for name, solver in case.solvers().items():
        if among is not None and name not in among:
            continue
        if name in ("skglm", "LIBLINEAR"):
            _compile(case, name)
        limit = min([seconds, *(MAX_BEHIND * peer["seconds"] + QUICK / 2 for peer in search["peers"])])
        direct = name.split()[-1] in ("cholesky", "svd") or (name, case.task) == ("glum auto", "regression")
        if found := _loosest(case, solver, search, limit, TOLERANCES[3:4] if direct else TOLERANCES):
            search["peers"].append({"name": name, **found})
    search["peers"].sort(key=lambda peer: peer["seconds"])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(search))
    return search


def _compile(case: Case, name: str) -> None:
    """Run a peer once in this process, on a corner of the data, so that no timed run compiles."""
    rows = np.linspace(0, len(case.y) - 1, 200).astype(int)
    # Under the full penalty the corner's answer may be zero, and the inner solver would never run.
    solvers(Case("", case.task, case.X[rows][:, :20], case.y[rows], case.l1 / 1000, case.l2))[name](1e-4)


def _loosest(
    case: Case, solver: Solver, search: dict[str, Any], limit: float, tolerances: list[float]
) -> dict[str, float] | None:
    """Tighten the tolerance until it suffices, in a child process that ends when a run is past ``limit``."""
    context = multiprocessing.get_context("fork")
    state = context.Array("d", [search["optimum"], 0.0, 0.0, np.inf, np.inf], lock=False)
    optimum, tried, enough, seconds, nearest = range(5)

    def suffices(tol: float) -> bool:
        state[tried] = tol
        signal.setitimer(signal.ITIMER_PROF, limit)
        start = time.thread_time()
        try:
            answer = solver(tol)
        except (ValueError, np.linalg.LinAlgError):
            raise SystemExit from None
        spent = time.thread_time() - start
        signal.setitimer(signal.ITIMER_PROF, 0)
        value = np.nan_to_num(case.objective(*answer), nan=np.inf)
        state[optimum] = min(state[optimum], value)
        state[nearest] = case.gap(value, state[optimum])
        if reached := state[nearest] <= GAP:
            state[enough], state[seconds] = tol, min(spent, state[seconds])
        return reached

    def climb(ladder: list[float]) -> None:
        with threadpool_limits(1):
            if any(map(suffices, ladder)) and len(ladder) > 1:
                suffices(3 * state[enough])
            # The first run in a new process is slow, which matters to a quick one.
            for _ in range(2 if state[seconds] < QUICK else 0):
                suffices(state[enough])

    def in_child(ladder: list[float]) -> None:
        process = context.Process(target=climb, args=(ladder,))
        process.start()
        process.join()

    in_child(tolerances)
    if not state[enough] and state[nearest] < NEAR and tolerances[-1] < state[tried] < tolerances[0]:
        in_child([3 * state[tried]])  # Out of time, but a tolerance in between may still do.
    search["optimum"] = state[optimum]
    return {"tol": state[enough], "seconds": state[seconds]} if state[enough] else None
