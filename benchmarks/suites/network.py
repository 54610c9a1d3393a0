"""Networks beside scikit-learn, PyTorch and JAX: held-out error, time to each peer's score, and whole fits.

Errors are means over three seeds. A peer's time is its epochs, read from its learning curve, times its
shortest epoch at its best thread count. Ours is a whole ``fit`` on the raw columns.
"""

import os
import re
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import steepest
from benchmarks import datasets, network_peers
from benchmarks.network_peers import SEEDS, SHAPES, TABLES, Curves
from benchmarks.timing import best_time
from steepest.models.network.epochs import Epochs

RATIOS = ("x to score", "x to its end", "x whole fit")

Case = tuple[str, tuple[int, ...]]


def fit(case: Case, seed: int, epochs: int | None = None) -> Any:
    split = network_peers.raw(case[0])
    kind = steepest.MLPRegressor if split.regression else steepest.MLPClassifier
    with warnings.catch_warnings(action="ignore"):
        return kind(case[1], random_state=seed, max_iter=epochs).fit(split.X, split.y)


def our_curve(case: Case, seed: int) -> tuple[list[float], float]:
    """The error that each ``max_iter`` gives, and the seconds of a default fit.

    No rule looks at ``max_iter``, so a shorter fit is the beginning of the default one.
    """
    split, kept, adopt = network_peers.raw(case[0]), [], Epochs.adopt

    def watch(epochs: Epochs, found: Any) -> None:
        adopt(epochs, found)
        kept.append((epochs, epochs.kept))

    with patch.object(Epochs, "adopt", watch):
        start = time.perf_counter()
        model = fit(case, seed)
        seconds = time.perf_counter() - start
    errors = []
    for epochs, checkpoint in kept:
        model.coefs_, model.intercepts_ = map(list, zip(*epochs.layers(checkpoint), strict=True))
        errors.append(split.error(model.predict(split.X_test)))
    return errors, seconds


class Curve(NamedTuple):
    """The mean error over the seeds after each epoch, half the range of the last, and the mean length."""

    errors: np.ndarray
    spread: float
    epochs: float

    @classmethod
    def of(cls, curves: Sequence[Any]) -> "Curve":
        longest = max(map(len, curves))
        padded = np.array([np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves])
        return cls(padded.mean(axis=0), np.ptp(padded[:, -1]) / 2, np.mean([len(curve) for curve in curves]))

    @property
    def final(self) -> float:
        return float(self.errors[-1])

    def epochs_to(self, error: float) -> float:
        return next((epoch for epoch, found in enumerate(self.errors, 1) if found <= error), np.inf)

    def __str__(self) -> str:
        return f"{self.final:.4f} ± {self.spread:.4f}"


class Race(NamedTuple):
    """To a peer's final error. Its time until it first gets there, and until it ends, over ours."""

    to_score: float
    to_end: float
    peer: str
    their_epochs: float
    our_epochs: float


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
    fit(case, 0, 1)  # Loads the compiled code.
    curves, seconds = zip(*(our_curve(case, seed) for seed in SEEDS), strict=True)
    ours = Curve.of(curves)

    @cache
    def seconds_for(epochs: Any) -> float:
        return best_time(partial(fit, case, 0, epochs), 0.2, 1) if np.isfinite(epochs) else np.inf

    def race(peer: str, curve: Curve) -> Race:
        epochs = curve.epochs_to(curve.final), ours.epochs_to(curve.final)
        their_seconds, our_seconds = epochs[0] * per_epoch[peer], seconds_for(epochs[1])
        return Race(their_seconds / our_seconds, curve.epochs * per_epoch[peer] / our_seconds, peer, *epochs)

    races = [race("scikit-learn", sklearn), race("PyTorch", adam), race("JAX", adam)]
    closest = min(races)
    return {
        "case": label(case),
        "peer seeds": len(stores),
        "error": str(ours),
        "scikit-learn": str(sklearn),
        "sweep": str(tuned),
        "over sweep": f"{ours.final / tuned.final - 1:+.1%}",
        "closest peer": closest.peer,
        "epochs, its : ours": f"{closest.their_epochs} : {closest.our_epochs}",
        "our ms": 1e3 * seconds_for(closest.our_epochs),
        "x to score": closest.to_score,
        "x to its end": min(each.to_end for each in races),
        "x tuned JAX": race("JAX", tuned).to_score,
        "x tuned to its end": race("JAX", tuned).to_end,
        "fit s": float(np.mean(seconds)),
        "x whole fit": sklearn.epochs * per_epoch["scikit-learn"] / np.mean(seconds),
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
