"""Fits on a local Dask cluster beside dask-ml's, to the same gap in the objective."""

import json
import re
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask_ml import linear_model
from distributed import Client, LocalCluster, wait

import steepest
from benchmarks.datasets import CACHE
from benchmarks.timing import best_time

GAP = 1e-6
CHUNK_CELLS = 12_500_000
# Each of dask-ml's solvers gets more steps until it reaches the gap, or is this many times behind the best.
MAX_STEPS, RIVAL = 30, 1.5
CASES = {
    f"{task}, {rows // 10**6}M × {columns}, {units}": (task, rows, columns, units)
    for task, rows, columns, units in [
        ("logistic", 2_000_000, 20, "standardised"),
        ("logistic", 2_000_000, 20, "raw"),
        ("linear", 2_000_000, 20, "standardised"),
        ("logistic", 10_000_000, 50, "standardised"),
    ]
}


def run(only: str) -> Iterator[dict[str, Any]]:
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        for case, (task, *shape) in CASES.items():
            if re.search(only, case):
                yield _compare(case, task, *_generated(task, *shape))


def _generated(task: str, rows: int, columns: int, units: str) -> tuple[da.Array, da.Array]:
    rng, lazy, height = np.random.default_rng(0), da.random.default_rng(0), CHUNK_CELLS // columns
    height = rows // (2 * -(-rows // (2 * height)))  # An even number of equal chunks, for two workers.
    X = lazy.standard_normal((rows, columns), chunks=(height, columns))
    X = (X + 0.5 * lazy.standard_normal((rows, 1), chunks=(height, 1))) / np.sqrt(1.25)
    y = (X * rng.standard_normal(columns)).sum(axis=1) * 2 / np.sqrt(columns) + lazy.logistic(
        size=rows, chunks=height
    )
    if units == "raw":
        X = (X + rng.uniform(-3, 3, columns)) * 10 ** rng.uniform(-2, 3, columns)
    X, y = dask.persist(X, (y > 0).astype(float) if task == "logistic" else y)
    wait([X, y])
    return X, y


def _compare(case: str, task: str, X: da.Array, y: da.Array) -> dict[str, Any]:
    ours = steepest.LogisticRegression(C=np.inf) if task == "logistic" else steepest.LinearRegression()
    seconds = best_time(partial(ours.fit, X, y), 0)
    objective = partial(_objective, task, X, y)
    contenders = _contenders(task, X, y, objective, objective(ours))
    peers = [_peer(task, *contender) for contender in contenders]
    times = [best_time(partial(peer.fit, X, y), 0, at_least=1 if X.nbytes > 2**30 else 2) for peer in peers]
    peer, peer_seconds = peers[np.argmin(times)], min(times)
    value, peer_value = objective(ours), objective(peer)
    best = min(value, peer_value)
    return {
        "case": case,
        "steepest s": seconds,
        "passes": ours.result_.nfev,
        "gap": value / best - 1,
        "dask-ml": f"{peer.solver}, max_iter={peer.max_iter}",
        "dask-ml s": peer_seconds,
        "its gap": peer_value / best - 1,
        "ratio": peer_seconds / seconds,
    }


def _objective(task: str, X: da.Array, y: da.Array, model: Any) -> float:
    scores = (
        X.map_blocks(np.dot, np.ravel(model.coef_), drop_axis=1, dtype=float) + np.ravel(model.intercept_)[0]
    )
    losses = da.logaddexp(0, scores) - y * scores if task == "logistic" else (scores - y) ** 2 / 2
    return float(losses.mean().compute())


def _peer(task: str, solver: str, steps: int) -> Any:
    kind = linear_model.LogisticRegression if task == "logistic" else linear_model.LinearRegression
    return kind(solver=solver, C=1e12, max_iter=steps, tol=1e-14)


def _contenders(
    task: str, X: da.Array, y: da.Array, objective: Callable[[Any], float], best: float
) -> list[tuple[str, int]]:
    """The quick solvers, each with the fewest steps that reach the gap.

    They are found on a task's first case. dask-ml standardises its input, so they carry over to the others.
    """
    path = CACHE / "cluster.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    if task not in known:
        reached: dict[tuple[str, int], float] = {}
        for solver in "newton", "lbfgs", "admm":
            for steps in range(MAX_STEPS):
                start = time.perf_counter()
                with warnings.catch_warnings(action="ignore"):
                    model = _peer(task, solver, steps).fit(X, y)
                seconds, value = time.perf_counter() - start, objective(model)
                if value <= (best := min(best, value)) * (1 + GAP):
                    reached[solver, steps] = seconds
                if (solver, steps) in reached or seconds > RIVAL * min(reached.values(), default=np.inf):
                    break
        quick = [key for key, seconds in reached.items() if seconds <= RIVAL * min(reached.values())]
        CACHE.mkdir(exist_ok=True)
        path.write_text(json.dumps(known := known | {task: quick}, indent=1))
    return known[task]
