"""Each feature through each interface, at three sizes, beside what a user would otherwise run.

Both sides keep their default settings, so a peer may stop short of the optimum. Arrays are standardised,
which is the peers' best case. The inputs are used by no other suite.
"""

import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import cache, partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import optimize, sparse
from sklearn import compose, impute, linear_model, neural_network, pipeline, preprocessing
from threadpoolctl import threadpool_limits

import steepest
from benchmarks.timing import best_time

ROWS, VARIABLES = (200, 20_000, 200_000), (2, 10, 100)
Job = Callable[[], object]
# Each is given a size, and returns our job and the peer's.
Pair = Callable[[int], tuple[Job, Job]]

SCRIPT = """
import sys, joblib, pandas as pd
from sklearn import compose, impute, linear_model, model_selection, pipeline, preprocessing
table = pd.read_csv(sys.argv[1])
y = table.pop("y")
numbers = pipeline.make_pipeline(impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
levels = preprocessing.OneHotEncoder(handle_unknown="ignore")
columns = compose.make_column_transformer((levels, ["shop", "kind"]), remainder=numbers)
model = pipeline.make_pipeline(columns, linear_model.LogisticRegression())
splits = 5 if len(y) <= 10_000 else model_selection.ShuffleSplit(1, test_size=0.2)
print(model_selection.cross_val_score(model, table, y, cv=splits, scoring="roc_auc"))
joblib.dump(model.fit(table, y), sys.argv[1] + ".joblib")
"""
PREDICT_SCRIPT = """
import sys, joblib, pandas as pd
model, table = joblib.load(sys.argv[1] + ".joblib"), pd.read_csv(sys.argv[1])
chances = model.predict_proba(table)
pd.DataFrame(chances).assign(prediction=model.classes_[chances.argmax(axis=1)]).to_csv(sys.stdout)
"""
FIRST_FIT = """
import numpy as np
from {module} import {name}
X = np.random.default_rng(0).standard_normal(({rows}, 10))
{name}().fit(X, (X[:, 0] + np.sin(9 * X[:, 1]) > 0) * 1)
"""


