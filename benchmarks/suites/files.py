"""From a CSV file to a saved logistic model, as whole processes, beside pandas and Polars scripts."""

import compileall
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import steepest
from benchmarks.datasets import CACHE, generated

COLUMNS = 20
BATCH_ROWS = 250_000
# The rows in each file, and whether it also has text columns and gaps.
TIMED = {
    "1,000 rows, numbers": (1000, False),
    "1,000 rows, mixed": (1000, True),
    "1 GB, numbers": (6_250_000, False),
    "1 GB, mixed": (5_750_000, True),
}
STREAMED_ROWS = 24_000_000  # 4 GB as float64, with the target
STREAMED = {
    "4 GB, linear": ["--model", "linear"],
    "4 GB, logistic": [],
    "4 GB, lasso": ["--penalty", "l1:0.001"],
}
GAP = 1e-6
SOLVERS = [("newton-cholesky", False), ("newton-cholesky", True), ("lbfgs", True)]
TOLERANCES = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8]

READERS = {
    "pandas": """
import pandas as pd
table = pd.read_csv(path)
y = table.pop("y").to_numpy()
if mixed:
    table["gap"] = table["x0"].isna()
    table["x0"] = table["x0"].fillna(table["x0"].median())
    table = pd.get_dummies(table, drop_first=True)
X = table.to_numpy(float)
""",
    "Polars": """
import polars as pl
table = pl.read_csv(path)
y, table = table["y"].to_numpy(), table.drop("y")
if mixed:
    x0 = pl.col("x0")
    table = table.with_columns(x0.fill_null(x0.median()), gap=x0.is_null())
    table = table.to_dummies(["region", "plan"], drop_first=True)
X = table.cast(pl.Float64).to_numpy(writable=True)
""",
}
FIT = """
from sklearn.linear_model import LogisticRegression
if scale:
    X = X - X.mean(axis=0)
    X /= X.std(axis=0)
model = LogisticRegression(C=float("inf"), solver=solver, tol=tol, max_iter=1000).fit(X, y)
"""
SAVE = """
import pickle
with open(path + ".pickle", "wb") as file:
    pickle.dump(model, file)
"""
# A child starts with its parent's peak, so a small process stands between.
WATCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Run(NamedTuple):
    seconds: float
    output: str


def run(only: str) -> Iterator[dict[str, Any]]:
    # Installed packages, as the peers are, come with their bytecode.
    compileall.compile_dir(Path(steepest.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        for case, (rows, mixed) in TIMED.items():
            if re.search(only, case):
                write_file(path, rows, mixed)
                yield {"case": case, **race(path, mixed, peer_settings(case, path, mixed))}
        if cases := [case for case in STREAMED if re.search(only, case)]:
            write_file(path, STREAMED_ROWS, False)
            for case in cases:
                yield {"case": case, **stream(path, STREAMED[case])}


def write_file(path: Path, rows: int, mixed: bool) -> None:
    """Batches are one generated table with fresh noise, so that none is held whole."""
    base, y = generated(min(rows, BATCH_ROWS), COLUMNS, "binary")
    rng = np.random.default_rng(1)
    with path.open("wb") as file:
        for start in range(0, rows, len(y)):
            X = base + 0.3 * base.std(axis=0) * rng.standard_normal(base.shape)
            batch = pl.DataFrame(X.round(4), schema=[f"x{j}" for j in range(COLUMNS)]).with_columns(y=y)
            if mixed:
                batch = batch.with_columns(
                    x0=batch["x0"].scatter(np.flatnonzero(rng.random(len(y)) < 0.05), None),
                    region=pl.Series(["north", "south", "east", "west"])[rng.integers(0, 4, len(y))],
                    plan=pl.Series([f"plan {letter}" for letter in "ABCDEF"])[rng.integers(0, 6, len(y))],
                )
            batch.write_csv(file, include_header=start == 0)


def process(*arguments: str) -> Run:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Run(time.perf_counter() - start, done.stdout)


def peak_and_objective(arguments: list[str]) -> tuple[float, float]:
    summary, peak = process("-c", WATCH, sys.executable, *arguments).output.rstrip().rsplit("\n", 1)
    return int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6, json.loads(summary)["objective"]


def command(path: Path, *options: str) -> list[str]:
    return ["-m", "steepest", "fit", str(path), "--target", "y", "--save", f"{path}.npz", "--json", *options]


def peer_settings(case: str, path: Path, mixed: bool) -> dict[str, Any]:
    """scikit-learn's fastest solver, scaled or not, at the loosest tolerance that closes the gap."""
    cache = CACHE / f"files {case}.json"
    if not cache.exists():
        table: dict[str, Any] = {"path": str(path), "mixed": mixed}
        exec(READERS["Polars"], table)
        best = _try_peer(table, "newton-cholesky", True, 1e-10)[1]
        found = []
        for solver, scale in SOLVERS:
            for tol in TOLERANCES:
                seconds, loss = _try_peer(table, solver, scale, tol)
                if loss <= best * (1 + GAP):
                    found.append((seconds, {"solver": solver, "scale": scale, "tol": tol, "best": best}))
                    break
        CACHE.mkdir(exist_ok=True)
        cache.write_text(json.dumps(min(found, key=lambda entry: entry[0])[1]))
    return json.loads(cache.read_text())


def _try_peer(table: dict[str, Any], solver: str, scale: bool, tol: float) -> tuple[float, float]:
    names = table | {"solver": solver, "scale": scale, "tol": tol}
    start = time.process_time()
    exec(FIT, names)
    seconds = time.process_time() - start
    scores = names["model"].decision_function(names["X"])
    return seconds, float(np.mean(np.logaddexp(0, scores) - table["y"] * scores))


def race(path: Path, mixed: bool, peer: dict[str, Any]) -> dict[str, Any]:
    given = "".join(
        f"{name} = {value!r}\n" for name, value in {"path": str(path), "mixed": mixed, **peer}.items()
    )
    jobs = {"steepest": command(path)} | {
        name: ["-c", given + read + FIT + SAVE] for name, read in READERS.items()
    }
    repeats = 5 if path.stat().st_size < 10**7 else 1
    runs = {name: min(process(*job) for _ in range(repeats)) for name, job in jobs.items()}
    ours = runs["steepest"]
    return {
        **{f"{name} s": each.seconds for name, each in runs.items()},
        **{f"vs {name}": runs[name].seconds / ours.seconds for name in READERS},
        "our gap": abs(json.loads(ours.output)["objective"] / peer["best"] - 1),
        "peer's solver": f"{peer['solver']}{', scaled' * peer['scale']}, tol {peer['tol']:g}",
    }


def stream(path: Path, options: list[str]) -> dict[str, Any]:
    peak, objective = peak_and_objective(command(path, *options, "--memory", "1GB"))
    whole_peak, whole = peak_and_objective(command(path, *options, "--memory", "100GB", "--holdout", "none"))
    return {
        "streamed peak MB": peak,
        "in-memory peak MB": whole_peak,
        "objective": f"{objective:.12g}",
        "relative difference": abs(objective / whole - 1),
    }
