"""From a CSV file to a saved model, as whole processes, beside pandas and Polars scripts."""

import compileall
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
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
# The streamed table is this case's file, named this many times: 4.1 GB once encoded. Repeating all rows
# leaves the minimum where it was, so one copy gives the objective in memory.
STREAMED_CASE, COPIES = "1 GB, mixed", 3
STREAMED = {
    "4 GB, linear": ["--model", "linear"],
    "4 GB, logistic": [],
    "4 GB, lasso": ["--penalty", "l1:0.001"],
}
# Rows, number columns, levels of one text column, and the delimiter and decimal mark.
SHAPES = {
    "20,000 × 1,000": (20_000, 1000, 0, ",."),
    "200 × 10,000": (200, 10_000, 0, ",."),
    "300,000 rows, 30,000 levels": (300_000, 8, 30_000, ",."),
    "1M rows, decimal commas": (1_000_000, 20, 0, ";,"),
}
GAP = 1e-6
SOLVERS = [("newton-cholesky", False), ("newton-cholesky", True), ("lbfgs", True)]
TOLERANCES = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8]
# The peer's solver is chosen on this many rows, and its tolerance on all.
TRIAL_ROWS = 500_000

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
REGRESS = """
import pandas as pd
from sklearn import compose, linear_model, pipeline, preprocessing
table = pd.read_csv(path, sep=marks[0], decimal=marks[1])
y, model = table.pop("y"), linear_model.LinearRegression()
if "shop" in table:
    levels = (preprocessing.OneHotEncoder(), ["shop"])
    columns = compose.make_column_transformer(levels, remainder=preprocessing.StandardScaler())
    model = pipeline.make_pipeline(columns, model)
model.fit(table, y)
"""
PREDICT = """
import pickle
import pandas as pd
with open(path + ".pickle", "rb") as file:
    model = pickle.load(file)
table = pd.read_csv(path, sep=marks[0], decimal=marks[1]).drop(columns="y")
pd.DataFrame({"prediction": model.predict(table)}).to_csv(path + ".out", index=False)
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

        @cache
        def file(case: str) -> Path:
            write_file(path := Path(folder, f"{len(os.listdir(folder))}.csv"), *TIMED[case])
            return path

        for case in filter(re.compile(only).search, [*TIMED, *SHAPES, *STREAMED]):
            if case in TIMED:
                mixed = TIMED[case][1]
                row = race(file(case), mixed, peer_settings(case, file(case), mixed))
            elif case in SHAPES:
                row = other_shape(Path(folder, "shape.csv"), *SHAPES[case])
            else:
                row = stream(file(STREAMED_CASE), STREAMED[case])
            yield {"case": case, **row}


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
    kept = CACHE / f"files {case}.json"
    if not kept.exists():
        table: dict[str, Any] = {"path": str(path), "mixed": mixed}
        exec(READERS["Polars"], table)
        few = {"X": table["X"][:TRIAL_ROWS].copy("F"), "y": table["y"][:TRIAL_ROWS]}
        best = _try_peer(few, "newton-cholesky", True, 1e-10)[1]
        solver, scale = min(SOLVERS, key=lambda each: _loosest(few, *each, best)[0])
        best = _try_peer(table, "newton-cholesky", True, 1e-10)[1]
        tol = _loosest(table, solver, scale, best)[1]
        CACHE.mkdir(exist_ok=True)
        kept.write_text(json.dumps({"solver": solver, "scale": scale, "tol": tol, "best": best}))
    return json.loads(kept.read_text())


def _loosest(table: dict[str, Any], solver: str, scale: bool, best: float) -> tuple[float, float]:
    """The time at the loosest tolerance that closes the gap, and that tolerance."""
    for tol in TOLERANCES:
        seconds, loss = _try_peer(table, solver, scale, tol)
        if loss <= best * (1 + GAP):
            return seconds, tol
    return np.inf, 0.0


def _try_peer(table: dict[str, Any], solver: str, scale: bool, tol: float) -> tuple[float, float]:
    names = table | {"solver": solver, "scale": scale, "tol": tol}
    start = time.perf_counter()
    exec(FIT, names)
    seconds = time.perf_counter() - start
    scores = names["model"].decision_function(names["X"])
    return seconds, float(np.mean(np.logaddexp(0, scores) - table["y"] * scores))


def script(code: str, **names: Any) -> list[str]:
    return ["-c", "".join(f"{name} = {value!r}\n" for name, value in names.items()) + code]


def in_turn(jobs: dict[str, list[str]], rounds: int) -> dict[str, Run]:
    """Each job's best run. They take turns, so that a slow spell of the machine falls on all alike."""
    runs = [{name: process(*job) for name, job in jobs.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in runs) for name in jobs}


def race(path: Path, mixed: bool, peer: dict[str, Any]) -> dict[str, Any]:
    peers = {
        name: script(read + FIT + SAVE, path=str(path), mixed=mixed, **peer) for name, read in READERS.items()
    }
    runs = in_turn({"steepest": command(path)} | peers, 5 if path.stat().st_size < 10**7 else 2)
    ours = runs["steepest"]
    return {
        **{f"{name} s": each.seconds for name, each in runs.items()},
        **{f"vs {name}": runs[name].seconds / ours.seconds for name in READERS},
        "our gap": abs(json.loads(ours.output)["objective"] / peer["best"] - 1),
        "peer's solver": f"{peer['solver']}{', scaled' * peer['scale']}, tol {peer['tol']:g}",
    }


def other_shape(path: Path, rows: int, columns: int, levels: int, marks: str) -> dict[str, Any]:
    X, y = generated(rows, columns, "regression")
    table = pl.DataFrame(X.round(4), schema=[f"x{j}" for j in range(columns)]).with_columns(y=y)
    if levels:
        rng = np.random.default_rng(1)
        shops = rng.integers(0, levels, rows)
        table = table.with_columns(
            shop="shop " + pl.Series(shops).cast(str), y=y + rng.normal(size=levels)[shops]
        )
    table.write_csv(path, separator=marks[0], decimal_comma=marks[1] == ",")
    jobs = {
        "fit s": command(path, "--holdout", "none"),
        "pandas fit s": script(REGRESS + SAVE, path=str(path), marks=marks),
        "predict s": ["-m", "steepest", "predict", f"{path}.npz", str(path), "--output", f"{path}.out.csv"],
        "pandas predict s": script(PREDICT, path=str(path), marks=marks),
    }
    times = {name: each.seconds for name, each in in_turn(jobs, 2).items()}
    return times | {
        f"{job} ratio": times[f"pandas {job} s"] / times[f"{job} s"] for job in ("fit", "predict")
    }


def stream(path: Path, options: list[str]) -> dict[str, Any]:
    peak, objective = peak_and_objective(
        command(path, *[str(path)] * (COPIES - 1), *options, "--memory", "1GB")
    )
    whole = json.loads(process(*command(path, *options, "--memory", "100GB", "--holdout", "none")).output)
    return {
        "peak MB": peak,
        "objective": f"{objective:.12g}",
        "relative difference": abs(objective / whole["objective"] - 1),
    }