@cache
def arrays(rows: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Skewed, heavy-tailed and 0/1 columns that share five factors, and a target of each kind."""
    rng = np.random.default_rng(rows)
    X = rng.standard_normal((rows, 5)) @ rng.standard_normal((5, 30)) / 3 + rng.standard_t(6, (rows, 30))
    X[:, :8], X[:, 8:16] = np.exp(X[:, :8] / 3), X[:, 8:16] > 1
    X = preprocessing.scale(X)
    scores = X[:, ::2] @ rng.standard_normal((15, 4)) / 3 + rng.gumbel(size=(rows, 4))
    return X, {"number": 5 * scores[:, 0], "two": scores[:, 0] > scores[:, 1], "four": scores.argmax(axis=1)}


@cache
def frame(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    (X, targets), rng = arrays(rows), np.random.default_rng(1)
    table = pd.DataFrame((X[:, :12] * 10.0 ** rng.integers(0, 4, 12)).round(3)).add_prefix("x")
    table["x0"] = table["x0"].mask(rng.random(rows) < 0.1)
    shops = np.char.add("shop ", (rng.zipf(1.5, rows) % (2 + rows // 400)).astype(str))
    return table.assign(shop=shops, kind=rng.choice(["new", "used", "mended"], rows)), targets["two"]


def frame_pipeline() -> Any:
    numbers = pipeline.make_pipeline(impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["shop", "kind"]), remainder=numbers
    )
    return pipeline.make_pipeline(columns, linear_model.LogisticRegression())


def likelihood(count: int) -> tuple[Callable[[Any], float], Callable[[Any], Any]]:
    """A Poisson regression's, with its gradient."""
    rng = np.random.default_rng(count)
    A = rng.standard_normal((20 + 4 * count, count)) / np.sqrt(count)
    events = rng.poisson(np.exp(A @ rng.standard_normal(count) / 2)) + 1
    return lambda w: np.sum(np.exp(A @ w) - events * (A @ w)), lambda w: (np.exp(A @ w) - events) @ A


def function(count: int, method: str, gradient: bool = False, bounded: bool = False) -> tuple[Job, Job]:
    (fun, jac), start = likelihood(count), np.zeros(count)
    given = {"jac": jac if gradient else None, "bounds": [(-0.5, 0.5)] * count if bounded else None}
    return (
        partial(steepest.minimize, fun, start, **given),
        partial(optimize.minimize, fun, start, method=method, **given),
    )


def formula(count: int) -> tuple[Job, Job]:
    text = " + ".join(f"(x{k} - 1)**4 + (x{k} - x{(k + 1) % count}**2 / {k + 2})**2" for k in range(count))
    fun = eval("lambda x: " + re.sub(r"x(\d+)", r"x[\1]", text))
    start = {f"x{k}": 0.0 for k in range(count)}
    return partial(steepest.minimize, text, start), partial(optimize.minimize, fun, np.zeros(count))


def many_starts(count: int) -> tuple[Job, Job]:
    def fun(x: Any) -> float:
        return np.sum(x**2 / 4 + np.sin(3 * x))

    box, starts = [(-3, 3)] * 2, np.random.default_rng(0).uniform(-3, 3, (count, 2))
    return (
        partial(steepest.find_minima, fun, box, starts=count),
        lambda: [optimize.minimize(fun, start, bounds=box) for start in starts],
    )


def estimator(name: str, target: str, rows: int, thin: bool = False, **given: Any) -> tuple[Job, Job]:
    X, targets = arrays(rows)
    if thin:
        X = sparse.csr_array(np.where(abs(X) > 1.5, X, 0))
    ours, theirs = getattr(steepest, name), getattr(neural_network if "MLP" in name else linear_model, name)
    return lambda: ours(**given).fit(X, targets[target]), lambda: theirs(**given).fit(X, targets[target])


def frame_fit(rows: int) -> tuple[Job, Job]:
    return lambda: steepest.LogisticRegression().fit(*frame(rows)), lambda: frame_pipeline().fit(*frame(rows))


def frame_predict(rows: int) -> tuple[Job, Job]:
    ours, theirs = (partial(fit().predict_proba, frame(rows)[0]) for fit in frame_fit(rows))
    return ours, theirs


def summary(rows: int) -> tuple[Job, Job]:
    X, targets = arrays(rows)
    return (
        lambda: str(steepest.LogisticRegression(C=np.inf).fit(X, targets["two"]).summary()),
        lambda: str(sm.Logit(targets["two"], sm.add_constant(X)).fit(disp=False).summary()),
    )


def save_and_load(rows: int) -> tuple[Job, Job]:
    ours, theirs = (fit() for fit in frame_fit(rows))
    return (
        lambda: (steepest.save(ours, "model.npz"), steepest.load("model.npz")),
        lambda: (joblib.dump(theirs, "model.joblib"), joblib.load("model.joblib")),
    )


def csv(rows: int) -> str:
    table, y = frame(rows)
    if not Path(path := f"{rows}.csv").exists():
        table.assign(y=y).to_csv(path, index=False)
    return path


def reading(rows: int) -> tuple[Job, Job]:
    return partial(steepest.read_table, csv(rows)), partial(pd.read_csv, csv(rows))


def python(*arguments: str) -> Job:
    return partial(subprocess.run, [sys.executable, *arguments], capture_output=True, check=True)


def fit_command(rows: int) -> tuple[Job, Job]:
    path = csv(rows)
    ours = python("-m", "steepest", "fit", path, "--target", "y", "--save", f"{path}.npz")
    return ours, python("-c", SCRIPT, path)


def predict_command(rows: int) -> tuple[Job, Job]:
    for fit in fit_command(rows):
        fit()
    path = csv(rows)
    return python("-m", "steepest", "predict", f"{path}.npz", path), python("-c", PREDICT_SCRIPT, path)


def minimize_command(_: int) -> tuple[Job, Job]:
    script = (
        "import scipy.optimize as s; print(s.minimize(lambda x: (x[0] - 1)**4 + (x[0] - x[1])**2, [0, 0]))"
    )
    return python("-m", "steepest", "minimize", "(x - 1)^4 + (x - y)^2"), python("-c", script)


def first_fit(name: str, rows: int) -> tuple[Job, Job]:
    theirs = "sklearn.neural_network" if "MLP" in name else "sklearn.linear_model"
    ours, peer = (
        python("-c", FIRST_FIT.format(module=module, name=name, rows=rows)) for module in ("steepest", theirs)
    )
    return ours, peer


TOUR: dict[str, tuple[Pair, tuple[int, ...], str]] = {
    "minimize": (partial(function, method="BFGS"), VARIABLES, "SciPy BFGS"),
    "minimize, bounds": (partial(function, method="L-BFGS-B", bounded=True), VARIABLES, "SciPy L-BFGS-B"),
    "minimize, jac": (partial(function, method="L-BFGS-B", gradient=True), VARIABLES, "SciPy L-BFGS-B"),
    "minimize, formula": (formula, VARIABLES, "SciPy BFGS"),
    "find_minima": (many_starts, (10, 100, 1000), "SciPy L-BFGS-B, each start"),
    **{
        name: (partial(estimator, name, "number"), ROWS, "scikit-learn")
        for name in ("LinearRegression", "Ridge", "Lasso", "ElasticNet", "RidgeCV", "LassoCV")
    },
    "LogisticRegression": (partial(estimator, "LogisticRegression", "two"), ROWS, "scikit-learn"),
    "LogisticRegression, 4 classes": (partial(estimator, "LogisticRegression", "four"), ROWS, "scikit-learn"),
    "LogisticRegression, L1": (
        partial(estimator, "LogisticRegression", "two", l1_ratio=1, C=0.1, solver="liblinear"),
        ROWS,
        "scikit-learn",
    ),
    "LogisticRegression, sparse": (
        partial(estimator, "LogisticRegression", "two", thin=True),
        ROWS,
        "scikit-learn",
    ),
    "LogisticRegressionCV": (partial(estimator, "LogisticRegressionCV", "two"), ROWS, "scikit-learn"),
    "MLPClassifier": (partial(estimator, "MLPClassifier", "two"), (200, 2000, 20_000), "scikit-learn"),
    "frame, fit": (frame_fit, ROWS, "scikit-learn pipeline"),
    "frame, predict": (frame_predict, ROWS, "scikit-learn pipeline"),
    "fit and summary": (summary, ROWS, "statsmodels"),
    "save and load": (save_and_load, ROWS[1:2], "joblib"),
    "read_table": (reading, ROWS, "pandas"),
    "command, fit": (fit_command, ROWS, "pandas script"),
    "command, predict": (predict_command, ROWS, "pandas script"),
    "command, minimize": (minimize_command, (2,), "SciPy script"),
    **{
        f"new process, {name}": (partial(first_fit, name), sizes, "scikit-learn")
        for name, sizes in {
            "LinearRegression": ROWS[:2],
            "Lasso": ROWS[:2],
            "LogisticRegression": ROWS[:2],
            "MLPClassifier": (200, 2000),
        }.items()
    },
}


def peer_time(job: Job) -> float:
    """Peers are often faster on one thread."""
    with threadpool_limits(1):
        alone = best_time(job, 0.1, at_least=1)
    return min(alone, best_time(job, 0.1, at_least=1))


def run(only: str) -> Iterator[dict[str, Any]]:
    rows = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings(action="ignore"):
        for job, (pair, sizes, peer) in TOUR.items():
            for size in (size for size in sizes if re.search(only, f"{job} {size}")):
                ours, theirs = pair(size)
                our, their = 1e3 * best_time(ours, 0.1), 1e3 * peer_time(theirs)
                rows.append({"job": job, "size": f"{size:,}", "ms": our, "peer": peer, "peer ms": their})
                rows[-1]["ratio"] = their / our
    yield from sorted(rows, key=lambda row: row["ratio"])
