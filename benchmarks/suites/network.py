"""Networks beside scikit-learn, PyTorch and JAX: held-out error, time to each peer's score, and whole fits.

Errors are means over three seeds. A peer's time is its epochs, read from its learning curve, times its
shortest epoch at its best thread count. Ours is a whole ``fit`` on the raw columns.
"""

import os
import re
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import steepest
from benchmarks import datasets, network_peers
from benchmarks.network_peers import SEEDS, SHAPES, TABLES, Curves

# The values of max_iter that are tried, until one reaches a peer's score.
BUDGETS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128, None)
RATIOS = ("x to score", "x to its end", "x tuned JAX", "x whole fit")

Case = tuple[str, tuple[int, ...]]


class Ours(NamedTuple):
    error: float
    seconds: float
    epochs: float


@cache
def ours(table: str, shape: tuple[int, ...], budget: int | None) -> Ours:
    split, runs = network_peers.raw(table), []
    kind = steepest.MLPRegressor if split.regression else steepest.MLPClassifier
    for seed in SEEDS:
        model, start = kind(shape, random_state=seed, max_iter=budget), time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            model.fit(split.X, split.y)
        seconds = time.perf_counter() - start
        runs.append((split.error(model.predict(split.X_test)), seconds, model.n_iter_))
    return Ours(*np.mean(runs, axis=0).tolist())


def our_seconds_to(error: float, case: Case) -> float:
    if ours(*case, None).error > error:
        return np.inf
    return next(run.seconds for budget in BUDGETS if (run := ours(*case, budget)).error <= error)


class Curve(NamedTuple):
    """A peer's mean error over the seeds."""

    final: float
    spread: float
    first_reached: int
    epochs: float

    @classmethod
    def of(cls, curves: list[Any]) -> "Curve":
        longest = max(map(len, curves))
        padded = np.array([np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves])
        mean = padded.mean(axis=0)
        first = int(np.argmax(mean <= mean[-1])) + 1
        return cls(mean[-1], np.ptp(padded[:, -1]), first, np.mean([len(curve) for curve in curves]))


def peer_seconds(cases: list[Case]) -> list[dict[str, float]]:
    """JAX fixes its threads at import, so each count gets a process."""
    found = []
    for threads in sorted({1, os.cpu_count() or 1}):
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PJRT_NPROC"), str(threads))
        with patch.dict(os.environ, limits), ProcessPoolExecutor(1, get_context("spawn")) as pool:
            found.append(list(pool.map(network_peers.epoch_seconds, *zip(*cases, strict=True))))
    return [{peer: min(run[peer] for run in runs) for peer in runs[0]} for runs in zip(*found, strict=True)]


def compare(case: Case, per_epoch: dict[str, float]) -> dict[str, Any]:
    # The first seed's curves are computed if need be; `python -m benchmarks.network_peers` adds the others.
    stores = [Curves(*case, seed, fill=seed == SEEDS[0]) for seed in SEEDS]
    stores = [store for store in stores if store.sklearn() and store.adam() and store.best_cosine()]
    sklearn, adam, tuned = (
        Curve.of([curve(store) for store in stores])
        for curve in (Curves.sklearn, Curves.adam, Curves.best_cosine)
    )
    ours.__wrapped__(*case, 1)  # Loads the compiled code.
    whole, curves = ours(*case, None), {"scikit-learn": sklearn, "PyTorch": adam, "JAX": adam}
    our_seconds = {peer: our_seconds_to(curve.final, case) for peer, curve in curves.items()}
    peer = min(curves, key=lambda peer: curves[peer].first_reached * per_epoch[peer] / our_seconds[peer])
    return {
        "case": label(case),
        "peer seeds": len(stores),
        "error": f"{whole.error:.4f}",
        "scikit-learn": f"{sklearn.final:.4f} ± {sklearn.spread / 2:.4f}",
        "sweep": f"{tuned.final:.4f}",
        "over sweep": f"{whole.error / tuned.final - 1:+.1%}",
        "closest peer": peer,
        "its ms": 1e3 * curves[peer].first_reached * per_epoch[peer],
        "our ms": 1e3 * our_seconds[peer],
        "x to score": curves[peer].first_reached * per_epoch[peer] / our_seconds[peer],
        "x to its end": min(curves[peer].epochs * per_epoch[peer] / our_seconds[peer] for peer in curves),
        "x tuned JAX": tuned.first_reached * per_epoch["JAX"] / our_seconds_to(tuned.final, case),
        "epochs": round(whole.epochs),
        "fit s": whole.seconds,
        "x whole fit": sklearn.epochs * per_epoch["scikit-learn"] / whole.seconds,
    }


def label(case: Case) -> str:
    return f"{case[0]} {'x'.join(map(str, case[1]))}"


def run(only: str) -> Iterator[dict[str, Any]]:
    cases = [(table, shape) for shape in SHAPES for table in TABLES if table in datasets.tables()]
    cases = [case for case in cases if re.search(only, label(case))]
    rows = {}
    for case, per_epoch in zip(cases, peer_seconds(cases) if cases else [], strict=True):
        rows[case] = compare(case, per_epoch)
        yield rows[case]
    for shape in SHAPES:
        if all((table, shape) in rows for table in TABLES):
            means = {
                name: np.prod([rows[table, shape][name] for table in TABLES]) ** (1 / len(TABLES))
                for name in RATIOS
            }
            yield {"geometric mean": label(("of", shape)), **means}
