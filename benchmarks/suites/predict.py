"""``predict`` and ``predict_proba`` beside scikit-learn's, fitted to the same rows."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import steepest
from benchmarks.timing import best_time

TRAINING_ROWS, COLUMNS, SECONDS = 2000, 20, 0.15
TOWNS = np.array([f"town {index}" for index in range(12)])
FORMS = {
    "float64": np.asarray,
    "Fortran": np.asfortranarray,
    "float32": np.float32,
    "CSR": lambda X: sparse.csr_array(X * (X > 0.8)),
    "frame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "frame with text": lambda X: pd.DataFrame(X).add_prefix("x").assign(town=TOWNS[np.arange(len(X)) % 12]),
}
# Each model with its number of classes and its methods.
MODELS = {
    "linear": ("LinearRegression", 0, ["predict"]),
    "2 classes": ("LogisticRegression", 2, ["predict", "predict_proba"]),
    "10 classes": ("LogisticRegression", 10, ["predict", "predict_proba"]),
}


def run(only: str) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    cells = rng.random((1_000_000, COLUMNS))
    score = cells[:TRAINING_ROWS] @ rng.standard_normal(COLUMNS) + rng.standard_normal(TRAINING_ROWS)
    for form, build in FORMS.items():
        for rows in (1, 1000, 100_000, 1_000_000) if form == "float64" else (1, 1_000_000):
            X = None
            for model, (name, classes, methods) in MODELS.items():
                if not re.search(only, f"{model}, {form}, {rows} rows"):
                    continue
                X = build(cells[:rows]) if X is None else X
                y = score.argsort().argsort() * classes // len(score) if classes else score
                ours, theirs = _pair(name, build(cells[:TRAINING_ROWS]), y)
                for method in methods:
                    mine, peer = (best_time(partial(getattr(m, method), X), SECONDS) for m in (ours, theirs))
                    case = {"model": model, "method": method, "input": form, "rows": f"{rows:,}"}
                    yield case | {
                        "steepest ms": 1e3 * mine,
                        "scikit-learn ms": 1e3 * peer,
                        "ratio": peer / mine,
                    }


def _pair(name: str, X: Any, y: np.ndarray) -> tuple[Any, Any]:
    theirs = getattr(linear_model, name)()
    if "town" in getattr(X, "columns", ()):
        encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
        theirs = make_pipeline(encoder, theirs)
    return getattr(steepest, name)().fit(X, y), theirs.fit(X, y)
