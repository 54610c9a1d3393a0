"""A fit with its summary, beside statsmodels: classical errors, clustered errors, and intervals."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import statsmodels.api as sm

import steepest
from benchmarks.timing import best_time

COLUMNS, ROWS_PER_CLUSTER, SECONDS = 20, 20, 0.2
FAMILIES = {
    "squared": None,
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


def ours(loss: str, job: str, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> Any:
    model = steepest.LinearModel(loss).fit(X, y)
    if job == "intervals":
        return model.predict_interval(X, kind="confidence")
    return model.summary(cluster=groups if job == "clustered" else None)


def theirs(loss: str, job: str, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> Any:
    design = np.c_[np.ones(len(X)), X]
    model = sm.GLM(y, design, FAMILIES[loss]) if FAMILIES[loss] else sm.OLS(y, design)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups}) if job == "clustered" else model.fit()
    return (
        fit.get_prediction(design).conf_int()
        if job == "intervals"
        else (fit.pvalues, fit.conf_int(), fit.aic)
    )


def run(only: str) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    for rows, loss in product((2000, 200_000), FAMILIES):
        if re.search(only, f"{loss}, {rows} rows"):
            X, groups = (
                rng.standard_normal((rows, COLUMNS)),
                rng.integers(rows // ROWS_PER_CLUSTER, size=rows),
            )
            mean = np.exp(X[:, :5].sum(axis=1) / 5)
            y = rng.poisson(mean) if loss == "poisson" else rng.gamma(2, mean)
            row: dict[str, Any] = {"loss": loss, "rows": f"{rows:,}"}
            for job in "classical", "clustered", "intervals":
                mine, peer = (
                    best_time(partial(side, loss, job, X, y, groups), SECONDS) for side in (ours, theirs)
                )
                row |= {f"{job} ms": 1e3 * mine, f"x {job}": peer / mine}
            yield row
