"""Default networks on other kinds of table, beside scikit-learn's behind a scaler: error and time of a fit.

Each seed draws its own split, and the figures are means over the seeds.
"""

import re
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import datasets as bundled
from sklearn import neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steepest
from benchmarks import datasets

# A table is split as often as gives about this many test rows in all, up to a limit.
TEST_ROWS, MAX_SPLITS = 3000, 10
# scikit-learn would take minutes on more.
MAX_ROWS = 10_000


def heavy_tails() -> tuple[np.ndarray, np.ndarray]:
    """Amounts that span several powers of ten, and a target with outliers."""
    rng = np.random.default_rng(0)
    logs = rng.standard_normal((5000, 8))
    return np.exp(2 * logs), logs[:, 0] * logs[:, 1] + logs[:, 2] + 0.3 * rng.standard_t(3, 5000)


def news() -> tuple[Any, np.ndarray]:
    X, y = datasets.arrays("reuters_r8")
    return X[:2500, X[:2500].getnnz(axis=0) > 4], y[:2500]


CASES: dict[str, Callable[[], tuple[Any, np.ndarray]]] = {
    **{
        name: partial(getattr(bundled, f"load_{name}"), return_X_y=True)
        for name in ("iris", "wine", "breast_cancer", "diabetes", "digits")
    },
    "friedman": partial(bundled.make_friedman1, 1000, noise=1, random_state=0),
    "wide": partial(bundled.make_classification, 300, 1000, n_informative=10, n_redundant=50, random_state=0),
    "1 in 50": partial(
        bundled.make_classification, 8000, n_informative=8, weights=[0.98], flip_y=0, random_state=0
    ),
    "heavy tails": heavy_tails,
    **{
        name: partial(datasets.arrays, name)
        for name in ("ames", "spambase", "wine_quality", "credit_default", "bank_marketing", "flights")
        if name in datasets.tables()
    },
    **({"reuters_r8": news} if "reuters_r8" in datasets.tables() else {}),
}


def ours(regression: bool, sparse: bool, seed: int) -> Any:
    return (steepest.MLPRegressor if regression else steepest.MLPClassifier)(random_state=seed)


def theirs(regression: bool, sparse: bool, seed: int) -> Any:
    kind = neural_network.MLPRegressor if regression else neural_network.MLPClassifier
    model = make_pipeline(StandardScaler(with_mean=not sparse), kind(random_state=seed))
    return TransformedTargetRegressor(model, transformer=StandardScaler()) if regression else model


def measure(make: Callable[..., Any], X: Any, y: np.ndarray) -> list[float]:
    """The mean of ``1 − score`` and of the seconds."""
    rows, regression, runs = min(len(y), MAX_ROWS), y.dtype.kind == "f", []
    for seed in range(min(-(-TEST_ROWS // (rows // 4)), MAX_SPLITS)):
        X_train, X_test, y_train, y_test = train_test_split(
            X, y, test_size=rows // 4, train_size=rows - rows // 4, random_state=seed
        )
        model, start = make(regression, not isinstance(X, np.ndarray), seed), time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            model.fit(X_train, y_train)
        runs.append((time.perf_counter() - start, 1 - model.score(X_test, y_test)))
    return np.mean(runs, axis=0).tolist()[::-1]


def run(only: str) -> Iterator[dict[str, Any]]:
    for name, load in CASES.items():
        if re.search(only, name):
            X, y = load()
            ours(True, False, 0).fit(np.eye(2), [0, 1])  # Loads the compiled code.
            (error, seconds), (their_error, their_seconds) = measure(ours, X, y), measure(theirs, X, y)
            yield {
                "table": name,
                "shape": f"{min(len(y), MAX_ROWS):,} x {X.shape[1]:,}",
                "error": f"{error:.4f}",
                "scikit-learn": f"{their_error:.4f}",
                "ms": 1e3 * seconds,
                "x whole fit": their_seconds / seconds,
            }
